use serde::Serialize;
use serde_json::Value;

use crate::watch::add_fields;
use crate::{Grant, Pipeline, Watch};

/// What a handler asks of the host, filled in by [`Handler::init`](crate::Handler::init).
#[derive(Debug, Serialize)]
pub struct Watches {
    pub(crate) watches: Vec<Watch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) delivery: Option<&'static str>,
    pub(crate) needs: Vec<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) allow: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) applied: Option<AppliedWatches>,
    #[serde(skip)]
    pub(crate) refusals: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) stateless: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reconciles: bool,
    #[serde(rename = "tracksReads", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tracks_reads: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    routes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) batch: Option<usize>,
    #[serde(rename = "printsGauges", skip_serializing_if = "std::ops::Not::not")]
    prints_gauges: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) expects: Vec<String>,
    #[serde(skip)]
    pub(crate) pipeline: Pipeline,
}

/// The watches that [`Watches::applied`] asks for. By default they give events, with whole objects and
/// their `metadata.managedFields`.
#[derive(Debug, Default, Serialize)]
pub struct AppliedWatches {
    pub(crate) lookup: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
}

impl AppliedWatches {
    /// As [`Watch::lookup`].
    pub fn lookup(&mut self) -> &mut Self {
        self.lookup = true;
        self
    }

    /// As [`Watch::fields`].
    pub fn fields(&mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        add_fields(&mut self.fields, paths);
        self
    }
}

impl Watches {
    pub(crate) fn new(pipeline: Pipeline) -> Self {
        Self {
            watches: Vec::new(),
            fields: None,
            delivery: None,
            needs: Vec::new(),
            allow: Value::Null,
            applied: None,
            refusals: Vec::new(),
            stateless: false,
            reconciles: false,
            tracks_reads: false,
            routes: false,
            batch: None,
            prints_gauges: false,
            expects: Vec::new(),
            pipeline,
        }
    }

    /// Adds a watch for each kind that was given to [`Watch::owns`].
    pub(crate) fn add_owned_kinds(&mut self) {
        let mut owned = Vec::new();
        for watch in &mut self.watches {
            for (api_version, kind) in std::mem::take(&mut watch.owned_kinds) {
                owned
                    .push_mut(Watch::new(api_version, kind))
                    .owner(watch.given_name());
            }
        }
        self.watches.append(&mut owned);
    }

    /// After `init`: completes the watches, and returns the pipeline as its calls will see it.
    pub(crate) fn finish(&mut self) -> Pipeline {
        self.add_owned_kinds();
        let mut pipeline = std::mem::take(&mut self.pipeline);
        pipeline.watches.clone_from(&self.watches);
        pipeline.is_batched = self.batch.is_some();
        pipeline.reconciles = self.reconciles;
        pipeline.tracks_reads = self.tracks_reads || self.reconciles;
        pipeline
    }

    /// Watches a kind, by default in all namespaces and with all fields.
    pub fn add(&mut self, api_version: impl Into<String>, kind: impl Into<String>) -> &mut Watch {
        self.watches
            .push_mut(Watch::new(api_version.into(), kind.into()))
    }

    /// Sets the [fields](Watch::fields) of watches that the operator adds with none of their own.
    pub fn default_fields(
        &mut self,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        add_fields(&mut self.fields, paths);
        self
    }

    /// Asks for each state of an object. By default a handler that is behind gets only the latest.
    pub fn deliver_every(&mut self) -> &mut Self {
        self.delivery = Some("every");
        self
    }

    /// Promises that the plugin keeps nothing between calls. It may then run as several instances,
    /// and gets no replay unless it [needs](Self::needs) files or address sets. So if it sets timers or
    /// gauges, have it [reconcile](Self::reconciles) too, or a restart of the host loses them.
    pub fn stateless(&mut self) -> &mut Self {
        self.stateless = true;
        self
    }

    /// Asks for every object again, with [`Cause::Resync`](crate::Cause::Resync), after a replacement,
    /// a takeover or a start with `state`. A replay cannot serve for that, since it sends nothing.
    ///
    /// A key is then also delivered again when what was read for it changes, and it is retried after
    /// any error from the host.
    pub fn reconciles(&mut self) -> &mut Self {
        self.reconciles = true;
        self
    }

    /// Has a key delivered again, with [`Cause::Requeue`](crate::Cause::Requeue), when what was read for it
    /// changes. It is for a plugin that does not [reconcile](Self::reconciles), and so has a state by default.
    ///
    /// The plugin gets a replay even if it is stateless. Read there what an event would read, and ask for
    /// a timer of zero if that has changed in the meantime.
    pub fn tracks_reads(&mut self) -> &mut Self {
        self.tracks_reads = true;
        self
    }

    /// Asks for up to this many events before each flush. By default a plugin that sends requests
    /// gets one, so that a panic repeats the requests of no other event.
    pub fn batch(&mut self, events: usize) -> &mut Self {
        self.batch = Some(events.max(1));
        self
    }

    /// Says that the plugin chooses one of the pipeline's `http` grants for each event. Each grant then gets a
    /// queue and an instance of its own, so that a slow one holds up no other.
    ///
    /// The host learns the choice by refusing an event's first request, and then delivers the event again. So
    /// change nothing before that request, and keep in memory only what concerns one grant.
    pub fn routes(&mut self) -> &mut Self {
        self.routes = true;
        self
    }

    /// Says that the plugin's gauges are its output. A run that serves no `/metrics`, and a dry run,
    /// then print each change of one.
    pub fn prints_gauges(&mut self) -> &mut Self {
        self.prints_gauges = true;
        self
    }

    /// Has the host refuse to start unless the operator adds a watch of this name.
    pub fn expects(&mut self, watch: impl Into<String>) -> &mut Self {
        self.expects.push(watch.into());
        self
    }

    /// Has the host refuse to start without `grant`. For one that does not depend on the
    /// settings, use [`Handler::NEEDS`](crate::Handler::NEEDS).
    pub fn needs(&mut self, grant: Grant<'_>) -> &mut Self {
        self.needs.push(grant.need());
        self
    }

    /// Asks for exact grants that depend on the settings or on the
    /// [resolved watches](Pipeline::resolved_watches), written as for
    /// [`Description::allow`](crate::Description::allow). A second call adds to the lists of the first.
    pub fn allow(&mut self, grants: Value) -> &mut Self {
        for (key, more) in grants.as_object().into_iter().flatten() {
            match (&mut self.allow[key], more) {
                (Value::Array(entries), Value::Array(more)) => entries.extend(more.clone()),
                (Value::Object(entries), Value::Object(more)) => entries.extend(more.clone()),
                (value, _) => *value = more.clone(),
            }
        }
        self
    }

    /// Has the host watch what the pipeline has applied: each kind in its `allow.apply`, in the namespaces
    /// that are granted. [`Pipeline::resolved_watches`] then has those watches last, each marked as
    /// [`applied`](crate::ResolvedWatch::applied). An apply that would change nothing in one is not sent.
    pub fn applied(&mut self) -> &mut AppliedWatches {
        self.applied.get_or_insert_default()
    }

    /// Fails `init` with `message`, once that has returned.
    #[doc(hidden)]
    #[deprecated = "return an error from `init`"]
    pub fn mistake(&mut self, message: impl Into<String>) -> &mut Self {
        self.refusals.push(message.into());
        self
    }

    /// The pipeline's name, current namespace and grants.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }
}
