//! Asks a plugin what it is and what it wants, in a sandbox with no effects.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Definition, PlannedWatch};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::config::{Delivery, Limits, PluginUse, conform};
use crate::engine::pipeline::Trap;
use crate::grant::{Allow, Asked, Grantee, Namespaces};
use crate::model::{Crds, CustomKind, Fields};
use crate::plugin::{Budget, Launch, Loader, Plugin, PluginSource, Probe, Pulls};

/// How many of a plugin's reasons to refuse its settings are shown.
const MOST_REFUSALS: usize = 20;

/// The answer of `describe`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub summary: String,
    /// The JSON Schema of its settings.
    #[serde(default)]
    pub config: Value,
    #[serde(default)]
    pub needs: Vec<String>,
    #[serde(default)]
    pub allow: Asked,
    #[serde(default)]
    pub crds: Crds,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WantedWatch {
    pub kind: String,
    pub api_version: Option<String>,
    pub name: Option<String>,
    pub namespaces: Option<Vec<String>>,
    pub namespace_selector: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub fields: Option<Vec<String>>,
    /// It counts as empty where RBAC or `allow.watch` forbids it.
    #[serde(default)]
    pub optional: bool,
    /// It gives no events, and is only read.
    #[serde(default)]
    pub lookup: bool,
    /// It shows the values of Secrets as digests that last as long as the pipeline's memos.
    #[serde(default)]
    pub stable_digests: bool,
    pub finalizer: Option<String>,
    /// The name of the watch in which a change enqueues the object's controller.
    pub owner: Option<String>,
}

impl WantedWatch {
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.kind)
    }
}

/// How a plugin wants to be shown what its pipeline has applied. The keys are those of a watch.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AppliedWatches {
    pub lookup: bool,
    pub fields: Option<Vec<String>>,
}

/// The answer of `init`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InitAnswer {
    pub watches: Vec<WantedWatch>,
    pub applied: Option<AppliedWatches>,
    /// A filter's fields, or a handler's for the watches that the operator adds.
    pub fields: Option<Vec<String>>,
    pub delivery: Option<Delivery>,
    /// The grants that it needs, including those from `describe`.
    pub needs: Vec<String>,
    /// Reasons to refuse its settings, from a plugin that lists them instead of failing.
    #[serde(rename = "mistakes")]
    pub refusals: Vec<String>,
    /// The names of watches that its settings refer to, and that the operator must add.
    pub expects: Vec<String>,
    /// It keeps nothing between calls.
    pub stateless: bool,
    /// Every object is delivered again when a pipeline goes on from an earlier one.
    pub reconciles: bool,
    /// Its reads are tracked, though it may not reconcile.
    #[serde(rename = "tracksReads")]
    pub tracks_reads: bool,
    /// It sends each event under one of its `http` or `nats` grants, and each of those may have an instance of its own.
    pub routes: bool,
    pub batch: Option<NonZeroUsize>,
    /// Its gauges are its output, so a run that does not serve them prints them.
    #[serde(rename = "printsGauges")]
    pub prints_gauges: bool,
    /// The exact grants that it asks for, including those from `describe`.
    #[serde(rename = "allow")]
    pub asked: Asked,
    /// From `describe`.
    #[serde(skip)]
    pub custom_kinds: Vec<CustomKind>,
}

impl InitAnswer {
    pub fn has_need(&self, need: &str) -> bool {
        self.needs.iter().any(|other| other == need)
    }

    /// Adds what holds whatever the plugin's settings.
    pub fn with(mut self, description: &Description) -> Self {
        self.needs.extend(description.needs.iter().cloned());
        self.custom_kinds.clone_from(&description.crds.kinds);
        self.asking(&description.allow)
    }

    /// Adds to the grants that it asks for.
    pub fn asking(mut self, more: &Asked) -> Self {
        self.asked.add(more);
        self.needs.extend(self.asked.needs());
        self.needs.sort();
        self.needs.dedup();
        self
    }
}

/// The `context` of `init` and `handle`. Plugins tell their own objects by the name in it, so that is the label.
pub fn context(grantee: &Grantee, namespace: &str, allow: &Allow) -> String {
    let grants = allow.context(grantee);
    json!({ "pipeline": grantee.label(), "namespace": namespace, "grants": grants }).to_string()
}

/// Asks `init` again, with the watches that the plugin is shown and their fields for it, so that it can
/// refuse settings that do not fit them. Returns the launch that tells each instance the same, and the
/// grants that it now asks for.
pub fn confirm<'a>(
    launch: &Launch,
    usage: &PluginUse,
    source: &PluginSource,
    watches: impl Iterator<Item = (&'a PlannedWatch, &'a Fields)>,
) -> Result<(Launch, Asked), Diagnostic> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(default)]
        allow: Asked,
    }
    let entry = |(watch, fields): (&PlannedWatch, &Fields)| {
        let namespaces = match &watch.namespaces {
            Namespaces::All => None,
            Namespaces::Only(names) => Some(names),
        };
        json!({
            "name": watch.name,
            "apiVersion": watch.resource.api_version,
            "kind": watch.resource.kind,
            "namespaced": watch.resource.namespaced,
            "namespaces": namespaces,
            "lookup": watch.lookup,
            "applied": watch.applied,
            "fields": fields.to_keys(),
        })
    };
    let mut context: Value = serde_json::from_str(&launch.context).expect("the host has made it");
    context["watches"] = watches.map(entry).collect();
    let launch = Launch {
        init_context: context.to_string(),
        ..launch.clone()
    };
    let subject = Subject { usage, source };
    let answer = Probe::new(&launch.plugin, &launch.budget)
        .and_then(|mut probe| probe.init(&launch.config, &launch.init_context))
        .map_err(|trap| subject.trapped("`init`", trap))?
        .map_err(|why| subject.refuses(why))?;
    let Answer { allow } = subject.parse("init", &answer)?;
    Ok((launch, allow))
}

/// A plugin that has been loaded and described, and that may be asked `init` next.
pub struct Inspection<'a> {
    subject: Subject<'a>,
    budget: Budget,
    probe: Probe,
    pub plugin: Arc<Plugin>,
    pub description: Description,
}

/// The plugin, as errors name it and point at it.
struct Subject<'a> {
    usage: &'a PluginUse,
    source: &'a PluginSource,
}

impl Subject<'_> {
    fn trapped(&self, during: &str, Trap(why): Trap) -> Diagnostic {
        let message = format!("the plugin {} failed in {during}: {why}", self.source);
        self.usage.origin.error(message)
    }

    fn refuses(&self, why: impl Display) -> Diagnostic {
        let why = why.to_string();
        let setting = self.usage.settings.named_by(why.trim_start_matches('`'));
        setting.error(format!(
            "the plugin {} refuses its config: {why}",
            self.source
        ))
    }

    fn parse<T: DeserializeOwned>(&self, export: &str, json: &str) -> Result<T, Diagnostic> {
        serde_json::from_str(json).map_err(|error| {
            let message = format!(
                "the plugin {} gave a bad answer to `{export}`: {error}",
                self.source
            );
            self.usage.origin.error(message)
        })
    }
}

impl<'a> Inspection<'a> {
    /// Blocks while it compiles.
    pub fn begin(
        loader: &Arc<Loader>,
        usage: &'a PluginUse,
        source: &'a PluginSource,
        pulls: &Pulls,
        budget: Budget,
    ) -> Result<Self, Diagnostics> {
        let subject = Subject { usage, source };
        let plugin = loader
            .load(source, pulls)
            .map_err(|why| usage.origin.error(why))?;
        let mut probe =
            Probe::new(&plugin, &budget).map_err(|trap| subject.trapped("its start", trap))?;
        let answer = probe
            .describe()
            .map_err(|trap| subject.trapped("`describe`", trap))?;
        Ok(Self {
            description: subject.parse("describe", &answer)?,
            subject,
            budget,
            probe,
            plugin,
        })
    }

    /// For a plugin that is looked at alone, with the default limits. Blocks while it pulls and compiles.
    pub fn of_handler(
        loader: &Arc<Loader>,
        definition: &'a Definition,
    ) -> Result<Self, Diagnostics> {
        let pulls = definition.pull_blocking(loader)?;
        let (usage, source) = (&definition.spec.handler, &definition.handler);
        Self::begin(loader, usage, source, &pulls, Limits::default().into())
    }

    /// Checks the settings against the plugin's schema, and gives them to its `init`.
    pub fn init(&mut self, context: &str) -> Result<(Launch, InitAnswer), Diagnostics> {
        let settings = &self.subject.usage.settings;
        let config = conform::settings(settings, &self.description.config)?.to_string();
        let answer = self
            .probe
            .init(&config, context)
            .map_err(|trap| self.subject.trapped("`init`", trap))?
            .map_err(|why| self.subject.refuses(why))?;
        let answer: InitAnswer = self.subject.parse("init", &answer)?;
        let mut errors = Diagnostics::default();
        for why in answer.refusals.iter().take(MOST_REFUSALS) {
            errors.push(self.subject.refuses(why));
        }
        errors.into_result(())?;
        let launch = Launch {
            plugin: self.plugin.clone(),
            budget: self.budget.clone(),
            first_memory: self.probe.memory(),
            secrets: Vec::new(),
            seeds: None,
            config,
            init_context: context.to_owned(),
            context: context.to_owned(),
        };
        Ok((launch, answer.with(&self.description)))
    }
}
