//! The short text that a plugin keeps with a key.
//!
//! A memo goes with what the key has acknowledged: it changes only when an event or a replay has worked, and
//! it ends when the object's delete leaves the queue.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Key, Queue};

#[derive(Default)]
pub(super) struct Memos {
    by_key: HashMap<Key, Arc<str>, foldhash::fast::RandomState>,
    /// Of all their texts.
    pub bytes: usize,
}

impl Memos {
    pub fn get(&self, key: &Key) -> Option<Arc<str>> {
        self.by_key.get(key).cloned()
    }

    /// Returns whether that is a change.
    fn set(&mut self, key: &Key, memo: &str) -> bool {
        let old = self.by_key.get(key).map_or("", |old| old);
        if old == memo {
            return false;
        }
        self.bytes = self.bytes + memo.len() - old.len();
        match memo {
            "" => self.by_key.remove(key),
            _ => self.by_key.insert(key.clone(), memo.into()),
        };
        true
    }
}

impl Queue {
    /// An empty `memo` removes the key's.
    pub fn set_memo(&mut self, key: &Key, memo: &str) {
        if self.memos.set(key, memo) {
            self.keys.unsaved.note_memo(key);
        }
    }
}
