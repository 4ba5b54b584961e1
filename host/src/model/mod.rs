//! Kubernetes as the host sees it: resources, selectors, fields and objects.

pub mod builtin;
mod feed;
mod lifecycle;
pub mod managed_fields;
pub mod mock_cluster;
mod object;
pub mod patch;
pub mod projection;
mod resource;
pub mod secret;
mod selector;

pub use feed::Feed;
pub use lifecycle::{Lifecycle, OwnerReference};
pub use mock_cluster::{PIPELINE_LABEL, id_of};
pub use object::Object;
pub use projection::{FieldPath, Fields};
pub use resource::{
    KindRef, Lookup, Resource, api_path, group_of, is_dns_name, is_label_word, is_qualified_name,
};
pub use selector::{Selectable, Selectors};

/// The namespace that applies where nothing names one, as in kubectl.
pub const DEFAULT_NAMESPACE: &str = "default";
