//! What has changed in a queue since it was last saved.
//!
//! With a store, a step is offered only once it is saved. A restart then knows every state that a
//! handler may have acted on, with the id that its event had.

use std::collections::HashSet;

use super::{Key, KeyState, Queue, Snapshot};

pub(super) enum Unsaved {
    Everything,
    Keys(HashSet<Key, foldhash::fast::RandomState>),
}

/// How to bring the saved copy of one key up to date.
pub struct KeyChange {
    /// How many of its saved steps are still pending. They are the last ones.
    pub kept_steps: usize,
    /// With only the steps that follow those.
    pub state: KeyState,
}

impl Queue {
    /// From now on, steps wait to be saved. The store holds nothing of this queue yet.
    pub fn begin_saving(&mut self) {
        self.ensure_all_work();
        self.unsaved = Some(Unsaved::Everything);
    }

    /// As [`Queue::begin_saving`], for an empty queue that is about to be restored from that store.
    pub fn resume_saving(&mut self) {
        self.unsaved = Some(Unsaved::Keys(HashSet::default()));
    }

    pub fn stop_saving(&mut self) {
        self.unsaved = None;
        self.ready.saved();
    }

    pub fn has_unsaved(&self) -> bool {
        match &self.unsaved {
            None => false,
            Some(Unsaved::Everything) => true,
            Some(Unsaved::Keys(keys)) => !keys.is_empty(),
        }
    }

    /// Whether some key's turn has come, and its step is not saved.
    pub fn awaits_save(&self) -> bool {
        self.ready.awaits_save()
    }

    /// The changes since the last save, which now count as saved. `None` if only a whole snapshot will do.
    pub fn changes_to_save(&mut self) -> Option<Vec<KeyChange>> {
        let Some(Unsaved::Keys(keys)) = &mut self.unsaved else {
            return None;
        };
        let mut keys = Vec::from_iter(std::mem::take(keys));
        keys.sort_unstable();
        let mut changes = Vec::with_capacity(keys.len());
        for key in keys {
            let kept_steps = self.work.get_mut(&key).map_or(0, |work| work.mark_saved());
            let state = self.key_state(key, kept_steps);
            changes.push(KeyChange { kept_steps, state });
        }
        self.ready.saved();
        Some(changes)
    }

    /// The whole queue, which now counts as saved.
    pub fn snapshot_to_save(&mut self) -> Snapshot {
        for work in self.work.values_mut() {
            work.mark_saved();
        }
        self.resume_saving();
        self.ready.saved();
        self.snapshot()
    }
}
