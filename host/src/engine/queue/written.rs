//! What a call has written to the object that it was called for.
//!
//! The key's next state is compared with that, besides the state that it acknowledged. So a reconciler's own
//! status is no event, and a write that someone undoes at once is one.
//!
//! The watch may show a write before the server has answered it. So a status gets a step like any change, and
//! that step is acknowledged with no call when its turn comes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::{Key, Queue};
use crate::model::Object;

/// The state that the writes of a key's last call have left.
pub enum Written {
    /// It differs from what the call was shown only in the status that a reconciler has written.
    OwnStatus(Arc<Object>),
    Other(Arc<Object>),
}

#[derive(Default)]
pub(super) struct WrittenStates(HashMap<Key, Written>);

impl WrittenStates {
    fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        let (Written::OwnStatus(left) | Written::Other(left)) = self.0.get(key)?;
        Some(left)
    }

    pub fn forget(&mut self, key: &Key) {
        // `remove` hashes the key even if the map is empty, which it is for most pipelines.
        if !self.0.is_empty() {
            self.0.remove(key);
        }
    }
}

impl Queue {
    pub fn note_written(&mut self, key: &Key, written: Written, now: Instant) {
        self.written.0.insert(key.clone(), written);
        self.wake_if_write_is_undone(key, now);
    }

    pub fn own_status(&self, key: &Key) -> Option<&Arc<Object>> {
        match self.written.0.get(key)? {
            Written::OwnStatus(left) => Some(left),
            Written::Other(_) => None,
        }
    }

    /// Whether the key's newest state is just what its own write to the status has left.
    pub(super) fn is_at_own_status(&self, key: &Key) -> bool {
        let fields = &self.watches[key.watch].fields;
        let states = self.own_status(key).zip(self.current(key.watch, &key.name));
        states.is_some_and(|(left, current)| left.looks_like(current, fields))
    }

    /// Whether `state` would tell the handler nothing.
    pub(super) fn is_no_news(&self, key: &Key, acknowledged: &Arc<Object>, state: &Object) -> bool {
        let watch = &self.watches[key.watch];
        let is_like = |known: &Arc<Object>| {
            known.looks_like(state, &watch.fields) || watch.differs_only_in_finalizer(known, state)
        };
        match self.written.0.get(key) {
            None => is_like(acknowledged),
            Some(Written::OwnStatus(left)) => is_like(left),
            Some(Written::Other(left)) => is_like(acknowledged) && is_like(left),
        }
    }

    /// A write and someone's undoing of it may arrive as one change that changes nothing, and has no step.
    pub(super) fn wake_if_write_is_undone(&mut self, key: &Key, now: Instant) {
        if let Some(left) = self.written.get(key)
            && let Some(newest) = self.newest(key)
            && newest.version_number() > left.version_number()
            && !newest.looks_like(left, &self.watches[key.watch].fields)
        {
            self.written.forget(key);
            self.enqueue(key, self.hops_of(key, now), now);
        }
    }
}
