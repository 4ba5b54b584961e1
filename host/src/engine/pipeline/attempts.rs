//! Trying again what fails for the whole pipeline, such as a start, a flush, a commit or a save.

use std::time::{Duration, Instant};

use super::{Problem, Reason};
use crate::base::backoff::Backoff;
use crate::engine::RunMode;

/// The failures of one such action since it last worked.
pub(super) struct Attempts {
    backoff: Backoff,
    /// After this many failures the run gives up.
    tries: Option<u32>,
    pub failures: u32,
    pub problem: Option<Problem>,
    /// When to try again. `None` if it has not failed, or if the run has given up on it.
    pub due: Option<Instant>,
}

impl Attempts {
    /// The delay doubles from `first` up to `longest`.
    pub fn new(first: Duration, longest: Duration, mode: RunMode) -> Self {
        Self {
            backoff: Backoff { first, longest },
            tries: mode.tries(),
            failures: 0,
            problem: None,
            due: None,
        }
    }

    pub fn is_failing(&self) -> bool {
        self.problem.is_some()
    }

    /// When it may be done, which is `now` unless it is failing.
    pub fn next(&self, now: Instant) -> Option<Instant> {
        if self.is_failing() {
            self.due
        } else {
            Some(now)
        }
    }

    pub fn fail(&mut self, reason: Reason, message: String, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.problem = Some(Problem { reason, message });
        let mut jitter = fastrand::Rng::with_seed(self.failures.into());
        let has_try_left = self.tries.is_none_or(|tries| self.failures < tries);
        self.due = has_try_left.then(|| now + self.backoff.delay(self.failures, &mut jitter));
    }

    /// Brings the next try forward to `at`, if there is one.
    pub fn hasten(&mut self, at: Instant) {
        self.due = self.due.map(|due| due.min(at));
    }

    /// Returns whether it was failing.
    pub fn succeed(&mut self) -> bool {
        (self.failures, self.due) = (0, None);
        self.problem.take().is_some()
    }
}
