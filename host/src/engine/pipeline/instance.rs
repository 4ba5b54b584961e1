//! The handler's instance: starting one, calling it, and replaying to it what others acknowledged.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Activity, Attempts, Outcome, Pipeline, Publication, Reply, Trap};
use crate::base::{limits, text};
use crate::engine::queue::{Batch, Event, FailureKind, Key};

const LONGEST_START_DELAY: Duration = Duration::from_secs(30);
/// A trap that one event is to blame for must not hold up the other keys for long.
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(1);

/// What is known of the running instance.
#[derive(Default)]
pub(super) struct InstanceProgress {
    /// Acknowledged keys that it has not been told of yet.
    pub to_replay: VecDeque<Key>,
    /// It has returned from its first flush, so from now on each batch of events ends in one.
    pub synced: bool,
    /// What earlier instances published, and this one did not, has been removed.
    pub pruned: bool,
    /// Files and address sets that wait for a flush that works.
    pub unpublished: Publication,
    /// Its failed flushes. `due` is also the timer that a flush sets with `requeue`.
    pub flushes: Attempts,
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
    pub(super) fn start_instance(&mut self) {
        if let Err(Trap(error)) = self.handler.start() {
            self.shared.log_trap(&error);
            let error = format!("the plugin does not start: {error}");
            self.starts = self.back_off_from(error, self.starts.failures, LONGEST_START_DELAY);
            return;
        }
        self.starts.error = None;
        self.sink.begin_instance();
        self.instance = Some(InstanceProgress {
            to_replay: self.shared.queue.lock().acknowledged_keys().into(),
            ..InstanceProgress::default()
        });
    }

    pub(super) fn is_synced(&self) -> bool {
        self.instance
            .as_ref()
            .is_some_and(|instance| instance.synced)
    }

    /// Calls the handler, which flushes if `synced`. On a trap the instance goes, with all that it staged.
    pub(super) fn call(&mut self, events: &[Event], synced: bool) -> Result<Reply, Trap> {
        let started = self.now();
        let reply = self.handler.handle(events, synced);
        let mut reply = reply.and_then(|reply| self.hold_publication(reply));
        if let Ok(reply) = &mut reply
            && !self.shared.settings.mode.runs_timers()
        {
            drop_timers(reply);
        }
        let ended = self.now();
        self.shared.stats.lock().count_call(events, started, ended);

        if let Err(Trap(error)) = &reply {
            self.shared.stats.lock().activity = Activity::Restarting;
            self.shared.log_trap(error);
            self.handler.stop();
            self.instance = None;
            self.starts = self.back_off(self.starts.failures, LONGEST_RESTART_DELAY);
        }
        reply
    }

    /// Moves the reply's files and address sets to those that wait for a flush.
    fn hold_publication(&mut self, mut reply: Reply) -> Result<Reply, Trap> {
        if let Some(instance) = &mut self.instance {
            let staged = std::mem::take(&mut reply.staged.publication);
            if instance.unpublished.merge(staged) > limits::HELD_BYTES {
                return Err(Trap(format!(
                    "its unpublished files are over the limit of {}",
                    text::size(limits::HELD_BYTES)
                )));
            }
        }
        Ok(reply)
    }

    /// Tells the new instance of the next batch of acknowledged objects.
    pub(super) fn replay_batch(&mut self) {
        let events = self.take_replay_events();
        let keys = events.iter().map(|event| &event.key);
        let outcomes = match self.call(&events, false) {
            Ok(reply) => reply.events,
            Err(Trap(error)) => match self.replay_suspects.blame(keys.clone()) {
                Some(_guilty) => vec![Outcome::Failed(FailureKind::RETRY, error)],
                None => return,
            },
        };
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
        let mut batch = Batch::new(self.shared.settings.batch);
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
