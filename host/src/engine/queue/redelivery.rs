//! Delivering an unchanged object again: resyncs, timers and a plugin's `enqueue`.

use std::time::{Duration, Instant};

use super::ready::Lane;
use super::schedule::Schedule;
use super::work::Place;
use super::{Acknowledged, Key, Queue};
use crate::engine::cache::{Cause, ChangeKind};

/// A key that is this many enqueues away from any change is taken to be in a loop.
pub const LOOP_HOPS: u8 = 100;
/// How long each further enqueue of such a key waits.
pub const LOOP_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Timers {
    /// Those that a plugin sets with `requeue`.
    requeues: Schedule,
    /// The enqueues that wait because their key is in a loop.
    loops: Schedule,
}

impl Queue {
    /// Has the key delivered again, unchanged. A delivery that is pending anyway serves for it.
    fn redeliver(&mut self, key: &Key, cause: Cause, hops: u8, now: Instant) {
        let current = self.current(key.watch, &key.name).cloned();
        // The call for a delete may fail, and is then tried again for the same reason.
        if current.is_none() && !self.is_at(key, Place::InCall) {
            return;
        }
        if let Some(current) = current.filter(|_| !self.keys.has_work(key)) {
            let maker = &mut self.keys.maker;
            let mut step = maker.step(key, ChangeKind::Updated, current, cause, now);
            step.hops = hops;
            return self.push(key, step, now);
        }
        self.keys.edit(key, |work, slot| {
            let last = work.steps.len() - 1;
            if last == 0 && work.place == Place::InCall {
                // A call that has begun may not have seen what the redelivery is for.
                work.again = Some((cause, hops));
            } else if !work.steps[last].is_owed && (last > 0 || slot.acknowledged.is_some()) {
                work.steps[last].is_owed = true;
                work.unsave_from(last);
            }
        });
    }

    /// `again` is the redelivery that was asked for during the key's call, if any.
    pub(super) fn redeliver_after_call(
        &mut self,
        key: &Key,
        again: Option<(Cause, u8)>,
        now: Instant,
    ) {
        match again {
            Some((Cause::Requeue, hops)) => self.enqueue(key, hops, now),
            Some((cause, hops)) => self.redeliver(key, cause, hops, now),
            None => {}
        }
    }

    pub fn resync(&mut self, now: Instant) {
        for key in self.keys.select(|slot| slot.acknowledged.is_some()) {
            self.redeliver(&key, Cause::Resync, 0, now);
        }
    }

    /// A plugin's `enqueue`, from a call that was `hops` enqueues away from a change. It gives a dead
    /// letter a fresh start, since what the key is joined with has changed.
    pub fn enqueue(&mut self, key: &Key, hops: u8, now: Instant) {
        self.redeliver(key, Cause::Requeue, hops, now);
        self.retry_if_reconciled(key, now);
        if self.failures.is_dead(key) && !self.is_at(key, Place::InCall) {
            self.failures.forget(key);
            self.keys.edit(key, |work, _| work.steps[0].hops = hops);
            self.make_ready(key, Lane::Retry);
        }
    }

    /// As [`Queue::enqueue`] for a key that is in a loop, which waits first.
    pub fn enqueue_slowly(&mut self, key: &Key, now: Instant) {
        if self.timers.loops.get(key).is_none() {
            self.timers.loops.set(key, now + LOOP_DELAY);
        }
    }

    /// When the key's one timer fires.
    pub fn requeue_timer(&self, key: &Key) -> Option<Instant> {
        self.timers.requeues.get(key)
    }

    pub fn requeue_at(&mut self, key: &Key, at: Instant) {
        if self.current(key.watch, &key.name).is_some() {
            self.timers.requeues.set(key, at);
            self.keys.unsaved.note(key, Acknowledged::Unchanged);
        }
    }

    pub fn cancel_requeue(&mut self, key: &Key) {
        self.timers.requeues.cancel(key);
    }

    /// When the next retry or redelivery is due.
    pub fn next_timer(&self) -> Option<Instant> {
        let timers = [
            self.failures.next_timer(),
            self.timers.requeues.next(),
            self.timers.loops.next(),
            self.tracked.next_timer(),
        ];
        timers.into_iter().flatten().min()
    }

    /// Readies the keys whose retry or timer is due.
    pub fn fire_timers(&mut self, now: Instant) {
        for key in self.tracked.give_up_on_late_writes(now) {
            self.keys.refresh(&key);
        }
        self.fire_retries(now);
        while let Some(key) = self.timers.requeues.pop_due(now) {
            self.keys.unsaved.note(&key, Acknowledged::Unchanged);
            self.redeliver(&key, Cause::Requeue, 0, now);
            self.retry_if_reconciled(&key, now);
        }
        while let Some(key) = self.timers.loops.pop_due(now) {
            self.enqueue(&key, LOOP_HOPS, now);
        }
    }
}
