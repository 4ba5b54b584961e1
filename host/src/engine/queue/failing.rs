//! What becomes of a key whose event failed: it waits, is tried again, or gives way.

use std::time::Instant;

use super::delivery::acknowledge_step;
use super::ready::Lane;
use super::work::FirstStep;
use super::{FailureKind, InitialSync, Key, Queue, RetryDecision, Work};
use crate::base::limits;
use crate::engine::cache::{Cause, ChangeKind};

impl Queue {
    /// Counts a failed attempt at the key's first step. The step then waits for its next try, unless
    /// it is out of tries and must give way.
    pub fn fail(
        &mut self,
        key: &Key,
        kind: FailureKind,
        error: &str,
        now: Instant,
    ) -> RetryDecision {
        let is_outdated = self.has_changed_in_call(key);
        let must_give_way = !is_outdated && self.must_give_way_when_dead(key);
        let decision = self
            .failures
            .record(key, kind, error, &mut self.retry_policy, now);
        let is_pause = matches!(kind, FailureKind::Pause { .. } | FailureKind::Wait { .. });
        if must_give_way && self.failures.gives_way(key) && !is_pause {
            self.give_up_first_step(key);
            return decision;
        }
        let is_rejected = self.is_rejected(key);
        self.edit(key, |work, _| {
            if is_rejected {
                work.initial_sync = InitialSync::Done;
            } else if work.initial_sync == InitialSync::Untried {
                work.initial_sync = InitialSync::Retrying;
            }
            work.is_taken = false;
            work.waiting = true;
        });
        if is_outdated {
            self.collapse(key);
            self.reconsider_failure(key, FirstStep::Replaced, now);
        }
        decision
    }

    /// Whether a newer state came during the key's call, and is to replace the one that was offered.
    fn has_changed_in_call(&self, key: &Key) -> bool {
        let has_newer =
            |work: &Work| work.is_taken && work.steps.len() > 1 && !work.steps[0].is_delete;
        !self.keeps_every_state() && self.work.get(key).is_some_and(has_newer)
    }

    /// A dead letter must not hold up later states of its key, and dead deletes must not pile up.
    fn must_give_way_when_dead(&self, key: &Key) -> bool {
        let Some(work) = self.work.get(key) else {
            return false;
        };
        if work.steps.len() > 1 {
            return true;
        }
        work.steps[0].is_delete && self.failures.dead_count() >= limits::DEAD_DELETES
    }

    fn give_up_first_step(&mut self, key: &Key) {
        self.forget_failure(key);
        self.losses.states += 1;
        self.edit(key, |work, slot| {
            if work.steps[0].is_delete {
                acknowledge_step(work, slot);
                // The handler may still hold the key, so it gets the next delete in any case.
                work.offered = true;
            } else {
                work.pop_step();
            }
        });
    }

    fn is_rejected(&self, key: &Key) -> bool {
        self.failures
            .get(key)
            .is_some_and(|failure| failure.rejected)
    }

    /// The key's failures have turned out to be an outage's. It gets its attempts back, and waits
    /// until it is [woken](Queue::wake).
    pub fn excuse(&mut self, key: &Key, now: Instant) {
        if self.is_waiting(key)
            && let Some(failure) = self.failures.forget(key)
        {
            self.fail(key, FailureKind::Wait { until: None }, &failure.error, now);
        }
    }

    /// Has a failing key tried now, or as soon as its plugin asked for.
    pub fn wake(&mut self, key: &Key, now: Instant) {
        if self.is_waiting(key) {
            self.retry_early(key, Lane::Retry, now);
        }
    }

    fn is_waiting(&self, key: &Key) -> bool {
        self.work.get(key).is_some_and(|work| work.waiting)
    }

    /// Whether the key only waits for its turn.
    pub fn is_ready(&self, key: &Key) -> bool {
        self.work.get(key).is_some_and(|work| !work.waiting)
    }

    /// Gives every dead letter a fresh start, and returns how many there were.
    pub fn redrive(&mut self) -> usize {
        let keys = self.failures.forget_dead();
        for key in &keys {
            self.stop_waiting(key);
        }
        keys.len()
    }

    /// Has each rejected event offered to a new instance before its first flush. A plugin may have acted
    /// on such an event in part, and no timer brings it back. A key that traps is not rejected, so the
    /// new instance that it causes does not try it.
    pub fn offer_rejected_again(&mut self) {
        for key in self.keys_with_work(|work| work.waiting) {
            if self.is_rejected(&key) {
                self.edit(&key, |work, _| work.initial_sync = InitialSync::Untried);
                self.ready_again(&key, Lane::Backlog);
            }
        }
    }

    /// Whether the first flush waits for the key, and the key has not failed.
    pub fn awaits_first_try(&self, key: &Key) -> bool {
        let is_untried = |work: &Work| work.initial_sync == InitialSync::Untried;
        self.work.get(key).is_some_and(is_untried) && self.failures.get(key).is_none()
    }

    pub(super) fn stop_waiting(&mut self, key: &Key) {
        self.ready_again(key, Lane::Retry);
    }

    fn ready_again(&mut self, key: &Key, lane: Lane) {
        self.failures.cancel_timer(key);
        self.edit(key, |work, _| {
            work.waiting = false;
            work.move_to(lane);
        });
    }

    /// Ends the key's back-off, unless the plugin or the other end asked for a longer wait.
    pub(super) fn retry_early(&mut self, key: &Key, lane: Lane, now: Instant) {
        match self
            .failures
            .get(key)
            .and_then(|failure| failure.not_before)
        {
            Some(not_before) if not_before > now => self.failures.set_due(key, not_before),
            _ => self.ready_again(key, lane),
        }
    }

    /// The new instance did not take the key's replay, so it is owed an `added`. If the key has a
    /// change pending, that becomes the `added`, and no attempt is counted.
    pub fn fail_replay(
        &mut self,
        key: &Key,
        kind: FailureKind,
        error: &str,
        now: Instant,
    ) -> Option<RetryDecision> {
        let has_pending_change = self.work.contains_key(key);
        let is_rejected = self.is_rejected(key);
        let acknowledged = self.slot(key).and_then(|slot| slot.acknowledged.clone());
        let replay = acknowledged
            .filter(|_| !has_pending_change)
            .map(|object| self.new_step(key, ChangeKind::Added, object, Cause::Replay, now));
        self.suspects.add(key);
        self.edit(key, |work, slot| {
            slot.acknowledged = None;
            work.steps.extend(replay);
            work.offered = true;
            if !is_rejected {
                work.initial_sync = InitialSync::Retrying;
            }
        });
        if has_pending_change {
            return None;
        }
        Some(self.fail(key, kind, error, now))
    }
}
