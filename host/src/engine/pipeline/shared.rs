//! The part of a pipeline that other threads can see.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::{error, info, warn};

use super::history::History;
use super::saver::{Saver, SavingThread};
use super::verdicts::Verdicts;
use super::{Reason, Settings, SlowedKey, Stats, StoreError, ToSave};
use crate::base::clock::Clock;
use crate::base::meter::Charge;
use crate::base::text;
use crate::engine::cache::Inbox;
use crate::engine::queue::{Event, Failure, Failures, Key, KeyStatus, Queue, RetryDecision, Watch};

const KEPT_PLUGIN_WARNINGS: usize = 10;

/// No lock that a report needs is held during a plugin call, a commit or a save, so a stuck pipeline
/// can still be asked. Where two are needed they are taken in the order of the fields.
pub struct Shared {
    pub name: String,
    pub watches: Arc<[Watch]>,
    /// The caches write their changes here.
    pub inbox: Arc<Inbox>,
    pub(super) settings: Settings,
    pub(super) clock: Clock,
    /// Its queue is being passed on, or saved for the last time.
    pub(super) is_ending: AtomicBool,
    /// `None` if the pipeline has no `state`. It is held for the whole of a save.
    pub(super) saver: Mutex<Option<Saver>>,
    pub(super) verdicts: Mutex<Verdicts>,
    pub(super) queue: Mutex<Queue>,
    pub(super) stats: Mutex<Stats>,
    pub history: Mutex<History>,
    pub saving_thread: SavingThread,
    /// For what a tenant's Pipeline keeps of its keys besides their states. Only its own thread locks this.
    pub charge: Mutex<Charge>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailingKey {
    pub watch: String,
    pub key: String,
    pub attempts: u32,
    pub error: String,
}

/// How much work a pipeline holds, in its filters and its queue together.
#[derive(Default)]
pub struct Report {
    pub objects: usize,
    /// Changes that wait for their first try.
    pub queued: usize,
    pub retrying: usize,
    pub dead: usize,
}

/// What has become of one key.
pub enum KeyReport {
    /// Neither the filters nor the queue know it.
    Unknown,
    FilterFails(Failure),
    /// With the index of the filter.
    DroppedBy(usize),
    InQueue(KeyStatus),
    Slowed(SlowedKey),
    /// It is terminating, and the pipeline is done with it.
    Finalized,
}

impl Shared {
    pub fn new(name: &str, watches: Arc<[Watch]>, settings: Settings, clock: Clock) -> Arc<Self> {
        let failures = || Failures::new(settings.retries, settings.mode, settings.seed);
        let (backlog, routes) = (settings.backlog, settings.routes.count());
        let backlog_of_all = backlog.map(|it| it.saturating_mul(routes));
        let mut of_handler = failures();
        if settings.reconciles {
            of_handler.make_endless();
        }
        let mut queue = Queue::new(
            name,
            watches.clone(),
            routes,
            backlog,
            of_handler,
            clock.clone(),
        );
        if settings.batch > 1 {
            queue.batch_readers_with_their_change();
        }
        if settings.mode.is_simulation() {
            queue.seed_event_ids(settings.seed);
        }
        let fields = watches.iter().map(|watch| watch.cached_fields.clone());
        Arc::new(Self {
            name: name.to_owned(),
            inbox: Inbox::new(backlog_of_all, fields.collect(), clock.clone()),
            history: Mutex::new(History::new(&watches, clock.wall_time())),
            watches,
            is_ending: AtomicBool::default(),
            saver: Mutex::default(),
            verdicts: Mutex::new(Verdicts::new(failures())),
            queue: Mutex::new(queue),
            stats: Mutex::default(),
            saving_thread: SavingThread::default(),
            charge: Mutex::default(),
            settings,
            clock,
        })
    }

    /// Makes its events' ids differ from those of a pipeline that was given another `text`.
    pub fn mix_into_event_ids(&self, text: &str) {
        self.queue.lock().mix_into_event_ids(text);
    }

    /// Whether requests and writes to the cluster are only printed, and not even simulated.
    pub fn is_dry_run(&self) -> bool {
        let mode = self.settings.mode;
        !mode.sends_requests() && !mode.is_simulation()
    }

    /// A number that grows for as long as the handler takes events.
    pub fn progress(&self) -> u64 {
        self.stats.lock().progress
    }

    /// A key that the handler was given in its last call, unless that has been taken already.
    pub fn take_last_key(&self) -> Option<Key> {
        self.stats.lock().last_key.take()
    }

    /// How many changes wait, whether for their first try or a later one.
    pub fn undelivered(&self) -> usize {
        let report = self.report();
        report.queued + report.retrying + report.dead
    }

    /// How many reads it keeps, to wake keys by.
    pub fn tracked_reads(&self) -> usize {
        self.queue.lock().tracked_reads()
    }

    /// Whether another host has opened its state. It must then be started anew.
    pub fn is_superseded(&self) -> bool {
        self.stats.lock().is_superseded
    }

    pub fn stats(&self) -> Stats {
        self.stats.lock().clone()
    }

    /// Keeps a warning that one of its plugins has logged, for the status.
    pub fn note_plugin_warning(&self, message: String) {
        let warnings = &mut self.stats.lock().plugin_warnings;
        warnings.retain(|(earlier, _)| *earlier != message);
        if warnings.len() == KEPT_PLUGIN_WARNINGS {
            warnings.remove(0);
        }
        warnings.push((message, self.clock.now()));
    }

    pub fn note_log_flood(&self) {
        self.stats.lock().log_flood_at = Some(Instant::now());
    }

    /// Brings its charge up to date, and returns whether it may go on.
    pub(super) fn fits_in_memory(&self) -> bool {
        let mut charge = self.charge.lock();
        charge.set(|| {
            let of_filters = self.verdicts.lock().failures().bytes();
            let of_queue = self.queue.lock().bytes_of_notes();
            of_filters + of_queue + self.history.lock().bytes()
        });
        !charge.is_overrun()
    }

    pub fn report(&self) -> Report {
        let verdicts = self.verdicts.lock();
        let queue = self.queue.lock();
        let (of_filters, of_handler) = (verdicts.failures(), queue.failures());
        let failing_steps = of_handler.retrying_count() + of_handler.dead_count();
        Report {
            objects: queue.objects(),
            queued: self.inbox.len() + queue.totals().steps - failing_steps,
            retrying: of_filters.retrying_count() + of_handler.retrying_count(),
            dead: of_filters.dead_count() + of_handler.dead_count(),
        }
    }

    /// The dead letters of the handler and of the filters, sorted.
    pub fn dead_letters(&self) -> Vec<FailingKey> {
        let mut all = self.describe(self.verdicts.lock().failures().dead());
        all.extend(self.describe(self.queue.lock().failures().dead()));
        all.sort_unstable();
        all
    }

    /// The keys that have failed in the handler or in a filter, and will be retried. Sorted.
    pub fn retrying_keys(&self) -> Vec<FailingKey> {
        let mut all = self.describe(self.verdicts.lock().failures().retrying());
        all.extend(self.describe(self.queue.lock().failures().retrying()));
        all.sort_unstable();
        all
    }

    /// Whether a key has been failing for `time`, and not because its object was rejected.
    pub fn has_failed_for(&self, time: Duration) -> bool {
        let (verdicts, queue, now) = (self.verdicts.lock(), self.queue.lock(), self.clock.now());
        let both = [verdicts.failures(), queue.failures()];
        let mut all = both.iter().flat_map(|it| it.retrying().chain(it.dead()));
        all.any(|(_, it)| !it.rejected && it.since.is_some_and(|since| now - since >= time))
    }

    /// One key that is being retried and one dead letter, which stay the same while those do.
    pub fn first_failures(&self) -> (Option<FailingKey>, Option<FailingKey>) {
        let (verdicts, queue) = (self.verdicts.lock(), self.queue.lock());
        let both = [verdicts.failures(), queue.failures()];
        let retried = both
            .iter()
            .flat_map(|it| it.retrying())
            .min_by_key(|(key, _)| *key);
        let dead = both
            .iter()
            .flat_map(|it| it.dead())
            .min_by_key(|(key, _)| *key);
        (
            self.describe(retried.into_iter()).pop(),
            self.describe(dead.into_iter()).pop(),
        )
    }

    fn describe<'a>(&self, keys: impl Iterator<Item = (&'a Key, &'a Failure)>) -> Vec<FailingKey> {
        let described = keys.map(|(key, failure)| FailingKey {
            watch: self.watches[key.watch].name.clone(),
            key: key.name.to_string(),
            attempts: failure.attempts,
            error: failure.error.clone(),
        });
        described.collect()
    }

    /// The longest time for which the handler has been failing on a key that is no dead letter.
    pub fn longest_retry(&self) -> Duration {
        let queue = self.queue.lock();
        let earliest = queue
            .failures()
            .retrying()
            .filter_map(|(_, it)| it.since)
            .min();
        earliest.map_or(Duration::ZERO, |since| self.clock.now() - since)
    }

    /// Sorted.
    pub fn slowed_keys(&self) -> Vec<SlowedKey> {
        let mut queue = self.queue.lock();
        let slowed = queue.loops().slowed(self.clock.now());
        let mut all =
            Vec::from_iter(slowed.map(|(key, it)| SlowedKey::new(key, it, &self.watches)));
        all.sort_unstable();
        all
    }

    /// Whether a change to the key has arrived that [`Shared::report_key`] does not show yet, as during a call.
    pub fn has_unread_change(&self, key: &Key) -> bool {
        let current = self.queue.lock().current(key.watch, &key.name).cloned();
        self.inbox
            .has_news_of(key.watch, &key.name, current.as_ref())
    }

    pub fn report_key(&self, key: &Key) -> KeyReport {
        let verdicts = self.verdicts.lock();
        if let Some(failure) = verdicts.failures().get(key) {
            KeyReport::FilterFails(failure.clone())
        } else if let Some(circle) = self.queue.lock().loops().circle_of(key, self.clock.now()) {
            KeyReport::Slowed(SlowedKey::new(key, circle, &self.watches))
        } else if let Some(status) = self.queue.lock().status_of(key) {
            KeyReport::InQueue(status)
        } else if self.queue.lock().is_terminating(key) {
            KeyReport::Finalized
        } else if let Some(filter) = verdicts.dropped_by(key) {
            KeyReport::DroppedBy(filter)
        } else {
            KeyReport::Unknown
        }
    }

    /// Saves what has changed in the queue, unless the store is resting. Call it about twice a
    /// second. It blocks while it writes.
    pub fn save_if_changed(&self) {
        let mut saver = self.saver.lock();
        let has_rested = |saver: &&mut Saver| super::is_due(saver.rests_until, self.clock.now());
        let Some(saver) = saver.as_mut().filter(has_rested) else {
            return;
        };
        if !saver.store.is_damaged(false) && !self.queue.lock().has_unsaved() {
            return;
        }
        let was_awaited = self.queue.lock().awaits_save();
        self.save(saver);
        if was_awaited || !saver.works() {
            self.inbox.wake_reader();
        }
    }

    /// Until when [`Shared::save_if_changed`] has nothing to do, unless the pipeline takes a step.
    pub fn is_saved_until(&self) -> Option<Instant> {
        let saver = self.saver.lock();
        let next_look = saver.as_ref()?.store.next_look();
        next_look.filter(|_| !self.queue.lock().has_unsaved())
    }

    /// `saver` is its own, which the caller has locked.
    pub(super) fn save(&self, saver: &mut Saver) {
        let result = saver.store.save(&ToSave(&self.queue));
        let (pipeline, now) = (&self.name, self.clock.now());
        saver.rests_until = result.as_ref().ok().map(|written| now + written.rest);
        match result {
            Ok(written) => {
                let mut stats = self.stats.lock();
                stats.saved_bytes += written.bytes as u64;
                stats.state_bytes = Some(written.stored_bytes);
                let was_nearly_full = stats.state_warning().is_some();
                stats.state_fullness = written.fullness;
                let warning = stats.state_warning().filter(|_| !was_nearly_full);
                drop(stats);
                if let Some(warning) = warning {
                    warn!(pipeline, "{warning}");
                }
                if saver.attempts.succeed() {
                    info!(pipeline, "the state works again");
                }
            }
            Err(failure) => {
                match failure {
                    StoreError::Superseded(_) => self.stats.lock().is_superseded = true,
                    // The states that `delivery: every` holds are all that can be spared.
                    StoreError::TooLarge(_) => self.queue.lock().merge_fullest_route(now),
                    StoreError::Other(_) => {}
                }
                let error = failure.to_string();
                let earlier = saver.attempts.problem.as_ref();
                if earlier.is_none_or(|earlier| earlier.message != error) {
                    error!(pipeline, error, "the pipeline waits for its state");
                }
                saver.attempts.fail(Reason::State, error, now);
            }
        }
    }

    pub(super) fn log_failure(&self, key: &Key, decision: RetryDecision, error: &str) {
        let pipeline = self.name.as_str();
        let key = text::message(&key.name);
        match decision {
            RetryDecision::Retry {
                attempt,
                delay,
                is_news,
            } => {
                self.stats.lock().retries += 1;
                let delay_ms = delay.as_millis() as u64;
                if is_news {
                    warn!(pipeline, key, attempt, delay_ms, error, "retrying");
                }
            }
            RetryDecision::DeadLetter => {
                self.stats.lock().dead_letters += 1;
                error!(pipeline, key, error, "dead letter");
            }
            RetryDecision::StillDead => warn!(pipeline, key, error, "a dead letter failed again"),
            // The outage was logged once, for all its keys.
            RetryDecision::WaitsForGrant => {}
        }
    }

    /// `guilty` is the key and its attempt, if the call had only one.
    pub(super) fn log_trap(&self, guilty: Option<(&Key, u32)>, error: &str) {
        self.stats.lock().traps += 1;
        let key = guilty.map(|(key, _)| text::message(&key.name));
        let attempt = guilty.map(|(_, attempt)| attempt);
        warn!(pipeline = self.name, key, attempt, error, "plugin trapped");
    }

    /// The handler has trapped in the call with `events`.
    pub(super) fn log_trap_of(&self, events: &[Event], error: &str) {
        let [event] = events else {
            return self.log_trap(None, error);
        };
        if self.queue.lock().failures().is_logged(event.attempt) {
            self.log_trap(Some((&event.key, event.attempt)), error);
        } else {
            self.stats.lock().traps += 1;
        }
    }
}
