//! Committing what a call staged. Its events are acknowledged only once that has worked.

use std::time::Duration;

use tracing::{info, warn};

use super::{Activity, Attempts, Commit, Outcome, Pipeline};
use crate::engine::cache::Cause;
use crate::engine::queue::Key;

const LONGEST_COMMIT_DELAY: Duration = Duration::from_secs(5);

/// A call that has returned, and whose effects are not all committed yet.
#[derive(Default)]
pub(super) struct PendingCommit {
    pub commit: Commit,
    pub outcomes: Vec<(Key, Outcome)>,
    pub enqueued: Vec<Key>,
    /// The last flush worked, so this commit may publish and prune.
    pub follows_flush: bool,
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
            && !self.shared.verdicts.lock().has_undecided_listed_key()
            && self.shared.queue.lock().totals().unsynced == 0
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
        if !pending.commit.is_empty() {
            if let Err(error) = self.sink.commit(&mut pending.commit) {
                self.fail_commit(&error);
                self.pending_commit = Some(pending);
                return;
            }
            self.shared.stats.lock().commits += 1;
        }
        self.commits = Attempts::default();
        self.settle_events(pending.outcomes, &pending.enqueued);
        if pending.follows_flush {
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

    fn settle_events(&self, outcomes: Vec<(Key, Outcome)>, enqueued: &[Key]) {
        let now = self.now();
        let mut failed = Vec::new();
        let mut queue = self.shared.queue.lock();
        for (key, outcome) in outcomes {
            match outcome {
                Outcome::Requeue(after) => {
                    queue.acknowledge(&key, now);
                    queue.requeue_at(&key, now + after);
                }
                Outcome::Done => queue.acknowledge(&key, now),
                Outcome::Failed(kind, error) => {
                    let decision = queue.fail(&key, kind, &error, now);
                    failed.push((key, decision, error));
                }
            }
        }
        for key in enqueued {
            queue.redeliver(key, Cause::Requeue, now);
        }
        // Logging may block, so it waits until the lock is free.
        drop(queue);
        for (key, decision, error) in failed {
            self.shared.log_failure(&key, decision, &error);
        }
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
