//! Kubernetes as the host sees it: resources, selectors, fields and objects.

pub mod builtin;
mod feed;
mod object;
pub mod projection;
mod resource;
mod selector;

pub use feed::Feed;
pub use object::Object;
pub use projection::Fields;
pub use resource::{KindRef, Lookup, Resource, api_path, is_dns_name};
pub use selector::Selectors;
