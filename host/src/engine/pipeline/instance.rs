//! The handler's instance: starting one, calling it, and replaying to it what others acknowledged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tracing::warn;

use super::{Activity, Attempts, CallError, Outcome, Pipeline, Publication, Reply, Trap};
use crate::base::text;
use crate::engine::queue::{Batch, Event, FailureKind, Key};

const LONGEST_START_DELAY: Duration = Duration::from_secs(30);
/// How long a new instance waits after traps, if it would only be given retries.
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(1);

/// What is known of the running instance.
#[derive(Default)]
pub(super) struct InstanceProgress {
    /// Acknowledged keys that it has not been told of yet.
    pub to_replay: VecDeque<Key>,
    /// The Secrets whose replay has digests in place of values.
    pub sealed: Vec<Key>,
    /// It has returned from its first flush, so from now on each batch of events ends in one.
    pub synced: bool,
    /// Since its last flush, other instances have handled events, or the first list has ended.
    pub owes_flush: bool,
    /// The most `hops` of those events. What that flush enqueues follows from them.
    pub owed_hops: u8,
    /// What earlier instances published, and this one did not, has been removed.
    pub pruned: bool,
    /// Files and address sets that wait for a flush that works, and for their check.
    pub unpublished: Publication,
    /// Its failed flushes. `due` is also the timer that a flush sets with `requeue`.
    pub flushes: Attempts,
    /// The failed checks of `unpublished`.
    pub checks: Attempts,
}

/// Why a call has no reply. Its instance is gone.
pub(super) enum Lost {
    /// One of the call's events, or its flush, is to blame.
    Trap(String),
    /// The flush alone ran out of memory.
    FlushTooLarge(String),
    /// The instance is full, which is reported already.
    Full,
}

/// In a run with no timers, a `requeue` is a plain success.
fn drop_timers(reply: &mut Reply) {
    for outcome in reply.events.iter_mut().chain([&mut reply.flush]) {
        if let Outcome::Requeue(_) = outcome {
            *outcome = Outcome::Done;
        }
    }
}

impl Pipeline {
    /// When the next instance may start. `None` if the run has given up on it.
    pub(super) fn start_due(&self, now: Instant) -> Option<Instant> {
        if self.starts.error.is_some() {
            self.starts.due
        } else if self.fullness.is_full() {
            self.fullness.attempts.due
        } else if self.starts.failures == 0 || self.shared.queue.lock().has_fresh_work() {
            // The traps of other keys must not hold up a change that has never been tried.
            Some(now)
        } else {
            self.starts.due
        }
    }

    pub(super) fn start_instance(&mut self) {
        if !self.has_begun_term
            && let Err(error) = self.begin_term()
        {
            warn!(pipeline = self.shared.name, "{error}");
            self.starts = self.back_off_from(error, self.starts.failures, LONGEST_START_DELAY);
            return;
        }
        if let Err(Trap(error)) = self.handler.start() {
            self.shared.log_trap(&error);
            let error = format!("the plugin does not start: {error}");
            self.starts = self.back_off_from(error, self.starts.failures, LONGEST_START_DELAY);
            return;
        }
        self.starts.error = None;
        self.sink.begin_instance();
        let mut queue = self.shared.queue.lock();
        if !self.shared.settings.replays {
            self.instance = Some(InstanceProgress {
                // With no replay it does not write the files of acknowledged objects again, so
                // pruning would remove those.
                pruned: queue.has_acknowledged_any(),
                ..InstanceProgress::default()
            });
            return;
        }
        let mut to_replay = queue.acknowledged_keys();
        if self.fullness.is_full() {
            // Otherwise a replay that does not fit could never be made smaller.
            to_replay.retain(|key| !queue.is_deleted_next(key));
        }
        // Digests are replayed only if the event that replaces them comes before the first flush.
        to_replay.retain(|key| !queue.replays_digests(key) || queue.awaits_first_try(key));
        let sealed = to_replay.iter().filter(|key| queue.replays_digests(key));
        self.instance = Some(InstanceProgress {
            sealed: sealed.cloned().collect(),
            to_replay: to_replay.into(),
            ..InstanceProgress::default()
        });
        queue.offer_rejected_again();
    }

    /// Whether the instance was replayed digests, and has failed the event that was to replace them.
    /// It would publish them as values.
    pub(super) fn holds_digests(&self) -> bool {
        let queue = self.shared.queue.lock();
        let mut sealed = self.instance.iter().flat_map(|instance| &instance.sealed);
        sealed.any(|key| queue.replays_digests(key))
    }

    pub(super) fn is_synced(&self) -> bool {
        self.instance
            .as_ref()
            .is_some_and(|instance| instance.synced)
    }

    /// Calls the handler, which flushes if `synced`. On a trap the instance goes, with all that it staged.
    pub(super) fn call(&mut self, events: &[Event], synced: bool) -> Result<Reply, Lost> {
        let started = self.now();
        let result = self
            .handler
            .handle(events, synced, self.outages.paused(started));
        let ended = self.now();
        self.shared.stats.lock().count_call(events, started, ended);

        let reply = result.map_err(|error| self.lose_instance(events, error))?;
        self.hold_publication(events, reply)
    }

    /// Takes the files and address sets out of a reply. They wait for a flush.
    pub(super) fn hold_publication(
        &mut self,
        events: &[Event],
        mut reply: Reply,
    ) -> Result<Reply, Lost> {
        let mode = self.shared.settings.mode;
        if !mode.is_live() && !mode.is_simulation() {
            drop_timers(&mut reply);
        }
        let staged = std::mem::take(&mut reply.staged.publication);
        let limit = self.shared.settings.held_bytes;
        if let Some(instance) = &mut self.instance
            && instance.unpublished.merge(staged) > limit
        {
            let message = format!(
                "its unpublished files are over the limit of {}, which grows with limits.memory",
                text::size(limit)
            );
            let share_before = 1.0;
            return Err(self.lose_instance(
                events,
                CallError::OutOfMemory {
                    message,
                    share_before,
                },
            ));
        }
        Ok(reply)
    }

    fn lose_instance(&mut self, events: &[Event], error: CallError) -> Lost {
        self.shared.stats.lock().activity = Activity::Restarting;
        self.handler.stop();
        self.instance = None;
        self.starts = self.back_off(self.starts.failures, LONGEST_RESTART_DELAY);
        match error {
            CallError::OutOfMemory { message, .. } if events.is_empty() => {
                self.shared.log_trap(&message);
                Lost::FlushTooLarge(message)
            }
            CallError::OutOfMemory {
                message,
                share_before,
            } if self.fullness.explains(events, share_before) => {
                self.shared.stats.lock().traps += 1;
                self.back_off_while_full(&message);
                Lost::Full
            }
            CallError::OutOfMemory { message, .. } | CallError::Trap(Trap(message)) => {
                self.shared.log_trap(&message);
                Lost::Trap(message)
            }
        }
    }

    /// Tells the new instance of the next batch of acknowledged objects.
    pub(super) fn replay_batch(&mut self) {
        let events = self.take_replay_events();
        let keys = events.iter().map(|event| &event.key);
        let outcomes = match self.call(&events, false) {
            Ok(reply) => reply.events,
            Err(Lost::Trap(error)) => match self.replay_suspects.blame(keys.clone()) {
                Some(_guilty) => vec![Outcome::Failed(FailureKind::RETRY, error)],
                None => return,
            },
            Err(Lost::Full | Lost::FlushTooLarge(_)) => return,
        };
        self.shared.stats.lock().progress += 1;
        for (key, outcome) in keys.zip(outcomes) {
            self.replay_suspects.clear(key);
            self.settle_replay(key, outcome);
        }
    }

    fn take_replay_events(&mut self) -> Vec<Event> {
        let now = self.now();
        let mut events = Vec::new();
        let Some(instance) = &mut self.instance else {
            return events;
        };
        let queue = self.shared.queue.lock();
        let mut batch = Batch::new(self.shared.settings.batch, self.shared.settings.batch_bytes);
        while let Some(key) = instance.to_replay.front() {
            let batching = self.replay_suspects.batching(key);
            if !batch.has_room_for(key, batching) {
                break;
            }
            if let Some(event) = queue.replay_event(key, now) {
                batch.add(key.clone(), batching, event.object.json().len());
                events.push(event);
            }
            instance.to_replay.pop_front();
        }
        events
    }

    fn settle_replay(&self, key: &Key, outcome: Outcome) {
        match outcome {
            Outcome::Done => {}
            Outcome::Requeue(after) => {
                let mut queue = self.shared.queue.lock();
                // A timer that is running already is not put off by a restart.
                if !queue.has_requeue_timer(key) {
                    queue.requeue_at(key, self.now() + after);
                }
            }
            Outcome::Failed(kind, error) => {
                let now = self.now();
                let decision = self.shared.queue.lock().fail_replay(key, kind, &error, now);
                if let Some(decision) = decision {
                    self.shared.log_failure(key, decision, &error);
                }
            }
        }
    }
}
