//! The changes that a pipeline has not looked at yet.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::{Change, ChangeKind};
use crate::base::clock::Clock;
use crate::engine::SharedRole;

/// Never blocks the watch that fills it: when its pipeline falls behind, it skips intermediate
/// states instead, so its size is bounded by the number of objects.
pub struct Inbox {
    unread: Mutex<Unread>,
    /// How many changes are kept as they came.
    capacity: usize,
    reader: OnceLock<Thread>,
    role: SharedRole,
    clock: Clock,
}

#[derive(Default)]
struct Unread {
    changes: Vec<Change>,
    /// The next compaction waits until the changes have doubled from this, which keeps it cheap.
    len_after_compaction: usize,
    /// How many changes the compactions have removed.
    skipped: usize,
    oldest_arrival: Option<Instant>,
}

impl Inbox {
    pub fn new(capacity: usize, role: SharedRole, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            unread: Mutex::default(),
            capacity,
            reader: OnceLock::new(),
            role,
            clock,
        })
    }

    /// Has `reader` unparked now, and whenever changes arrive. Only the first reader counts.
    pub fn set_reader(&self, reader: Thread) {
        self.reader.get_or_init(|| reader).unpark();
    }

    pub fn extend(&self, changes: impl IntoIterator<Item = Change>) {
        let mut unread = self.unread.lock();
        unread.changes.extend(changes);
        unread
            .oldest_arrival
            .get_or_insert_with(|| self.clock.now());
        if unread.changes.len() > self.capacity.max(2 * unread.len_after_compaction) {
            unread.compact(self.role.is_standby());
        }
        drop(unread);
        if let Some(reader) = self.reader.get() {
            reader.unpark();
        }
    }

    /// Takes the changes, and the number of states that were skipped among them.
    pub fn take(&self) -> (Vec<Change>, usize) {
        let unread = std::mem::take(&mut *self.unread.lock());
        (unread.changes, unread.skipped)
    }

    pub fn len(&self) -> usize {
        self.unread.lock().changes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// When the oldest change arrived.
    pub fn oldest_arrival(&self) -> Option<Instant> {
        self.unread.lock().oldest_arrival
    }
}

impl Unread {
    /// Leaves for each key the delete of the object that the pipeline may know, and the newest state.
    ///
    /// An object that came and went is left out whole, except on a standby: the leader may have
    /// delivered its add, and then its delete must follow.
    fn compact(&mut self, is_standby: bool) {
        let len_before = self.changes.len();
        let mut kept: Vec<Option<Change>> = Vec::with_capacity(len_before);
        // Where in `kept` each key's newest add or update is.
        let mut newest: HashMap<(usize, Arc<str>), usize> = HashMap::new();
        for mut change in std::mem::take(&mut self.changes) {
            let key = (change.watch, change.object.key().clone());
            let superseded = newest.remove(&key).and_then(|at| kept[at].take());
            if let Some(add) = superseded.filter(|earlier| earlier.kind == ChangeKind::Added) {
                match change.kind {
                    ChangeKind::Deleted if is_standby => kept.push(Some(add)),
                    ChangeKind::Deleted => continue,
                    ChangeKind::Added | ChangeKind::Updated => {
                        change.kind = ChangeKind::Added;
                        change.cause = add.cause;
                    }
                }
            }
            if change.kind != ChangeKind::Deleted {
                newest.insert(key, kept.len());
            }
            kept.push(Some(change));
        }
        self.changes = kept.into_iter().flatten().collect();
        self.len_after_compaction = self.changes.len();
        self.skipped += len_before - self.changes.len();
    }
}
