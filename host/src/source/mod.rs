//! Where objects come from: an API server, or files.

pub mod builtin;
mod client;
mod discovery;
mod informer;
pub mod input;
pub mod recording;
mod resource;
mod selector;
pub mod wire;

pub use client::{ApiError, Cluster, ClusterArgs, retry_after};
pub use discovery::discover;
pub use informer::{Informer, Progress};
pub use resource::{KindRef, Lookup, Resource, is_dns_name};
pub use selector::Selectors;

/// What one connection and one cache hold. Watches with equal feeds share them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feed {
    pub resource: Resource,
    /// `None` for all namespaces, or for a kind that has none.
    pub namespace: Option<String>,
    pub selectors: Selectors,
    /// Secret values are swapped for digests before they are cached.
    pub redacted: bool,
}

impl Feed {
    pub fn is_of_kind(&self, object: &serde_json::Value) -> bool {
        object["kind"] == self.resource.kind
            && object["apiVersion"].as_str().map(resource::group_of) == Some(self.resource.group())
    }

    /// Whether a server would send `object` on this feed.
    pub fn matches(&self, object: &serde_json::Value) -> bool {
        self.is_of_kind(object)
            && self
                .namespace
                .as_ref()
                .is_none_or(|namespace| object["metadata"]["namespace"] == *namespace)
            && self.selectors.matches(object)
    }
}

impl std::fmt::Display for Feed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.resource.qualified())?;
        match &self.namespace {
            Some(namespace) => write!(f, " in namespace {namespace}")?,
            None if self.resource.namespaced => f.write_str(" in all namespaces")?,
            None => {}
        }
        let selectors = [
            self.selectors.label_selector(),
            self.selectors.field_selector(),
        ];
        selectors
            .iter()
            .filter(|selector| !selector.is_empty())
            .try_for_each(|selector| write!(f, " with {selector}"))
    }
}
