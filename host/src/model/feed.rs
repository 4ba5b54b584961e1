//! The set of objects that one list and watch request covers.

use super::secret::{Redaction, STATE_SECRET_TYPE};
use super::{Resource, Selectors, Tenant, resource};

/// The objects that one connection to the API server delivers, and one cache holds. Watches with
/// equal feeds share that connection and cache.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feed {
    pub resource: Resource,
    /// `None` for all namespaces, or for a kind that has none.
    pub namespace: Option<String>,
    pub selectors: Selectors,
    /// Secret values are swapped for digests before they are cached. So pipelines that may see
    /// different values never share a cache.
    pub redaction: Option<Redaction>,
    /// It counts as empty while RBAC forbids it.
    pub optional: bool,
    /// Who lists and watches it, if not the host. So no two identities share a cache.
    pub tenant: Option<Tenant>,
}

impl Feed {
    /// The same objects, in one namespace only.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()),
            ..self.clone()
        }
    }

    pub fn is_of_kind(&self, object: &serde_json::Value) -> bool {
        object["kind"] == self.resource.kind
            && object["apiVersion"].as_str().map(resource::group_of) == Some(self.resource.group())
    }

    /// Whether it reaches an object in this namespace, or in none.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == namespace
    }

    /// Whether a server would send `object` on this feed.
    pub fn matches(&self, object: &serde_json::Value) -> bool {
        self.is_of_kind(object)
            && self.covers(object["metadata"]["namespace"].as_str())
            && self.selectors.matches(object)
            && !(self.resource.is_secret() && object["type"] == STATE_SECRET_TYPE)
    }

    /// The field selector to send. It leaves out the Secrets that hold a state, since a pipeline
    /// that saw them would save a change for each change that it saved.
    pub fn field_selector_for_server(&self) -> String {
        let own = self.selectors.field_selector();
        if !self.resource.is_secret() {
            own
        } else if own.is_empty() {
            format!("type!={STATE_SECRET_TYPE}")
        } else {
            format!("{own},type!={STATE_SECRET_TYPE}")
        }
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
        for selector in selectors {
            if !selector.is_empty() {
                write!(f, " with {selector}")?;
            }
        }
        Ok(())
    }
}
