//! At most one timer per key.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use super::Key;

#[derive(Default)]
pub struct Schedule {
    by_time: BTreeSet<(Instant, Key)>,
    by_key: HashMap<Key, Instant>,
}

impl Schedule {
    /// Replaces the key's timer.
    pub fn set(&mut self, key: &Key, at: Instant) {
        self.cancel(key);
        self.by_key.insert(key.clone(), at);
        self.by_time.insert((at, key.clone()));
    }

    pub fn cancel(&mut self, key: &Key) {
        if !self.by_key.is_empty()
            && let Some(at) = self.by_key.remove(key)
        {
            self.by_time.remove(&(at, key.clone()));
        }
    }

    pub fn get(&self, key: &Key) -> Option<Instant> {
        self.by_key.get(key).copied()
    }

    pub fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Key> {
        if self.next()? > now {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
