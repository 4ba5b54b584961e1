//! One pipeline: inbox, filters, queue, handler, commit.
//!
//! [`Pipeline::step`] does one piece of work and says when to call it again. It owns no thread, and
//! knows nothing of replicas: a host that does not hold a pipeline has none of this.

mod attempts;
mod breaker;
mod calls;
mod commit;
mod deliver;
mod ending;
mod filters;
mod flushes;
pub mod history;
mod instance;
mod intake;
mod outages;
mod ports;
mod resend;
mod routes;
mod saver;
mod shared;
mod slowed;
mod stats;
mod to_save;
mod verdicts;
mod view;
mod writing;

use std::sync::Arc;
use std::time::{Duration, Instant};

use attempts::Attempts;
use calls::Calls;
pub use calls::{Finished, Job, Worker, Workers};
use commit::Commits;
pub use filters::FilterStage;
use instance::Plugin;
use intake::{Ingested, Intake};
pub use outages::CREDENTIAL_CHECK_INTERVAL;
use outages::Outages;
pub use ports::*;
pub use resend::{NoResend, Resent};
pub use routes::Routes;
use saver::Saver;
pub use shared::{FailingKey, KeyReport, Report, Shared};
pub use slowed::SlowedKey;
use slowed::SlowedWarnings;
pub use stats::{Activity, BUCKETS, Histogram, Problem, Reason, Stats};
pub use to_save::ToSave;
use tracing::{info, warn};
pub use view::View;
pub use writing::{Content, Writing};

use super::RunMode;
use super::queue::{Event, Origin, Queue, Route, Snapshot, drop_stale};
use crate::model::{Object, Tenant};

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: RunMode,
    pub resync: Option<Duration>,
    pub debounce: Duration,
    /// With `delivery: every`, how many states may wait on each route.
    pub backlog: Option<usize>,
    /// With more than the common one, the pipeline must have workers.
    pub routes: Routes,
    /// The most events in one call.
    pub batch: usize,
    /// A call takes no more events once their objects have this size.
    pub batch_bytes: usize,
    /// Whether a new instance is told of what was acknowledged before it.
    pub replays: bool,
    /// Whether every object is delivered again when the pipeline starts, and a key is retried for ever.
    pub reconciles: bool,
    /// Whether a key is delivered again when something that it has read changes.
    pub tracks_reads: bool,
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
    /// `None` if the pipeline has no state, or may only read it.
    pub store: Option<Box<dyn Store>>,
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

fn is_due(at: Option<Instant>, now: Instant) -> bool {
    at.is_some_and(|at| at <= now)
}

/// Nothing is published until each listed key has been tried, so nothing on its route may delay that.
fn has_tried_all(queue: &Queue, route: Route) -> bool {
    queue.totals_on(route).untried == 0
}

/// Whether a key that trapped may be retried. `has_rested` is true of an instance that has worked long enough.
fn may_trap(queue: &Queue, route: Route, has_rested: bool) -> bool {
    has_rested && has_tried_all(queue, route)
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It has yet to look for objects that an earlier run left its finalizer on.
    Beginning,
    Delivering,
    /// It calls its handler no more, and queues changes for the pipeline that will replace it.
    Suspended,
}

pub struct Pipeline {
    shared: Arc<Shared>,
    phase: Phase,
    intake: Intake,
    plugin: Plugin,
    calls: Calls,
    outages: Outages,
    commits: Commits,
    slowed_warnings: SlowedWarnings,
    next_resync: Option<Instant>,
}

impl Pipeline {
    /// Every change after `listed` must go to the inbox. The list must have begun after `saved` was read,
    /// or the newest objects of that would look deleted.
    pub fn new(parts: Parts, listed: Listed, saved: Option<Saved>) -> Self {
        if let Some(saved) = &saved {
            let (pipeline, objects) = (&parts.shared.name, saved.snapshot.keys.len());
            info!(pipeline, objects, "resuming from the saved state");
        }
        let earlier = saved.map(|saved| (saved.snapshot, Origin::Saved(saved.digest_key)));
        Self::going_on_from(earlier, parts, listed)
    }

    fn going_on_from(
        earlier: Option<(Snapshot, Origin)>,
        parts: Parts,
        mut listed: Listed,
    ) -> Self {
        let shared = parts.shared;
        let (settings, now) = (&shared.settings, shared.clock.now());
        if let Some(store) = parts.store {
            shared.queue.lock().begin_saving();
            *shared.saver.lock() = Some(Saver::new(store, settings.mode));
        }
        if let Some((mut snapshot, origin)) = earlier {
            let watches = shared.watches.iter().zip(&mut listed);
            for (_, listed) in watches.filter(|(watch, _)| !watch.is_lookup) {
                drop_stale(listed);
            }
            // A run that ends would wait for them.
            if !settings.mode.is_live() && matches!(origin, Origin::Saved(_)) {
                snapshot.forget_timers();
            }
            let dropped = shared.queue.lock().restore(snapshot, &origin, &listed, now);
            if let Some(meter) = shared.charge.lock().meter() {
                shared.queue.lock().charge_to(meter);
            }
            for watch in dropped
                .iter()
                .filter(|_| matches!(origin, Origin::Saved(_)))
            {
                warn!(
                    pipeline = shared.name,
                    watch = watch.name,
                    objects = watch.objects,
                    "the state has a watch that the pipeline no longer has; its objects get no `deleted`"
                );
            }
        }
        Self {
            phase: Phase::Beginning,
            intake: Intake::new(&shared, parts.filters, listed),
            plugin: Plugin::new(&shared, parts.handler),
            calls: Calls::new(parts.workers, parts.finalizers, settings.routes.count()),
            outages: Outages::new(&shared.name, settings),
            commits: Commits::new(&shared, parts.sink),
            slowed_warnings: SlowedWarnings::default(),
            next_resync: settings.resync.map(|period| now + period),
            shared,
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    fn now(&self) -> Instant {
        self.shared.clock.now()
    }

    /// Stops calling the handler for good, as when a grant is withdrawn.
    pub fn suspend(&mut self) {
        self.drop_instance();
        self.phase = Phase::Suspended;
    }

    /// Drops the instance and what it has not committed. The next step starts another.
    pub fn drop_instance(&mut self) {
        self.end_calls();
        self.plugin.stop(Activity::Syncing);
    }

    /// Has every object delivered again.
    pub fn resync(&self) {
        self.shared.queue.lock().resync(self.now());
    }

    /// Tries every dead letter and every paused grant again. Returns how many dead letters there were.
    pub fn redrive(&mut self) -> usize {
        let now = self.now();
        let of_filters = self.shared.verdicts.lock().redrive(now);
        let mut queue = self.shared.queue.lock();
        self.outages.wake_probes(|_| true, &mut queue, now);
        of_filters + queue.redrive()
    }

    /// What keeps the pipeline as a whole from working, the gravest first.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::from_iter(self.plugin.problems().cloned());
        problems.extend(self.commits.attempts.problem.clone());
        let is_of_tenant = Tenant::namespace_of(&self.shared.name).is_some();
        problems.extend(self.outages.problem(is_of_tenant));
        if let Some(saver) = &*self.shared.saver.lock() {
            problems.extend(saver.attempts.problem.clone());
        }
        problems.sort_by_key(|problem| problem.reason);
        problems
    }

    pub fn step(&mut self) -> Next {
        // It is about to be stopped, and must not take its calls' failures for those of their events.
        if !self.shared.fits_in_memory() {
            return Next::Idle;
        }
        self.shared.saving_thread.wake();
        let mut next = self.do_most_urgent_work(self.now());
        self.shared.saving_thread.wake();
        if self.commits.pending.is_none() && self.intake.has_changes() {
            next = Next::Now;
        }
        let problems = self.problems();
        self.shared.stats.lock().problems = problems;
        next
    }

    fn do_most_urgent_work(&mut self, now: Instant) -> Next {
        if self.commits.pending.is_some() {
            if !is_due(self.commits.attempts.due, now) {
                return Next::at(self.commits.attempts.due);
            }
            self.try_commit();
            return Next::Now;
        }
        if self.settle_call(Duration::ZERO)
            || self.intake.ingest(self.plugin.is_synced()) == Ingested::PartOfList
        {
            return Next::Now;
        }
        if self.phase == Phase::Suspended {
            return Next::at(self.intake.next_retry());
        }
        if is_due(self.inspection_due(), now) && self.commits.sink.inspect(now) {
            self.publish_again();
        }

        let mut save_due = None;
        if let Some(saver) = &mut *self.shared.saver.lock() {
            if is_due(saver.due(&self.shared.queue, now), now) {
                self.shared.save(saver);
            }
            save_due = saver.due(&self.shared.queue, now);
            if !saver.works() {
                return Next::at(save_due);
            }
        }

        match &self.plugin.instance {
            // What those calls acknowledge must be part of the replay.
            None if self.calls.is_any_in_flight() => return Next::Idle,
            None if is_due(self.plugin.start_due(now), now) => self.start_instance(),
            None => return Next::at(self.plugin.start_due(now)),
            Some(instance) if instance.is_replaying() => self.plugin.replay_batch(),
            Some(instance) => return self.deliver_or_wait(instance.rests_until, save_due, now),
        }
        Next::Now
    }

    /// An instance that is not synced is about to publish everything anyway.
    fn inspection_due(&self) -> Option<Instant> {
        let due = self.commits.sink.inspection_due();
        due.filter(|_| self.plugin.is_synced())
    }

    fn start_instance(&mut self) {
        if self.phase == Phase::Beginning {
            let finalizers = self.calls.finalizers.as_deref();
            if let Some(Err(error)) = finalizers.map(|it| self.intake.find_strays(it)) {
                warn!(pipeline = self.shared.name, "{error}");
                return self.plugin.starts.fail(Reason::Start, error, self.now());
            }
            if self.shared.settings.reconciles {
                self.shared.queue.lock().resync(self.now());
            }
            self.phase = Phase::Delivering;
        }
        if self.plugin.start() {
            self.commits.sink.begin_instance();
        }
    }

    /// Keys that trapped are retried from `rests_until` on. `save_due` is when the steps that wait to be
    /// saved can be.
    fn deliver_or_wait(
        &mut self,
        rests_until: Instant,
        save_due: Option<Instant>,
        now: Instant,
    ) -> Next {
        self.fire_timers(now);
        self.note_if_list_is_delivered();
        let flush_due = self.plugin.flush_due(now);
        if is_due(flush_due, now) {
            self.deliver(Vec::new());
            return Next::Now;
        }

        let debounce_ends = self.intake.debounce_ends.filter(|end| *end > now);
        let queue = self.shared.queue.lock();
        let has_rested = rests_until <= now;
        let next = self.next_route(&queue, has_rested, debounce_ends.is_some());
        let next = next.map(|route| (route, may_trap(&queue, route, has_rested)));
        let has_news = queue.has_ready(Route::COMMON, may_trap(&queue, Route::COMMON, has_rested));
        let mut routes = self.shared.settings.routes.after(Route::COMMON);
        let has_trapped = routes.any(|route| queue.has_ready(route, true));
        let stale_flush = queue.stale_flush().filter(|_| self.plugin.is_synced());
        drop(queue);
        if let Some((route, may_trap)) = next {
            let batch = self.take_batch(route, may_trap);
            if !batch.is_empty() {
                self.deliver(batch);
            }
            return Next::Now;
        }
        if debounce_ends.is_none() && self.calls.has_room(Route::COMMON) && save_due.is_none() {
            self.intake.debounce_ends = None;
            // No event is left that would bring a flush along.
            if let Some(stale) = stale_flush.filter(|it| it.due <= now) {
                self.owe_flush(stale.hops);
                return Next::Now;
            }
        }

        if !has_news && save_due.is_none() {
            self.plugin.note_caught_up();
        }
        if self.may_prune() {
            self.prune();
            return Next::Now;
        }
        let filter_retry = self.intake.next_retry();
        let mut queue = self.shared.queue.lock();
        queue.tidy();
        Next::earliest([
            queue.next_timer(),
            Some(rests_until).filter(|until| has_trapped && *until > now),
            save_due,
            flush_due,
            stale_flush.map(|it| it.due).filter(|due| *due > now),
            debounce_ends,
            filter_retry,
            self.next_resync,
            self.inspection_due(),
            self.outages.next_timer(),
        ])
    }

    /// The route whose batch can be delivered now. They take turns.
    fn next_route(&self, queue: &Queue, has_rested: bool, is_debouncing: bool) -> Option<Route> {
        let settings = &self.shared.settings;
        let can_go = |route| {
            queue.has_ready(route, may_trap(queue, route, has_rested))
                && self.calls.has_room(route)
                && !(has_tried_all(queue, route) && self.outages.holds(route))
        };
        let common_can_go = !is_debouncing && can_go(Route::COMMON);
        // While events are being sorted, a batch that is not full waits for more.
        let is_sorting = common_can_go || self.calls.is_in_flight_on(Route::COMMON);
        let mut routes = settings.routes.after(self.calls.last_route);
        routes.find(|&route| match route {
            Route::COMMON => common_can_go,
            _ => can_go(route) && (!is_sorting || queue.turns_on(route) >= settings.batch),
        })
    }

    fn take_batch(&self, route: Route, may_trap: bool) -> Vec<Event> {
        // While this is held no save is under way, so a step that is marked as saved is durable.
        let saver = self.shared.saver.lock();
        if saver.as_ref().is_some_and(|saver| !saver.works()) {
            return Vec::new();
        }
        let settings = &self.shared.settings;
        // Until the first sync a call ends in no flush, so it is cheap. And after one trap more are likely, each
        // of which costs a second replay if it is in a batch.
        let stats = self.shared.stats.lock();
        let is_wary = settings.replays && stats.traps > 0 && !stats.synced;
        drop(stats);
        let goes_singly = is_wary || settings.routes.sorts_on(route);
        let most_events = if goes_singly { 1 } else { settings.batch };
        let mut queue = self.shared.queue.lock();
        queue.take(
            route,
            most_events,
            settings.batch_bytes,
            may_trap,
            self.now(),
        )
    }

    fn fire_timers(&mut self, now: Instant) {
        let handler = self.plugin.handler();
        let renewed = self.outages.with_new_credentials(handler, now);
        let mut queue = self.shared.queue.lock();
        queue.fire_timers(now);
        let Shared { name, watches, .. } = &*self.shared;
        self.slowed_warnings
            .warn_of_news(name, watches, queue.loops(), now);
        self.outages
            .wake_probes(|grant| renewed.contains(grant), &mut queue, now);
        if is_due(self.next_resync, now) {
            queue.resync(now);
            self.next_resync = self.shared.settings.resync.map(|period| now + period);
        }
    }
}
