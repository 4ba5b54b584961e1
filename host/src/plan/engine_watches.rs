//! A plan's watches, as the engine and a saved state know them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Plan;
use super::writes::is_owner;
use crate::engine::queue::{Scope, Watch};
use crate::grant::Namespaces;
use crate::model::Feed;

/// A saved state holds these digests, so what goes into them must stay as it is.
fn digest(parts: Vec<Value>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(Value::from(parts).to_string().as_bytes())
}

impl Plan {
    pub fn engine_watches(&self) -> Arc<[Watch]> {
        let mut watches = Vec::new();
        for (index, (watch, cache)) in self.watches.iter().zip(&self.caches).enumerate() {
            watches.push(Watch {
                name: watch.name.clone(),
                resource: watch.resource.clone(),
                fields: watch.fields.clone(),
                cached_fields: cache.fields.clone(),
                scope: self.scope_of(index),
                shows_secret_values: watch.resource.is_secret() && self.grants.sees_secret_values(),
                granted_namespaces: match self.grants.watch.namespaces_of(&watch.resource) {
                    Namespaces::All => None,
                    Namespaces::Only(names) => Some(names),
                },
                feeds: cache.feeds.clone(),
                has_namespace_selector: cache.namespaces.is_some(),
                is_split_by_namespace: cache.is_split,
                is_lookup: watch.lookup,
                has_stable_digests: watch.stable_digests,
                finalizer: watch.finalizer.clone(),
                owner: watch.owner,
                is_applied: watch.applied,
                is_tracked: watch.owner.is_some()
                    || is_owner(&self.watches, index)
                    || self.grants.may_write(&watch.resource),
            });
        }
        watches.into()
    }

    fn scope_of(&self, watch: usize) -> Scope {
        let selection = |Feed {
                             namespace,
                             selectors,
                             ..
                         }: &Feed| {
            json!([
                namespace,
                selectors.label_selector(),
                selectors.field_selector()
            ])
        };
        let mut filters = Vec::new();
        for (planned, written) in self.filters.iter().zip(&self.spec().config.filters) {
            if planned.applies[watch] {
                // As it was written, so no value of a `fromEnv` or a `fromFile` is in it.
                filters.push(json!([written.plugin, written.config]));
            }
        }
        Scope {
            selection: digest(self.caches[watch].all_feeds().map(selection).collect()),
            filters: digest(filters),
        }
    }
}
