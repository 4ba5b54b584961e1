//! Kubernetes as the host sees it: resources, selectors, fields and objects.

pub mod builtin;
mod feed;
mod object;
pub mod projection;
mod resource;
pub mod secret;
mod selector;

pub use feed::Feed;
pub use object::Object;
pub use projection::{FieldPath, Fields};
pub use resource::{KindRef, Lookup, Resource, api_path, is_dns_name, is_label_word};
pub use selector::{Selectable, Selectors};

/// The namespace that applies where nothing names one, as in kubectl.
pub const DEFAULT_NAMESPACE: &str = "default";
