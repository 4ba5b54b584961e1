//! The changes that a pipeline has not looked at yet.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Object;

/// Why an event happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Initial,
    Live,
    Relist,
    Filter,
    Resync,
    Requeue,
    Replay,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Initial => "initial",
            Self::Live => "live",
            Self::Relist => "relist",
            Self::Filter => "filter",
            Self::Resync => "resync",
            Self::Requeue => "requeue",
            Self::Replay => "replay",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    Added,
    Updated,
    Deleted,
}

impl ChangeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Updated => "updated",
            Self::Deleted => "deleted",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    /// The index of the pipeline's watch.
    pub watch: usize,
    pub kind: ChangeKind,
    pub object: Arc<Object>,
    pub cause: Cause,
}

/// Never blocks the watch that fills it: when its pipeline falls behind, it skips intermediate
/// states instead, so its size is bounded by the number of objects.
pub struct Inbox {
    state: Mutex<State>,
    /// How many changes are kept as they came.
    capacity: usize,
    reader: OnceLock<Thread>,
    keeps_deletes: AtomicBool,
}

#[derive(Default)]
struct State {
    changes: Vec<Change>,
    /// How many were left by the last compaction.
    compacted: usize,
    skipped: usize,
    since: Option<Instant>,
}

impl Inbox {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            capacity,
            reader: OnceLock::new(),
            keeps_deletes: AtomicBool::new(false),
        })
    }

    /// On a standby even a short-lived object is not skipped, since the leader may have seen it.
    pub fn keep_deletes(&self, keeps: bool) {
        self.keeps_deletes.store(keeps, Ordering::Relaxed);
    }

    /// Has `reader` unparked whenever changes arrive.
    pub fn wake(&self, reader: Thread) {
        self.reader.get_or_init(|| reader).unpark();
    }

    pub fn extend(&self, changes: impl IntoIterator<Item = Change>) {
        let mut state = self.state.lock();
        state.changes.extend(changes);
        state.since.get_or_insert_with(Instant::now);
        if state.changes.len() > self.capacity.max(2 * state.compacted) {
            state.compact(self.keeps_deletes.load(Ordering::Relaxed));
        }
        drop(state);
        if let Some(reader) = self.reader.get() {
            reader.unpark();
        }
    }

    /// Takes the changes, and the number of states that were skipped among them.
    pub fn take(&self) -> (Vec<Change>, usize) {
        let state = std::mem::take(&mut *self.state.lock());
        (state.changes, state.skipped)
    }

    pub fn len(&self) -> usize {
        self.state.lock().changes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// When the oldest change arrived.
    pub fn since(&self) -> Option<Instant> {
        self.state.lock().since
    }
}

impl State {
    /// Leaves for each key the delete of the object that the pipeline may know, and the newest state.
    fn compact(&mut self, keeps_deletes: bool) {
        let before = self.changes.len();
        let mut kept: Vec<Option<Change>> = Vec::with_capacity(before);
        let mut newest: HashMap<(usize, Arc<str>), usize> = HashMap::new();
        for mut change in std::mem::take(&mut self.changes) {
            let key = (change.watch, change.object.key().clone());
            let earlier = newest.remove(&key).and_then(|at| kept[at].take());
            if let Some(added) = earlier.filter(|earlier| earlier.kind == ChangeKind::Added) {
                match change.kind {
                    ChangeKind::Deleted if keeps_deletes => kept.push(Some(added)),
                    ChangeKind::Deleted => continue,
                    _ => (change.kind, change.cause) = (added.kind, added.cause),
                }
            }
            if change.kind != ChangeKind::Deleted {
                newest.insert(key, kept.len());
            }
            kept.push(Some(change));
        }
        self.changes = kept.into_iter().flatten().collect();
        self.compacted = self.changes.len();
        self.skipped += before - self.compacted;
    }
}
