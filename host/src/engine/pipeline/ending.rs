//! How a pipeline ends: it gives way to a new version, or drains and stops.

use std::time::{Duration, Instant};

use tracing::{error, warn};

use super::saver::{Phase, Saver};
use super::{Listed, Next, Parts, Pipeline, Stats};

/// A drain ends when no event has been acknowledged for this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// How soon a drain that waits notices that it is cut short.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

impl Pipeline {
    /// Gives way to a new plugin or new settings. The new instance is replayed what the old one
    /// acknowledged, and is then delivered what the old one was not.
    pub fn replace(mut self, parts: Parts, listed: Listed) -> Self {
        self.end_calls();
        self.ingest_last_changes();
        let now = self.now();
        let (old, new) = (self.shared.clone(), parts.shared.clone());
        let phase = match old.saver.lock().take() {
            Some(saver) if saver.phase == Phase::ToResume => Phase::ToResume,
            _ if old.role.is_standby() => Phase::ToResume,
            _ => Phase::ToOverwrite,
        };
        let (mut snapshot, origin) = {
            let mut queue = old.queue.lock();
            (queue.snapshot(), queue.as_origin())
        };
        // A replay sets the timers anew, by the rules of the new plugin.
        if old.settings.replays || new.settings.replays {
            for state in &mut snapshot.keys {
                state.timer = None;
            }
        }
        new.queue.lock().restore(snapshot, &origin, &listed, now);
        *new.stats.lock() = Stats {
            problems: Vec::new(),
            ..old.stats()
        };
        Self::with_phase(parts, listed, phase)
    }

    /// Before a shutdown: delivers for as long as that makes progress, until `deadline` or until it
    /// `is_cut_short`.
    pub fn drain(&mut self, deadline: Instant, is_cut_short: impl Fn() -> bool) {
        self.debounce = Duration::ZERO;
        self.debounce_ends = None;
        self.commits.due = Some(self.now());
        let mut progress = self.shared.progress();
        let mut patience_ends = self.now() + PATIENCE;
        while self.now() < deadline.min(patience_ends) && !is_cut_short() {
            let next = self.step();
            if self.shared.progress() != progress {
                progress = self.shared.progress();
                patience_ends = self.now() + PATIENCE;
            }
            let has_work = self.pending_commit.is_some() || self.undelivered() > 0;
            match next {
                Next::Now => {}
                _ if self.has_call_to_settle() => {
                    self.settle_call(CHECK_INTERVAL);
                    patience_ends = patience_ends.max(self.now() + CHECK_INTERVAL);
                }
                Next::At(at) if has_work && at < patience_ends => {
                    let soon = self.now() + CHECK_INTERVAL;
                    self.shared.clock.wait_until(at.min(soon));
                }
                Next::At(_) | Next::Idle => break,
            }
        }
    }

    fn undelivered(&self) -> usize {
        self.filters.pending.len() + self.shared.undelivered()
    }

    /// Saves what is left to deliver, if the pipeline has a state that is behind its queue. Returns
    /// false if that fails.
    pub fn save_at_end(&mut self) -> bool {
        if !self.is_saving() {
            return true;
        }
        self.end_calls();
        self.ingest_last_changes();
        let shared = self.shared.clone();
        let mut saver = shared.saver.lock();
        let Some(saver) = &mut *saver else {
            return true;
        };
        if saver.phase == Phase::ToOverwrite {
            self.open_state(saver);
        } else if !shared.queue.lock().has_list() {
            // Nothing is offered before the whole list is filtered, and the next run lists again.
            return true;
        }
        if saver.is_open() {
            saver.save(&shared);
        }
        // A save that follows a failed one writes the whole state, which mends one that was deleted.
        if saver.phase == Phase::OwesSave {
            saver.save(&shared);
        }
        saver.phase == Phase::Saving
    }

    /// Whether the queue may hold something that the state lacks.
    fn is_saving(&self) -> bool {
        let saver = self.shared.saver.lock();
        let is_behind = |saver: &Saver| saver.is_open() || saver.phase == Phase::ToOverwrite;
        saver
            .as_ref()
            .is_some_and(|saver| !saver.store.only_reads() && is_behind(saver))
    }

    /// Saves what is left to deliver, or else logs how much that is. Returns whether all that was
    /// handled is committed, and saved if the pipeline has a state.
    pub fn close(&mut self) -> bool {
        if self.shared.role.is_standby() {
            return true;
        }
        let is_committed = self.end_calls();
        let has_state = self.is_saving();
        let save_worked = self.save_at_end();
        let changes = self.undelivered();
        let pipeline = &self.shared.name;
        if changes > 0 && has_state && save_worked {
            warn!(
                pipeline,
                changes,
                "saved the changes that are left, for the next pipeline of this name and state"
            );
        } else if changes > 0 {
            error!(
                pipeline,
                changes, "stopped with changes that are neither delivered nor saved"
            );
        }
        is_committed && save_worked
    }
}

impl Drop for Pipeline {
    /// Its [`Shared`](super::Shared) may live on in a status snapshot, and must not keep the store locked.
    fn drop(&mut self) {
        *self.shared.saver.lock() = None;
    }
}
