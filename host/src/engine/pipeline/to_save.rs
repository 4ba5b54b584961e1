//! A queue as its store sees it.

use parking_lot::Mutex;

use crate::engine::queue::{KeyChange, Queue, Snapshot};
use crate::model::secret::DigestKey;

/// What a store may take from a queue. Whatever it takes counts as saved.
pub struct ToSave<'a>(pub(super) &'a Mutex<Queue>);

impl ToSave<'_> {
    /// The changes since the last save. `None` if only [`ToSave::snapshot`] will do.
    pub fn changes(&self) -> Option<Vec<KeyChange>> {
        self.0.lock().changes_to_save()
    }

    /// The key to seal a snapshot's Secrets with.
    pub fn digest_key(&self) -> DigestKey {
        self.0.lock().digest_key()
    }

    pub fn key_count(&self) -> usize {
        self.0.lock().snapshot_len()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.lock().snapshot_to_save()
    }
}
