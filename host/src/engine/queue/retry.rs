//! The rules for trying a failed key again.

use std::time::{Duration, Instant};

use crate::base::backoff::Backoff;
use crate::engine::RunMode;

/// The longest back-off, and how often a dead letter is tried.
const DEAD_LETTER_DELAY: Duration = Duration::from_secs(300);
pub const RETRY_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(5),
    longest: DEAD_LETTER_DELAY,
};
/// The longest back-off of a key whose requests get no answer, also as a dead letter.
pub const LONGEST_UNANSWERED_DELAY: Duration = Duration::from_secs(8);

/// How one attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// It may work later, but not sooner than `after`.
    Retry { after: Duration },
    /// The other end asked for a pause, which is no fault of the event and costs no attempt.
    Pause { until: Instant },
    /// As `Retry`, but the request got no answer, and nothing shows yet whether this key is to blame.
    /// So it is tried often, and as a dead letter it keeps its place before the key's later states.
    Unanswered { after: Duration },
    /// Its grant is down, which costs no attempt. It waits until it is woken, or until then.
    Wait { until: Option<Instant> },
    /// This state of the object will never work.
    Reject,
}

impl FailureKind {
    /// A retry after the usual back-off.
    pub const RETRY: Self = Self::Retry {
        after: Duration::ZERO,
    };
}

/// What follows from a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RetryDecision {
    Retry {
        attempt: u32,
        delay: Duration,
    },
    /// The key became a dead letter just now.
    DeadLetter,
    StillDead,
    WaitsForGrant,
}

/// The failures of one key, since its last success.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub attempts: u32,
    /// The message of the last attempt.
    pub error: String,
    /// It is a dead letter: rejected, or out of attempts.
    pub dead: bool,
    pub rejected: bool,
    /// The last attempt was [`FailureKind::Unanswered`].
    pub unanswered: bool,
    /// Its next try counts against the pipeline's rate of retries. A first retry never does.
    pub is_rate_limited: bool,
    /// Not even a new state of the object is tried before this.
    pub not_before: Option<Instant>,
}

/// One pipeline's retry rules.
pub struct RetryPolicy {
    /// How often a key is retried before it is a dead letter.
    max_retries: u32,
    mode: RunMode,
    random: fastrand::Rng,
}

impl RetryPolicy {
    pub fn new(retries: u32, mode: RunMode, seed: u64) -> Self {
        Self {
            max_retries: mode.tries().map_or(retries, |tries| retries.min(tries - 1)),
            mode,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Adds a failed attempt to `failure`. Returns also when the next is due, if there is one.
    pub(super) fn record(
        &mut self,
        failure: &mut Failure,
        kind: FailureKind,
        error: &str,
        now: Instant,
    ) -> (RetryDecision, Option<Instant>) {
        error.clone_into(&mut failure.error);
        let was_dead = failure.dead;
        let due = self.count_attempt(failure, kind, now);
        let decision = if matches!(kind, FailureKind::Wait { .. }) {
            RetryDecision::WaitsForGrant
        } else if !failure.dead {
            RetryDecision::Retry {
                attempt: failure.attempts,
                delay: due.map_or(Duration::ZERO, |due| due - now),
            }
        } else if was_dead {
            RetryDecision::StillDead
        } else {
            RetryDecision::DeadLetter
        };
        (decision, due)
    }

    fn count_attempt(
        &mut self,
        failure: &mut Failure,
        kind: FailureKind,
        now: Instant,
    ) -> Option<Instant> {
        failure.is_rate_limited = false;
        let least_delay = match kind {
            FailureKind::Wait { until } => return until,
            FailureKind::Pause { until } if self.mode.is_live() => {
                failure.not_before = Some(until);
                return Some(until);
            }
            // A run that must end cannot wait out pauses for ever, so there each costs an attempt.
            FailureKind::Pause { until } => until.saturating_duration_since(now),
            FailureKind::Retry { after } | FailureKind::Unanswered { after } => after,
            FailureKind::Reject => Duration::ZERO,
        };
        failure.attempts = failure.attempts.saturating_add(1);
        failure.rejected = kind == FailureKind::Reject;
        failure.dead = failure.rejected || failure.attempts > self.max_retries;
        failure.not_before = (!least_delay.is_zero()).then(|| now + least_delay);
        failure.unanswered = matches!(kind, FailureKind::Unanswered { .. });
        failure.is_rate_limited = self.mode.is_live() && failure.attempts > 1;
        let mut delay = self.delay(failure)?;
        if failure.unanswered {
            delay = delay.min(LONGEST_UNANSWERED_DELAY);
        }
        Some(now + delay.max(least_delay))
    }

    /// `None` if no timer brings the key back.
    fn delay(&mut self, failure: &Failure) -> Option<Duration> {
        if failure.dead {
            let is_tried_again = self.mode.is_live() && !failure.rejected;
            return is_tried_again.then_some(DEAD_LETTER_DELAY);
        }
        Some(RETRY_BACKOFF.delay(failure.attempts, &mut self.random))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> RetryPolicy {
        RetryPolicy::new(15, RunMode::LIVE, 1)
    }

    #[test]
    fn delays_double_from_5_ms_until_the_key_is_a_dead_letter() {
        let (mut policy, mut failure, now) = (policy(), Failure::default(), Instant::now());
        for attempt in 0..15 {
            let (_, due) = policy.record(&mut failure, FailureKind::RETRY, "no", now);
            let delay = due.unwrap() - now;
            let least = Duration::from_millis(5 << attempt);
            assert!(
                least <= delay && delay <= least.mul_f64(1.25),
                "{delay:?} at {attempt}"
            );
            assert!(!failure.dead);
        }
        assert_eq!(
            policy.record(&mut failure, FailureKind::RETRY, "no", now),
            (RetryDecision::DeadLetter, Some(now + DEAD_LETTER_DELAY))
        );
        assert!(failure.dead);
    }

    #[test]
    fn a_pause_costs_no_attempt_and_a_rejection_is_never_due() {
        let (mut policy, mut failure, now) = (policy(), Failure::default(), Instant::now());
        let until = now + Duration::from_secs(9);
        let (_, due) = policy.record(&mut failure, FailureKind::Pause { until }, "busy", now);
        assert_eq!(due, Some(until));
        assert_eq!(failure.attempts, 0);
        assert_eq!(
            policy.record(&mut failure, FailureKind::Reject, "bad", now),
            (RetryDecision::DeadLetter, None)
        );
        assert!(failure.dead);
    }
}
