//! The newest state of the objects that a pipeline writes to, and waiting for its watches to show a
//! write.
//!
//! A handler that ran again before then would act on a state that it has already changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::schedule::Schedule;
use super::{Key, Queue, Watch};
use crate::engine::cache::{Change, ChangeKind};
use crate::model::Object;

/// The objects of the watches that are [tracked](Watch::is_tracked), whatever the filters make of them.
pub struct Tracked {
    watches: Arc<[Watch]>,
    /// As the watch has last shown each.
    seen: HashMap<Key, Arc<Object>>,
    unseen: HashMap<Key, UnseenWrite>,
    deadlines: Schedule,
    /// For each key that waits, how many writes it waits for.
    held: HashMap<Key, usize>,
    /// A digest of the last server-side apply to each object, where the object itself holds none.
    applied: HashMap<Key, u128>,
}

struct UnseenWrite {
    /// What the server answered. `None` if the object is deleted, or has left the watch.
    result: Option<Arc<Object>>,
    waiters: Vec<Key>,
}

/// One write, as one watch should come to show it.
pub struct OwnWrite<'a> {
    pub key: Key,
    /// As in [`UnseenWrite`].
    pub result: Option<Arc<Object>>,
    /// The keys of the call that made it. They wait with the written key.
    pub writers: &'a [Key],
    /// `None` in a run whose watches show no later change, where nothing waits.
    pub deadline: Option<Instant>,
}

fn is_at_least(seen: &Object, written: &Object) -> bool {
    seen.version_number() >= written.version_number()
}

impl Tracked {
    pub(super) fn new(watches: &Arc<[Watch]>) -> Self {
        Self {
            watches: watches.clone(),
            seen: HashMap::new(),
            unseen: HashMap::new(),
            deadlines: Schedule::default(),
            held: HashMap::new(),
            applied: HashMap::new(),
        }
    }

    pub(super) fn holds(&self, key: &Key) -> bool {
        self.held.contains_key(key)
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.deadlines.next()
    }

    /// Returns the state that was seen before, and the keys that have nothing more to wait for.
    fn see(&mut self, change: &Change) -> (Option<Arc<Object>>, Vec<Key>) {
        let Change { watch, object, .. } = change;
        let key = Key::of(*watch, object);
        let is_delete = change.kind == ChangeKind::Deleted;
        let old = if is_delete {
            self.applied.remove(&key);
            self.seen.remove(&key)
        } else {
            self.seen.insert(key.clone(), object.clone())
        };
        let fields = &self.watches[*watch].cached_fields;
        let shows = |write: &UnseenWrite| match &write.result {
            Some(result) if is_delete && object.is_same_object(result) => true,
            Some(result) => is_at_least(object, result) || object.looks_like(result, fields),
            None => is_delete,
        };
        if self.unseen.get(&key).is_some_and(shows) {
            return (old, self.end_wait(&key));
        }
        (old, Vec::new())
    }

    /// The keys that have applied the object, if the watch skips from before that write to a state after it.
    /// To their reads that may look like no change, and the object need have no owner to tell.
    fn writers_overtaken_by(&self, key: &Key, change: &Change) -> Vec<Key> {
        let is_overtaken = |write: &&UnseenWrite| {
            write
                .result
                .as_ref()
                .is_some_and(|result| match change.kind {
                    ChangeKind::Deleted => change.object.is_same_object(result),
                    _ => !is_at_least(result, &change.object),
                })
        };
        let write = self.unseen.get(key);
        let write = write.filter(|it| self.watches[key.watch].is_applied && is_overtaken(it));
        let waiters = write.into_iter().flat_map(|write| &write.waiters);
        waiters.filter(|waiter| *waiter != key).cloned().collect()
    }

    pub fn note_own_write(&mut self, write: OwnWrite<'_>) {
        let OwnWrite { key, result, .. } = &write;
        let fields = &self.watches[key.watch].cached_fields;
        let is_shown_already = match (self.seen.get(key), result) {
            (Some(seen), Some(result)) => {
                // A cache reports no change to fields that it does not hold.
                let is_invisible =
                    !self.unseen.contains_key(key) && seen.looks_like(result, fields);
                is_invisible || is_at_least(seen, result)
            }
            (None, Some(result)) => result.version_number().is_none(),
            (Some(seen), None) => !seen.has_version(),
            (None, None) => !self.unseen.contains_key(key),
        };
        if is_shown_already {
            return;
        }
        let earlier = self.unseen.remove(key);
        let mut waiters = earlier.map_or_else(Vec::new, |earlier| earlier.waiters);
        if let Some(deadline) = write.deadline {
            self.deadlines.set(key, deadline);
            for waiter in write.writers.iter().chain([key]) {
                *self.held.entry(waiter.clone()).or_default() += 1;
                waiters.push(waiter.clone());
            }
        }
        let result = write.result;
        self.unseen
            .insert(write.key, UnseenWrite { result, waiters });
    }

    /// Returns the keys that have nothing more to wait for.
    pub(super) fn give_up_on_late_writes(&mut self, now: Instant) -> Vec<Key> {
        let mut released = Vec::new();
        while let Some(key) = self.deadlines.pop_due(now) {
            released.extend(self.end_wait(&key));
        }
        released
    }

    fn end_wait(&mut self, written: &Key) -> Vec<Key> {
        self.deadlines.cancel(written);
        let write = self.unseen.remove(written);
        let mut waiters = write.map_or_else(Vec::new, |write| write.waiters);
        waiters.retain(|key| {
            let writes = self.held.get_mut(key).expect("a waiter is held");
            *writes -= 1;
            *writes == 0 && self.held.remove(key).is_some()
        });
        waiters
    }

    pub fn last_applied(&self, key: &Key) -> Option<u128> {
        self.applied.get(key).copied()
    }

    /// `None` if it is not known what was last applied.
    pub fn note_applied(&mut self, key: &Key, digest: Option<u128>) {
        let is_on_its_way = |write: &UnseenWrite| write.result.is_some();
        let exists = self.seen.contains_key(key) || self.unseen.get(key).is_some_and(is_on_its_way);
        match digest.filter(|_| exists) {
            Some(digest) => self.applied.insert(key.clone(), digest),
            None => self.applied.remove(key),
        };
    }
}

impl Queue {
    pub fn tracked(&mut self) -> &mut Tracked {
        &mut self.tracked
    }

    /// The newest state that is known of a tracked object, from its watch or from a write.
    pub fn newest(&self, key: &Key) -> Option<&Arc<Object>> {
        match self.tracked.unseen.get(key) {
            Some(write) => write.result.as_ref(),
            None => self.tracked.seen.get(key),
        }
    }

    pub fn last_seen(&self, key: &Key) -> Option<&Arc<Object>> {
        self.tracked.seen.get(key)
    }

    /// Notes a change whatever the filters make of it.
    pub fn track(&mut self, change: &Change, now: Instant) {
        if !self.watches[change.watch].is_tracked {
            return;
        }
        let key = Key::of(change.watch, &change.object);
        self.loops.note_change(&key);
        let written = self
            .tracked
            .unseen
            .get(&key)
            .and_then(|it| it.result.clone());
        let overtaken = self.tracked.writers_overtaken_by(&key, change);
        let (old, released) = self.tracked.see(change);
        // Their turns were skipped meanwhile.
        for key in &released {
            self.keys.refresh(key);
        }
        self.tell_owners(change, old.as_deref(), now);
        // A write and someone's undoing of it may arrive as one change that changes nothing.
        if let Some(written) = written.filter(|it| !is_at_least(it, &change.object)) {
            self.tell_owners(change, Some(&written), now);
        }
        for writer in overtaken {
            self.enqueue(&writer, self.hops_of(&key, now), now);
        }
    }
}
