//! The handler and its instances: starting one, replaying to it what others acknowledged, and losing it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{error, info};

use super::flushes::{Flushes, RECHECK_DELAY};
use super::{
    Activity, Attempts, CallError, GrantName, Handler, Outcome, Problem, Reason, Reply, Shared,
    Trap,
};
use crate::base::text;
use crate::engine::cache::Cause;
use crate::engine::queue::{Batch, Event, FailureKind, Key, RETRY_BACKOFF, Suspects};

const LONGEST_START_DELAY: Duration = Duration::from_secs(30);
const LONGEST_FULL_DELAY: Duration = Duration::from_secs(10);
/// An instance that runs out of memory is full if it had used this share before the call. Otherwise the
/// call is to blame.
const FULL_SHARE: f64 = 0.5;
/// Before a key that trapped is retried, a new instance works this many times as long as it took to set up.
const REST_PER_SET_UP: u32 = 15;
/// A replay that asks for a timer this close to the one that runs means that one, and no save is spent on it.
const SAME_TIMER: Duration = Duration::from_secs(1);

/// What is known of the running instance.
pub(super) struct Instance {
    /// Acknowledged keys that it has not been told of yet.
    to_replay: VecDeque<Key>,
    pub flushes: Flushes,
    /// What earlier instances published, and this one did not, has been removed.
    pub has_pruned: bool,
    /// The time of its start, its replay and its first flush, which each trap costs again.
    set_up_time: Duration,
    /// No key that trapped is retried before then.
    pub rests_until: Instant,
}

impl Instance {
    pub fn is_replaying(&self) -> bool {
        !self.to_replay.is_empty()
    }
}

/// Why a call has no reply. Its instance is gone.
pub(super) enum Lost {
    /// One of the call's events is to blame.
    Trap(String),
    /// The instance is full, or its flush traps. That is reported already.
    NoKeysFault,
}

pub(super) struct Plugin {
    shared: Arc<Shared>,
    handler: Box<dyn Handler>,
    pub instance: Option<Instance>,
    pub starts: Attempts,
    /// Failing from the call in which an instance ran full, until one has caught up.
    fullness: Attempts,
    /// They are counted across instances, so that events flow between tries.
    trapped_flushes: Attempts,
    replay_suspects: Suspects,
}

impl Plugin {
    pub fn new(shared: &Arc<Shared>, handler: Box<dyn Handler>) -> Self {
        let mode = shared.settings.mode;
        Self {
            shared: shared.clone(),
            handler,
            instance: None,
            starts: Attempts::new(RETRY_BACKOFF.first, LONGEST_START_DELAY, mode),
            fullness: Attempts::new(RECHECK_DELAY, LONGEST_FULL_DELAY, mode),
            trapped_flushes: Attempts::new(RETRY_BACKOFF.first, RETRY_BACKOFF.longest, mode),
            replay_suspects: Suspects::default(),
        }
    }

    pub fn handler(&self) -> &dyn Handler {
        &*self.handler
    }

    pub fn flushes(&mut self) -> Option<&mut Flushes> {
        Some(&mut self.instance.as_mut()?.flushes)
    }

    pub fn is_synced(&self) -> bool {
        let instance = self.instance.as_ref();
        instance.is_some_and(|instance| instance.flushes.is_synced)
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        let own = [&self.fullness, &self.starts, &self.trapped_flushes];
        let own = own.into_iter().filter_map(|it| it.problem.as_ref());
        own.chain(self.instance.iter().flat_map(|it| it.flushes.problems()))
    }

    /// When the next instance may start. `None` if the run has given up on it.
    pub fn start_due(&self, now: Instant) -> Option<Instant> {
        Some(self.starts.next(now)?.max(self.fullness.next(now)?))
    }

    /// Returns whether it has an instance now.
    pub fn start(&mut self) -> bool {
        let started = self.shared.clock.now();
        if let Err(Trap(error)) = self.handler.start() {
            self.shared.log_trap(None, &error);
            let message = format!("the plugin does not start: {error}");
            let now = self.shared.clock.now();
            self.starts.fail(Reason::Start, message, now);
            return false;
        }
        self.starts.succeed();
        let settings = &self.shared.settings;
        let mut queue = self.shared.queue.lock();
        let mut to_replay = Vec::new();
        if settings.replays {
            to_replay = queue.keys_to_replay(self.fullness.is_failing());
            queue.offer_rejected_again();
        }
        self.instance = Some(Instance {
            to_replay: to_replay.into(),
            flushes: Flushes::new(settings.mode),
            // With no replay it does not write the files of acknowledged objects again, so pruning
            // would remove those.
            has_pruned: !settings.replays && queue.has_acknowledged_any(),
            set_up_time: Duration::ZERO,
            rests_until: started,
        });
        drop(queue);
        self.note_set_up_since(started);
        true
    }

    fn note_set_up_since(&mut self, started: Instant) {
        let now = self.shared.clock.now();
        if let Some(instance) = &mut self.instance
            && self.shared.settings.mode.is_live()
        {
            instance.set_up_time += now - started;
            instance.rests_until = now + instance.set_up_time * REST_PER_SET_UP;
        }
    }

    /// Drops the instance, with all that it staged.
    pub fn stop(&mut self, activity: Activity) {
        self.handler.stop();
        self.instance = None;
        self.shared.stats.lock().activity = activity;
    }

    /// When to call the handler with no events, only to flush.
    pub fn flush_due(&self, now: Instant) -> Option<Instant> {
        let flushes = &self.instance.as_ref()?.flushes;
        if flushes.is_synced {
            return flushes.due(now);
        }
        // An instance's first flush comes once each listed key has been offered to it.
        let has_tried_all = self.shared.queue.lock().totals().untried == 0;
        self.trapped_flushes.next(now).filter(|_| has_tried_all)
    }

    /// These events may be what a flush that traps was missing.
    pub fn note_events_handled(&mut self, now: Instant) {
        let delay = match &self.trapped_flushes.problem {
            Some(problem) if problem.reason == Reason::Limit => LONGEST_FULL_DELAY,
            _ => RECHECK_DELAY,
        };
        self.trapped_flushes.hasten(now + delay);
    }

    /// The instance has taken all that was ready.
    pub fn note_caught_up(&mut self) {
        if self.fullness.succeed() {
            info!(pipeline = self.shared.name, "the instance has room again");
        }
    }

    /// Calls the handler, which then `flushes` if told to.
    pub fn call(
        &mut self,
        events: &[Event],
        flushes: bool,
        paused: Vec<GrantName>,
    ) -> Result<Reply, Lost> {
        if flushes {
            let hops = self.flushes().map_or(0, |it| it.owed_hops());
            self.shared.queue.lock().note_flush(hops);
        }
        let started = self.shared.clock.now();
        let result = self.handler.handle(events, flushes, paused);
        let ended = self.shared.clock.now();
        self.shared.stats.lock().count_call(events, started, ended);
        let reply = result.map_err(|error| self.lose_instance(events, error))?;
        let reply = self.hold_publication(events, reply)?;
        if flushes && !self.is_synced() {
            self.trapped_flushes.succeed();
            self.note_set_up_since(started);
        }
        Ok(reply)
    }

    /// Takes the files and address sets out of a reply. They wait for a flush.
    pub fn hold_publication(&mut self, events: &[Event], mut reply: Reply) -> Result<Reply, Lost> {
        let (mode, limit) = (self.shared.settings.mode, self.shared.settings.held_bytes);
        // In a run with no timers, a `requeue` is a plain success. But a replay can do nothing itself about
        // what has become due since the last run, so it gets the event that it wants at once.
        if !mode.fires_timers() {
            let is_replay = events.first().is_some_and(|it| it.cause == Cause::Replay);
            for outcome in reply.events.iter_mut().chain([&mut reply.flush]) {
                if matches!(outcome, Outcome::Requeue(after) if !(is_replay && after.is_zero())) {
                    *outcome = Outcome::Done;
                }
            }
        }
        let staged = std::mem::take(&mut reply.staged.publication);
        if self
            .flushes()
            .is_none_or(|it| it.unpublished.merge(staged) <= limit)
        {
            return Ok(reply);
        }
        let error = CallError::OutOfMemory {
            message: format!(
                "its unpublished files are over the limit of {}, which grows with limits.memory",
                text::size(limit)
            ),
            share_before: 1.0,
        };
        Err(self.lose_instance(events, error))
    }

    fn lose_instance(&mut self, events: &[Event], error: CallError) -> Lost {
        self.stop(Activity::Restarting);
        let now = self.shared.clock.now();
        let (reason, message) = match error {
            CallError::OutOfMemory {
                message,
                share_before,
            } if share_before >= FULL_SHARE && !events.is_empty() => {
                self.shared.stats.lock().traps += 1;
                let error = format!("the plugin cannot hold all its objects: {message}");
                if !self.fullness.is_failing() {
                    error!(pipeline = self.shared.name, error, "the instance is full");
                }
                self.fullness.fail(Reason::Limit, error, now);
                return Lost::NoKeysFault;
            }
            CallError::OutOfMemory { message, .. } => (Reason::Limit, message),
            CallError::Trap(Trap(message)) => (Reason::Flush, message),
        };
        self.shared.log_trap_of(events, &message);
        if !events.is_empty() {
            return Lost::Trap(message);
        }
        let message = format!("the flush traps: {message}");
        self.trapped_flushes.fail(reason, message, now);
        Lost::NoKeysFault
    }

    /// Tells the new instance of the next batch of acknowledged objects.
    pub fn replay_batch(&mut self) {
        let started = self.shared.clock.now();
        let events = self.take_replay_events(started);
        let keys = events.iter().map(|event| &event.key);
        let mut memos = BTreeMap::new();
        let outcomes = match self.call(&events, false, Vec::new()) {
            Ok(reply) => {
                memos = reply.staged.memos;
                reply.events
            }
            Err(Lost::Trap(error)) => match self.replay_suspects.blame(keys.clone()) {
                Some(_guilty) => vec![Outcome::Failed(FailureKind::TRAP, error)],
                None => return,
            },
            Err(Lost::NoKeysFault) => return,
        };
        self.shared.stats.lock().progress += 1;
        for (key, outcome) in keys.zip(outcomes) {
            self.replay_suspects.clear(key);
            if let Some(memo) = memos.get(key)
                && !matches!(outcome, Outcome::Failed(..))
            {
                self.shared.queue.lock().set_memo(key, memo);
            }
            self.settle_replay(key, outcome);
        }
        self.note_set_up_since(started);
    }

    fn take_replay_events(&mut self, now: Instant) -> Vec<Event> {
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
                let at = self.shared.clock.now() + after;
                let mut queue = self.shared.queue.lock();
                // A restart does not put off a timer that is running, but new settings may bring it forward.
                let running = queue.requeue_timer(key);
                if running.is_none_or(|running| at + SAME_TIMER < running) {
                    queue.requeue_at(key, at);
                }
            }
            Outcome::Failed(kind, error) => {
                let now = self.shared.clock.now();
                let decision = self.shared.queue.lock().fail_replay(key, kind, &error, now);
                if let Some(decision) = decision {
                    self.shared.log_failure(key, decision, &error);
                }
            }
        }
    }
}
