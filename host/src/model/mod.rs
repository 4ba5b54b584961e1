//! Kubernetes as the host sees it: resources, selectors, fields and objects.

pub mod builtin;
mod crd;
mod feed;
mod lifecycle;
mod lookup;
pub mod managed_fields;
mod object;
pub mod projection;
mod resource;
pub mod secret;
mod selectable;
mod tenant;

pub use crd::{Crds, CustomKind};
pub use feed::Feed;
pub use informlet_model::mock_cluster::{self, PIPELINE_LABEL, id_of};
pub use informlet_model::names::{is_dns_name, is_label_word, is_qualified_name};
pub use informlet_model::selector::Selectors;
pub use informlet_model::{nats, patch, query, subresource};
pub use lifecycle::{Lifecycle, OwnerReference};
pub use lookup::Lookup;
pub use object::Object;
pub use projection::{FieldPath, Fields};
pub use resource::{KindRef, Resource, api_path, group_of};
pub use selectable::Selectable;
pub use tenant::{TENANT_ACCOUNT, Tenant};

/// The namespace that applies where nothing names one, as in kubectl.
pub const DEFAULT_NAMESPACE: &str = "default";
