//! The API server: credentials, the client, discovery, informers and Leases.

mod body;
mod client;
mod credentials;
mod discovery;
mod error;
mod informer;
mod informers;
pub mod lease;
mod list_watch;
pub mod wire;

pub use client::Cluster;
pub use credentials::Kubeconfig;
pub use discovery::discover;
pub use error::ApiError;
pub use informer::Informer;
pub use informers::{CacheRequest, Informers, ListStatus, Subscription};
