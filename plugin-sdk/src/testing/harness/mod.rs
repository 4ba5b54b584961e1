mod results;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::builder::{Builder, Settings};
use super::cluster::{WatchKey, watch_name};
use super::delivery::{Failing, KeyState, PendingEvent};
use super::host::{Host, Reply};
use super::imports::serve;
use crate::driver::{Change, Event, Instance, Outcome};
use crate::{Error, Grant, Handler, Result, Watch};

pub use results::Failure;

/// More batches than this with no time passing means that the plugin feeds itself for ever.
const MAX_BATCHES: usize = 1000;

/// Runs a [`Handler`] against an in-memory cluster. See the [module](super) for an example.
pub struct Harness<H> {
    instance: Instance<H>,
    settings: Settings,
    watches: Vec<Watch>,
    host: Host,
    keys: BTreeMap<WatchKey, KeyState>,
    /// When a flush is due even if there are no events.
    flush_at: Option<Duration>,
    flush_failing: Option<Failing>,
    /// The fake clock: the time since the start.
    now: Duration,
    event_ids: EventIds,
}

/// Hands out `event-1`, `event-2` and so on.
#[derive(Default)]
struct EventIds {
    issued: u64,
}

impl EventIds {
    fn issue(&mut self) -> String {
        self.issued += 1;
        format!("event-{}", self.issued)
    }
}

/// Starting.
impl<H: Handler> Harness<H> {
    /// A synced pipeline with no settings, grants or objects. Panics if the plugin needs any.
    #[track_caller]
    #[expect(
        clippy::new_without_default,
        reason = "it runs the plugin, and may panic"
    )]
    pub fn new() -> Self {
        Self::builder()
            .start()
            .unwrap_or_else(|error| panic!("the plugin did not start: {error}"))
    }

    /// For settings, grants and initial objects.
    pub fn builder() -> Builder<H> {
        Builder::new()
    }

    pub(super) fn start(settings: Settings, mut host: Host) -> Result<Self> {
        host.pipeline = serde_json::from_str(&settings.context())?;
        let (instance, watches) = Self::init(&settings, &mut host)?;
        let mut harness = Self {
            instance,
            settings,
            watches,
            host,
            keys: BTreeMap::new(),
            flush_at: Some(Duration::ZERO),
            flush_failing: None,
            now: Duration::ZERO,
            event_ids: EventIds::default(),
        };
        harness.deliver("initial");
        Ok(harness)
    }

    /// Makes an instance, and checks the grants and watches that it asks for as the host would.
    fn init(settings: &Settings, host: &mut Host) -> Result<(Instance<H>, Vec<Watch>)> {
        let (instance, asked) = serve(host, || {
            Instance::<H>::init_handler(&settings.config.to_string(), &settings.context())
        })?;
        host.warn_of(asked.mistakes);
        let mut watches = asked.watches;
        // The operator's watches get the plugin's default fields.
        for watch in &settings.watches {
            watches.push(Watch {
                fields: asked.fields.clone(),
                ..watch.clone()
            });
        }
        Self::check_grants(settings, &watches, asked.needs)?;

        host.watch_names = watches
            .iter()
            .map(|watch| watch_name(watch).to_owned())
            .collect();
        if watches.is_empty() {
            return Err(Error::reject("the pipeline has no watch"));
        }
        if host.watch_names.len() < watches.len() {
            return Err(Error::reject("two watches have one name"));
        }
        Ok((instance, watches))
    }

    fn check_grants(
        settings: &Settings,
        watches: &[Watch],
        asked_by_init: Vec<String>,
    ) -> Result<()> {
        let mut needs: Vec<String> = H::NEEDS.iter().map(|grant| grant.need()).collect();
        if watches.iter().any(|watch| watch.kind == "Secret") {
            needs.push(Grant::Secrets.need());
        }
        needs.extend(asked_by_init);
        match needs.iter().find(|need| !settings.grants.contains(*need)) {
            Some(missing) => Err(Error::from_host(
                "denied",
                format!("the plugin needs the grant `{missing}`"),
            )),
            None => Ok(()),
        }
    }
}

/// Making things happen. Each returns when nothing more is due.
impl<H: Handler> Harness<H> {
    /// Creates or replaces an object. It needs `kind` and `metadata.name`, and, if its kind is
    /// namespaced, `metadata.namespace`. Give it another `metadata.uid` to recreate it.
    pub fn put(&mut self, object: Value) {
        self.put_all([object]);
    }

    /// Creates or replaces several objects, which are delivered in one batch.
    pub fn put_all(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.host.cluster.put(object);
        }
        self.deliver("live");
    }

    /// Deletes an object. `key` is `namespace/name` or `name`. Panics if there is none.
    #[track_caller]
    pub fn delete(&mut self, kind: &str, key: &str) {
        let removed = self.host.cluster.remove(kind, key);
        assert!(removed.is_some(), "there is no {kind} {key}");
        self.deliver("live");
    }

    /// Moves the clock on, firing timers and retries in order.
    pub fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            self.deliver("live");
        }
        self.now = end;
    }

    /// Delivers every object again, as the pipeline's `resync` does.
    pub fn resync(&mut self) {
        for state in self.keys.values_mut() {
            state.redeliver = Some("resync");
        }
        self.deliver("live");
    }

    /// Replaces the instance, as after a panic: the new one gets a replay, and then a flush.
    pub fn restart(&mut self) {
        let (instance, watches) =
            Self::init(&self.settings, &mut self.host).expect("`init` gives the same answer again");
        self.instance = instance;
        self.watches = watches;
        self.host.files.forget_instance();
        self.host.address_sets.forget_instance();
        self.replay();
        self.flush();
        self.deliver("live");
    }

    /// Sets the answer to the next request under `grant`. Replies queue up; without one, a request
    /// gets an empty 204.
    pub fn reply(&mut self, grant: &str, reply: Reply) {
        self.host
            .replies
            .entry(grant.to_owned())
            .or_default()
            .push_back(reply);
    }
}

impl<H: Handler> Harness<H> {
    /// Runs batches, each followed by a flush, until nothing is due. `cause` is that of the changes
    /// in the first batch. Later batches come from the plugin's own effects, so theirs is `live`.
    fn deliver(&mut self, mut cause: &'static str) {
        for _ in 0..MAX_BATCHES {
            self.update_view();
            let batch = self.next_batch(cause);
            if batch.is_empty() && !self.flush_is_due() {
                return;
            }
            for event in batch {
                let outcome = self.call(Some(&event));
                let state = self.keys.entry((event.watch, event.key)).or_default();
                state.record_outcome(outcome, self.now);
            }
            self.flush();
            cause = "live";
        }
        panic!(
            "the plugin is still busy after {MAX_BATCHES} batches: does it loop on its own effects?"
        );
    }

    /// Rebuilds the view from the cluster, and marks the keys in it that the plugin has enqueued.
    fn update_view(&mut self) {
        let host = &mut self.host;
        let secret_values = host.pipeline.allows(Grant::SecretValues);
        host.view = host
            .cluster
            .view(&self.watches, &self.settings.namespace, secret_values);
        for watch_key in host.view.keys() {
            self.keys.entry(watch_key.clone()).or_default();
        }
        for watch_key in host.enqueued.drain(..) {
            if host.view.contains_key(&watch_key) {
                let state = self.keys.entry(watch_key).or_default();
                state.redeliver.get_or_insert("requeue");
            }
        }
    }

    /// One event for each key that has something due.
    fn next_batch(&mut self, cause: &'static str) -> Vec<Event> {
        let mut batch = Vec::new();
        for (watch_key, state) in &mut self.keys {
            let Some(change) = state.next_change(self.host.view.get(watch_key), self.now) else {
                continue;
            };
            let fresh = PendingEvent {
                id: self.event_ids.issue(),
                cause: state.redeliver.unwrap_or(cause),
            };
            // A retry keeps the id and cause of the first attempt.
            let pending = state.pending.get_or_insert(fresh).clone();
            let failed_attempts = state.failing.as_ref().map_or(0, |failing| failing.attempts);
            let (watch, key) = watch_key.clone();
            batch.push(Event {
                watch,
                key,
                id: pending.id,
                cause: pending.cause.to_owned(),
                attempt: failed_attempts + 1,
                change,
            });
        }
        batch
    }

    /// Gives a new instance, as `added`, each object that the last one acknowledged.
    fn replay(&mut self) {
        self.host.replaying = true;
        let watch_keys: Vec<WatchKey> = self.keys.keys().cloned().collect();
        for watch_key in watch_keys {
            self.replay_key(watch_key);
        }
        self.host.replaying = false;
        // The real host ignores `enqueue` in a replay.
        self.host.enqueued.clear();
    }

    fn replay_key(&mut self, watch_key: WatchKey) {
        let Some(object) = &self.keys[&watch_key].acknowledged else {
            return;
        };
        let (watch, key) = watch_key.clone();
        let event = Event {
            watch,
            key,
            id: self.event_ids.issue(),
            cause: "replay".to_owned(),
            attempt: 1,
            change: Change::Added(object.to_string()),
        };
        let outcome = self.call(Some(&event));
        let state = self.keys.entry(watch_key).or_default();
        match outcome {
            Ok(None) => {}
            // A timer that is already running is kept, so that a restart does not put it off.
            Ok(Some(delay)) => {
                state
                    .requeue_at
                    .get_or_insert(self.now.saturating_add(delay));
            }
            // The new instance has not taken the object, so it is offered again.
            Err(_) => state.acknowledged = None,
        }
    }

    /// Runs one event, or the flush, and keeps its records if it succeeds.
    fn call(&mut self, event: Option<&Event>) -> Outcome {
        let context = self.settings.context();
        self.host.event_id = event.map(|event| event.id.clone());
        let outcome = serve(&mut self.host, || match event {
            Some(event) => self.instance.handle(event, &context),
            None => self.instance.flush(&context),
        });
        let records = std::mem::take(&mut self.host.staged_records);
        match &outcome {
            Ok(_) if self.host.replaying => {}
            Ok(_) => self.host.records.extend(records),
            // The test runner shows this if the test fails.
            Err(error) => eprintln!(
                "{} failed: {error}",
                event.map_or("the flush", |event| &event.key)
            ),
        }
        outcome
    }

    fn flush_is_due(&self) -> bool {
        self.flush_at.is_some_and(|time| time <= self.now)
    }

    fn flush(&mut self) {
        if self.flush_is_due() {
            self.flush_at = None;
        }
        match self.call(None) {
            Ok(requeue_after) => {
                self.flush_failing = None;
                if let Some(delay) = requeue_after {
                    self.flush_at = Some(self.now.saturating_add(delay));
                }
                // An event that is being retried may yet write what an earlier instance left.
                let prune = !self.is_retrying_an_event();
                self.host.files.commit(prune);
                self.host.address_sets.commit(prune);
            }
            Err(error) => {
                let failing = Failing::after(self.flush_failing.take(), error, self.now);
                // Unlike an event, a rejected flush is retried.
                let after_rejection = self.now + Duration::from_secs(1);
                self.flush_at = Some(failing.retry_at.unwrap_or(after_rejection));
                self.flush_failing = Some(failing);
            }
        }
    }

    fn is_retrying_an_event(&self) -> bool {
        self.keys
            .values()
            .filter_map(|state| state.failing.as_ref())
            .any(|failing| !failing.is_dead_letter())
    }

    /// When the next timer, retry or flush is due.
    fn deadline(&self) -> Option<Duration> {
        self.keys
            .values()
            .filter_map(KeyState::deadline)
            .chain(self.flush_at)
            .min()
    }
}
