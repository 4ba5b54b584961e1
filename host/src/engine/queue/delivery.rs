//! Taking events from the queue, and settling them.

use std::sync::Arc;
use std::time::Instant;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{
    Batch, Batching, FailureKind, InitialSync, Key, Queue, RetryDecision, Slot, Step, Work,
};
use crate::base::limits;
use crate::engine::cache::{Cause, ChangeKind};
use crate::model::Object;

/// A queue at rest may keep room for this many keys.
const IDLE_CAPACITY: usize = 4 * limits::BATCH_EVENTS;

#[derive(Clone, Debug)]
pub struct Event {
    pub key: Key,
    pub kind: ChangeKind,
    pub object: Arc<Object>,
    /// The state that was last acknowledged.
    pub old: Option<Arc<Object>>,
    pub cause: Cause,
    pub id: u128,
    pub attempt: u32,
    /// When it was first queued.
    pub since: Instant,
}

/// Makes the first step the state that the handler knows.
pub(super) fn acknowledge_step(work: &mut Work, slot: &mut Slot) {
    if let Some(step) = work.pop_step() {
        slot.acknowledged = (!step.is_delete).then_some(step.object);
        work.offered = false;
    }
}

impl Queue {
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next batch, in order of arrival, with one event per key. It is empty only if nothing is ready.
    pub fn take(&mut self, max_events: usize) -> Vec<Event> {
        let mut batch = Batch::new(max_events);
        let mut events = Vec::new();
        while !batch.is_full()
            && let Some(key) = self.ready.front().cloned()
        {
            self.ensure_work(&key);
            let Some(work) = self.work.get_mut(&key) else {
                self.ready.pop_front();
                continue;
            };
            // A replay that is being retried must not share a call with real events.
            let batching = match work.steps[0].cause {
                Cause::Replay => Batching::Alone,
                _ => self.suspects.batching(&key),
            };
            if !work.waiting && !batch.has_room_for(&key, batching) {
                break;
            }
            self.ready.pop_front();
            work.turns = work.turns.saturating_sub(1);
            if work.waiting {
                continue;
            }
            match self.derive_event(&key) {
                Some(event) => {
                    batch.add(key, batching, event.object.json().len());
                    events.push(event);
                }
                None => {
                    self.forget_failure(&key);
                    self.edit(&key, acknowledge_step);
                }
            }
        }
        events
    }

    /// Call it when no batch is due. It ends an overflow that has cleared, and gives back the
    /// memory that a sync or a burst took.
    pub fn tidy(&mut self) {
        if !self.has_ready() {
            self.overflowing = false;
        }
        if self.ready.capacity() > IDLE_CAPACITY {
            self.ready.shrink_to_fit();
            self.work.shrink_to_fit();
        }
    }

    /// The event for the key's first step, or `None` if the handler would see no change.
    fn derive_event(&mut self, key: &Key) -> Option<Event> {
        let old = self.slot(key)?.acknowledged.clone();
        let work = self.work.get(key)?;
        let step = work.steps.front()?;
        let kind = if step.is_delete {
            ChangeKind::Deleted
        } else if let Some(old) = &old {
            // After a failed offer, the handler may have acted on a state that it must now undo.
            let is_owed_anyway = step.forced || work.offered;
            if !is_owed_anyway && old.looks_like(&step.object, &self.watches[key.watch].fields) {
                return None;
            }
            ChangeKind::Updated
        } else {
            ChangeKind::Added
        };
        let failed_attempts = self.failures.get(key).map_or(0, |failure| failure.attempts);
        let event = Event {
            key: key.clone(),
            kind,
            object: step.object.clone(),
            old,
            cause: step.cause,
            id: step
                .id
                .unwrap_or_else(|| self.event_id(key, kind, &step.object, step.cause)),
            attempt: failed_attempts.saturating_add(1),
            since: step.since,
        };
        self.events_derived += 1;
        let work = self.work.get_mut(key)?;
        work.offered = true;
        work.steps[0].id = Some(event.id);
        Some(event)
    }

    /// A digest of the change, so that another replica, or the next run, gives it the same id.
    fn event_id(&self, key: &Key, kind: ChangeKind, object: &Object, cause: Cause) -> u128 {
        let watch = &self.watches[key.watch].name;
        let mut hash = 0;
        // Each part is seeded with the low half of the hash so far.
        for part in [&self.pipeline, watch, kind.as_str(), object.json()] {
            hash = xxh3_128_with_seed(part.as_bytes(), hash as u64);
        }
        if matches!(cause, Cause::Resync | Cause::Requeue) {
            hash ^= xxh3_128_with_seed(&self.id_salt, self.events_derived);
        } else if !object.has_version() {
            // An object from a file may come back to the very same bytes.
            hash ^= xxh3_128_with_seed(&[], self.events_derived);
        }
        hash
    }

    pub fn acknowledge(&mut self, key: &Key, now: Instant) {
        let seconds = now.saturating_duration_since(self.epoch).as_secs();
        self.forget_failure(key);
        self.edit(key, |work, slot| {
            acknowledge_step(work, slot);
            slot.acknowledged_at = u32::try_from(seconds).unwrap_or(u32::MAX);
        });
    }

    /// Puts events that were taken back at the front of the queue, with no attempt counted.
    pub fn put_back<'a>(&mut self, keys: impl DoubleEndedIterator<Item = &'a Key>) {
        for key in keys.rev() {
            if let Some(work) = self.work.get_mut(key) {
                work.turns += 1;
                self.ready.push_front(key.clone());
            }
        }
    }

    /// The call with `events` trapped. Returns the guilty key, for the caller to [`Queue::fail`], if
    /// there was only one. Otherwise the events are put back, to be delivered one by one.
    pub fn blame<'a>(&mut self, events: &'a [Event]) -> Option<&'a Key> {
        let keys = events.iter().map(|event| &event.key);
        let guilty = self.suspects.blame(keys.clone());
        if guilty.is_none() {
            self.put_back(keys);
        }
        guilty
    }

    /// Counts a failed attempt at the key's first step. The step then waits for its next try, unless
    /// it is out of tries and must give way.
    pub fn fail(
        &mut self,
        key: &Key,
        kind: FailureKind,
        error: &str,
        now: Instant,
    ) -> RetryDecision {
        let must_give_way = self.must_give_way_when_dead(key);
        let decision = self
            .failures
            .record(key, kind, error, &mut self.retry_policy, now);
        let is_pause = matches!(kind, FailureKind::Pause { .. });
        if must_give_way && self.failures.is_dead(key) && !is_pause {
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
            work.waiting = true;
        });
        decision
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

    /// Every key that a new instance must be told of, sorted.
    pub fn acknowledged_keys(&self) -> Vec<Key> {
        self.keys_where(|slot| slot.acknowledged.is_some())
    }

    /// The event that tells a new instance of the key's acknowledged state.
    pub fn replay_event(&self, key: &Key, now: Instant) -> Option<Event> {
        let object = self.slot(key)?.acknowledged.clone()?;
        Some(Event {
            key: key.clone(),
            kind: ChangeKind::Added,
            id: self.event_id(key, ChangeKind::Added, &object, Cause::Replay),
            object,
            old: None,
            cause: Cause::Replay,
            attempt: 1,
            since: now,
        })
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
        self.suspects.add(key);
        self.edit(key, |work, slot| {
            let acknowledged = slot.acknowledged.take();
            if let Some(object) = acknowledged
                && !has_pending_change
            {
                work.steps.push_back(Step::put(object, Cause::Replay, now));
            }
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
