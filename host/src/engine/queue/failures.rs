//! The keys that are failing, and when each is tried again.
//!
//! A pipeline has one of these for its handler and one for its filters.

use std::collections::HashMap;
use std::time::Instant;

use super::schedule::Schedule;
use super::{Failure, FailureKind, Key, RetryDecision, RetryPolicy};

#[derive(Default)]
pub struct Failures {
    by_key: HashMap<Key, Failure>,
    /// A failing key with no timer is being tried now, or rests as a dead letter.
    timers: Schedule,
    dead: usize,
}

impl Failures {
    /// Counts a failed attempt at `key`, and sets the timer for the next.
    pub fn record(
        &mut self,
        key: &Key,
        kind: FailureKind,
        error: &str,
        policy: &mut RetryPolicy,
        now: Instant,
    ) -> RetryDecision {
        let mut failure = self.forget(key).unwrap_or_default();
        let (decision, due) = policy.record(&mut failure, kind, error, now);
        if let Some(due) = due {
            self.timers.set(key, due);
        }
        self.dead += usize::from(failure.dead);
        self.by_key.insert(key.clone(), failure);
        decision
    }

    /// Drops the key's failure and its timer, as after a success.
    pub fn forget(&mut self, key: &Key) -> Option<Failure> {
        // `remove` hashes the key even if the map is empty, which it nearly always is.
        if self.by_key.is_empty() {
            return None;
        }
        let failure = self.by_key.remove(key)?;
        self.timers.cancel(key);
        self.dead -= usize::from(failure.dead);
        Some(failure)
    }

    /// Forgets every dead letter, so that each gets all its attempts again. Returns their keys, sorted.
    pub fn forget_dead(&mut self) -> Vec<Key> {
        let mut keys: Vec<_> = self.dead().map(|(key, _)| key.clone()).collect();
        keys.sort_unstable();
        for key in &keys {
            self.forget(key);
        }
        keys
    }

    pub fn get(&self, key: &Key) -> Option<&Failure> {
        self.by_key.get(key)
    }

    pub fn is_dead(&self, key: &Key) -> bool {
        self.get(key).is_some_and(|failure| failure.dead)
    }

    pub fn dead(&self) -> impl Iterator<Item = (&Key, &Failure)> {
        self.by_key.iter().filter(|(_, failure)| failure.dead)
    }

    pub fn dead_count(&self) -> usize {
        self.dead
    }

    pub fn retrying_count(&self) -> usize {
        self.by_key.len() - self.dead
    }

    /// Whether a replica that takes over should still deliver the change to `key` that was queued
    /// at `since`. A dead letter counts for a while, since it is tried again. It cannot count for
    /// ever, since standbys hold all that came after it.
    pub fn is_unfinished(&self, key: &Key, since: Instant, now: Instant) -> bool {
        match self.get(key) {
            Some(failure) if failure.rejected => false,
            Some(failure) if failure.dead => now < since + crate::base::limits::DEAD_LETTER_HOLD,
            _ => true,
        }
    }

    /// When the key is tried next.
    pub fn due(&self, key: &Key) -> Option<Instant> {
        self.timers.get(key)
    }

    pub fn set_due(&mut self, key: &Key, at: Instant) {
        self.timers.set(key, at);
    }

    pub fn cancel_timer(&mut self, key: &Key) {
        self.timers.cancel(key);
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.next()
    }

    /// A key whose time to be tried again has come. Its failure stays until it succeeds.
    pub fn pop_due(&mut self, now: Instant) -> Option<Key> {
        self.timers.pop_due(now)
    }
}
