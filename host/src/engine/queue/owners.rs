//! Following an owned object to its owner.

use std::time::Instant;

use super::{Key, Queue};
use crate::engine::cache::{Cause, Change, ChangeKind};
use crate::model::{Lifecycle, Object};

impl Queue {
    /// Enqueues the object's controller, and that of its `old` state, if the change is news to them.
    pub(super) fn tell_owners(&mut self, change: &Change, old: Option<&Object>, now: Instant) {
        let watch = &self.watches[change.watch];
        if watch.owner.is_none() || change.cause == Cause::Initial {
            return;
        }
        let looks_the_same = |old: &Object| old.looks_like(&change.object, &watch.cached_fields);
        if change.kind == ChangeKind::Deleted || !old.is_some_and(looks_the_same) {
            for state in old.into_iter().chain([&*change.object]) {
                self.enqueue_owner(change.watch, state, now);
            }
        }
    }

    /// Enqueues the controller of `object`, if its watch has an `owner` and that watch has it.
    pub(super) fn enqueue_owner(&mut self, watch: usize, object: &Object, now: Instant) {
        if let Some(owner) = self.owner_of(watch, object) {
            let hops = self.hops_of(&Key::of(watch, object), now);
            self.enqueue(&owner, hops, now);
        }
    }

    fn owner_of(&self, watch: usize, object: &Object) -> Option<Key> {
        let watch = self.watches[watch].owner?;
        let resource = &self.watches[watch].resource;
        let reference = Lifecycle::of(object).controller()?;
        let name = reference.key(resource, object.key());
        // The UID is not compared. A new owner of that name waits for the old one's object to go.
        let owner = self.current(watch, &name)?;
        reference.is_of(resource).then(|| Key::of(watch, owner))
    }
}
