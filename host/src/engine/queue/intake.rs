//! Putting changes into the queue.

use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use super::ready::Lane;
use super::work::FirstStep;
use super::{Key, Queue, Slot, Step, Totals};
use crate::engine::cache::{Cause, ChangeKind};
use crate::model::Object;

impl Queue {
    /// Makes `object` the key's state. It is no event if the handler's own fields are as before.
    pub fn put(&mut self, key: &Key, object: Arc<Object>, cause: Cause, now: Instant) {
        self.forget_unjudged(key);
        if self.finalize_if_terminating(key, &object, now) {
            return;
        }
        if cause == Cause::Initial
            && !self.role.is_standby()
            && self.unsaved.is_none()
            && let Entry::Vacant(vacant) = self.slots[key.watch].entry(key.name.clone())
        {
            vacant.insert(Slot {
                current: Some(object),
                only_listed: true,
                ..Slot::default()
            });
            self.only_listed += 1;
            self.totals.add(Totals::ONLY_LISTED);
            self.ready.push(Lane::Backlog, key.clone());
            return;
        }
        self.ensure_work(key);
        let mut kind = ChangeKind::Added;
        if let Some(current) = self.current(key.watch, &key.name) {
            if current.looks_like(&object, &self.watches[key.watch].fields) {
                self.keep_state(key, object);
                self.restore_finalizer(key, cause, now);
                return;
            }
            if self.differs_only_in_finalizer(key, current, &object) {
                self.replace_in_place(key, object);
                self.restore_finalizer(key, cause, now);
                return;
            }
            if current.is_same_object(&object) {
                kind = ChangeKind::Updated;
            } else {
                self.remove(key, None, cause, now);
            }
        }
        let slot = self.slots[key.watch].entry(key.name.clone()).or_default();
        slot.current = Some(object.clone());
        let step = self.new_step(key, kind, object, cause, now);
        self.push(key, step, cause);
    }

    /// Takes the key out of the view. `last` is its final state, if that may be newer than the view's.
    pub fn remove(&mut self, key: &Key, last: Option<Arc<Object>>, cause: Cause, now: Instant) {
        self.ensure_work(key);
        if !self.terminating.is_empty() {
            self.terminating.remove(key);
        }
        let Some(current) = self.slot_mut(key).and_then(|slot| slot.current.take()) else {
            return;
        };
        self.requeue_timers.cancel(key);
        // Only its delete takes the finalizer off, so that is never skipped.
        let states = [Some(&current), last.as_ref(), self.newest(key)];
        let is_held =
            |state: &Arc<Object>| state.is_same_object(&current) && self.has_finalizer(key, state);
        let is_held = states.into_iter().flatten().any(is_held);
        // Only a live delete has a resourceVersion of its own. Any other has that of the last change
        // to the cache, which may have been in another pipeline's fields.
        let is_news = |last: &Arc<Object>| {
            cause == Cause::Live || !last.looks_like(&current, &self.watches[key.watch].fields)
        };
        let last = last.filter(|last| last.is_same_object(&current) && is_news(last));
        let last = last.unwrap_or(current);
        let mut step = self.new_step(key, ChangeKind::Deleted, last, cause, now);
        step.maybe_delivered |= is_held;
        self.push(key, step, cause);
    }

    /// All that was listed has been put.
    pub fn end_list(&mut self) {
        self.settle_sealed_secrets();
        self.has_list = true;
        self.objects_listed = self.objects();
        // A B-tree that was filled in order has half-empty nodes. Built anew, it has full ones.
        for slots in &mut self.slots {
            *slots = std::mem::take(slots).into_iter().collect();
        }
    }

    /// The cache has replaced the key's current state by `cached`, which looks the same to the
    /// handler. The queue lets go of the old copy, and keeps its resourceVersion: what a handler is
    /// shown must not depend on the fields that other pipelines watch.
    fn keep_state(&mut self, key: &Key, cached: Arc<Object>) {
        let Some(current) = self.current(key.watch, &key.name) else {
            return;
        };
        if current.is_same_state(&cached) || !current.has_version() {
            self.replace_in_place(key, cached);
        } else if let Some(own_fields) = current.narrowed(&self.watches[key.watch].fields) {
            self.replace_in_place(key, Arc::new(own_fields));
        }
    }

    /// Swaps the key's current state for `smaller`, if that is a copy of it with fewer fields.
    pub fn take_smaller(&mut self, key: &Key, smaller: Arc<Object>) {
        let current = self.current(key.watch, &key.name);
        if current.is_some_and(|current| current.is_same_state(&smaller)) {
            self.replace_in_place(key, smaller);
        }
    }

    /// Swaps the current state for one that looks the same to the handler, wherever the queue holds
    /// it, so that the old one can be freed.
    pub(super) fn replace_in_place(&mut self, key: &Key, object: Arc<Object>) {
        let Some(slot) = self.slots[key.watch].get_mut(&key.name) else {
            return;
        };
        let Some(old) = slot.current.replace(object.clone()) else {
            return;
        };
        if let Some(acknowledged) = &mut slot.acknowledged
            && Arc::ptr_eq(acknowledged, &old)
        {
            *acknowledged = object.clone();
        }
        if let Some(step) = self
            .work
            .get_mut(key)
            .and_then(|work| work.steps.back_mut())
            && Arc::ptr_eq(&step.object, &old)
        {
            step.object = object;
        }
    }

    /// Adds a step behind those that the key has. `cause` is the one that the step was made from.
    pub(super) fn push(&mut self, key: &Key, mut step: Step, cause: Cause) {
        let now = step.since;
        let is_listed = self.is_listed(cause);
        let lane = if is_listed || step.forced {
            Lane::Backlog
        } else {
            Lane::Live
        };
        step.maybe_delivered |= self.role.is_standby();
        if is_listed && self.is_restored {
            self.enqueue_owner(key.watch, &step.object, now);
        }
        let keeps_every_state = self.keeps_every_state();
        let gives_way = self.failures.gives_way(key);

        let steps_with_new = self.totals.steps + 1;
        let first_step = self.edit(key, |work, slot| {
            work.append(step, is_listed, lane);
            if keeps_every_state {
                work.skip_dead_letter(gives_way)
            } else {
                work.collapse(slot.acknowledged.is_some())
            }
        });
        self.count_skipped(steps_with_new);
        if self.failures.get(key).is_some() {
            self.reconsider_failure(key, first_step, now);
        }
        self.enforce_bounds();
    }

    pub(super) fn keeps_every_state(&self) -> bool {
        self.backlog.is_some() && !self.overflowing
    }

    /// A failing key has a new state. That is tried at once if it replaced the state that failed. A
    /// dead letter that stays in front of it gets one last try.
    pub(super) fn reconsider_failure(&mut self, key: &Key, first_step: FirstStep, now: Instant) {
        let Some(work) = self.work.get_mut(key) else {
            return;
        };
        match first_step {
            FirstStep::Replaced if self.failures.is_dead(key) => {
                self.failures.forget(key);
            }
            FirstStep::Kept if self.failures.gives_way(key) => work.on_last_try = true,
            FirstStep::Replaced | FirstStep::Kept => {}
        }
        if work.waiting && (first_step == FirstStep::Replaced || work.on_last_try) {
            self.retry_early(key, Lane::Live, now);
        }
    }
}
