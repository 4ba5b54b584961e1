//! Taking events from the queue, and settling them.

use std::sync::Arc;
use std::time::Instant;

use super::ready::Lane;
use super::{Batch, Batching, Key, Queue, Slot, Work};
use crate::base::limits;
use crate::engine::cache::{Cause, ChangeKind};
use crate::model::Object;

/// A queue at rest may keep room for this many keys.
const IDLE_CAPACITY: usize = 4 * limits::BATCH_EVENTS;

/// What is to be done for an event. The host itself sees to finalizers, one key at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    Handle,
    AddFinalizer,
    RemoveFinalizer,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub duty: Duty,
    pub key: Key,
    pub kind: ChangeKind,
    pub object: Arc<Object>,
    /// The state that was last acknowledged.
    pub old: Option<Arc<Object>>,
    /// For a watch that is tracked, the newest state of the object when the event was taken.
    pub newest: Option<Arc<Object>>,
    pub cause: Cause,
    pub id: u128,
    pub attempt: u32,
    /// When it was first queued.
    pub since: Instant,
    /// How many enqueues lie between it and a change.
    pub hops: u8,
}

/// Makes the first step the state that the handler knows.
pub(super) fn acknowledge_step(work: &mut Work, slot: &mut Slot) {
    if let Some(step) = work.pop_step() {
        slot.acknowledged = (!step.is_delete).then_some(step.object);
        work.offered = work.steps.front().is_some_and(|next| next.maybe_delivered);
    }
}

impl Queue {
    /// Whether some key's turn can be taken now.
    pub fn has_ready(&self) -> bool {
        self.ready.has_turn()
    }

    /// Whether some key waits for its first try.
    pub fn has_fresh_work(&self) -> bool {
        self.ready.has_turn_in(Lane::Live) || self.ready.has_turn_in(Lane::Backlog)
    }

    /// The next batch, with one event per key. It is empty only if no turn is left.
    pub fn take(&mut self, max_events: usize, max_bytes: usize) -> Vec<Event> {
        while self.ready.choose_lane() {
            let events = self.take_from_lane(Batch::new(max_events, max_bytes));
            for event in &events {
                if let Some(work) = self.work.get_mut(&event.key) {
                    work.is_taken = true;
                }
            }
            if !events.is_empty() {
                return events;
            }
        }
        Vec::new()
    }

    fn take_from_lane(&mut self, mut batch: Batch) -> Vec<Event> {
        let mut events = Vec::new();
        while !batch.is_full()
            && let Some(key) = self.ready.pop()
        {
            self.ensure_work(&key);
            let duty = self.duty_of(&key);
            let Some(work) = self.work.get_mut(&key) else {
                continue;
            };
            if work.waiting || work.is_taken || self.tracked.holds(&key) {
                work.turns = work.turns.saturating_sub(1);
                continue;
            }
            if self.unsaved.is_some() && !work.steps[0].is_saved {
                self.ready.await_save(key);
                continue;
            }
            // A replay that is being retried must not share a call with real events.
            let batching = if work.steps[0].cause == Cause::Replay || duty != Duty::Handle {
                Batching::Alone
            } else {
                self.suspects.batching(&key)
            };
            if !batch.has_room_for(&key, batching) {
                self.ready.put_back(key);
                break;
            }
            work.turns = work.turns.saturating_sub(1);
            match self.derive_event(&key, duty) {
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
        if self.ready.len() > 0 {
            return;
        }
        self.overflowing = false;
        if self.ready.shrink(IDLE_CAPACITY) {
            self.work.shrink_to_fit();
        }
    }

    /// The event for the key's first step, or `None` if the handler would see no change.
    fn derive_event(&mut self, key: &Key, duty: Duty) -> Option<Event> {
        let old = self.slot(key)?.acknowledged.clone();
        let work = self.work.get(key)?;
        let step = work.steps.front()?;
        // A new version of the pipeline may have no finalizer to remove.
        if step.is_handled && duty == Duty::Handle {
            return None;
        }
        let kind = if step.is_delete {
            ChangeKind::Deleted
        } else if let Some(old) = &old {
            // After a failed offer, the handler may have acted on a state that it must now undo.
            let is_owed_anyway = step.forced || work.offered || duty != Duty::Handle;
            if !is_owed_anyway
                && (old.looks_like(&step.object, &self.watches[key.watch].fields)
                    || self.differs_only_in_finalizer(key, old, &step.object))
            {
                return None;
            }
            ChangeKind::Updated
        } else {
            ChangeKind::Added
        };
        let failed_attempts = self.failures.get(key).map_or(0, |failure| failure.attempts);
        let newest = self.newest(key);
        let newest = newest.filter(|it| it.is_same_object(&step.object));
        // A terminating object is not in the view, so only its event can show what has become of it.
        let object = newest.filter(|_| step.cause == Cause::Finalize);
        let event = Event {
            duty,
            key: key.clone(),
            kind,
            object: object.unwrap_or(&step.object).clone(),
            old,
            newest: newest.cloned(),
            cause: step.cause,
            id: step.id,
            attempt: failed_attempts.saturating_add(1),
            since: step.since,
            hops: step.hops,
        };
        // An object that gets the finalizer is owed its delete too, since that removes it.
        self.work.get_mut(key)?.offered |= duty == Duty::Handle || event.old.is_none();
        Some(event)
    }

    pub fn acknowledge(&mut self, key: &Key, now: Instant) {
        let seconds = now.saturating_duration_since(self.epoch).as_secs();
        self.failures.succeed(key);
        self.suspects.clear(key);
        if self.await_finalizer_removal(key) {
            return;
        }
        self.edit(key, |work, slot| {
            acknowledge_step(work, slot);
            slot.acknowledged_at = u32::try_from(seconds).unwrap_or(u32::MAX);
        });
    }

    /// Puts events that were taken back where they were, with no attempt counted.
    pub fn put_back<'a>(&mut self, keys: impl DoubleEndedIterator<Item = &'a Key>) {
        for key in keys.rev() {
            if let Some(work) = self.work.get_mut(key) {
                work.is_taken = false;
                work.turns += 1;
                self.ready.put_back(key.clone());
                // Steps that came during the call have no turns yet.
                self.edit(key, |_, _| ());
            }
        }
    }

    /// The call with `events` trapped. Returns the guilty key, for the caller to [`Queue::fail`], if
    /// there was only one. Otherwise the events are put back, to be delivered one by one.
    pub fn blame<'a>(&mut self, events: &'a [Event]) -> Option<&'a Key> {
        let keys = events.iter().map(|event| &event.key);
        let guilty = self.suspects.blame(keys.clone());
        match guilty {
            Some(_) => self.ready.turn_around(),
            None => self.put_back(keys),
        }
        guilty
    }

    /// The instance ran full in the call with `events`, which is no fault of theirs. Deletes now go
    /// first, since they make room. Then come updates, then new objects, and last those events.
    pub fn make_room(&mut self, events: &[Event]) {
        self.put_back(events.iter().map(|event| &event.key));
        self.ensure_all_work();
        let mut keys = self.keys_with_work(|work| !work.waiting);
        keys.sort_by_cached_key(|key| {
            let first = &self.work[key].steps[0];
            let was_in_call = events.iter().any(|event| event.key == *key);
            let is_new = self
                .slot(key)
                .is_none_or(|slot| slot.acknowledged.is_none());
            (!first.is_delete, was_in_call, is_new, first.serial)
        });
        self.ready.retain(|_| false);
        for work in self.work.values_mut() {
            work.turns = 0;
        }
        for key in &keys {
            self.edit(key, |work, _| {
                work.lane = if work.steps[0].is_delete {
                    Lane::Live
                } else {
                    Lane::Backlog
                };
            });
        }
    }

    /// Whether the next event of the key is its `deleted`.
    pub fn is_deleted_next(&self, key: &Key) -> bool {
        self.work
            .get(key)
            .is_some_and(|work| work.steps[0].is_delete)
    }

    pub fn has_acknowledged_any(&self) -> bool {
        let mut slots = self.slots.iter().flat_map(|slots| slots.values());
        slots.any(|slot| slot.acknowledged.is_some())
    }

    /// Every key that a new instance must be told of, sorted.
    pub fn acknowledged_keys(&self) -> Vec<Key> {
        self.keys_where(|slot| slot.acknowledged.is_some())
    }

    /// The event that tells a new instance of the key's acknowledged state.
    pub fn replay_event(&self, key: &Key, now: Instant) -> Option<Event> {
        let object = self.slot(key)?.acknowledged.clone()?;
        Some(Event {
            duty: Duty::Handle,
            key: key.clone(),
            kind: ChangeKind::Added,
            id: self.id_of_change(key, ChangeKind::Added, &object),
            object,
            old: None,
            newest: None,
            cause: Cause::Replay,
            attempt: 1,
            since: now,
            hops: 0,
        })
    }
}
