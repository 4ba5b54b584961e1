//! Committing what a call staged. Its events are acknowledged only once that has worked.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::stats::FirstList;
use super::{Activity, Attempts, Commit, Outcome, Pipeline};
use crate::base::text;
use crate::engine::queue::{Key, LOOP_DELAY, LOOP_HOPS};

const LONGEST_COMMIT_DELAY: Duration = Duration::from_secs(5);
/// A `requeue` for less than this is no timer, but the key enqueueing itself.
const SHORTEST_TIMER: Duration = Duration::from_millis(1);
/// How often a loop of enqueues is warned of.
const LOOP_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// A call that has returned, and whose effects are not all committed yet.
#[derive(Default)]
pub(super) struct PendingCommit {
    pub commit: Commit,
    pub outcomes: Vec<(Key, Outcome)>,
    pub enqueued: Vec<Key>,
    /// How many enqueues lie between the call and a change.
    pub hops: u8,
    /// The last flush and its check worked, so this commit may publish and prune.
    pub follows_flush: bool,
    /// It holds the records of a flush that worked.
    pub has_flush: bool,
    /// Its one outcome is that of adding a finalizer, which acknowledges no event.
    pub adds_finalizer: bool,
}

impl PendingCommit {
    pub fn only_pruning() -> Self {
        Self {
            follows_flush: true,
            ..Self::default()
        }
    }
}

impl Pipeline {
    /// Whether it is time to remove what earlier instances left: this one has published all that it
    /// means to, and no listed key is still being retried.
    pub(super) fn may_prune(&self) -> bool {
        let Some(instance) = self.instance.as_ref().filter(|instance| !instance.pruned) else {
            return false;
        };
        instance.synced
            && instance.flushes.error.is_none()
            && instance.unpublished.is_empty()
            && self.is_list_settled()
    }

    /// Whether no listed key waits for a try or a retry.
    fn is_list_settled(&self) -> bool {
        !self.shared.verdicts.lock().has_undecided_listed_key()
            && self.shared.queue.lock().totals().unsynced == 0
    }

    /// Has a flush follow the last event of the first list, to be told of that.
    pub(super) fn note_if_list_is_delivered(&mut self) {
        let is_pending = self.shared.stats.lock().first_list == FirstList::Pending;
        if is_pending && self.is_list_settled() {
            self.shared.stats.lock().first_list = FirstList::Delivered;
            if let Some(instance) = &mut self.instance {
                instance.owes_flush = instance.synced;
            }
        }
    }

    pub(super) fn commit(&mut self, pending: PendingCommit) {
        self.pending_commit = Some(pending);
        self.try_commit();
    }

    /// After a failure the commit stays pending, with what is left of it.
    pub(super) fn try_commit(&mut self) {
        let Some(mut pending) = self.pending_commit.take() else {
            return;
        };
        if pending.follows_flush
            && self.may_prune()
            && let Some(instance) = &mut self.instance
        {
            instance.pruned = true;
            pending.commit.prune = true;
        }
        if !pending.commit.is_empty() || self.commits.failures > 0 {
            if let Err(error) = self.sink.commit(&mut pending.commit) {
                self.fail_commit(&error);
                self.pending_commit = Some(pending);
                return;
            }
            self.shared.stats.lock().commits += 1;
        }
        self.commits = Attempts::default();
        self.settle_events(&mut pending);
        self.enqueue(&pending.enqueued, pending.hops);
        if pending.has_flush {
            let first_list = &mut self.shared.stats.lock().first_list;
            if *first_list == FirstList::Delivered {
                *first_list = FirstList::Announced;
            }
        }
        if pending.commit.is_incomplete {
            self.publish_again();
        } else if pending.follows_flush {
            self.report_running();
        }
    }

    fn fail_commit(&mut self, error: &str) {
        let problem = format!("the commit fails: {error}");
        self.commits = self.back_off_from(problem, self.commits.failures, LONGEST_COMMIT_DELAY);
        self.shared.stats.lock().failed_commits += 1;
        warn!(
            pipeline = self.shared.name,
            attempt = self.commits.failures,
            error,
            "commit failed"
        );
    }

    /// Takes the outcomes, and adds to the enqueued keys those that are to come again at once.
    fn settle_events(&self, pending: &mut PendingCommit) {
        let now = self.now();
        let outcomes = std::mem::take(&mut pending.outcomes);
        let events = outcomes.len();
        let mut failed = Vec::new();
        let mut queue = self.shared.queue.lock();
        for (key, outcome) in outcomes {
            match outcome {
                Outcome::Requeue(after) if after < SHORTEST_TIMER => {
                    queue.acknowledge(&key, now);
                    queue.cancel_requeue(&key);
                    pending.enqueued.push(key);
                }
                Outcome::Requeue(after) => {
                    queue.acknowledge(&key, now);
                    queue.requeue_at(&key, now + after);
                }
                Outcome::Done if pending.adds_finalizer => queue.note_finalizer_added(&key),
                Outcome::Done => queue.acknowledge(&key, now),
                Outcome::Failed(kind, error) => {
                    let decision = queue.fail(&key, kind, &error, now);
                    failed.push((key, decision, error));
                }
            }
        }
        drop(queue);
        self.shared.stats.lock().progress += (events - failed.len()) as u64;
        for (key, decision, error) in failed {
            self.shared.log_failure(&key, decision, &error);
        }
    }

    /// Enqueues that only ever lead to more enqueues are slowed down.
    fn enqueue(&mut self, keys: &[Key], hops: u8) {
        let Some(first) = keys.first() else {
            return;
        };
        let now = self.now();
        let is_loop = hops >= LOOP_HOPS;
        if is_loop {
            self.warn_of_loop(first, now);
        }
        let mut queue = self.shared.queue.lock();
        for key in keys {
            if is_loop && self.shared.settings.mode.is_live() {
                queue.enqueue_slowly(key, now);
            } else {
                queue.enqueue(key, hops.saturating_add(1), now);
            }
        }
    }

    fn warn_of_loop(&mut self, key: &Key, now: Instant) {
        if self
            .loop_warned_at
            .is_some_and(|at| now < at + LOOP_WARNING_INTERVAL)
        {
            return;
        }
        self.loop_warned_at = Some(now);
        warn!(
            pipeline = self.shared.name,
            key = text::message(&key.name),
            delay_ms = LOOP_DELAY.as_millis() as u64,
            "the plugin enqueues keys in a loop, so each further enqueue waits"
        );
    }

    fn report_running(&self) {
        let mut stats = self.shared.stats.lock();
        let is_first_time = !stats.synced;
        stats.activity = Activity::Running;
        stats.synced = true;
        drop(stats);
        if is_first_time {
            let objects = self.shared.queue.lock().objects();
            info!(pipeline = self.shared.name, objects, "synced");
        }
    }

    /// Gives up a commit that keeps failing, before the instance goes. Its events stay queued.
    pub(super) fn abandon_commit(&mut self) {
        self.commits = Attempts::default();
        if let Some(pending) = self.pending_commit.take() {
            let keys = pending.outcomes.iter().map(|(key, _)| key);
            self.shared.queue.lock().put_back(keys);
        }
    }
}
