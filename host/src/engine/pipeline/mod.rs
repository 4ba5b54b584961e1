//! One pipeline: inbox, filters, queue, handler, commit.
//!
//! [`Pipeline::step`] does one piece of work and says when to call it again. It owns no thread.

mod attempts;
mod commit;
mod deliver;
mod filters;
mod instance;
mod intake;
mod ports;
mod shared;
mod stats;
mod verdicts;
mod view;
mod watermark;

use std::sync::Arc;
use std::time::{Duration, Instant};

use attempts::Attempts;
use commit::PendingCommit;
use filters::FilterChain;
pub use filters::FilterStage;
use instance::InstanceProgress;
use intake::Ingested;
pub use ports::*;
pub use shared::{DeadLetter, KeyReport, Report, Shared};
pub use stats::{Activity, BUCKETS, Histogram, Stats};
pub use view::View;
pub use watermark::FinishedUntil;

use super::cache::{Cause, Change, ChangeKind};
use super::queue::Suspects;
use super::{Role, RunMode};
use crate::model::Object;

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: RunMode,
    pub resync: Option<Duration>,
    pub debounce: Duration,
    /// With `delivery: every`, how many states may wait.
    pub backlog: Option<usize>,
    /// The most events in one call.
    pub batch: usize,
    /// How often a failed key is retried before it is a dead letter.
    pub retries: u32,
    /// For the jitter of back-offs.
    pub seed: u64,
}

/// Everything that a pipeline is made of.
pub struct Parts {
    pub shared: Arc<Shared>,
    pub filters: Vec<FilterStage>,
    pub handler: Box<dyn Handler>,
    pub sink: Box<dyn Sink>,
}

/// The objects that each of a pipeline's watches held when it subscribed.
pub type Listed = Vec<Vec<Arc<Object>>>;

/// When to step again, unless the inbox fills first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Now,
    At(Instant),
    Idle,
}

impl Next {
    fn at(time: Option<Instant>) -> Self {
        time.map_or(Self::Idle, Self::At)
    }

    fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Self {
        Self::at(times.into_iter().flatten().min())
    }
}

fn is_due(at: Option<Instant>, now: Instant) -> bool {
    at.is_some_and(|at| at <= now)
}

pub struct Pipeline {
    shared: Arc<Shared>,
    filters: FilterChain,
    handler: Box<dyn Handler>,
    sink: Box<dyn Sink>,
    random: fastrand::Rng,
    is_suspended: bool,

    instance: Option<InstanceProgress>,
    /// Failed starts, and instances lost to a trap, since an instance last handled events.
    starts: Attempts,
    /// Flushes that trapped. They are counted across instances, so that events flow between tries.
    trapped_flushes: Attempts,
    replay_suspects: Suspects,

    /// Nothing else is delivered until this is committed.
    pending_commit: Option<PendingCommit>,
    commits: Attempts,

    debounce: Duration,
    /// Changes are gathered, and not delivered, until then.
    debounce_ends: Option<Instant>,
    next_resync: Option<Instant>,
}

impl Pipeline {
    /// Every change after `listed` must go to the inbox.
    pub fn new(parts: Parts, listed: Listed) -> Self {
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
        let settings = &parts.shared.settings;
        let now = parts.shared.clock.now();
        Self {
            filters: FilterChain::new(parts.filters, changes),
            handler: parts.handler,
            sink: parts.sink,
            random: fastrand::Rng::with_seed(settings.seed),
            is_suspended: false,
            instance: None,
            starts: Attempts::default(),
            trapped_flushes: Attempts::default(),
            replay_suspects: Suspects::default(),
            pending_commit: None,
            commits: Attempts::default(),
            debounce: settings.debounce,
            debounce_ends: None,
            next_resync: settings.resync.map(|period| now + period),
            shared: parts.shared,
        }
    }

    /// Gives way to a new plugin or new settings. The new instance is replayed what the old one
    /// acknowledged, and is then delivered what the old one was not.
    pub fn replace(mut self, parts: Parts, listed: Listed) -> Self {
        self.abandon_commit();
        self.ingest_last_changes();
        let now = self.now();
        let (old, new) = (&self.shared, &parts.shared);
        new.queue
            .lock()
            .inherit(&mut old.queue.lock(), &listed, now);
        *new.stats.lock() = Stats {
            problem: None,
            ..old.stats.lock().clone()
        };
        Self::new(parts, listed)
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    fn now(&self) -> Instant {
        self.shared.clock.now()
    }

    /// A standby has no instance, and goes on queueing changes.
    pub fn set_role(&mut self, role: Role) {
        if role == Role::Standby {
            self.drop_instance();
        }
        self.shared.role.set(role);
    }

    /// Stops calling the handler for good, as when a grant is withdrawn. Changes are still queued, for
    /// the pipeline that will replace this one.
    pub fn suspend(&mut self) {
        self.drop_instance();
        self.is_suspended = true;
    }

    /// Drops the instance and what it has not committed. An active pipeline then starts another.
    pub fn drop_instance(&mut self) {
        self.abandon_commit();
        self.handler.stop();
        self.instance = None;
        self.shared.stats.lock().activity = Activity::Syncing;
    }

    /// On a standby: the leader has finished the changes from before `finished_until`.
    pub fn follow_leader(&mut self, finished_until: Instant) {
        if self.shared.role.is_standby() {
            self.shared.queue.lock().assume_delivered(finished_until);
        }
    }

    /// Tries every dead letter again, and returns how many there were.
    pub fn redrive(&mut self) -> usize {
        let of_filters = self.shared.verdicts.lock().redrive(self.now());
        of_filters + self.shared.queue.lock().redrive()
    }

    /// What keeps the pipeline as a whole from working.
    pub fn problem(&self) -> Option<&str> {
        let flushes = self.instance.as_ref().map(|instance| &instance.flushes);
        [&self.commits, &self.starts, &self.trapped_flushes]
            .into_iter()
            .chain(flushes)
            .find_map(|attempts| attempts.error.as_deref())
    }

    pub fn step(&mut self) -> Next {
        let mut next = self.do_most_urgent_work();
        if self.pending_commit.is_none() && self.has_unfiltered_changes() {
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
        self.debounce = Duration::ZERO;
        self.debounce_ends = None;
        self.commits.due = Some(self.now());
        while self.now() < deadline {
            if self.step() != Next::Now {
                break;
            }
        }
        self.pending_commit.is_none()
    }

    fn do_most_urgent_work(&mut self) -> Next {
        let now = self.now();
        if self.pending_commit.is_some() {
            if !is_due(self.commits.due, now) {
                return Next::at(self.commits.due);
            }
            self.try_commit();
            return Next::Now;
        }

        if self.ingest() == Ingested::PartOfList {
            return Next::Now;
        }
        if self.is_suspended || self.shared.role.is_standby() {
            return Next::at(self.next_filter_retry());
        }
        match &self.instance {
            None if self.starts.failures > 0 && !is_due(self.starts.due, now) => {
                return Next::at(self.starts.due);
            }
            None => self.start_instance(),
            Some(instance) if !instance.to_replay.is_empty() => self.replay_batch(),
            Some(_) => return self.deliver_what_is_due(now),
        }
        Next::Now
    }

    /// With an instance that is up to date: flushes, delivers a batch or prunes.
    fn deliver_what_is_due(&mut self, now: Instant) -> Next {
        self.fire_timers(now);
        let flush_due = self.flush_due(now);
        if is_due(flush_due, now) {
            self.deliver(Vec::new());
            return Next::Now;
        }

        let is_debouncing = self.debounce_ends.is_some_and(|end| end > now);
        let mut queue = self.shared.queue.lock();
        if !is_debouncing && queue.has_ready() {
            let batch = queue.take(self.shared.settings.batch);
            drop(queue);
            if !batch.is_empty() {
                self.deliver(batch);
            }
            return Next::Now;
        }
        queue.tidy();
        let queue_timer = queue.next_timer();
        drop(queue);
        if !is_debouncing {
            self.debounce_ends = None;
        }

        if self.may_prune() {
            self.commit(PendingCommit::only_pruning());
            return Next::Now;
        }
        Next::earliest([
            queue_timer,
            flush_due,
            self.debounce_ends,
            self.next_resync,
            self.next_filter_retry(),
        ])
    }

    fn fire_timers(&mut self, now: Instant) {
        let mut queue = self.shared.queue.lock();
        queue.fire_timers(now);
        if is_due(self.next_resync, now) {
            queue.resync(now);
            self.next_resync = self.shared.settings.resync.map(|period| now + period);
        }
    }

    /// When to call the handler with no events, only to flush.
    fn flush_due(&self, now: Instant) -> Option<Instant> {
        let instance = self.instance.as_ref()?;
        if instance.synced {
            return instance.flushes.due;
        }
        // An instance's first flush comes once each listed key has been offered to it.
        if self.shared.queue.lock().totals().untried > 0 {
            None
        } else if self.trapped_flushes.failures > 0 {
            self.trapped_flushes.due
        } else {
            Some(now)
        }
    }

    fn next_filter_retry(&self) -> Option<Instant> {
        self.shared.verdicts.lock().failures().next_timer()
    }
}
