//! The keys that are failing, and when each is tried again.
//!
//! A pipeline has one of these for its handler and one for its filters.

use std::collections::HashMap;
use std::time::Instant;

use super::schedule::Schedule;
use super::{Failure, FailureKind, Key, RetryDecision, RetryPolicy};
use crate::base::backoff::TokenBucket;

/// The limit on the retries that fail again, over all keys. One that works costs nothing, so keys that
/// failed together recover at full speed.
const RETRIES_PER_SECOND: u32 = 10;
const RETRY_BURST: u32 = 100;

/// A failing key with no timer is being tried now, rests as a dead letter, or waits out an outage.
pub struct Failures {
    by_key: HashMap<Key, Failure>,
    timers: Schedule,
    /// The timers that fire only within `rate_limit`.
    limited_timers: Schedule,
    rate_limit: TokenBucket,
    dead: usize,
}

impl Default for Failures {
    fn default() -> Self {
        Self {
            by_key: HashMap::new(),
            timers: Schedule::default(),
            limited_timers: Schedule::default(),
            rate_limit: TokenBucket::new(RETRIES_PER_SECOND, RETRY_BURST),
            dead: 0,
        }
    }
}

impl Failures {
    /// Counts a failed attempt at `key`, and sets the timer for the next.
    pub fn record(
        &mut self,
        key: &Key,
        kind: FailureKind,
        error: &str,
        policy: &mut RetryPolicy,
        now: Instant,
    ) -> RetryDecision {
        let mut failure = self.forget(key).unwrap_or_default();
        let (decision, due) = policy.record(&mut failure, kind, error, now);
        match due {
            Some(due) if failure.is_rate_limited => self.limited_timers.set(key, due),
            Some(due) => self.timers.set(key, due),
            None => {}
        }
        self.dead += usize::from(failure.dead);
        self.by_key.insert(key.clone(), failure);
        decision
    }

    /// The key has worked.
    pub fn succeed(&mut self, key: &Key) {
        if self
            .forget(key)
            .is_some_and(|failure| failure.is_rate_limited)
        {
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

    /// Whether the key is a dead letter that may be given up for a later state.
    pub fn gives_way(&self, key: &Key) -> bool {
        self.get(key)
            .is_some_and(|failure| failure.dead && !failure.unanswered)
    }

    pub fn dead(&self) -> impl Iterator<Item = (&Key, &Failure)> {
        self.by_key.iter().filter(|(_, failure)| failure.dead)
    }

    pub fn dead_count(&self) -> usize {
        self.dead
    }

    pub fn retrying_count(&self) -> usize {
        self.by_key.len() - self.dead
    }

    /// Whether a replica that takes over should still deliver the change to `key` that was queued
    /// at `since`. A dead letter counts for a while, since it is tried again. It cannot count for
    /// ever, since standbys hold all that came after it.
    pub fn is_unfinished(&self, key: &Key, since: Instant, now: Instant) -> bool {
        match self.get(key) {
            Some(failure) if failure.rejected => false,
            Some(failure) if failure.dead => now < since + crate::base::limits::DEAD_LETTER_HOLD,
            _ => true,
        }
    }

    /// When the key is tried next.
    pub fn due(&self, key: &Key) -> Option<Instant> {
        self.timers.get(key).or(self.limited_timers.get(key))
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
        if let Some(key) = self.timers.pop_due(now) {
            return Some(key);
        }
        if self.limited_timers.next()? > now || !self.rate_limit.try_take(now) {
            return None;
        }
        self.limited_timers.pop_due(now)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::engine::RunMode;

    const SECOND: Duration = Duration::from_secs(1);

    fn fail(failures: &mut Failures, name: &str, times: u32, now: Instant) {
        let mut policy = RetryPolicy::new(15, RunMode::LIVE, 1);
        let key = Key {
            watch: 0,
            name: name.into(),
        };
        for _ in 0..times {
            failures.record(&key, FailureKind::RETRY, "no", &mut policy, now);
        }
    }

    fn with_3000_keys_that_failed_twice(now: Instant) -> Failures {
        let mut failures = Failures::default();
        for number in 0..3_000 {
            fail(&mut failures, &number.to_string(), 2, now);
        }
        failures
    }

    #[test]
    fn retries_that_fail_get_a_burst_of_100_and_then_10_a_second_and_hold_up_no_first_retry() {
        let now = Instant::now();
        let mut failures = with_3000_keys_that_failed_twice(now);
        let mut due_by = |at| std::iter::from_fn(|| failures.pop_due(at)).count();
        assert_eq!(due_by(now + SECOND), 100);
        assert_eq!(due_by(now + 2 * SECOND), 10);

        fail(&mut failures, "new", 1, now + 2 * SECOND);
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
