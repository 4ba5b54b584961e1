//! One pipeline: inbox, filters, queue, handler, commit.
//!
//! [`Pipeline::step`] does one piece of work and says when to call it again. It owns no thread.

mod attempts;
mod calls;
mod check;
mod commit;
mod deliver;
mod ending;
mod filters;
mod instance;
mod intake;
mod memory;
mod mend;
mod outage;
mod ports;
mod resume;
mod saver;
mod shared;
mod stats;
mod term;
mod verdicts;
mod view;
mod watermark;

use std::sync::Arc;
use std::time::{Duration, Instant};

use attempts::Attempts;
pub use calls::{Finished, Job, Worker, Workers};
use commit::PendingCommit;
use filters::FilterChain;
pub use filters::FilterStage;
use instance::InstanceProgress;
use intake::Ingested;
use memory::Fullness;
use outage::Outages;
pub use outage::{CREDENTIAL_CHECK_INTERVAL, UNAUTHORIZED_DELAY};
pub use ports::*;
pub use saver::ToSave;
use saver::{Phase, Saver};
pub use shared::{DeadLetter, KeyReport, Report, Shared};
pub use stats::{Activity, BUCKETS, Histogram, Problem, Reason, Stats};
pub use view::View;
pub use watermark::FinishedUntil;

use super::queue::{Event, Suspects};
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
    /// A call takes no more events once their objects have this size.
    pub batch_bytes: usize,
    /// Whether a new instance is told of what was acknowledged before it.
    pub replays: bool,
    /// Whether every object is delivered again when a term begins.
    pub reconciles: bool,
    /// How often a failed key is retried before it is a dead letter.
    pub retries: u32,
    /// How much may wait in files that are not published yet.
    pub held_bytes: usize,
    /// For the jitter of back-offs.
    pub seed: u64,
}

/// Everything that a pipeline is made of.
pub struct Parts {
    pub shared: Arc<Shared>,
    pub filters: Vec<FilterStage>,
    pub handler: Box<dyn Handler>,
    /// With these, `handler` only replays and flushes.
    pub workers: Option<Box<dyn Workers>>,
    /// Needed if a watch has a finalizer.
    pub finalizers: Option<Arc<dyn Finalizers>>,
    pub sink: Box<dyn Sink>,
    pub store: Option<Box<dyn Store>>,
    /// `None` in a run that only lists.
    pub watches: Option<Box<dyn Watches>>,
}

/// The objects that each of a pipeline's watches held when it subscribed.
pub type Listed = Vec<Vec<Arc<Object>>>;

/// When to step again, unless the inbox fills or a call in flight ends first.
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

/// What an active pipeline does next with its handler.
enum Action {
    StartInstance,
    DropInstance,
    Replay,
    /// With no events, it only flushes.
    Deliver(Vec<Event>),
    Prune,
    Wait(Next),
}

fn is_due(at: Option<Instant>, now: Instant) -> bool {
    at.is_some_and(|at| at <= now)
}

pub struct Pipeline {
    shared: Arc<Shared>,
    filters: FilterChain,
    handler: Box<dyn Handler>,
    workers: Option<Box<dyn Workers>>,
    calls_in_flight: usize,
    finalizers: Option<Arc<dyn Finalizers>>,
    sink: Box<dyn Sink>,
    watches: Option<Box<dyn Watches>>,
    random: fastrand::Rng,
    is_suspended: bool,
    has_begun_term: bool,

    instance: Option<InstanceProgress>,
    /// Failed starts, and instances lost to a trap, since an instance last handled events.
    starts: Attempts,
    /// Flushes that trapped. They are counted across instances, so that events flow between tries.
    trapped_flushes: Attempts,
    flush_trap_reason: Reason,
    replay_suspects: Suspects,
    fullness: Fullness,
    outages: Outages,
    loop_warned_at: Option<Instant>,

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
        Self::with_phase(parts, listed, Phase::ToResume)
    }

    /// `phase` is that of its store, if it has one.
    fn with_phase(parts: Parts, listed: Listed, phase: Phase) -> Self {
        *parts.shared.saver.lock() = parts.store.map(|store| Saver::new(store, phase));
        let mut filters = FilterChain::new(parts.filters);
        filters.list(listed);
        let settings = &parts.shared.settings;
        let now = parts.shared.clock.now();
        Self {
            filters,
            handler: parts.handler,
            workers: parts.workers,
            calls_in_flight: 0,
            finalizers: parts.finalizers,
            sink: parts.sink,
            watches: parts.watches,
            random: fastrand::Rng::with_seed(settings.seed),
            is_suspended: false,
            has_begun_term: false,
            instance: None,
            starts: Attempts::default(),
            trapped_flushes: Attempts::default(),
            flush_trap_reason: Reason::Flush,
            replay_suspects: Suspects::default(),
            fullness: Fullness::default(),
            outages: Outages::new(&parts.shared.name, settings.backlog, settings.seed),
            loop_warned_at: None,
            pending_commit: None,
            commits: Attempts::default(),
            debounce: settings.debounce,
            debounce_ends: None,
            next_resync: settings.resync.map(|period| now + period),
            shared: parts.shared,
        }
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
            self.forget_outages();
            self.has_begun_term = false;
            if let Some(saver) = &mut *self.shared.saver.lock() {
                saver.close();
                saver.error = None;
                saver.is_probed = false;
                self.shared.queue.lock().stop_saving();
            }
        }
        self.shared.role.set(role);
    }

    /// Whatever waited for a grant is tried again, whenever the handler is next called.
    fn forget_outages(&mut self) {
        let now = self.now();
        self.outages.forget_all(&mut self.shared.queue.lock(), now);
    }

    /// Stops calling the handler for good, as when a grant is withdrawn. Changes are still queued, for
    /// the pipeline that will replace this one.
    pub fn suspend(&mut self) {
        self.drop_instance();
        self.is_suspended = true;
    }

    /// Drops the instance and what it has not committed. An active pipeline then starts another.
    pub fn drop_instance(&mut self) {
        self.end_calls();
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

    /// Tries every dead letter and every paused grant again. Returns how many dead letters there were.
    pub fn redrive(&mut self) -> usize {
        let now = self.now();
        let of_filters = self.shared.verdicts.lock().redrive(now);
        let mut queue = self.shared.queue.lock();
        self.outages.try_again_now(&mut queue, now);
        of_filters + queue.redrive()
    }

    /// What keeps the pipeline as a whole from working, the gravest first.
    pub fn problems(&self) -> Vec<Problem> {
        let of_state = self
            .shared
            .saver
            .lock()
            .as_ref()
            .and_then(|saver| saver.error.clone());
        let instance = self.instance.as_ref();
        let of_flushes = instance.and_then(|it| it.flushes.error.clone());
        let of_checks = instance.and_then(|it| it.checks.error.clone());
        let all = [
            (Reason::State, of_state),
            (Reason::Limit, self.fullness.attempts.error.clone()),
            (Reason::Commit, self.commits.error.clone()),
            (Reason::Start, self.starts.error.clone()),
            (self.flush_trap_reason, self.trapped_flushes.error.clone()),
            (Reason::Flush, of_flushes),
            (Reason::Check, of_checks),
            (Reason::Grant, self.outages.problem()),
        ];
        let problem = |(reason, message): (Reason, Option<String>)| {
            Some(Problem {
                reason,
                message: message?,
            })
        };
        all.into_iter().filter_map(problem).collect()
    }

    pub fn step(&mut self) -> Next {
        let mut next = self.do_most_urgent_work();
        if self.pending_commit.is_none() && self.has_unfiltered_changes() {
            next = Next::Now;
        }
        self.report_losses();
        let problems = self.problems();
        self.shared.stats.lock().problems = problems;
        next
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

        if self.settle_call(Duration::ZERO) {
            return Next::Now;
        }

        let is_active = !self.is_suspended && !self.shared.role.is_standby();
        if is_active {
            self.open_state_if_due(now);
        }
        if self.ingest() == Ingested::PartOfList {
            return Next::Now;
        }
        if self.is_suspended {
            return Next::at(self.next_filter_retry());
        }
        if !is_active {
            return Next::earliest([self.probe_state(now), self.next_filter_retry()]);
        }

        self.inspect_if_due(now);

        let shared = self.shared.clone();
        // While this is held no save is under way, so a step that is marked as saved is durable.
        let mut saver = shared.saver.lock();
        if let Some(saver) = &mut *saver
            && let Err(next) = saver.save_if_needed(&shared, now)
        {
            return next;
        }
        let save_due = saver.as_ref().and_then(|saver| saver.rests_until);
        let action = self.choose_action(save_due, now);
        drop(saver);

        match action {
            Action::StartInstance => self.start_instance(),
            Action::DropInstance => self.drop_instance(),
            Action::Replay => self.replay_batch(),
            Action::Deliver(events) => self.deliver(events),
            Action::Prune => self.commit(PendingCommit::only_pruning()),
            Action::Wait(next) => return next,
        }
        Next::Now
    }

    /// `save_due` is when steps that wait to be saved can be.
    fn choose_action(&mut self, save_due: Option<Instant>, now: Instant) -> Action {
        match &self.instance {
            // What those calls acknowledge must be part of the replay.
            None if self.calls_in_flight > 0 => return Action::Wait(Next::Idle),
            None if is_due(self.start_due(now), now) => return Action::StartInstance,
            None => return Action::Wait(Next::at(self.start_due(now))),
            Some(instance) if !instance.to_replay.is_empty() => return Action::Replay,
            Some(_) => {}
        }
        self.fire_timers(now);
        self.note_if_list_is_delivered();
        let flush_due = self.flush_due(now);
        if is_due(flush_due, now) {
            if self.holds_digests() {
                return Action::DropInstance;
            }
            return Action::Deliver(Vec::new());
        }

        let is_debouncing = self.debounce_ends.is_some_and(|end| end > now);
        let mut queue = self.shared.queue.lock();
        // The first sync is never held: nothing is published until each listed key has been tried.
        let is_held = self.outages.holds_queue(now) && queue.totals().untried == 0;
        let has_room = self.has_room_for_call();
        if !is_debouncing && !is_held && has_room && queue.has_ready() {
            let batch = queue.take(self.shared.settings.batch, self.shared.settings.batch_bytes);
            if batch.is_empty() {
                return Action::Wait(Next::Now);
            }
            return Action::Deliver(batch);
        }
        queue.tidy();
        let queue_timer = queue.next_timer();
        let save_due = save_due.filter(|_| queue.awaits_save());
        let has_caught_up = !queue.has_ready() && !queue.awaits_save();
        drop(queue);
        if has_caught_up {
            self.note_caught_up();
        }
        if !is_debouncing && has_room && save_due.is_none() {
            self.debounce_ends = None;
        }

        if self.may_prune() {
            return Action::Prune;
        }
        Action::Wait(Next::earliest([
            queue_timer,
            save_due,
            flush_due,
            self.debounce_ends.filter(|_| is_debouncing),
            self.next_resync,
            self.inspection_due(),
            self.next_filter_retry(),
            self.outages.next_timer(now),
        ]))
    }

    fn fire_timers(&mut self, now: Instant) {
        let changed = self.outages.with_new_credentials(&*self.handler, now);
        let mut queue = self.shared.queue.lock();
        queue.fire_timers(now);
        self.outages.wake_probes(&changed, &mut queue, now);
        if is_due(self.next_resync, now) {
            queue.resync(now);
            self.next_resync = self.shared.settings.resync.map(|period| now + period);
        }
    }

    /// When to call the handler with no events, only to flush.
    fn flush_due(&self, now: Instant) -> Option<Instant> {
        let instance = self.instance.as_ref()?;
        if instance.owes_flush {
            return Some(now);
        }
        if instance.synced {
            return instance
                .flushes
                .due
                .into_iter()
                .chain(instance.checks.due)
                .min();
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
