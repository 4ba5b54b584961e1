//! Trying again what fails for the whole pipeline: a start, a flush or a commit.

use std::time::{Duration, Instant};

use super::Pipeline;
use crate::base::backoff::Backoff;
use crate::engine::queue::RETRY_BACKOFF;

/// The failures of one such action since it last worked.
#[derive(Default)]
pub(super) struct Attempts {
    pub failures: u32,
    /// When to do it next. `None` if nothing calls for it, or if the run has given up on it.
    pub due: Option<Instant>,
    pub error: Option<String>,
}

impl Attempts {
    pub fn due_at(due: Option<Instant>) -> Self {
        Self {
            due,
            ..Self::default()
        }
    }
}

impl Pipeline {
    /// The attempts after one more failure, with the next due after a back-off of at most `longest`.
    pub(super) fn back_off(&mut self, earlier_failures: u32, longest: Duration) -> Attempts {
        let failures = earlier_failures.saturating_add(1);
        let backoff = Backoff {
            longest,
            ..RETRY_BACKOFF
        };
        Attempts {
            failures,
            due: Some(self.now() + backoff.delay(failures, &mut self.random)),
            error: None,
        }
    }

    /// Backs off from a failure that the operator must hear of. A run that ends gives up instead,
    /// once it is out of tries.
    pub(super) fn back_off_from(
        &mut self,
        error: String,
        earlier_failures: u32,
        longest: Duration,
    ) -> Attempts {
        let mut attempts = self.back_off(earlier_failures, longest);
        attempts.error = Some(error);
        let tries = self.shared.settings.mode.tries();
        if tries.is_some_and(|tries| attempts.failures >= tries) {
            attempts.due = None;
        }
        attempts
    }
}
