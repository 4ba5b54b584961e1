//! Plumbing, and the fixed limits.

pub mod backoff;
pub mod cache_folder;
pub mod clock;
pub mod command;
pub mod connection;
pub mod console;
pub mod descriptors;
pub mod diagnostic;
pub mod embedded;
pub mod errands;
pub mod headers;
pub mod http_client;
pub mod limits;
pub mod listener;
pub mod machine;
pub mod memory;
pub mod pace;
pub mod paths;
pub mod proxy;
pub mod stderr;
pub mod task;
pub mod text;
pub mod tls;
pub mod transport;
pub mod units;
pub mod yaml;
