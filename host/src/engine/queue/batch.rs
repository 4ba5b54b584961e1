//! What goes into one call of a plugin, and which key is to blame when the call traps.
//!
//! Deliveries, replays and filters all use these.

use std::collections::HashSet;

use super::Key;

/// Decides which keys fit into one call: each key once, within a count and a size.
pub struct Batch {
    keys: HashSet<Key, foldhash::fast::RandomState>,
    max_keys: usize,
    max_bytes: usize,
    bytes: usize,
}

/// Whether a key may share a call with others.
#[derive(Clone, Copy, PartialEq)]
pub enum Batching {
    Shared,
    Alone,
}

impl Batch {
    pub fn new(max_keys: usize, max_bytes: usize) -> Self {
        Self {
            keys: HashSet::default(),
            max_keys,
            max_bytes,
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.keys.len() >= self.max_keys || self.bytes >= self.max_bytes
    }

    pub fn has(&self, key: &Key) -> bool {
        self.keys.contains(key)
    }

    pub fn has_room_for(&self, key: &Key, batching: Batching) -> bool {
        match batching {
            Batching::Alone => self.keys.is_empty(),
            Batching::Shared => !self.is_full() && !self.has(key),
        }
    }

    pub fn add(&mut self, key: Key, batching: Batching, bytes: usize) {
        self.keys.insert(key);
        self.bytes += bytes;
        if batching == Batching::Alone {
            self.max_keys = 1;
        }
    }
}

/// The keys that were in a call that trapped.
///
/// A trap does not say which key caused it. So each of them is tried in a call of its own, and the
/// key whose call traps again is guilty.
#[derive(Default)]
pub struct Suspects(HashSet<Key>);

impl Suspects {
    /// Makes the keys of a call that trapped suspects. Returns the guilty key, if it was alone.
    pub fn blame<'a>(&mut self, keys: impl IntoIterator<Item = &'a Key>) -> Option<&'a Key> {
        let keys: Vec<_> = keys.into_iter().collect();
        for key in &keys {
            self.add(key);
        }
        match keys[..] {
            [guilty] => Some(guilty),
            _ => None,
        }
    }

    pub fn add(&mut self, key: &Key) {
        self.0.insert(key.clone());
    }

    pub fn batching(&self, key: &Key) -> Batching {
        if self.0.contains(key) {
            Batching::Alone
        } else {
            Batching::Shared
        }
    }

    /// Lets the key share calls again.
    pub fn clear(&mut self, key: &Key) {
        // `remove` hashes the key even if the set is empty, which it nearly always is.
        if !self.0.is_empty() {
            self.0.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key {
            watch: 0,
            name: name.into(),
        }
    }

    #[test]
    fn a_suspect_shares_no_call_and_is_guilty_only_when_it_traps_alone() {
        let (a, b, c) = (key("a"), key("b"), key("c"));
        let mut suspects = Suspects::default();
        assert_eq!(suspects.blame([&a, &b]), None);

        let mut batch = Batch::new(10, 100);
        batch.add(c.clone(), suspects.batching(&c), 1);
        assert!(!batch.has_room_for(&a, suspects.batching(&a)));

        let mut batch = Batch::new(10, 100);
        batch.add(a.clone(), suspects.batching(&a), 1);
        assert!(!batch.has_room_for(&c, suspects.batching(&c)));
        assert_eq!(suspects.blame([&a]), Some(&a));

        suspects.clear(&b);
        let mut batch = Batch::new(10, 100);
        batch.add(c, Batching::Shared, 1);
        assert!(batch.has_room_for(&b, suspects.batching(&b)));
    }
}
