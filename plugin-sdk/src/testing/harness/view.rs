//! Following the cluster as the host does: the view, finalizers and owners.

use informlet_model::mock_cluster::{Change, Id, finalizers, id_of, is_terminating};
use serde_json::Value;

use super::Harness;
use crate::testing::reads::Changes;
use crate::testing::watching::{WatchKey, in_view, selectors, selects, shown};
use crate::{Handler, Watch};

fn key_in(watch: &Watch, key: &str) -> WatchKey {
    (watch.given_name().to_owned(), key.to_owned())
}

impl<H: Handler> Harness<H> {
    /// Rebuilds the view from the cluster, and marks the keys in it that are to come again.
    pub(super) fn update_view(&mut self) {
        let watches = self.host.watches.clone();
        let ids = Vec::from_iter(self.host.cluster.ids().cloned());
        let before = std::mem::take(&mut self.host.view);
        self.moved_with_namespace.clear();
        for watch in &watches {
            for id in ids.iter().filter(|(kind, _)| *kind == watch.kind) {
                if !self.selects_namespace(watch, &id.1) {
                    continue;
                }
                self.follow_finalizer(watch, id);
                let object = self.host.cluster.watched(id);
                if let Some(object) = object.and_then(|it| in_view(watch, &it, &self.host.pipeline))
                {
                    if !watch.lookup {
                        self.keys.entry(key_in(watch, &id.1)).or_default();
                    }
                    self.host.view.insert(key_in(watch, &id.1), object);
                }
            }
        }
        for change in std::mem::take(&mut self.host.cluster.changes) {
            for watch in watches.iter().filter(|it| change.object["kind"] == it.kind) {
                self.note_change(watch, &change);
            }
            let (kind, name) = id_of(&change.object);
            if kind == "Namespace" {
                self.note_namespace_change(&name);
            }
        }
        let changes = Changes::between(&before, &self.host.view);
        self.host
            .enqueued
            .extend(self.host.reads.woken_by(&changes));
        self.is_flush_outdated |= self.host.reads.is_flush_owed_for(&changes);
        for watch_key in self.host.enqueued.drain(..) {
            if self.host.view.contains_key(&watch_key)
                && let Some(state) = self.keys.get_mut(&watch_key)
            {
                state.enqueue();
            }
        }
    }

    /// Whether the namespace of `key` matches the selector of the watch, and that of its owner.
    fn selects_namespace(&self, watch: &Watch, key: &str) -> bool {
        let (name, is_namespaced) = match key.split_once('/') {
            Some((namespace, _)) => (namespace, true),
            None => (key, false),
        };
        if !is_namespaced && watch.kind != "Namespace" {
            return true;
        }
        let namespace = self
            .host
            .cluster
            .get(&("Namespace".to_owned(), name.to_owned()));
        let owner = watch.owner.as_ref().and_then(|it| self.host.watch(it));
        std::iter::once(watch).chain(owner).all(|watch| {
            let selector = &watch.namespace_selector;
            selector.is_empty() || namespace.is_some_and(|it| selectors(selector, "").matches(it))
        })
    }

    fn note_namespace_change(&mut self, name: &str) {
        let prefix = format!("{name}/");
        let inside = self.keys.keys().filter(|(_, key)| key.starts_with(&prefix));
        let is_news = |watch_key: &&WatchKey| {
            self.host.view.contains_key(watch_key) != self.keys[watch_key].is_offered()
        };
        let has_selector = |watch: &Watch| !watch.namespace_selector.is_empty();
        if self.host.watches.iter().any(has_selector) {
            self.moved_with_namespace
                .extend(inside.filter(is_news).cloned());
        }
    }

    /// Adds the watch's finalizer to an object in the view. One outside it that has the finalizer is
    /// owed its `deleted`.
    fn follow_finalizer(&mut self, watch: &Watch, id: &Id) {
        let (Some(name), Some(object)) = (&watch.finalizer, self.host.cluster.get(id)) else {
            return;
        };
        let pipeline = &self.host.pipeline;
        if in_view(watch, object, pipeline).is_some() {
            self.host.cluster.set_finalizer(id, name, true);
        } else if selects(watch, object, pipeline.namespace())
            && finalizers(object).contains(&name.as_str().into())
        {
            let state = self.keys.entry(key_in(watch, &id.1)).or_default();
            state.owe_deletion(shown(watch, object, pipeline));
        }
    }

    /// Whether the key's object is terminating, and its watch has a finalizer.
    pub(super) fn is_finalizing(&self, (watch, key): &WatchKey) -> bool {
        let watch = self.host.watch(watch).filter(|it| it.finalizer.is_some());
        let object = watch.and_then(|it| self.host.cluster.get(&(it.kind.clone(), key.clone())));
        object.is_some_and(is_terminating)
    }

    /// Removes the finalizer of a key whose `deleted` is acknowledged.
    pub(super) fn release(&mut self, watch_key: &WatchKey) {
        let (watch, key) = watch_key;
        if let Some(watch) = self.host.watch(watch).cloned()
            && let Some(name) = &watch.finalizer
            && !self.host.view.contains_key(watch_key)
            && !self.keys[watch_key].is_offered()
        {
            self.host
                .cluster
                .set_finalizer(&(watch.kind, key.clone()), name, false);
        }
    }

    fn note_change(&mut self, watch: &Watch, change: &Change) {
        let Change {
            before,
            object,
            is_delete,
        } = change;
        let (_, key) = id_of(object);
        if !self.selects_namespace(watch, &key) {
            return;
        }
        if self.delivery.is_every && !watch.lookup {
            let state = in_view(watch, object, &self.host.pipeline).filter(|_| !is_delete);
            let known = self.keys.entry(key_in(watch, &key)).or_default();
            known.backlog.push_back(state);
        }
        self.enqueue_owner(watch, object);
        // The change may have taken the object from one owner to another.
        if let Some(before) = before {
            self.enqueue_owner(watch, before);
        }
    }

    fn enqueue_owner(&mut self, watch: &Watch, object: &Value) {
        let owners = object["metadata"]["ownerReferences"].as_array();
        let is_controller = |owner: &&Value| owner["controller"] == true;
        if let Some(of_owners) = watch.owner.as_ref().and_then(|it| self.host.watch(it))
            && let Some(owner) = owners.into_iter().flatten().find(is_controller)
            && owner["kind"] == of_owners.kind
            && let Some(name) = owner["name"].as_str()
        {
            // The owner is in the object's namespace, or in none. A key that is not in the view is ignored.
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
            let keys = [format!("{namespace}/{name}"), name.to_owned()];
            let keys = keys.map(|key| key_in(of_owners, &key));
            self.host.enqueued.extend(keys);
        }
    }
}
