//! Putting work into the queue: changes, resyncs, timers and redrives.

use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use super::work::FirstStep;
use super::{Key, Queue, Slot, Step, Totals};
use crate::engine::cache::Cause;
use crate::model::Object;

impl Queue {
    /// Makes `object` the key's state. It is no event if the handler's own fields are as before.
    pub fn put(&mut self, key: &Key, object: Arc<Object>, cause: Cause, now: Instant) {
        if cause == Cause::Initial
            && !self.role.is_standby()
            && let Entry::Vacant(vacant) = self.slots[key.watch].entry(key.name.clone())
        {
            vacant.insert(Slot {
                current: Some(object),
                only_listed: true,
                ..Slot::default()
            });
            self.only_listed += 1;
            self.totals.add(Totals::ONLY_LISTED);
            self.ready.push_back(key.clone());
            return;
        }
        self.ensure_work(key);
        if let Some(current) = self.current(key.watch, &key.name) {
            if current.looks_like(&object, &self.watches[key.watch].fields) {
                self.replace_in_place(key, object);
                return;
            }
            if !current.is_same_object(&object) {
                self.remove(key, None, cause, now);
            }
        }
        let slot = self.slots[key.watch].entry(key.name.clone()).or_default();
        slot.current = Some(object.clone());
        self.push(key, Step::put(object, cause, now));
    }

    /// Takes the key out of the view. `last` is its final state, if that is newer than the view's.
    pub fn remove(&mut self, key: &Key, last: Option<Arc<Object>>, cause: Cause, now: Instant) {
        self.ensure_work(key);
        let Some(current) = self.slot_mut(key).and_then(|slot| slot.current.take()) else {
            return;
        };
        self.requeue_timers.cancel(key);
        let last = last
            .filter(|last| last.is_same_object(&current))
            .unwrap_or(current);
        self.push(key, Step::delete(last, cause, now));
    }

    /// All that was listed has been put.
    pub fn end_list(&mut self) {
        self.has_list = true;
        // A B-tree that was filled in order has half-empty nodes. Built anew, it has full ones.
        for slots in &mut self.slots {
            *slots = std::mem::take(slots).into_iter().collect();
        }
    }

    /// Has the key delivered again, unchanged. A delivery that is pending anyway serves for it.
    pub fn redeliver(&mut self, key: &Key, cause: Cause, now: Instant) {
        self.ensure_work(key);
        let Some(current) = self.current(key.watch, &key.name).cloned() else {
            return;
        };
        if let Some(pending) = self
            .work
            .get_mut(key)
            .and_then(|work| work.steps.back_mut())
        {
            pending.forced = true;
            return;
        }
        let mut step = Step::put(current, cause, now);
        step.forced = true;
        self.push(key, step);
    }

    pub fn resync(&mut self, now: Instant) {
        for key in self.keys_where(|slot| slot.current.is_some()) {
            self.redeliver(&key, Cause::Resync, now);
        }
    }

    /// Sets the key's one timer.
    pub fn requeue_at(&mut self, key: &Key, at: Instant) {
        if self.current(key.watch, &key.name).is_some() {
            self.requeue_timers.set(key, at);
        }
    }

    /// Readies the keys whose retry or timer is due.
    pub fn fire_timers(&mut self, now: Instant) {
        while let Some(key) = self.failures.pop_due(now) {
            self.stop_waiting(&key);
        }
        while let Some(key) = self.requeue_timers.pop_due(now) {
            self.redeliver(&key, Cause::Requeue, now);
        }
    }

    /// Gives every dead letter a fresh start, and returns how many there were.
    pub fn redrive(&mut self) -> usize {
        let keys = self.failures.forget_dead();
        for key in &keys {
            self.stop_waiting(key);
        }
        keys.len()
    }

    fn stop_waiting(&mut self, key: &Key) {
        self.failures.cancel_timer(key);
        self.edit(key, |work, _| work.waiting = false);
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

    /// Adds a step behind those that the key has.
    fn push(&mut self, key: &Key, mut step: Step) {
        let now = step.since;
        let is_listed = step.cause == Cause::Initial;
        if is_listed {
            step.cause = self.list_causes[key.watch];
        }
        step.seen_as_standby = self.role.is_standby();
        let keeps_every_state = self.backlog.is_some() && !self.overflowing;
        let was_dead = self.failures.is_dead(key);

        let first_step = self.edit(key, |work, slot| {
            work.append(step, is_listed);
            if keeps_every_state {
                work.skip_dead_letter(was_dead)
            } else {
                work.collapse(slot.acknowledged.is_some())
            }
        });
        if self.failures.get(key).is_some() {
            self.reconsider_failure(key, first_step, now);
        }

        let is_over = |backlog| self.totals.backlog() > backlog;
        if keeps_every_state && self.backlog.is_some_and(is_over) {
            self.overflow();
        }
    }

    /// A failing key has a new state. That is tried at once if it replaced the state that failed. A
    /// dead letter that stays in front of it gets one last try.
    fn reconsider_failure(&mut self, key: &Key, first_step: FirstStep, now: Instant) {
        let Some(work) = self.work.get_mut(key) else {
            return;
        };
        if self.failures.is_dead(key) {
            match first_step {
                FirstStep::Replaced => {
                    self.failures.forget(key);
                }
                FirstStep::Kept => work.on_last_try = true,
            }
        }
        if work.waiting && (first_step == FirstStep::Replaced || work.on_last_try) {
            self.retry_early(key, now);
        }
    }

    /// Ends the key's back-off, unless the plugin or the other end asked for a longer wait.
    fn retry_early(&mut self, key: &Key, now: Instant) {
        match self
            .failures
            .get(key)
            .and_then(|failure| failure.not_before)
        {
            Some(not_before) if not_before > now => self.failures.set_due(key, not_before),
            _ => self.stop_waiting(key),
        }
    }

    /// Falls back to the latest state of each key.
    fn overflow(&mut self) {
        self.overflowing = true;
        let behind = self.work.iter().filter(|(_, work)| work.steps.len() > 1);
        let mut keys: Vec<_> = behind.map(|(key, _)| key.clone()).collect();
        keys.sort_unstable();
        for key in &keys {
            self.edit(key, |work, slot| work.collapse(slot.acknowledged.is_some()));
        }
    }
}
