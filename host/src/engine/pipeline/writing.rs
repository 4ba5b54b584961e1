//! What a write to a watched object tells the queue: what to wait for, which changes it causes, whether it only
//! puts back what someone has undone, and whether it is a reconciler's own status.

use std::hash::BuildHasher;
use std::sync::Arc;

use serde_json::Value;

use super::Shared;
use crate::base::limits;
use crate::engine::RunMode;
use crate::engine::queue::{Duty, Event, Key, OwnWrite, Watch, Written};
use crate::model::patch::{changes_any_of, explains};
use crate::model::{Object, Resource};

/// What a write says.
#[derive(Hash)]
pub enum Content<'a> {
    MergePatch(&'a Value),
    /// A whole object, or some fields of one.
    Apply(&'a Value),
    /// Whatever tells it from other writes, such as a delete from an eviction.
    Other(Value),
}

/// One write, from just before it is sent.
pub struct Writing<'a> {
    shared: &'a Shared,
    /// Those of the call that makes it.
    events: Vec<Event>,
    /// The newest state of the object in each watch of its kind.
    before: Vec<(Key, Option<Arc<Object>>)>,
}

/// An object without the server's records, which each write changes.
fn tree(json: &str) -> Value {
    let mut tree: Value = serde_json::from_str(json).unwrap_or_default();
    if let Some(metadata) = tree.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("resourceVersion");
        metadata.remove("managedFields");
    }
    tree
}

/// The fields that applies manage. Whoever changes one takes it over, so these also tell of a field that
/// the watch does not hold.
fn applied_fields(object: &Object) -> Vec<String> {
    let object: Value = serde_json::from_str(object.json()).unwrap_or_default();
    let entries = object["metadata"]["managedFields"].as_array().into_iter();
    let applies = entries.flatten().filter(|it| it["operation"] == "Apply");
    let mut fields = Vec::from_iter(applies.map(|it| it["fieldsV1"].to_string()));
    fields.sort_unstable();
    fields
}

impl Content<'_> {
    /// Others may have changed the object too between the two states.
    fn has_changed(&self, before: Option<&Object>, after: Option<&Object>, watch: &Watch) -> bool {
        let (Some(before), Some(after)) = (before, after) else {
            return before.is_some() != after.is_some();
        };
        let (old, new) = (tree(before.json()), tree(after.json()));
        match self {
            _ if !before.is_same_object(after) => true,
            Self::MergePatch(patch) => changes_any_of(patch, &old, &new),
            Self::Apply(fields) => {
                changes_any_of(fields, &old, &new)
                    || applied_fields(before) != applied_fields(after)
            }
            Self::Other(_) => !before.looks_like(after, &watch.cached_fields),
        }
    }

    /// Whether its status is all that a handler would find new in `after`.
    fn is_only_new_status(&self, before: &Object, after: &Object, watch: &Watch) -> bool {
        let (Self::MergePatch(patch) | Self::Apply(patch)) = self else {
            return false;
        };
        let Some(status) = patch.get("status") else {
            return false;
        };
        let [mut old, mut new] = [before, after].map(|it| tree(&it.shown(&watch.fields)));
        let (old_status, new_status) = (old["status"].take(), new["status"].take());
        let is_apply = matches!(self, Self::Apply(_));
        old == new && explains(status, is_apply, &old_status, &new_status)
    }
}

impl<'a> Writing<'a> {
    pub(super) fn begin(
        shared: &'a Shared,
        events: &[Event],
        resource: &Resource,
        name: &str,
    ) -> Self {
        let (now, mut queue) = (shared.clock.now(), shared.queue.lock());
        let hops = queue.hops_of_call(events);
        let watches = shared.watches.iter().enumerate();
        let mut before = Vec::new();
        for (watch, _) in watches.filter(|(_, it)| it.resource == *resource) {
            let name = name.into();
            let key = Key { watch, name };
            let newest = queue.newest(&key).cloned();
            // A run that ends slows no key.
            if shared.settings.mode.is_live() {
                queue
                    .loops()
                    .begin_write(&key, newest.is_some(), hops, events.is_empty(), now);
            }
            before.push((key, newest));
        }
        Self {
            shared,
            events: events.to_vec(),
            before,
        }
    }

    /// The write has worked, and left `result` for this watch to show. Until that does, the object's key and
    /// those of the call wait.
    pub fn end(&self, watch: usize, content: &Content<'_>, result: Option<Arc<Object>>) {
        let Some((key, before)) = self.before.iter().find(|(key, _)| key.watch == watch) else {
            return;
        };
        let (queue, now) = (&self.shared.queue, self.shared.clock.now());
        let mode = self.shared.settings.mode;
        let waits = mode == RunMode::LIVE || mode.is_simulation();
        queue.lock().tracked().note_own_write(OwnWrite {
            key: key.clone(),
            result: result.clone(),
            writers: &Vec::from_iter(self.events.iter().map(|event| event.key.clone())),
            deadline: waits.then(|| now + limits::OWN_WRITE_WAIT),
        });

        // The same write to a new object of that name puts nothing back.
        let identity = before.as_deref().map(Object::identity);
        let digest = foldhash::fast::FixedState::default().hash_one((content, identity));
        let is_repeat = queue.lock().loops().end_write(key, digest, now);
        let after = result.as_deref();
        if is_repeat && content.has_changed(before.as_deref(), after, &self.shared.watches[watch]) {
            queue.lock().loops().note_put_back(key, &self.events, now);
        }
        if let (Some(before), Some(result)) = (before, result)
            && let Some(written) = self.written_to_own_object(key, content, before, result)
        {
            queue.lock().note_written(key, written, now);
        }
    }

    /// `None` unless `key` is one of the call's, and its handler would see a change.
    fn written_to_own_object(
        &self,
        key: &Key,
        content: &Content<'_>,
        before: &Object,
        after: Arc<Object>,
    ) -> Option<Written> {
        let is_its_event = |event: &&Event| event.key == *key && event.duty == Duty::Handle;
        let event = self.events.iter().find(is_its_event)?;
        let watch = &self.shared.watches[key.watch];
        if before.looks_like(&after, &watch.fields) {
            return None;
        }
        let earlier = self.shared.queue.lock().own_status(key).cloned();
        let known = earlier.as_ref().unwrap_or(&event.object);
        let is_own_status = self.shared.settings.reconciles
            && known.looks_like(before, &watch.fields)
            && content.is_only_new_status(known, &after, watch);
        Some(match is_own_status {
            true => Written::OwnStatus(after),
            false => Written::Other(after),
        })
    }
}
