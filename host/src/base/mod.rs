//! Plumbing, and the fixed limits.

pub mod backoff;
pub mod clock;
pub mod console;
pub mod diagnostic;
pub mod http_client;
pub mod limits;
pub mod listener;
pub mod memory;
pub mod paths;
pub mod task;
pub mod text;
pub mod units;
pub mod yaml;
