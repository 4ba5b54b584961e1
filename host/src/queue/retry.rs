//! When a failure is tried again.

use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_millis(5);
/// The longest back-off, and how often a dead letter is tried.
pub const DEAD_LETTER_DELAY: Duration = Duration::from_secs(300);
const RETRIES_PER_SECOND: u32 = 10;
const RETRY_BURST: u32 = 100;

/// A token bucket.
pub struct Bucket {
    interval: Duration,
    burst: u32,
    /// When the bucket is full again.
    full_at: Option<Instant>,
}

impl Bucket {
    pub fn new(per_second: u32, burst: u32) -> Self {
        Self {
            interval: Duration::from_secs(1) / per_second,
            burst,
            full_at: None,
        }
    }

    fn wait(&self, now: Instant) -> Duration {
        let owed = self
            .full_at
            .map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        owed.saturating_sub(self.interval * (self.burst - 1))
    }

    /// Takes a token, now or from the future, and returns how long to wait for it.
    pub fn reserve(&mut self, now: Instant) -> Duration {
        let wait = self.wait(now);
        self.full_at = Some(self.full_at.map_or(now, |at| at.max(now)) + self.interval);
        wait
    }

    pub fn try_take(&mut self, now: Instant) -> bool {
        self.wait(now).is_zero() && self.reserve(now).is_zero()
    }
}

/// How one attempt failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Setback {
    Retry {
        after: Duration,
    },
    /// The other end asked for a pause, which is no fault of the event and costs no attempt.
    Pause {
        until: Instant,
    },
    Reject,
}

/// What became of a failed event.
#[derive(Debug, PartialEq)]
pub enum Fate {
    Retrying {
        attempt: u32,
        delay: Duration,
    },
    /// It became a dead letter just now.
    Dead,
    StillDead,
}

/// The failures of one key, since its last success.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub attempts: u32,
    pub error: String,
    pub dead: bool,
    pub rejected: bool,
    /// Not even a new state is tried before this.
    pub not_before: Option<Instant>,
}

impl Failure {
    /// Whether another replica that took over should still deliver the change queued at `since`.
    pub fn holds_standbys(&self, since: Instant, now: Instant) -> bool {
        !self.dead || !self.rejected && now < since + crate::limits::DEAD_LETTER_HOLD
    }
}

/// One pipeline's retry rules and its shared rate limit.
pub struct Retries {
    limit: u32,
    /// A run that ends when the work does: no rate limit, and dead letters rest.
    finite: bool,
    bucket: Bucket,
    random: fastrand::Rng,
}

impl Retries {
    pub fn new(limit: u32, finite: bool, seed: u64) -> Self {
        Self {
            limit,
            finite,
            bucket: Bucket::new(RETRIES_PER_SECOND, RETRY_BURST),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Doubles with each attempt. The jitter is small enough that delays still grow.
    pub fn backoff(&mut self, attempts: u32) -> Duration {
        let doubled = FIRST_DELAY * (1 << attempts.saturating_sub(1).min(20));
        doubled
            .mul_f64(1.0 + self.random.f64() / 4.0)
            .min(DEAD_LETTER_DELAY)
    }

    /// Books a failed attempt, and returns also when the next is due.
    pub fn book(
        &mut self,
        failure: &mut Failure,
        setback: &Setback,
        error: &str,
        now: Instant,
    ) -> (Fate, Option<Instant>) {
        error.clone_into(&mut failure.error);
        let was_dead = failure.dead;
        let due = self.next_attempt(failure, setback, now);
        let fate = match (was_dead, failure.dead) {
            (true, true) => Fate::StillDead,
            (false, true) => Fate::Dead,
            _ => Fate::Retrying {
                attempt: failure.attempts,
                delay: due.map_or(Duration::ZERO, |due| due - now),
            },
        };
        (fate, due)
    }

    fn next_attempt(
        &mut self,
        failure: &mut Failure,
        setback: &Setback,
        now: Instant,
    ) -> Option<Instant> {
        let after = match *setback {
            Setback::Pause { until } if !self.finite => {
                failure.not_before = Some(until);
                return Some(until);
            }
            Setback::Pause { until } => until.saturating_duration_since(now),
            Setback::Retry { after } => after,
            Setback::Reject => Duration::ZERO,
        };
        failure.attempts = failure.attempts.saturating_add(1);
        failure.rejected = *setback == Setback::Reject;
        failure.dead = failure.rejected || failure.attempts > self.limit;
        failure.not_before = (!after.is_zero()).then(|| now + after);
        let delay = match (failure.dead, self.finite) {
            (true, finite) if finite || failure.rejected => return None,
            (true, _) => DEAD_LETTER_DELAY,
            (false, true) => self.backoff(failure.attempts),
            (false, false) => self.backoff(failure.attempts).max(self.bucket.reserve(now)),
        };
        Some(now + delay.max(after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETRY: Setback = Setback::Retry {
        after: Duration::ZERO,
    };

    #[test]
    fn delays_double_from_5_ms_until_the_key_is_a_dead_letter() {
        let (mut retries, mut failure, now) = (
            Retries::new(15, false, 1),
            Failure::default(),
            Instant::now(),
        );
        for attempt in 0..15 {
            let delay = retries.book(&mut failure, &RETRY, "no", now).1.unwrap() - now;
            let least = Duration::from_millis(5 << attempt);
            assert!(
                least <= delay && delay <= least.mul_f64(1.25),
                "{delay:?} at {attempt}"
            );
            assert!(!failure.dead);
        }
        assert_eq!(
            retries.book(&mut failure, &RETRY, "no", now),
            (Fate::Dead, Some(now + DEAD_LETTER_DELAY))
        );
        assert!(failure.dead);
    }

    #[test]
    fn after_a_burst_of_100_keys_share_10_retries_a_second() {
        let (mut retries, now) = (Retries::new(15, false, 1), Instant::now());
        let delays: Vec<_> = (0..120)
            .map(|_| {
                retries
                    .book(&mut Failure::default(), &RETRY, "no", now)
                    .1
                    .unwrap()
                    - now
            })
            .collect();
        assert!(delays[99] < Duration::from_millis(7));
        assert_eq!(
            (delays[100], delays[119]),
            (Duration::from_millis(100), Duration::from_secs(2))
        );
    }

    #[test]
    fn a_pause_costs_no_attempt_and_a_rejection_is_never_due() {
        let (mut retries, mut failure, now) = (
            Retries::new(15, false, 1),
            Failure::default(),
            Instant::now(),
        );
        let until = now + Duration::from_secs(9);
        assert_eq!(
            retries
                .book(&mut failure, &Setback::Pause { until }, "busy", now)
                .1,
            Some(until)
        );
        assert_eq!(failure.attempts, 0);
        assert_eq!(
            retries.book(&mut failure, &Setback::Reject, "bad", now),
            (Fate::Dead, None)
        );
        assert!(failure.dead);
    }
}
