//! The API server: credentials, the client, discovery, informers and Leases.

mod access;
mod body;
mod client;
mod collection;
mod discovery;
mod encoding;
mod error;
pub mod finalizers;
mod gather;
mod informer;
mod informers;
mod labelled;
pub mod lease;
mod list_watch;
mod namespaces;
mod request;
mod rights;
mod schema;
mod subscription;
pub mod wire;

pub use access::Kubeconfig;
pub use client::{Cluster, Objects, Request, objects_of};
pub use collection::Collection;
pub use discovery::{discover, has_status_subresource};
pub use encoding::Encoding;
pub use error::{ApiError, Cause};
pub use gather::let_lists_gather;
pub use informer::Informer;
pub use informers::{Informers, ListStatus};
pub use labelled::list_labelled;
pub use namespaces::{may_list_everywhere, namespace_exists};
pub use request::CacheRequest;
pub use rights::{HOW_TO_GRANT, Right, Rights};
pub use schema::{FieldVerdict, KindSchema};
pub use subscription::{Subscribed, Subscription};
