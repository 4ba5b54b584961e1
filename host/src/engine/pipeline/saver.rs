//! Saving a pipeline's queue to its store.
//!
//! The pipeline's own thread saves a step before it offers it. Acknowledgements are saved by
//! [`Shared::save_if_changed`] from another thread, since the pipeline's may be in a long call.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{error, info};

use super::{Shared, Store, StoreError};
use crate::base::backoff::Backoff;
use crate::engine::queue::{KeyChange, Queue, Snapshot};

const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(50),
    longest: Duration::from_secs(5),
};

/// What a store may take from a queue. Whatever it takes counts as saved.
pub struct ToSave<'a>(&'a Mutex<Queue>);

impl ToSave<'_> {
    /// The changes since the last save. `None` if only [`ToSave::snapshot`] will do.
    pub fn changes(&self) -> Option<Vec<KeyChange>> {
        self.0.lock().changes_to_save()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.lock().snapshot_to_save()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The store is closed. If it holds a state, that will replace the queue.
    ToResume,
    /// The store is closed. The queue has missed no change, and will replace whatever it holds.
    ToOverwrite,
    /// Nothing is delivered before one save has worked, as after an opening or a failure.
    OwesSave,
    Saving,
    /// A dry run has read the store, and needs it no more.
    OnlyRead,
}

pub(super) struct Saver {
    pub store: Box<dyn Store>,
    pub phase: Phase,
    /// The store is left alone until then: after a failure, or to space out its writes.
    pub rests_until: Option<Instant>,
    pub failures: u32,
    /// Why the last opening or save failed, if it did.
    pub error: Option<String>,
    /// Whether a standby has found that it could read the store.
    pub is_probed: bool,
}

impl Saver {
    pub fn new(store: Box<dyn Store>, phase: Phase) -> Self {
        Self {
            store,
            phase,
            rests_until: None,
            failures: 0,
            error: None,
            is_probed: false,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::OwesSave | Phase::Saving)
    }

    pub fn is_resting(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|until| until > now)
    }

    /// Lets another host have the store. This one goes on from what that leaves there.
    pub fn close(&mut self) {
        self.store.close();
        self.phase = Phase::ToResume;
    }

    pub fn save(&mut self, shared: &Shared) {
        match self.store.save(&ToSave(&shared.queue)) {
            Ok(written) => {
                let mut stats = shared.stats.lock();
                stats.saved_bytes += written.bytes as u64;
                stats.state_bytes = Some(written.stored_bytes);
                drop(stats);
                self.phase = Phase::Saving;
                self.rests_until = Some(shared.clock.now() + written.rest);
                self.succeed(shared);
            }
            Err(error) => {
                self.phase = Phase::OwesSave;
                match error {
                    StoreError::Superseded(_) => self.close(),
                    // The states that `delivery: every` holds are all that can be spared.
                    StoreError::TooLarge(_) => shared.queue.lock().overflow(),
                    StoreError::Other(_) => {}
                }
                self.fail(shared, error.to_string());
            }
        }
    }

    pub fn succeed(&mut self, shared: &Shared) {
        self.failures = 0;
        if self.error.take().is_some() {
            info!(pipeline = shared.name, "the state works again");
        }
    }

    pub fn fail(&mut self, shared: &Shared, error: String) {
        self.failures = self.failures.saturating_add(1);
        let mut random = fastrand::Rng::with_seed(shared.settings.seed);
        self.rests_until = Some(shared.clock.now() + BACKOFF.delay(self.failures, &mut random));
        if self.error.as_ref() != Some(&error) {
            error!(
                pipeline = shared.name,
                error, "the pipeline waits for its state"
            );
        }
        self.error = Some(error);
    }
}

impl Shared {
    /// Saves what has changed in the queue, unless the store is resting. Call it about twice a
    /// second. It blocks while it writes.
    pub fn save_if_changed(&self) {
        let mut saver = self.saver.lock();
        let Some(saver) = saver.as_mut().filter(|saver| saver.phase == Phase::Saving) else {
            return;
        };
        if saver.is_resting(self.clock.now()) || !self.queue.lock().has_unsaved() {
            return;
        }
        let was_awaited = self.queue.lock().awaits_save();
        saver.save(self);
        if was_awaited || saver.error.is_some() {
            self.inbox.wake_reader();
        }
    }
}
