//! A configuration, together with the plugins that it names as they were when it was read.

use std::collections::BTreeMap;

use crate::base::diagnostic::Diagnostics;
use crate::config::{Config, Entry, Spec};
use crate::plugin::PluginSource;

/// One version of a pipeline. A running pipeline is replaced when its definition differs.
#[derive(Clone, PartialEq)]
pub struct Definition {
    pub spec: Spec,
    pub handler: PluginSource,
    /// One for each of the spec's filters.
    pub filters: Vec<PluginSource>,
}

impl Definition {
    /// Reads the entry's plugin files. The errors include the entry's own.
    pub fn of(entry: &Entry) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut sources = Vec::new();
        for usage in &entry.plugins {
            sources.extend(errors.take(PluginSource::find(usage)));
        }
        match errors.take(entry.spec.clone()) {
            Some(spec) if errors.0.is_empty() => Ok(Self {
                spec,
                handler: sources.remove(0),
                filters: sources,
            }),
            _ => Err(errors),
        }
    }
}

pub struct Setup {
    pub config: Config,
    /// One for each of the configuration's pipelines, by name.
    pub definitions: BTreeMap<String, Result<Definition, Diagnostics>>,
}

impl Setup {
    /// Blocks while it reads the plugin files.
    pub fn new(config: Config) -> Self {
        let entries = config.pipelines.iter();
        Self {
            definitions: entries
                .map(|(name, entry)| (name.clone(), Definition::of(entry)))
                .collect(),
            config,
        }
    }

    /// Fails with the errors of all its pipelines, if there are any.
    pub fn check(&self) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        for refused in self
            .definitions
            .values()
            .filter_map(|result| result.as_ref().err())
        {
            errors.0.extend(refused.0.iter().cloned());
        }
        errors.or(())
    }
}
