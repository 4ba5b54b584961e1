//! Telling an instance that is full from an event that takes all of its memory.

use std::collections::HashSet;
use std::time::Duration;

use tracing::{error, info};

use super::{Attempts, Pipeline};
use crate::engine::cache::ChangeKind;
use crate::engine::queue::{Event, Key};

/// An instance that had used this share of its memory before the call is full, whatever the call was.
const SURELY_FULL: f64 = 0.75;
/// A table that doubles can run out from this share on. Then every new object fails.
const MAYBE_FULL: f64 = 0.25;
const KEYS_THAT_PROVE_FULL: usize = 3;
/// Each try costs a replay, so the back-off starts as if from this many failures, at over a second.
const HEAD_START: u32 = 8;
pub(super) const LONGEST_FULL_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Fullness {
    /// Set from the call in which an instance ran full, until one has caught up.
    pub attempts: Attempts,
    /// The keys that ran out of memory alone, since a new object last fitted.
    keys: HashSet<Key>,
}

impl Fullness {
    pub fn is_full(&self) -> bool {
        self.attempts.error.is_some()
    }

    /// A call ran out of memory, with `share_before` of it in use at its start. Returns whether that
    /// is because the instance is full.
    pub fn explains(&mut self, events: &[Event], share_before: f64) -> bool {
        if share_before < MAYBE_FULL {
            return false;
        }
        if let [event] = events
            && self.keys.len() < KEYS_THAT_PROVE_FULL
        {
            self.keys.insert(event.key.clone());
        }
        share_before >= SURELY_FULL || self.keys.len() >= KEYS_THAT_PROVE_FULL
    }

    /// These events, which are no replays, did not run out of memory.
    pub fn note_fitted(&mut self, events: &[Event]) {
        if events.iter().any(|event| event.kind == ChangeKind::Added) {
            self.keys.clear();
        }
    }
}

impl Pipeline {
    /// Reports the one failure, and waits before the next instance.
    pub(super) fn back_off_while_full(&mut self, message: &str) {
        let error = format!("the plugin cannot hold all its objects: {message}");
        if !self.fullness.is_full() {
            error!(pipeline = self.shared.name, error, "the instance is full");
        }
        let failures = self.fullness.attempts.failures;
        let mut attempts = self.back_off_from(error, failures, LONGEST_FULL_DELAY);
        let slower = self.back_off(failures.saturating_add(HEAD_START), LONGEST_FULL_DELAY);
        if self.shared.settings.mode.is_live() {
            attempts.due = slower.due;
        }
        self.fullness.attempts = attempts;
    }

    /// The instance has taken all that was ready.
    pub(super) fn note_caught_up(&mut self) {
        if self.fullness.is_full() {
            info!(pipeline = self.shared.name, "the instance has room again");
            self.fullness = Fullness::default();
        }
    }
}
