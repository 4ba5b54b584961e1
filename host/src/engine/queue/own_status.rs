//! A reconciler's write to the status of the object that it was called for, which is no event.
//!
//! The watch may show such a write before the server has answered it. So it gets a step like any change,
//! and that step is acknowledged with no call when its turn comes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::{Key, Queue};
use crate::model::Object;

/// For each key, the state that its last call was shown, with the status that this call has written.
#[derive(Default)]
pub(super) struct OwnStatuses(HashMap<Key, Arc<Object>>);

impl OwnStatuses {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.0.get(key)
    }

    pub fn forget(&mut self, key: &Key) {
        // `remove` hashes the key even if the map is empty, which it is for most pipelines.
        if !self.0.is_empty() {
            self.0.remove(key);
        }
    }
}

impl Queue {
    /// What the status writes of the key's call have left so far.
    pub fn own_status(&self, key: &Key) -> Option<&Arc<Object>> {
        self.own_statuses.get(key)
    }

    /// `left` must hold no change by anyone else that the key's call was not shown.
    pub fn note_own_status(&mut self, key: &Key, left: Arc<Object>, now: Instant) {
        self.own_statuses.0.insert(key.clone(), left);
        self.wake_if_status_is_undone(key, now);
    }

    /// Whether the key's newest state is just what its own write has left.
    pub(super) fn is_at_own_status(&self, key: &Key) -> bool {
        let states = self.own_status(key).zip(self.current(key.watch, &key.name));
        states.is_some_and(|(left, current)| {
            left.looks_like(current, &self.watches[key.watch].fields)
        })
    }

    /// A write and someone's undoing of it may arrive as one change that changes nothing, and has no step.
    pub(super) fn wake_if_status_is_undone(&mut self, key: &Key, now: Instant) {
        if let Some(left) = self.own_status(key)
            && let Some(newest) = self.newest(key)
            && newest.version_number() > left.version_number()
            && !newest.looks_like(left, &self.watches[key.watch].fields)
        {
            self.own_statuses.forget(key);
            self.enqueue(key, self.hops_of(key, now), now);
        }
    }
}
