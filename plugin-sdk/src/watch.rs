use serde::Serialize;

use crate::{Grant, Pipeline};

/// The fields that every object has, whatever [fields](Watch::fields) its watch names.
pub const ALWAYS_KEPT: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
];

/// What a handler asks of the host, filled in by [`Handler::init`](crate::Handler::init).
#[derive(Debug, Serialize)]
pub struct Watches {
    pub(crate) watches: Vec<Watch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) delivery: Option<&'static str>,
    pub(crate) needs: Vec<String>,
    #[serde(skip)]
    pub(crate) refusals: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) stateless: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reconciles: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) batch: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) expects: Vec<String>,
    #[serde(skip)]
    pub(crate) pipeline: Pipeline,
}

impl Watches {
    pub(crate) fn new(pipeline: Pipeline) -> Self {
        Self {
            watches: Vec::new(),
            fields: None,
            delivery: None,
            needs: Vec::new(),
            refusals: Vec::new(),
            stateless: false,
            reconciles: false,
            batch: None,
            expects: Vec::new(),
            pipeline,
        }
    }

    /// After `init`: adds the watches of owned kinds, and returns the pipeline as its calls will see it.
    pub(crate) fn finish(&mut self) -> Pipeline {
        let mut owned = Vec::new();
        for watch in &self.watches {
            for (api_version, kind) in watch.owned_kinds.iter().cloned() {
                owned
                    .push_mut(Watch::new(api_version, kind))
                    .owner(watch.given_name());
            }
        }
        self.watches.append(&mut owned);
        let mut pipeline = std::mem::take(&mut self.pipeline);
        pipeline.watches.clone_from(&self.watches);
        pipeline.is_batched = self.batch.is_some();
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
    pub fn reconciles(&mut self) -> &mut Self {
        self.reconciles = true;
        self
    }

    /// Asks for up to this many events before each flush. By default a plugin that sends requests
    /// gets one, so that a panic repeats the requests of no other event.
    pub fn batch(&mut self, events: usize) -> &mut Self {
        self.batch = Some(events.max(1));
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

/// One watch, made by [`Watches::add`].
///
/// ```
/// # use informlet_sdk::prelude::*;
/// # fn init(watches: &mut Watches) {
/// watches
///     .add("v1", "Pod")
///     .namespaces(["shop"])
///     .label_selector("tier in (web,api)")
///     .fields(["spec.containers.image", r#"metadata.labels."app.kubernetes.io/name""#]);
/// # }
/// ```
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) namespaces: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) namespace_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) label_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) field_selector: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) finalizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<String>,
    /// Each apiVersion and kind that was given to `owns`.
    #[serde(skip)]
    owned_kinds: Vec<(String, String)>,
}

impl Watch {
    pub(crate) fn new(api_version: String, kind: String) -> Self {
        Self {
            api_version,
            kind,
            name: None,
            namespaces: Vec::new(),
            namespace_selector: String::new(),
            label_selector: String::new(),
            field_selector: String::new(),
            fields: None,
            optional: false,
            finalizer: None,
            owner: None,
            owned_kinds: Vec::new(),
        }
    }

    pub(crate) fn given_name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.kind)
    }

    /// Names the watch, for events and cache reads. The default is its kind, so two watches of one
    /// kind need names.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.name = Some(name.into());
        self
    }

    /// Watches only these namespaces. `"."` is the current one, and an empty list is all.
    pub fn namespaces(
        &mut self,
        namespaces: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        self.namespaces
            .extend(namespaces.into_iter().map(Into::into));
        self
    }

    /// Watches only the namespaces that have these labels at the moment. Objects enter with
    /// [`Cause::Initial`](crate::Cause::Initial), and leave with [`Cause::Filter`](crate::Cause::Filter).
    pub fn namespace_selector(&mut self, selector: impl Into<String>) -> &mut Self {
        self.namespace_selector = selector.into();
        self
    }

    /// Watches only objects with these labels, written as for `kubectl -l`.
    pub fn label_selector(&mut self, selector: impl Into<String>) -> &mut Self {
        self.label_selector = selector.into();
        self
    }

    /// Watches only objects with these fields, written as for `kubectl --field-selector`.
    pub fn field_selector(&mut self, selector: impl Into<String>) -> &mut Self {
        self.field_selector = selector.into();
        self
    }

    /// Lets the pipeline run where RBAC or `allow.watch` forbids this watch. It then counts as empty,
    /// and the host warns. A filter applies to it only if the filter's `kinds` name it.
    pub fn optional(&mut self) -> &mut Self {
        self.optional = true;
        self
    }

    /// Has the host put this finalizer, like `example.com/cleanup`, on each object before its first
    /// event. A terminating object is then `deleted`, and stays until that succeeds. It needs
    /// [`Grant::Finalize`].
    pub fn finalizer(&mut self, name: impl Into<String>) -> &mut Self {
        self.finalizer = Some(name.into());
        self
    }

    /// Also watches this kind, under its own name. A change to such an object has its controller
    /// delivered again. To narrow that watch, add it yourself and give it an [`owner`](Self::owner).
    pub fn owns(&mut self, api_version: impl Into<String>, kind: impl Into<String>) -> &mut Self {
        self.owned_kinds.push((api_version.into(), kind.into()));
        self
    }

    /// A change to an object of this watch has its controller delivered again, in the watch `name`.
    pub fn owner(&mut self, name: impl Into<String>) -> &mut Self {
        self.owner = Some(name.into());
        self
    }

    /// Cuts objects to these paths, plus `apiVersion`, `kind` and
    /// `metadata.{name,namespace,uid,resourceVersion}`. The host keeps nothing else, and a change
    /// elsewhere is no event. A path passes through arrays; a key with dots is quoted.
    ///
    /// A parent that holds none of the paths is left out, so give your structs defaults.
    pub fn fields(&mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        add_fields(&mut self.fields, paths);
        self
    }
}

pub(crate) fn add_fields(
    fields: &mut Option<Vec<String>>,
    paths: impl IntoIterator<Item = impl Into<String>>,
) {
    fields
        .get_or_insert_default()
        .extend(paths.into_iter().map(Into::into));
}
