//! The rules for trying a failed key again.

use std::time::{Duration, Instant};

use crate::base::backoff::{Backoff, TokenBucket};
use crate::engine::RunMode;

/// The longest back-off, and how often a dead letter is tried.
const DEAD_LETTER_DELAY: Duration = Duration::from_secs(300);
pub const RETRY_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(5),
    longest: DEAD_LETTER_DELAY,
};
const RETRIES_PER_SECOND: u32 = 10;
const RETRY_BURST: u32 = 100;

/// How one attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// It may work later, but not sooner than `after`.
    Retry { after: Duration },
    /// The other end asked for a pause, which is no fault of the event and costs no attempt.
    Pause { until: Instant },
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
    /// Not even a new state of the object is tried before this.
    pub not_before: Option<Instant>,
}

/// One pipeline's retry rules, and the rate limit that all its keys share.
pub struct RetryPolicy {
    /// How often a key is retried before it is a dead letter.
    max_retries: u32,
    mode: RunMode,
    rate_limit: TokenBucket,
    random: fastrand::Rng,
}

impl RetryPolicy {
    pub fn new(retries: u32, mode: RunMode, seed: u64) -> Self {
        Self {
            max_retries: mode.tries().map_or(retries, |tries| retries.min(tries - 1)),
            mode,
            rate_limit: TokenBucket::new(RETRIES_PER_SECOND, RETRY_BURST),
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
        let decision = if !failure.dead {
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
        let least_delay = match kind {
            FailureKind::Pause { until } if self.mode.is_live() => {
                failure.not_before = Some(until);
                return Some(until);
            }
            // A run that must end cannot wait out pauses for ever, so there each costs an attempt.
            FailureKind::Pause { until } => until.saturating_duration_since(now),
            FailureKind::Retry { after } => after,
            FailureKind::Reject => Duration::ZERO,
        };
        failure.attempts = failure.attempts.saturating_add(1);
        failure.rejected = kind == FailureKind::Reject;
        failure.dead = failure.rejected || failure.attempts > self.max_retries;
        failure.not_before = (!least_delay.is_zero()).then(|| now + least_delay);
        let delay = self.delay(failure, now)?;
        Some(now + delay.max(least_delay))
    }

    /// `None` if no timer brings the key back.
    fn delay(&mut self, failure: &Failure, now: Instant) -> Option<Duration> {
        if failure.dead {
            let is_tried_again = self.mode.is_live() && !failure.rejected;
            return is_tried_again.then_some(DEAD_LETTER_DELAY);
        }
        let backoff = RETRY_BACKOFF.delay(failure.attempts, &mut self.random);
        if self.mode.is_live() {
            Some(backoff.max(self.rate_limit.reserve(now)))
        } else {
            Some(backoff)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> RetryPolicy {
        RetryPolicy::new(15, RunMode::Live, 1)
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
    fn after_a_burst_of_100_keys_share_10_retries_a_second() {
        let (mut policy, now) = (policy(), Instant::now());
        let mut delays = Vec::new();
        for _ in 0..120 {
            let (_, due) = policy.record(&mut Failure::default(), FailureKind::RETRY, "no", now);
            delays.push(due.unwrap() - now);
        }
        assert!(delays[99] < Duration::from_millis(7));
        assert_eq!(
            (delays[100], delays[119]),
            (Duration::from_millis(100), Duration::from_secs(2))
        );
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
