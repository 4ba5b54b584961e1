//! One pipeline: inbox, filters, queue, handler, commit.
//!
//! [`Pipeline::step`] does one piece of work and says when to call it again. It owns no thread and
//! reads the time from a [`Clock`], so a live host, a replay and the model test drive the same code.

mod dispatch;
mod ports;
mod report;
mod screen;
pub mod thread;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use ports::*;
pub use report::{BUCKETS, Histogram, Shared, State, Stats};
use screen::Screen;
pub use screen::Stage;
use tracing::warn;

use crate::cache::{Cause, Change, ChangeKind, Inbox, Object};
use crate::clock::Clock;
use crate::queue::Key;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub resync: Option<Duration>,
    pub debounce: Duration,
    /// With `delivery: every`, how many states may wait.
    pub backlog: Option<usize>,
    /// The most events in one call.
    pub batch: usize,
    /// Whether requeue timers run.
    pub timers: bool,
    /// How often a start, flush or commit is tried before the pipeline rests; `None` for ever.
    pub tries: Option<u32>,
}

impl Settings {
    pub fn inbox(&self) -> Arc<Inbox> {
        Inbox::new(self.backlog.unwrap_or(1024))
    }
}

/// Everything that a pipeline is made of.
pub struct Parts {
    pub shared: Arc<Shared>,
    pub settings: Settings,
    pub inbox: Arc<Inbox>,
    pub filters: Vec<Stage>,
    pub handler: Box<dyn Handler>,
    pub sink: Box<dyn Sink>,
    pub clock: Clock,
}

/// When to step again, unless the inbox fills first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Now,
    At(Instant),
    Idle,
}

/// Something that is tried again with back-off.
#[derive(Default)]
struct Chore {
    failures: u32,
    due: Option<Instant>,
    error: Option<String>,
}

/// What is known of the running instance.
struct Instance {
    /// Acknowledged keys that it has not been told of yet.
    replay: VecDeque<Key>,
    /// It has returned from a synced call, so events may come with a flush.
    synced: bool,
    pruned: bool,
    /// Files and address sets that wait for a flush that works.
    held: Publication,
    flush: Chore,
}

pub struct Pipeline {
    shared: Arc<Shared>,
    settings: Settings,
    inbox: Arc<Inbox>,
    screen: Screen,
    handler: Box<dyn Handler>,
    sink: Box<dyn Sink>,
    clock: Clock,
    instance: Option<Instance>,
    start: Chore,
    /// The first flush trapped. It outlives the instance, so that events flow between tries.
    trapped_flush: Chore,
    /// Keys of a replay call that trapped: each is replayed alone.
    replay_suspects: HashSet<Key>,
    /// Nothing else is delivered until this is committed.
    uncommitted: Option<dispatch::Uncommitted>,
    commit: Chore,
    /// When the open debounce window ends.
    window: Option<Instant>,
    next_resync: Option<Instant>,
    /// Set while it calls no handler: as a standby, or with a grant withdrawn.
    paused: Option<State>,
}

impl Pipeline {
    /// `listed` is what each watch holds; all later changes must go to the inbox.
    pub fn new(parts: Parts, listed: Vec<Vec<Arc<Object>>>) -> Self {
        let mut changes = Vec::with_capacity(listed.iter().map(Vec::len).sum());
        for (watch, mut objects) in listed.into_iter().enumerate() {
            objects.sort_unstable_by(|a, b| a.key().cmp(b.key()));
            changes.extend(objects.into_iter().map(|object| Change {
                watch,
                kind: ChangeKind::Added,
                object,
                cause: Cause::Initial,
            }));
        }
        Self {
            next_resync: parts
                .settings
                .resync
                .map(|period| parts.clock.now() + period),
            shared: parts.shared,
            settings: parts.settings,
            inbox: parts.inbox,
            screen: Screen::new(parts.filters, changes),
            handler: parts.handler,
            sink: parts.sink,
            clock: parts.clock,
            instance: None,
            start: Chore::default(),
            trapped_flush: Chore::default(),
            replay_suspects: HashSet::new(),
            uncommitted: None,
            commit: Chore::default(),
            window: None,
            paused: None,
        }
    }

    /// Gives way to a new plugin or new settings. The new instance is replayed what the old one
    /// acknowledged, and is then delivered what the old one was not.
    pub fn succeed(mut self, parts: Parts, listed: Vec<Vec<Arc<Object>>>) -> Self {
        self.abandon_commit();
        // The second finds the inbox, if the first had changes left from before.
        if self.ingest() && self.has_unscreened() && self.ingest() && self.has_unscreened() {
            self.shared.stats.lock().overflows += 1;
            warn!(
                pipeline = self.shared.name,
                "changes were waiting for a filter that traps: only their latest states are delivered"
            );
        }
        parts
            .shared
            .queue
            .lock()
            .inherit(&mut self.shared.queue.lock(), &listed, self.clock.now());
        *parts.shared.stats.lock() = Stats {
            problem: None,
            ..self.shared.stats.lock().clone()
        };
        Self::new(parts, listed)
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Drops the instance and keeps queueing, as `Standby` or `Stopped`.
    pub fn pause(&mut self, state: State) {
        self.abandon_commit();
        self.handler.stop();
        self.instance = None;
        self.paused = Some(state);
        self.inbox.keep_deletes(state == State::Standby);
        self.shared.queue.lock().standby = state == State::Standby;
        self.shared.stats.lock().state = state;
    }

    /// Makes a standby the leader.
    pub fn lead(&mut self) {
        if self
            .paused
            .take_if(|state| *state == State::Standby)
            .is_some()
        {
            self.inbox.keep_deletes(false);
            self.shared.queue.lock().standby = false;
            self.shared.stats.lock().state = State::Syncing;
        }
    }

    /// On a standby: the leader has finished the changes from before `horizon`.
    pub fn follow(&mut self, horizon: Instant) {
        if self.paused == Some(State::Standby) {
            self.shared.queue.lock().assume_delivered(horizon);
        }
    }

    pub fn redrive(&mut self) -> usize {
        let of_filters = self.shared.verdicts.lock().redrive(self.clock.now());
        of_filters + self.shared.queue.lock().redrive()
    }

    /// What keeps the pipeline as a whole from working.
    pub fn problem(&self) -> Option<&str> {
        let flush = self
            .instance
            .as_ref()
            .and_then(|instance| instance.flush.error.as_deref());
        self.commit
            .error
            .as_deref()
            .or(self.start.error.as_deref())
            .or(self.trapped_flush.error.as_deref())
            .or(flush)
    }

    pub fn step(&mut self) -> Next {
        let mut next = self.work();
        if self.uncommitted.is_none() && self.has_unscreened() {
            next = Next::Now;
        }
        let problem = self.problem();
        let mut stats = self.shared.stats.lock();
        if stats.problem.as_deref() != problem {
            stats.problem = problem.map(str::to_owned);
        }
        next
    }

    /// Before a shutdown: delivers what is ready or debounced, for as long as `deadline` allows.
    /// Returns whether everything that was handled is committed.
    pub fn finish(&mut self, deadline: Instant) -> bool {
        (self.settings.debounce, self.window) = (Duration::ZERO, None);
        self.commit.due = Some(self.clock.now());
        while self.clock.now() < deadline && self.step() == Next::Now {}
        self.uncommitted.is_none()
    }

    fn work(&mut self) -> Next {
        let now = self.clock.now();
        let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= now);
        if self.uncommitted.is_some() {
            if is_due(self.commit.due) {
                self.try_commit();
                return Next::Now;
            }
            return self.commit.due.map_or(Next::Idle, Next::At);
        }

        if !self.ingest() {
            return Next::Now;
        }
        if self.paused.is_some() {
            return self
                .shared
                .verdicts
                .lock()
                .next_timer()
                .map_or(Next::Idle, Next::At);
        }
        let Some(instance) = &self.instance else {
            if self.start.failures > 0 && !is_due(self.start.due) {
                return self.start.due.map_or(Next::Idle, Next::At);
            }
            self.start_instance();
            return Next::Now;
        };
        if !instance.replay.is_empty() {
            self.replay();
            return Next::Now;
        }

        let shared = self.shared.clone();
        let mut queue = shared.queue.lock();
        queue.fire_timers(now);
        if is_due(self.next_resync) {
            queue.resync(now);
            self.next_resync = self.settings.resync.map(|period| now + period);
        }
        let flush_due = match (instance.synced, queue.tally().untried) {
            (true, _) => instance.flush.due,
            (false, 0) if self.trapped_flush.failures == 0 => Some(now),
            (false, 0) => self.trapped_flush.due,
            (false, _) => None,
        };
        if is_due(flush_due) {
            drop(queue);
            self.deliver(Vec::new());
            return Next::Now;
        }

        let debounced = self.window.is_some_and(|end| end > now);
        if !debounced && queue.has_ready() {
            let batch = queue.take(self.settings.batch);
            drop(queue);
            if !batch.is_empty() {
                self.deliver(batch);
            }
            return Next::Now;
        }
        queue.rest();
        self.window = self.window.filter(|_| debounced);
        let timer = queue.next_timer();
        drop(queue);
        if self.prune() {
            return Next::Now;
        }
        let dues = [
            timer,
            flush_due,
            self.window,
            self.next_resync,
            shared.verdicts.lock().next_timer(),
        ];
        dues.into_iter()
            .flatten()
            .min()
            .map_or(Next::Idle, Next::At)
    }

    fn has_unscreened(&self) -> bool {
        !self.screen.pending.is_empty() || !self.inbox.is_empty()
    }

    /// Moves the changes that have arrived through the filters into the queue, as far as no filter
    /// traps. Returns whether all that was listed is there.
    fn ingest(&mut self) -> bool {
        let (shared, now) = (&self.shared, self.clock.now());
        let queue = shared.queue.lock();
        let (overflowed, has_list) = (queue.is_overflowing(), queue.has_list());
        drop(queue);
        if !has_list {
            self.screen.admit(shared, &self.clock);
            if !self.screen.pending.is_empty() {
                return false;
            }
            shared.queue.lock().end_list();
        }
        let mut skipped = 0;
        if let Some(since) = self
            .inbox
            .since()
            .filter(|_| self.screen.pending.is_empty())
        {
            shared.stats.lock().screening_since = Some(since);
            (self.screen.pending, skipped) = self.inbox.take();
        }
        let mut any = self.screen.admit(shared, &self.clock) || skipped > 0 || !has_list;
        let is_done = self.screen.pending.is_empty();
        if is_done {
            // One at a time, since each may take a time-out while other keys wait.
            self.screen
                .pending
                .extend(shared.verdicts.lock().pop_due(now));
            any |= self.screen.admit(shared, &self.clock);
        }
        if !any {
            return true;
        }

        let queue = shared.queue.lock();
        let mut stats = shared.stats.lock();
        stats.screening_since.take_if(|_| is_done);
        if let Some(backlog) = self.settings.backlog
            && (skipped > 0 || queue.is_overflowing())
            && !overflowed
        {
            stats.overflows += 1;
            warn!(
                pipeline = shared.name,
                backlog, "the backlog is full: delivering only the latest states until it clears"
            );
        }
        let synced = self
            .instance
            .as_ref()
            .is_some_and(|instance| instance.synced);
        if synced && queue.has_ready() && !self.settings.debounce.is_zero() {
            self.window.get_or_insert(now + self.settings.debounce);
        }
        true
    }
}
