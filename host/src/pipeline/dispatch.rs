//! Calling the handler, and what follows from each way that a call can end.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Chore, Commit, Instance, Outcome, Pipeline, Publication, Reply, State, Trap};
use crate::cache::Cause;
use crate::queue::{Event, Key, Setback};
use crate::{limits, text};

/// A trap that an event is to blame for must not hold up the other keys for long.
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(1);
const LONGEST_START_DELAY: Duration = Duration::from_secs(30);
const LONGEST_COMMIT_DELAY: Duration = Duration::from_secs(5);
const RETRY: Setback = Setback::Retry {
    after: Duration::ZERO,
};

/// A call that has returned, and whose effects are not all committed yet.
#[derive(Default)]
pub(super) struct Uncommitted {
    commit: Commit,
    outcomes: Vec<(Key, Outcome)>,
    enqueued: Vec<Key>,
    /// It follows a flush that worked.
    flushed: bool,
}

impl Pipeline {
    /// Books a failure of `chore`. It rests once a finite run is out of tries.
    fn postpone(&self, chore: &Chore, longest: Duration, error: Option<String>) -> Chore {
        let failures = chore.failures.saturating_add(1);
        let delay = self
            .shared
            .queue
            .lock()
            .retries
            .backoff(failures)
            .min(longest);
        let rests = error.is_some() && self.settings.tries.is_some_and(|tries| failures >= tries);
        Chore {
            failures,
            due: (!rests).then(|| self.clock.now() + delay),
            error,
        }
    }

    pub(super) fn start_instance(&mut self) {
        if let Err(Trap(error)) = self.handler.start() {
            self.shared.report_trap(&error);
            self.start = self.postpone(
                &self.start,
                LONGEST_START_DELAY,
                Some(format!("the plugin does not start: {error}")),
            );
            return;
        }
        self.start.error = None;
        self.sink.begin_instance();
        let replay = self.shared.queue.lock().acknowledged_keys().into();
        self.instance = Some(Instance {
            replay,
            synced: false,
            pruned: false,
            held: Publication::default(),
            flush: Chore::default(),
        });
    }

    /// On a trap the instance goes, with all that it staged.
    fn call(&mut self, events: &[Event], synced: bool) -> Result<Reply, Trap> {
        let started = self.clock.now();
        let reply = self.handler.handle(events, synced).and_then(|mut reply| {
            let staged = std::mem::take(&mut reply.staged.publication);
            match self
                .instance
                .as_mut()
                .map(|instance| instance.held.merge(staged))
            {
                Some(bytes) if bytes > limits::HELD_BYTES => Err(Trap(format!(
                    "its unpublished files are over the limit of {}",
                    text::size(limits::HELD_BYTES)
                ))),
                _ => Ok(reply),
            }
        });

        let mut stats = self.shared.stats.lock();
        stats.calls += 1;
        stats.call_time.observe(self.clock.now() - started);
        for event in events {
            *stats.events.entry((event.kind, event.cause)).or_default() += 1;
            if event.attempt == 1 && event.cause != Cause::Replay {
                stats
                    .queue_wait
                    .observe(started.saturating_duration_since(event.since));
            }
        }
        let Err(Trap(error)) = &reply else {
            return reply;
        };
        stats.state = State::Restarting;
        drop(stats);
        self.shared.report_trap(error);
        self.handler.stop();
        self.instance = None;
        self.start = self.postpone(&self.start, LONGEST_RESTART_DELAY, None);
        reply
    }

    /// Tells the new instance of the next batch of acknowledged objects.
    pub(super) fn replay(&mut self) {
        let Some(instance) = &mut self.instance else {
            return;
        };
        let now = self.clock.now();
        let (mut events, mut bytes) = (Vec::new(), 0);
        let queue = self.shared.queue.lock();
        while events.len() < self.settings.batch && bytes < limits::BATCH_BYTES {
            let is_suspect = |key: &Key| self.replay_suspects.contains(key);
            let Some(key) = instance
                .replay
                .pop_front_if(|key| events.is_empty() || !is_suspect(key))
            else {
                break;
            };
            let Some(event) = queue.replay(&key, now) else {
                continue;
            };
            bytes += event.object.json().len();
            events.push(event);
            if self.replay_suspects.remove(&key) {
                break;
            }
        }
        drop(queue);

        let outcomes = match self.call(&events, false) {
            Ok(reply) => reply.events,
            Err(Trap(error)) if events.len() == 1 => vec![Outcome::Failed(RETRY, error)],
            Err(_) => {
                return self
                    .replay_suspects
                    .extend(events.into_iter().map(|event| event.key));
            }
        };
        let now = self.clock.now();
        for (Event { key, .. }, outcome) in events.into_iter().zip(outcomes) {
            let mut queue = self.shared.queue.lock();
            match outcome {
                // A timer that is running already is not put off by a restart.
                Outcome::Requeue(after) if self.settings.timers && !queue.has_timer(&key) => {
                    queue.requeue_at(&key, now + after)
                }
                Outcome::Done | Outcome::Requeue(_) => {}
                Outcome::Failed(setback, error) => {
                    let fate = queue.fail_replay(&key, &setback, &error, now);
                    drop(queue);
                    if let Some(fate) = fate {
                        self.shared.report_failure(&key, &fate, &error);
                    }
                }
            }
        }
    }

    /// Delivers a batch from the queue, or with no events the call that flushes.
    pub(super) fn deliver(&mut self, events: Vec<Event>) {
        let is_replay = events
            .first()
            .is_some_and(|event| event.cause == Cause::Replay);
        let was_synced = self
            .instance
            .as_ref()
            .is_some_and(|instance| instance.synced);
        let synced = events.is_empty() || was_synced && !is_replay;
        let Reply {
            events: outcomes,
            flush,
            staged,
        } = match self.call(&events, synced) {
            Ok(reply) => reply,
            Err(Trap(error)) => return self.blame(&events, error),
        };

        let flushed = synced && self.end_flush(flush, !events.is_empty());
        let mut commit = Commit::default();
        if let Some(instance) = &mut self.instance {
            if flushed {
                commit.publication = std::mem::take(&mut instance.held);
            } else if is_replay && was_synced {
                instance.flush.due = Some(self.clock.now());
            }
        }
        for record in staged.records {
            if record.event.map_or(flushed, |at| {
                !is_replay && !matches!(outcomes[at], Outcome::Failed(..))
            }) {
                commit.records.extend_from_slice(record.line.as_bytes());
            }
        }
        if !events.is_empty() {
            self.start = Chore::default();
            // These events may be what the flush was missing.
            let soon = self.clock.now() + LONGEST_RESTART_DELAY;
            self.trapped_flush.due = self.trapped_flush.due.map(|due| due.min(soon));
        }
        let outcomes = events
            .into_iter()
            .map(|event| event.key)
            .zip(outcomes)
            .collect();
        let enqueued = if is_replay {
            Vec::new()
        } else {
            staged.enqueued
        };
        self.uncommitted = Some(Uncommitted {
            commit,
            outcomes,
            enqueued,
            flushed,
        });
        self.try_commit();
    }

    /// Splits a batch that trapped, until one event or the flush is left to blame.
    fn blame(&mut self, events: &[Event], error: String) {
        match events {
            [] => {
                self.trapped_flush = self.postpone(
                    &self.trapped_flush,
                    Duration::MAX,
                    Some(format!("the flush traps: {error}")),
                )
            }
            [Event { key, .. }] => {
                let mut queue = self.shared.queue.lock();
                queue.suspect(key);
                let fate = queue.fail(key, &RETRY, &error, self.clock.now());
                drop(queue);
                self.shared.report_failure(key, &fate, &error);
            }
            _ => {
                let mut queue = self.shared.queue.lock();
                for Event { key, .. } in events.iter().rev() {
                    queue.suspect(key);
                    queue.put_back(key);
                }
            }
        }
    }

    /// Books the outcome of a flush, and returns whether it worked.
    fn end_flush(&mut self, outcome: Outcome, had_events: bool) -> bool {
        let Some(mut instance) = self.instance.take() else {
            return false;
        };
        let now = self.clock.now();
        instance.synced = true;
        self.trapped_flush = Chore::default();
        let worked = !matches!(outcome, Outcome::Failed(..));
        // The flush's timer outlasts a flush that events brought about.
        let timer = instance
            .flush
            .due
            .filter(|due| had_events && instance.flush.error.is_none() && *due > now);
        instance.flush = match outcome {
            Outcome::Done => Chore {
                due: timer,
                ..Chore::default()
            },
            Outcome::Requeue(after) => {
                let due = timer.map_or(now + after, |timer| timer.min(now + after));
                Chore {
                    due: self.settings.timers.then_some(due),
                    ..Chore::default()
                }
            }
            Outcome::Failed(setback, error) => {
                warn!(
                    pipeline = self.shared.name,
                    error, "the flush failed; what is published stays"
                );
                let mut chore = self.postpone(
                    &instance.flush,
                    Duration::MAX,
                    Some(format!("the flush fails: {error}")),
                );
                chore.due = chore.due.and_then(|due| match setback {
                    Setback::Retry { after } => Some(due.max(now + after)),
                    Setback::Pause { until } => Some(due.max(until)),
                    // What stands in the way may be mended outside the cluster, as on the disk.
                    Setback::Reject => self
                        .settings
                        .tries
                        .is_none()
                        .then(|| due.max(now + LONGEST_RESTART_DELAY)),
                });
                chore
            }
        };
        self.instance = Some(instance);
        worked
    }

    /// Whether what is published is all that this instance means to publish.
    fn may_prune(&self) -> bool {
        let complete = |instance: &Instance| {
            instance.synced && instance.flush.error.is_none() && instance.held.is_empty()
        };
        self.instance
            .as_ref()
            .is_some_and(|instance| !instance.pruned && complete(instance))
            && !self.shared.verdicts.lock().holds_up_pruning()
            && self.shared.queue.lock().tally().owing == 0
    }

    /// Removes what earlier instances left, once no listed key is still being retried.
    pub(super) fn prune(&mut self) -> bool {
        let due = self.may_prune();
        if due {
            self.uncommitted = Some(Uncommitted {
                flushed: true,
                ..Uncommitted::default()
            });
            self.try_commit();
        }
        due
    }

    pub(super) fn try_commit(&mut self) {
        let Some(mut pending) = self.uncommitted.take() else {
            return;
        };
        if pending.flushed && self.may_prune() {
            pending.commit.prune = true;
            self.instance
                .iter_mut()
                .for_each(|instance| instance.pruned = true);
        }
        let counts = !pending.commit.is_empty();
        if let Err(error) = if counts {
            self.sink.commit(&mut pending.commit)
        } else {
            Ok(())
        } {
            self.commit = self.postpone(
                &self.commit,
                LONGEST_COMMIT_DELAY,
                Some(format!("the commit fails: {error}")),
            );
            self.shared.stats.lock().failed_commits += 1;
            warn!(
                pipeline = self.shared.name,
                attempt = self.commit.failures,
                error,
                "commit failed"
            );
            self.uncommitted = Some(pending);
            return;
        }
        self.commit = Chore::default();
        self.settle(pending.outcomes, &pending.enqueued, self.clock.now());

        let mut stats = self.shared.stats.lock();
        stats.commits += u64::from(counts);
        if pending.flushed {
            stats.state = State::Running;
            if !std::mem::replace(&mut stats.synced, true) {
                drop(stats);
                let objects = self.shared.queue.lock().objects();
                info!(pipeline = self.shared.name, objects, "synced");
            }
        }
    }

    fn settle(&self, outcomes: Vec<(Key, Outcome)>, enqueued: &[Key], now: Instant) {
        let mut failed = Vec::new();
        let mut queue = self.shared.queue.lock();
        for (key, outcome) in outcomes {
            match outcome {
                Outcome::Failed(setback, error) => {
                    failed.push((queue.fail(&key, &setback, &error, now), key, error))
                }
                Outcome::Requeue(after) if self.settings.timers => {
                    queue.acknowledge(&key, now);
                    queue.requeue_at(&key, now + after);
                }
                Outcome::Done | Outcome::Requeue(_) => queue.acknowledge(&key, now),
            }
        }
        for key in enqueued {
            queue.touch(key, Cause::Requeue, now);
        }
        drop(queue);
        for (fate, key, error) in failed {
            self.shared.report_failure(&key, &fate, &error);
        }
    }

    /// Gives up a commit that keeps failing, before the instance goes. Its events stay queued.
    pub(super) fn abandon_commit(&mut self) {
        self.commit = Chore::default();
        let Some(pending) = self.uncommitted.take() else {
            return;
        };
        let mut queue = self.shared.queue.lock();
        pending
            .outcomes
            .iter()
            .rev()
            .for_each(|(key, _)| queue.put_back(key));
    }
}
