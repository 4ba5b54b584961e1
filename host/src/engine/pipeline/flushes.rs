//! When the handler flushes, and the files and address sets that wait for that.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Attempts, Outcome, Problem, Publication, Reason, Shared, Sink};
use crate::engine::RunMode;
use crate::engine::queue::{Blame, FailureKind, LONGEST_DELAY_IN_DOUBT, RETRY_BACKOFF};

/// How soon a flush is tried again after a rejection, and one that traps after new events.
pub(super) const RECHECK_DELAY: Duration = Duration::from_secs(1);
const LONGEST_CHECK_DELAY: Duration = Duration::from_secs(30);

/// The flushes of one instance.
pub(super) struct Flushes {
    /// It has returned from its first flush, so from now on each batch of events ends in one.
    pub is_synced: bool,
    /// A flush is owed for events that ended in none. What it enqueues is this many hops from a change.
    owed: Option<u8>,
    /// Set by a flush that says `requeue`.
    timer: Option<Instant>,
    failures: Attempts,
    /// A check may also fail for a reason outside the file, so it is run again with no change.
    checks: Attempts,
    /// What waits for a flush that works, and for its check.
    pub unpublished: Publication,
}

impl Flushes {
    pub fn new(mode: RunMode) -> Self {
        Self {
            is_synced: false,
            owed: None,
            timer: None,
            failures: Attempts::new(RETRY_BACKOFF.first, RETRY_BACKOFF.longest, mode),
            checks: Attempts::new(RECHECK_DELAY, LONGEST_CHECK_DELAY, mode),
            unpublished: Publication::default(),
        }
    }

    /// An instance that is not synced has its first flush ahead anyway.
    pub fn owe(&mut self, hops: u8) {
        if self.is_synced {
            self.owed = self.owed.max(Some(hops));
        }
    }

    pub fn owed_hops(&self) -> u8 {
        self.owed.unwrap_or(0)
    }

    /// When a synced instance is next called with no events.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let owed = self.owed.map(|_| now);
        let all = [owed, self.timer, self.failures.due, self.checks.due];
        all.into_iter().flatten().min()
    }

    /// Whether all that the instance means to publish is on its way to a commit.
    pub fn is_all_published(&self) -> bool {
        self.is_synced && !self.failures.is_failing() && self.unpublished.is_empty()
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.failures.problem.iter().chain(&self.checks.problem)
    }

    /// Decides from a flush's outcome when the next is due. Returns whether it worked.
    pub fn settle(&mut self, outcome: Outcome, had_events: bool, shared: &Shared) -> bool {
        let now = shared.clock.now();
        // A flush that follows events must not cancel the timer that an earlier flush set.
        let follows_events = self.owed.take().is_some() || had_events;
        let timer = self.timer.take().filter(|at| follows_events && *at > now);
        self.is_synced = true;
        // The check is run again as soon as a flush works.
        self.checks.due = None;
        self.timer = match outcome {
            Outcome::Done => timer,
            Outcome::Requeue(after) => timer.into_iter().chain([now + after]).min(),
            Outcome::Failed(kind, error) => {
                self.fail(kind, &error, shared);
                return false;
            }
        };
        self.failures.succeed();
        true
    }

    fn fail(&mut self, kind: FailureKind, error: &str, shared: &Shared) {
        let (pipeline, now) = (&shared.name, shared.clock.now());
        warn!(pipeline, error, "the flush failed; what is published stays");
        let message = format!("the flush fails: {error}");
        self.failures.fail(Reason::Flush, message, now);
        let least_delay = match kind {
            FailureKind::Retry { after, blame } => {
                if blame != Blame::Key {
                    self.failures.hasten(now + LONGEST_DELAY_IN_DOUBT);
                }
                Some(after)
            }
            // What stands in the way may be mended outside the cluster, as on the disk.
            FailureKind::Reject | FailureKind::Blocked => {
                shared.settings.mode.is_live().then_some(RECHECK_DELAY)
            }
        };
        let both = self.failures.due.zip(least_delay);
        self.failures.due = both.map(|(due, least_delay)| due.max(now + least_delay));
    }

    /// After a flush that worked: what may be published, unless the pipeline's `check` refuses it. Unlike
    /// a commit that fails, that holds up no event, since the next one may mend the file.
    pub fn take_checked(&mut self, sink: &mut dyn Sink, shared: &Shared) -> Option<Publication> {
        let pipeline = &shared.name;
        let Err(error) = sink.check(&self.unpublished) else {
            if self.checks.succeed() {
                info!(pipeline, "the check passes again");
            }
            return Some(std::mem::take(&mut self.unpublished));
        };
        warn!(pipeline, error, "the check failed; what is published stays");
        let message = format!("the check fails: {error}");
        self.checks.fail(Reason::Check, message, shared.clock.now());
        if !shared.settings.mode.is_live() {
            self.checks.due = None;
        }
        None
    }
}
