//! What the state's store needs from modules that would bring in the whole host.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::pipeline::StoreError;
use crate::engine::queue::{KeyChange, Queue, Snapshot};
use crate::model::secret::DigestKey;

/// As in `host/src/engine/pipeline/to_save.rs`.
pub struct ToSave<'a>(pub RefCell<&'a mut Queue>);

impl ToSave<'_> {
    pub fn changes(&self) -> Option<Vec<KeyChange>> {
        self.0.borrow_mut().changes_to_save()
    }

    pub fn digest_key(&self) -> DigestKey {
        self.0.borrow().digest_key()
    }

    pub fn key_count(&self) -> usize {
        self.0.borrow().objects()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.borrow_mut().snapshot_to_save()
    }
}

#[derive(Default)]
pub struct Cost {
    pub bytes: usize,
    pub rest: Duration,
}

/// As in `host/src/state/mod.rs`, for a storage that has no limits and no other writer.
pub trait Storage: Send {
    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError>;

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError>;

    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError>;

    fn remove(&mut self) -> Result<bool, StoreError>;

    fn name(&self) -> String {
        "memory".to_owned()
    }

    fn folder(&self) -> Option<&Path> {
        None
    }

    fn limit(&self) -> Option<usize> {
        None
    }

    fn is_damaged(&mut self, _at_once: bool) -> bool {
        false
    }

    fn next_look(&self) -> Option<std::time::Instant> {
        None
    }

    fn lock(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn claim(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
}

impl Storage for Arc<Mutex<Vec<u8>>> {
    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(Some(Mutex::lock(self).clone()))
    }

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        *Mutex::lock(self) = [preamble, frame].concat();
        Ok(Cost::default())
    }

    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        let mut log = Mutex::lock(self);
        log[..preamble.len()].copy_from_slice(preamble);
        log.extend(frame);
        Ok(Cost::default())
    }

    fn remove(&mut self) -> Result<bool, StoreError> {
        Ok(!std::mem::take(&mut *Mutex::lock(self)).is_empty())
    }
}
