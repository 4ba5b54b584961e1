//! The keys that are failing, and when each is tried again.
//!
//! A pipeline has one of these for its handler and one for its filters.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Key;
use super::schedule::Schedule;
use crate::base::backoff::{Backoff, TokenBucket};
use crate::base::limits;
use crate::engine::RunMode;

/// The longest back-off, and how often a dead letter is tried.
const DEAD_LETTER_DELAY: Duration = Duration::from_secs(300);
pub const RETRY_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(5),
    longest: DEAD_LETTER_DELAY,
};
/// The longest back-off of a reconciler's key, however many keys fail.
const LONGEST_RECONCILE_DELAY: Duration = Duration::from_secs(60);
/// The longest back-off of a key whose grant may be down, also as a dead letter.
pub const LONGEST_DELAY_IN_DOUBT: Duration = Duration::from_secs(8);
/// Trying a refused credential more often could lock its account.
pub const UNAUTHORIZED_DELAY: Duration = Duration::from_secs(120);
/// The limit on the retries that fail again, over all keys. One that works costs nothing, so keys that
/// failed together recover at full speed.
const RETRIES_PER_SECOND: u32 = 10;
const RETRY_BURST: u32 = 100;

/// How one attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// It may work later, but not sooner than `after`.
    Retry { after: Duration, blame: Blame },
    /// This state of the object will never work.
    Reject,
    /// Its grant's breaker is open. That costs no attempt, and the breaker says when to try again.
    Blocked,
}

/// Whose fault a retry is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Blame {
    #[default]
    Key,
    /// The key's, and it cost the instance.
    Trap,
    /// Its request failed, and nothing shows yet that the grant serves others.
    KeyOrGrant,
    /// The same after a 401.
    KeyOrCredentials,
}

impl FailureKind {
    /// A retry after the usual back-off.
    pub const RETRY: Self = Self::retry(Duration::ZERO);
    pub const TRAP: Self = Self::Retry {
        after: Duration::ZERO,
        blame: Blame::Trap,
    };

    pub const fn retry(after: Duration) -> Self {
        let blame = Blame::Key;
        Self::Retry { after, blame }
    }
}

/// What follows from a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RetryDecision {
    Retry {
        attempt: u32,
        delay: Duration,
        /// Whether it is worth a line in the log.
        is_news: bool,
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
    /// It is a dead letter: rejected, or out of retries and not a reconciler's.
    pub dead: bool,
    pub rejected: bool,
    is_out_of_retries: bool,
    /// When the first attempt failed.
    pub since: Option<Instant>,
    pub(super) blame: Blame,
    /// Not even a new state of the object is tried before this.
    pub(super) not_before: Option<Instant>,
}

impl Failure {
    /// Whether it is rejected or out of retries through no outage, so that later states should not wait for it.
    pub(super) fn is_hopeless(&self) -> bool {
        (self.dead || self.is_out_of_retries) && matches!(self.blame, Blame::Key | Blame::Trap)
    }
}

/// A failing key with no timer is being tried now, rests as a dead letter, or waits for a grant.
pub struct Failures {
    /// How often a key is retried before it is a dead letter.
    retries: u32,
    /// Only a rejection makes a dead letter.
    is_endless: bool,
    is_live: bool,
    random: fastrand::Rng,
    by_key: HashMap<Key, Failure>,
    dead: usize,
    timers: Schedule,
    /// The timers that fire only within `rate_limit`. That of a first retry never is one.
    limited_timers: Schedule,
    rate_limit: TokenBucket,
}

impl Failures {
    /// `seed` is for the jitter of back-offs.
    pub fn new(retries: u32, mode: RunMode, seed: u64) -> Self {
        Self {
            retries: mode.tries().map_or(retries, |tries| retries.min(tries - 1)),
            is_endless: false,
            is_live: mode.is_live(),
            random: fastrand::Rng::with_seed(seed),
            by_key: HashMap::new(),
            dead: 0,
            timers: Schedule::default(),
            limited_timers: Schedule::default(),
            rate_limit: TokenBucket::new(RETRIES_PER_SECOND, RETRY_BURST),
        }
    }

    /// For a plugin that reconciles. Its keys are retried for ever, unless the run must end.
    pub fn make_endless(&mut self) {
        self.is_endless = self.is_live;
    }

    pub fn is_endless(&self) -> bool {
        self.is_endless
    }

    /// Whether a key that fails this attempt is out of retries.
    pub fn is_last_attempt(&self, attempt: u32) -> bool {
        attempt > self.retries
    }

    /// Counts a failed attempt at `key`, and sets the timer for the next.
    pub fn record(
        &mut self,
        key: &Key,
        kind: FailureKind,
        error: &str,
        now: Instant,
    ) -> RetryDecision {
        let mut failure = self.forget(key).unwrap_or_default();
        let is_new_error = failure.error != error;
        error.clone_into(&mut failure.error);
        let mut decision = match kind {
            FailureKind::Blocked => {
                failure.blame = Blame::KeyOrGrant;
                RetryDecision::WaitsForGrant
            }
            FailureKind::Reject => {
                (failure.rejected, failure.blame) = (true, Blame::Key);
                self.count_attempt(key, &mut failure, Duration::ZERO, now)
            }
            FailureKind::Retry { after, blame } => {
                (failure.rejected, failure.blame) = (false, blame);
                self.count_attempt(key, &mut failure, after, now)
            }
        };
        if let RetryDecision::Retry { is_news, .. } = &mut decision {
            let is_repeat = !is_new_error && !self.is_logged(failure.attempts);
            // A trap has a line of its own.
            *is_news = !is_repeat && failure.blame != Blame::Trap;
        }
        self.dead += usize::from(failure.dead);
        self.by_key.insert(key.clone(), failure);
        decision
    }

    /// Whether this attempt is logged even if it fails like the one before.
    pub fn is_logged(&self, attempt: u32) -> bool {
        !self.is_endless || attempt.is_power_of_two()
    }

    fn count_attempt(
        &mut self,
        key: &Key,
        failure: &mut Failure,
        least_delay: Duration,
        now: Instant,
    ) -> RetryDecision {
        let was_dead = failure.dead;
        let attempt = failure.attempts.saturating_add(1);
        failure.attempts = attempt;
        failure.since.get_or_insert(now);
        failure.is_out_of_retries = self.is_last_attempt(attempt);
        failure.dead = failure.rejected || (failure.is_out_of_retries && !self.is_endless);
        failure.not_before = Some(now + least_delay);

        let delay = match failure.dead {
            true => DEAD_LETTER_DELAY,
            false => self.backoff().delay(attempt, &mut self.random),
        };
        let delay = least_delay.max(match failure.blame {
            Blame::Key | Blame::Trap => delay,
            Blame::KeyOrCredentials if self.is_live => UNAUTHORIZED_DELAY,
            Blame::KeyOrGrant | Blame::KeyOrCredentials => delay.min(LONGEST_DELAY_IN_DOUBT),
        });
        let is_tried_again = !failure.dead || (self.is_live && !failure.rejected);
        if is_tried_again && self.is_live && attempt > 1 {
            self.limited_timers.set(key, now + delay);
            if self.is_endless {
                let latest = now + delay.max(LONGEST_RECONCILE_DELAY);
                self.timers.set(key, latest);
            }
        } else if is_tried_again {
            self.timers.set(key, now + delay);
        }
        match (was_dead, failure.dead) {
            (_, false) => RetryDecision::Retry {
                attempt,
                delay,
                is_news: true,
            },
            (false, true) => RetryDecision::DeadLetter,
            (true, true) => RetryDecision::StillDead,
        }
    }

    fn backoff(&self) -> Backoff {
        let mut backoff = RETRY_BACKOFF;
        if self.is_endless {
            backoff.longest = LONGEST_RECONCILE_DELAY;
        }
        backoff
    }

    /// The key has worked.
    pub fn succeed(&mut self, key: &Key) {
        if self.forget(key).is_some_and(|it| it.attempts > 1) {
            self.rate_limit.refund();
        }
    }

    /// Drops the key's failure and its timer.
    pub fn forget(&mut self, key: &Key) -> Option<Failure> {
        // `remove` hashes the key even if the map is empty, which it nearly always is.
        if self.by_key.is_empty() {
            return None;
        }
        let failure = self.by_key.remove(key)?;
        self.cancel_timer(key);
        self.dead -= usize::from(failure.dead);
        Some(failure)
    }

    /// Forgets every dead letter, so that each gets all its attempts again. Returns their keys, sorted.
    pub fn forget_dead(&mut self) -> Vec<Key> {
        let mut keys: Vec<_> = self.dead().map(|(key, _)| key.clone()).collect();
        keys.sort_unstable();
        for key in &keys {
            self.forget(key);
        }
        keys
    }

    pub fn get(&self, key: &Key) -> Option<&Failure> {
        self.by_key.get(key)
    }

    pub fn is_dead(&self, key: &Key) -> bool {
        self.get(key).is_some_and(|failure| failure.dead)
    }

    pub fn dead(&self) -> impl Iterator<Item = (&Key, &Failure)> {
        self.by_key.iter().filter(|(_, failure)| failure.dead)
    }

    /// The keys that have failed an attempt, and are no dead letters.
    pub fn retrying(&self) -> impl Iterator<Item = (&Key, &Failure)> {
        let all = self.by_key.iter();
        all.filter(|(_, failure)| !failure.dead && failure.attempts > 0)
    }

    /// The most that their errors may take.
    pub fn bytes(&self) -> usize {
        self.by_key.len() * limits::MESSAGE_BYTES
    }

    pub fn dead_count(&self) -> usize {
        self.dead
    }

    pub fn retrying_count(&self) -> usize {
        self.by_key.len() - self.dead
    }

    /// When the key is tried next.
    pub fn due(&self, key: &Key) -> Option<Instant> {
        let timers = [self.timers.get(key), self.limited_timers.get(key)];
        timers.into_iter().flatten().min()
    }

    pub fn set_due(&mut self, key: &Key, at: Instant) {
        self.limited_timers.cancel(key);
        self.timers.set(key, at);
    }

    pub fn cancel_timer(&mut self, key: &Key) {
        self.timers.cancel(key);
        self.limited_timers.cancel(key);
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let limited = self.limited_timers.next();
        let with_token = limited.and_then(|_| limited.max(self.rate_limit.next_token()));
        [self.timers.next(), with_token].into_iter().flatten().min()
    }

    /// A key whose time to be tried again has come. Its failure stays until it succeeds.
    pub fn pop_due(&mut self, now: Instant) -> Option<Key> {
        let key = self.timers.pop_due(now).or_else(|| {
            if self.limited_timers.next()? > now || !self.rate_limit.try_take(now) {
                return None;
            }
            self.limited_timers.pop_due(now)
        })?;
        self.cancel_timer(&key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn key(name: &str) -> Key {
        Key {
            watch: 0,
            name: name.into(),
        }
    }

    fn failures() -> Failures {
        Failures::new(15, RunMode::LIVE, 1)
    }

    fn with_3000_keys_that_failed_twice(now: Instant) -> Failures {
        let mut failures = failures();
        for number in (0..3_000).chain(0..3_000) {
            failures.record(&key(&number.to_string()), FailureKind::RETRY, "no", now);
        }
        failures
    }

    #[test]
    fn delays_double_from_5_ms_until_the_key_is_a_dead_letter() {
        let (mut failures, key, now) = (failures(), key("a"), Instant::now());
        for attempt in 0..15 {
            failures.record(&key, FailureKind::RETRY, "no", now);
            let delay = failures.due(&key).unwrap() - now;
            let least = Duration::from_millis(5 << attempt);
            assert!(
                least <= delay && delay <= least.mul_f64(1.25),
                "{delay:?} at {attempt}"
            );
            assert!(!failures.is_dead(&key));
        }
        let decision = failures.record(&key, FailureKind::RETRY, "no", now);
        assert_eq!(decision, RetryDecision::DeadLetter);
        assert_eq!(failures.due(&key), Some(now + DEAD_LETTER_DELAY));
    }

    #[test]
    fn a_blocked_key_spends_no_attempt_and_a_rejection_is_never_due() {
        let (mut failures, key, now) = (failures(), key("a"), Instant::now());
        failures.record(&key, FailureKind::Blocked, "down", now);
        assert_eq!(failures.get(&key).unwrap().attempts, 0);
        let decision = failures.record(&key, FailureKind::Reject, "bad", now);
        assert_eq!(decision, RetryDecision::DeadLetter);
        assert_eq!(failures.next_timer(), None);
    }

    #[test]
    fn retries_that_fail_get_a_burst_of_100_and_then_10_a_second_and_hold_up_no_first_retry() {
        let now = Instant::now();
        let mut failures = with_3000_keys_that_failed_twice(now);
        let mut due_by = |at| std::iter::from_fn(|| failures.pop_due(at)).count();
        assert_eq!(due_by(now + SECOND), 100);
        assert_eq!(due_by(now + 2 * SECOND), 10);

        failures.record(&key("new"), FailureKind::RETRY, "no", now + 2 * SECOND);
        let due = failures.next_timer().unwrap();
        assert!(due < now + 2 * SECOND + Duration::from_millis(7));
        assert_eq!(&*failures.pop_due(due).unwrap().name, "new");
    }

    #[test]
    fn retries_that_work_are_not_limited() {
        let now = Instant::now();
        let mut failures = with_3000_keys_that_failed_twice(now);
        while let Some(key) = failures.pop_due(now + SECOND) {
            failures.succeed(&key);
        }
        assert_eq!(failures.retrying_count(), 0);
    }
}
