//! A pipeline's watches, as the engine knows them.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Feed, Fields, Object, Resource};

/// One of the pipeline's watches, as its handler sees it.
#[derive(Clone, Debug)]
pub struct Watch {
    pub name: String,
    pub resource: Resource,
    pub fields: Arc<Fields>,
    /// `fields`, and those that the watch's filters and the host itself read.
    pub cached_fields: Arc<Fields>,
    pub scope: Scope,
    /// Whether the handler is shown the values of Secrets.
    pub shows_secret_values: bool,
    /// The namespaces that the plugin is allowed to see. `None` for all.
    pub granted_namespaces: Option<BTreeSet<String>>,
    pub feeds: Vec<Feed>,
    pub has_namespace_selector: bool,
    /// The role does not allow its feed of all namespaces, so each selected one is watched by itself.
    pub is_split_by_namespace: bool,
    /// Its objects are in the view, and have no steps: no events, no replay and no place in a snapshot.
    pub is_lookup: bool,
    /// The values of its Secrets are shown as the digests that the pipeline's state would hold.
    pub has_stable_digests: bool,
    pub finalizer: Option<String>,
    /// The index of the watch in which a change enqueues the object's controller.
    pub owner: Option<usize>,
    /// It shows just what the pipeline has applied.
    pub is_applied: bool,
    /// The pipeline may write to its objects, or follows their owners. So the queue keeps the newest
    /// state of each, with all the `cached_fields`.
    pub is_tracked: bool,
}

/// Digests of what decides which objects a watch holds. After a restart they tell whether an object
/// may have entered or left through an edit of the configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Of its namespaces and selectors.
    pub selection: u64,
    pub filters: u64,
}

impl Watch {
    /// A watch with no filter, that is granted every namespace.
    pub fn new(name: &str, resource: Resource, fields: Arc<Fields>) -> Self {
        Self {
            name: name.to_owned(),
            resource,
            cached_fields: fields.clone(),
            fields,
            scope: Scope::default(),
            shows_secret_values: false,
            granted_namespaces: None,
            feeds: Vec::new(),
            has_namespace_selector: false,
            is_split_by_namespace: false,
            is_lookup: false,
            has_stable_digests: false,
            finalizer: None,
            owner: None,
            is_applied: false,
            is_tracked: false,
        }
    }

    /// Whether `object` is from a store, and has digests where the handler expects a Secret's values.
    pub fn lacks_values(&self, object: &Object) -> bool {
        self.shows_secret_values && object.digests().is_some()
    }

    pub(super) fn is_granted(&self, key: &str) -> bool {
        match (&self.granted_namespaces, key.split_once('/')) {
            (Some(granted), Some((namespace, _))) => granted.contains(namespace),
            _ => true,
        }
    }

    /// A tenant has no right to what the server refuses to list, even if it has seen that before.
    pub(super) fn is_of_tenant(&self) -> bool {
        self.feeds.iter().any(|feed| feed.tenant.is_some())
    }
}

/// For each of the `old` watches, the index of one of the `new` of the same kind: by preference at the
/// same version and of the same name, and else the first that is free. A lookup watch has nothing to pass on.
pub(super) fn pair(old: &[Watch], new: &[Watch]) -> Vec<Option<usize>> {
    let mut pairs = vec![None; old.len()];
    for (versions_must_match, names_must_match) in
        [(true, true), (true, false), (false, true), (false, false)]
    {
        for (from, theirs) in old.iter().enumerate() {
            if pairs[from].is_some() || theirs.is_lookup {
                continue;
            }
            pairs[from] = new.iter().enumerate().position(|(to, ours)| {
                let is_same_kind = ours.resource.qualified() == theirs.resource.qualified();
                let versions_fit = ours.resource.api_version == theirs.resource.api_version
                    || !versions_must_match;
                let names_fit = ours.name == theirs.name || !names_must_match;
                let is_free = !ours.is_lookup && !pairs.contains(&Some(to));
                is_same_kind && versions_fit && names_fit && is_free
            });
        }
    }
    pairs
}
