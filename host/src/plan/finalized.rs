//! Where a pipeline puts finalizers, in a form that outlasts its plan.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Plan;
use crate::model::Resource;

/// The objects on which one finalizer may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finalized {
    pub finalizer: String,
    #[serde(flatten)]
    pub resource: Resource,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Only where the role forces a watch for each selected namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<String>,
    /// For a watch of one name, whose role may allow no wider list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Plan {
    pub fn finalized(&self) -> BTreeSet<Finalized> {
        let mut all = BTreeSet::new();
        for (watch, cache) in self.watches.iter().zip(&self.caches) {
            let Some(finalizer) = &watch.finalizer else {
                continue;
            };
            let split_by = cache.namespaces.as_ref().filter(|_| cache.is_split);
            all.extend(cache.feeds.iter().map(|feed| Finalized {
                finalizer: finalizer.clone(),
                resource: feed.resource.clone(),
                namespace: feed.namespace.clone(),
                namespace_selector: split_by.map(|it| it.selectors.label_selector()),
                name: feed.selectors.only_name().map(str::to_owned),
            }));
        }
        all
    }
}
