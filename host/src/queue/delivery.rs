//! Taking events from the queue, and settling them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Debt, Failure, Fate, Key, Queue, Setback, Slot, Step, Work};
use crate::cache::{Cause, ChangeKind, Object};
use crate::limits;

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

/// Moves a key past its first step.
fn advance(work: &mut Work) -> Option<Step> {
    (work.failure, work.blocked) = (None, false);
    (work.suspect, work.last_try) = (false, false);
    let step = work.steps.pop_front();
    // A new leader publishes nothing until it has caught up with what the old one may have.
    work.debt = match work.steps.front() {
        Some(next) if next.held => Debt::Untried,
        _ => Debt::None,
    };
    step
}

pub(super) fn acknowledge(work: &mut Work, slot: &mut Slot) {
    if let Some(step) = advance(work) {
        slot.acknowledged = (!step.gone).then_some(step.object);
        work.offered = false;
    }
}

impl Queue {
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next batch, in order of arrival, with one event per key. It is empty only if nothing is ready.
    pub fn take(&mut self, most: usize) -> Vec<Event> {
        let mut batch: Vec<Event> = Vec::new();
        let mut taken = HashSet::with_hasher(foldhash::fast::RandomState::default());
        let mut bytes = 0;
        while batch.len() < most && bytes < limits::BATCH_BYTES {
            let Some(key) = self.ready.front().cloned() else {
                break;
            };
            self.unfold(&key);
            let Some(work) = self.work.get_mut(&key) else {
                self.ready.pop_front();
                continue;
            };
            let alone = work.suspect || work.steps[0].cause == Cause::Replay;
            if !work.blocked && !batch.is_empty() && (alone || taken.contains(&key)) {
                break;
            }
            self.ready.pop_front();
            work.tickets = work.tickets.saturating_sub(1);
            if work.blocked {
                continue;
            }
            let Some(event) = self.derive(&key) else {
                self.edit(&key, acknowledge);
                continue;
            };
            bytes += event.object.json().len();
            batch.push(event);
            taken.insert(key);
            if alone {
                break;
            }
        }
        batch
    }

    /// Nothing is ready: gives back the room that a sync or a storm took.
    pub fn rest(&mut self) {
        self.overflowing &= self.has_ready();
        if self.ready.capacity() > 4 * limits::BATCH_EVENTS {
            self.ready.shrink_to_fit();
            self.work.shrink_to_fit();
        }
    }

    /// The event for the key's first step, or `None` if the handler would see no change.
    fn derive(&mut self, key: &Key) -> Option<Event> {
        let old = self.slots[key.watch].get(&key.name)?.acknowledged.clone();
        let work = self.work.get(key)?;
        let step = work.steps.front()?;
        let kind = match &old {
            _ if step.gone => ChangeKind::Deleted,
            None => ChangeKind::Added,
            Some(_) if step.forced || work.offered => ChangeKind::Updated,
            Some(old) if old.looks_like(&step.object, &self.watches[key.watch].fields) => {
                return None;
            }
            Some(_) => ChangeKind::Updated,
        };
        let event = Event {
            key: key.clone(),
            kind,
            object: step.object.clone(),
            old,
            cause: step.cause,
            id: step
                .id
                .unwrap_or_else(|| self.id(key, kind, &step.object, step.cause)),
            attempt: work
                .failure
                .as_ref()
                .map_or(0, |failure| failure.attempts)
                .saturating_add(1),
            since: step.since,
        };
        self.derived += 1;
        let work = self.work.get_mut(key)?;
        work.offered = true;
        work.steps[0].id = Some(event.id);
        Some(event)
    }

    /// Derived from the state, so that another replica, or the next run, gives a change the same id.
    fn id(&self, key: &Key, kind: ChangeKind, object: &Object, cause: Cause) -> u128 {
        let mut hash = 0;
        for part in [
            &self.pipeline,
            &self.watches[key.watch].name,
            kind.as_str(),
            object.json(),
        ] {
            hash = xxh3_128_with_seed(part.as_bytes(), hash as u64);
        }
        if matches!(cause, Cause::Resync | Cause::Requeue) {
            hash ^= xxh3_128_with_seed(&self.salt, self.derived);
        } else if !object.has_version() {
            // An object from a file may come back to the very same bytes.
            hash ^= xxh3_128_with_seed(&[], self.derived);
        }
        hash
    }

    pub fn acknowledge(&mut self, key: &Key, now: Instant) {
        let seconds = u32::try_from(now.saturating_duration_since(self.started).as_secs())
            .unwrap_or(u32::MAX);
        self.edit(key, |work, slot| {
            acknowledge(work, slot);
            slot.acknowledged_at = seconds;
        });
    }

    /// The key was in a call that trapped: it comes alone until it succeeds.
    pub fn suspect(&mut self, key: &Key) {
        self.work
            .get_mut(key)
            .into_iter()
            .for_each(|work| work.suspect = true);
    }

    /// Puts back an event that was taken, at no cost to it.
    pub fn put_back(&mut self, key: &Key) {
        if let Some(work) = self.work.get_mut(key) {
            work.tickets += 1;
            self.ready.push_front(key.clone());
        }
    }

    /// Books a failed attempt at the key's first step.
    pub fn fail(&mut self, key: &Key, setback: &Setback, error: &str, now: Instant) -> Fate {
        let mut failure: Failure = self
            .work
            .get(key)
            .and_then(|work| work.failure.as_deref().cloned())
            .unwrap_or_default();
        let (fate, due) = self.retries.book(&mut failure, setback, error, now);
        let crowded = self.tally.dead >= limits::DEAD_DELETES;
        let paused = matches!(setback, Setback::Pause { .. });
        let waits = self.edit(key, |work, slot| {
            let gone = work.steps.front().is_some_and(|step| step.gone);
            if failure.dead && !paused && (work.steps.len() > 1 || gone && crowded) {
                // It gives way to what came after it.
                if gone {
                    acknowledge(work, slot);
                    // The handler may still hold the key, so it gets the next delete in any case.
                    work.offered = true;
                } else {
                    advance(work);
                }
                return false;
            }
            work.debt = if work.debt == Debt::None || failure.rejected {
                Debt::None
            } else {
                Debt::Retrying
            };
            (work.failure, work.blocked) = (Some(Box::new(failure)), true);
            true
        });
        if let Some(due) = due.filter(|_| waits) {
            self.retry_timers.set(key, due);
        }
        fate
    }

    /// Every key that a new instance must be told of, sorted.
    pub fn acknowledged_keys(&self) -> Vec<Key> {
        self.keys_where(|slot| slot.acknowledged.is_some())
    }

    /// The event that tells a new instance of the key's acknowledged state.
    pub fn replay(&self, key: &Key, now: Instant) -> Option<Event> {
        let object = self.slots[key.watch].get(&key.name)?.acknowledged.clone()?;
        let (kind, cause) = (ChangeKind::Added, Cause::Replay);
        let id = self.id(key, kind, &object, cause);
        Some(Event {
            key: key.clone(),
            kind,
            object,
            old: None,
            cause,
            id,
            attempt: 1,
            since: now,
        })
    }

    /// The new instance did not take the key's replay, so it is owed an `added`.
    pub fn fail_replay(
        &mut self,
        key: &Key,
        setback: &Setback,
        error: &str,
        now: Instant,
    ) -> Option<Fate> {
        let was_idle = self.edit(key, |work, slot| {
            let was_idle = work.steps.is_empty();
            if let Some(object) = slot.acknowledged.take().filter(|_| was_idle) {
                work.steps
                    .push_back(Step::new(object, false, Cause::Replay, now));
            }
            (work.offered, work.suspect) = (true, true);
            if !work
                .failure
                .as_ref()
                .is_some_and(|failure| failure.rejected)
            {
                work.debt = Debt::Retrying;
            }
            was_idle
        });
        was_idle.then(|| self.fail(key, setback, error, now))
    }
}
