mod results;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::builder::{Builder, Settings};
use super::cluster::watch_name;
use super::delivery::{Failing, KeyState};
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
    keys: BTreeMap<(String, String), KeyState>,
    flush_timer: Option<Duration>,
    flush_failing: Option<Failing>,
    now: Duration,
    events: u64,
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
            flush_timer: Some(Duration::ZERO),
            flush_failing: None,
            now: Duration::ZERO,
            events: 0,
        };
        harness.deliver("initial");
        Ok(harness)
    }

    fn init(settings: &Settings, host: &mut Host) -> Result<(Instance<H>, Vec<Watch>)> {
        let (instance, asked) = serve(host, || {
            Instance::<H>::init_handler(&settings.config.to_string(), &settings.context())
        })?;
        let mut watches = asked.watches;
        watches.extend(settings.watches.iter().map(|watch| Watch {
            fields: asked.fields.clone(),
            ..watch.clone()
        }));

        let secrets = watches
            .iter()
            .any(|watch| watch.kind == "Secret")
            .then_some(Grant::Secrets);
        let mut needs = H::NEEDS
            .iter()
            .copied()
            .chain(secrets)
            .map(Grant::need)
            .chain(asked.needs);
        if let Some(missing) = needs.find(|need| !settings.grants.contains(need)) {
            return Err(Error::from_host(
                "denied",
                format!("the plugin needs the grant `{missing}`"),
            ));
        }
        host.watch_names = watches
            .iter()
            .map(|watch| watch_name(watch).to_owned())
            .collect();
        match host.watch_names.len() {
            0 => Err(Error::reject("the pipeline has no watch")),
            names if names < watches.len() => Err(Error::reject("two watches have one name")),
            _ => Ok((instance, watches)),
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
        objects
            .into_iter()
            .for_each(|object| self.host.cluster.put(object));
        self.deliver("live");
    }

    /// Deletes an object. `key` is `namespace/name` or `name`. Panics if there is none.
    #[track_caller]
    pub fn delete(&mut self, kind: &str, key: &str) {
        assert!(
            self.host.cluster.remove(kind, key).is_some(),
            "there is no {kind} {key}"
        );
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
        self.keys
            .values_mut()
            .for_each(|state| state.wake = Some("resync"));
        self.deliver("live");
    }

    /// Replaces the instance, as after a panic: the new one gets a replay, and then a flush.
    pub fn restart(&mut self) {
        (self.instance, self.watches) =
            Self::init(&self.settings, &mut self.host).expect("`init` gives the same answer again");
        self.host.files.forget_instance();
        self.host.address_sets.forget_instance();
        self.host.replaying = true;
        for id in self.keys.keys().cloned().collect::<Vec<_>>() {
            let Some(object) = &self.keys[&id].acknowledged else {
                continue;
            };
            let change = Change::Added(object.to_string());
            let event_id = self.new_id();
            let event = Event {
                watch: id.0.clone(),
                key: id.1.clone(),
                id: event_id,
                cause: "replay".to_owned(),
                attempt: 1,
                change,
            };
            let outcome = self.call(Some(&event));
            let state = self.keys.entry(id).or_default();
            match outcome {
                Ok(timer) => {
                    state.timer = state
                        .timer
                        .or(timer.map(|delay| self.now.saturating_add(delay)))
                }
                // The new instance has not taken the object, so it is offered again.
                Err(_) => state.acknowledged = None,
            }
        }
        self.host.replaying = false;
        self.host.enqueued.clear();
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
    fn deliver(&mut self, mut cause: &'static str) {
        for _ in 0..MAX_BATCHES {
            let batch = self.batch(cause);
            if batch.is_empty() && self.flush_timer.is_none_or(|timer| timer > self.now) {
                return;
            }
            for event in batch {
                let outcome = self.call(Some(&event));
                self.keys
                    .entry((event.watch, event.key))
                    .or_default()
                    .settle(outcome, self.now);
            }
            self.flush();
            cause = "live";
        }
        panic!(
            "the plugin is still busy after {MAX_BATCHES} batches: does it loop on its own effects?"
        );
    }

    fn batch(&mut self, cause: &'static str) -> Vec<Event> {
        let secret_values = self.host.pipeline.allows(Grant::SecretValues);
        self.host.view =
            self.host
                .cluster
                .view(&self.watches, &self.settings.namespace, secret_values);
        for id in self.host.view.keys() {
            self.keys.entry(id.clone()).or_default();
        }
        for id in self
            .host
            .enqueued
            .drain(..)
            .filter(|id| self.host.view.contains_key(id))
        {
            self.keys
                .entry(id)
                .or_default()
                .wake
                .get_or_insert("requeue");
        }
        let mut batch = Vec::new();
        for (id, state) in &mut self.keys {
            let Some(change) = state.due(self.host.view.get(id), self.now) else {
                continue;
            };
            self.events += 1;
            let fresh = (
                format!("event-{}", self.events),
                state.wake.unwrap_or(cause),
            );
            let (event_id, cause) = state.pending.get_or_insert(fresh).clone();
            let attempt = state.failing.as_ref().map_or(0, |failing| failing.attempts) + 1;
            batch.push(Event {
                watch: id.0.clone(),
                key: id.1.clone(),
                id: event_id,
                cause: cause.to_owned(),
                attempt,
                change,
            });
        }
        batch
    }

    fn new_id(&mut self) -> String {
        self.events += 1;
        format!("event-{}", self.events)
    }

    /// Runs one event, or the flush, and keeps its records if it succeeds.
    fn call(&mut self, event: Option<&Event>) -> Outcome {
        let context = self.settings.context();
        self.host.event = event.map(|event| event.id.clone());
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

    fn flush(&mut self) {
        self.flush_timer.take_if(|timer| *timer <= self.now);
        match self.call(None) {
            Ok(timer) => {
                self.flush_failing = None;
                self.flush_timer = timer
                    .map(|delay| self.now.saturating_add(delay))
                    .or(self.flush_timer);
                let prune = self
                    .keys
                    .values()
                    .filter_map(|state| state.failing.as_ref())
                    .all(Failing::is_dead_letter);
                self.host.files.commit(prune);
                self.host.address_sets.commit(prune);
            }
            Err(error) => {
                let failing = Failing::after(self.flush_failing.take(), error, self.now);
                // Unlike an event, a rejected flush is retried.
                self.flush_timer = failing.due.or(Some(self.now + Duration::from_secs(1)));
                self.flush_failing = Some(failing);
            }
        }
    }

    fn deadline(&self) -> Option<Duration> {
        self.keys
            .values()
            .filter_map(KeyState::deadline)
            .chain(self.flush_timer)
            .min()
    }
}
