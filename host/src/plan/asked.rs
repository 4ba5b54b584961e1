//! Asks a plugin what it is and what it wants, in a sandbox with no effects.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Allow, Delivery, Diagnostic, Diagnostics, PluginUse, conform};
use crate::pipeline::Trap;
use crate::wasm::{Budget, Engine, Launch, Plugin, Probe};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub summary: String,
    #[serde(default)]
    pub config: Value,
    #[serde(default)]
    pub needs: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WantedWatch {
    pub kind: String,
    pub api_version: Option<String>,
    pub name: Option<String>,
    pub namespaces: Option<Vec<String>>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub fields: Option<Vec<String>>,
}

/// The answer of `init`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wants {
    pub watches: Vec<WantedWatch>,
    pub fields: Option<Vec<String>>,
    pub delivery: Option<Delivery>,
    pub needs: Vec<String>,
}

/// The `context` of `init` and `handle`.
pub fn context(pipeline: &str, namespace: &str, allow: &Allow, has_files: bool) -> String {
    let http: Vec<_> = allow.http.keys().collect();
    let grants = json!({ "dir": has_files, "xds": allow.xds, "http": http, "apply": !allow.apply.is_empty(), "secrets": allow.secrets });
    json!({ "pipeline": pipeline, "namespace": namespace, "grants": grants }).to_string()
}

pub struct Interview<'a> {
    usage: &'a PluginUse,
    budget: Budget,
    probe: Probe,
    pub plugin: Arc<Plugin>,
    pub description: Description,
}

fn trapped(usage: &PluginUse, during: &str) -> impl Fn(Trap) -> Diagnostic {
    move |Trap(why)| {
        usage.origin.error(format!(
            "the plugin {} failed in {during}: {why}",
            usage.source
        ))
    }
}

fn parse<T: DeserializeOwned>(
    usage: &PluginUse,
    export: &str,
    json: &str,
) -> Result<T, Diagnostic> {
    serde_json::from_str(json).map_err(|error| {
        usage.origin.error(format!(
            "the plugin {} gave a bad answer to `{export}`: {error}",
            usage.source
        ))
    })
}

impl<'a> Interview<'a> {
    /// Blocks while it compiles.
    pub fn begin(
        engine: &Arc<Engine>,
        usage: &'a PluginUse,
        budget: Budget,
    ) -> Result<Self, Diagnostic> {
        let plugin = engine
            .load(&usage.source)
            .map_err(|why| usage.origin.error(why))?;
        let mut probe = Probe::new(&plugin, budget).map_err(trapped(usage, "its start"))?;
        let description = parse(
            usage,
            "describe",
            &probe.describe().map_err(trapped(usage, "`describe`"))?,
        )?;
        Ok(Self {
            usage,
            budget,
            probe,
            plugin,
            description,
        })
    }

    pub fn init(&mut self, context: &str) -> Result<(Launch, Wants), Diagnostics> {
        let usage = self.usage;
        let config = conform::settings(&usage.settings, &self.description.config)?.to_string();
        let answer = self
            .probe
            .init(&config, context)
            .map_err(trapped(usage, "`init`"))?;
        let answer = answer.map_err(|why| {
            usage.settings.error(format!(
                "the plugin {} refuses its config: {why}",
                usage.source
            ))
        })?;
        let mut wants: Wants = parse(usage, "init", &answer)?;
        wants.needs.extend(self.description.needs.iter().cloned());
        wants.needs.sort();
        wants.needs.dedup();
        Ok((
            Launch {
                plugin: self.plugin.clone(),
                budget: self.budget,
                config,
                context: context.to_owned(),
            },
            wants,
        ))
    }
}
