//! Saving a pipeline's queue to its store.
//!
//! The pipeline's own thread saves a step before it offers it. Acknowledgements are saved by
//! [`Shared::save_if_changed`] from another thread, since the pipeline's may be in a long call.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{error, info, warn};

use super::{Attempts, Reason, Shared, Store, StoreError};
use crate::engine::RunMode;
use crate::engine::queue::{KeyChange, Queue, Snapshot};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// What a store may take from a queue. Whatever it takes counts as saved.
pub struct ToSave<'a>(&'a Mutex<Queue>);

impl ToSave<'_> {
    /// The changes since the last save. `None` if only [`ToSave::snapshot`] will do.
    pub fn changes(&self) -> Option<Vec<KeyChange>> {
        self.0.lock().changes_to_save()
    }

    pub fn key_count(&self) -> usize {
        self.0.lock().objects()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.lock().snapshot_to_save()
    }
}

pub(super) struct Saver {
    pub store: Box<dyn Store>,
    /// Set while the last save has worked: until when the store would like to be left alone. Nothing is
    /// delivered while it is not set.
    pub rests_until: Option<Instant>,
    pub attempts: Attempts,
}

impl Saver {
    pub fn new(store: Box<dyn Store>, mode: RunMode) -> Self {
        Self {
            store,
            rests_until: None,
            attempts: Attempts::new(FIRST_DELAY, LONGEST_DELAY, mode),
        }
    }

    pub fn works(&self) -> bool {
        self.rests_until.is_some()
    }

    /// When the pipeline's own thread must save: at first, after a failure, and when a step waits for it.
    pub fn due(&self, shared: &Shared, now: Instant) -> Option<Instant> {
        match self.rests_until {
            Some(until) => shared.queue.lock().awaits_save().then_some(until),
            None => self.attempts.next(now),
        }
    }

    pub fn save(&mut self, shared: &Shared) {
        let result = self.store.save(&ToSave(&shared.queue));
        let (pipeline, now) = (&shared.name, shared.clock.now());
        self.rests_until = result.as_ref().ok().map(|written| now + written.rest);
        match result {
            Ok(written) => {
                let mut stats = shared.stats.lock();
                stats.saved_bytes += written.bytes as u64;
                stats.state_bytes = Some(written.stored_bytes);
                let was_nearly_full = stats.state_warning().is_some();
                stats.state_fullness = written.fullness;
                let warning = stats.state_warning().filter(|_| !was_nearly_full);
                drop(stats);
                if let Some(warning) = warning {
                    warn!(pipeline, "{warning}");
                }
                if self.attempts.succeed() {
                    info!(pipeline, "the state works again");
                }
            }
            Err(failure) => {
                match failure {
                    StoreError::Superseded(_) => shared.stats.lock().is_superseded = true,
                    // The states that `delivery: every` holds are all that can be spared.
                    StoreError::TooLarge(_) => shared.queue.lock().merge_all(now),
                    StoreError::Other(_) => {}
                }
                let error = failure.to_string();
                let earlier = self.attempts.problem.as_ref();
                if earlier.is_none_or(|earlier| earlier.message != error) {
                    error!(pipeline, error, "the pipeline waits for its state");
                }
                self.attempts.fail(Reason::State, error, now);
            }
        }
    }
}

impl Shared {
    /// Saves what has changed in the queue, unless the store is resting. Call it about twice a
    /// second. It blocks while it writes.
    pub fn save_if_changed(&self) {
        let mut saver = self.saver.lock();
        let has_rested = |saver: &&mut Saver| super::is_due(saver.rests_until, self.clock.now());
        let Some(saver) = saver.as_mut().filter(has_rested) else {
            return;
        };
        if !saver.store.is_damaged(false) && !self.queue.lock().has_unsaved() {
            return;
        }
        let was_awaited = self.queue.lock().awaits_save();
        saver.save(self);
        if was_awaited || !saver.works() {
            self.inbox.wake_reader();
        }
    }
}
