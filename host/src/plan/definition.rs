//! A configuration, together with the plugins that it names as they were when it was read.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::config::{Config, PipelineEntry, PluginRef, PluginUse, RegistryPlugin, Sources, Spec};
use crate::engine::RunMode;
use crate::plugin::registry::{Artifact, RegistryError};
use crate::plugin::{Loader, PluginSource, Pull, PulledContent, Pulls};

/// One version of a pipeline. A running pipeline is replaced when its definition differs.
#[derive(Clone, PartialEq)]
pub struct Definition {
    pub spec: Spec,
    pub handler: PluginSource,
    /// One for each of the spec's filters.
    pub filters: Vec<PluginSource>,
}

pub struct PullFailure {
    pub cause: RegistryError,
    /// It names the plugin, and points at where that is named.
    pub error: Diagnostic,
}

impl From<PullFailure> for Diagnostics {
    fn from(failure: PullFailure) -> Self {
        failure.error.into()
    }
}

impl Definition {
    /// Reads the entry's plugin files. The errors include the entry's own.
    pub fn of(entry: &PipelineEntry) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut sources = Vec::new();
        for usage in &entry.plugins {
            match PluginSource::find(usage) {
                Ok(source) => sources.push(source),
                Err(error) => errors.push(error),
            }
        }
        match errors.collect(entry.spec.clone()) {
            Some(spec) if errors.is_empty() => Ok(Self {
                spec,
                handler: sources.remove(0),
                filters: sources,
            }),
            _ => Err(errors),
        }
    }

    pub fn plugins_in_registries(&self) -> Vec<(&PluginUse, &RegistryPlugin)> {
        let mut found = Vec::new();
        for usage in std::iter::once(&self.spec.handler).chain(&self.spec.filters) {
            if let PluginRef::Registry(plugin) = &usage.plugin {
                found.push((usage, &**plugin));
            }
        }
        found
    }

    /// Tries once to get each of its plugins that is in a registry.
    pub(super) async fn pull(&self, loader: &Loader) -> Result<Pulls, PullFailure> {
        self.pull_by(|plugin| async move {
            let Artifact { pulled, bytes } = loader.pull(plugin).await?;
            let content = PulledContent::Bytes(bytes);
            Ok(Pull { pulled, content })
        })
        .await
    }

    pub(super) async fn pull_by<'a, Pulling: Future<Output = Result<Pull, RegistryError>>>(
        &'a self,
        pull: impl Fn(&'a RegistryPlugin) -> Pulling,
    ) -> Result<Pulls, PullFailure> {
        let mut pulls = Pulls::default();
        for (usage, plugin) in self.plugins_in_registries() {
            let reference = &plugin.reference;
            if pulls.get(reference).is_some() {
                continue;
            }
            let pulled = pull(plugin).await.map_err(|cause| {
                let message = match &cause {
                    RegistryError::Refused(why) => format!("{reference} is refused: {why}"),
                    _ => format!("cannot pull {reference}: {cause}"),
                };
                let error = usage.origin.error(message);
                PullFailure { cause, error }
            })?;
            pulls.0.push(pulled);
        }
        Ok(pulls)
    }

    /// As [`Self::pull`], on a thread that may block.
    pub fn pull_blocking(&self, loader: &Loader) -> Result<Pulls, PullFailure> {
        loader.block_on(self.pull(loader))
    }
}

pub struct Setup {
    pub config: Config,
    /// One for each of the configuration's pipelines, by name.
    pub definitions: BTreeMap<String, Result<Definition, Diagnostics>>,
}

impl Setup {
    /// An error in one pipeline is in its definition; an error here is in the file as a whole.
    pub fn load(sources: &Sources, mode: RunMode) -> Result<Self, Diagnostics> {
        let setup = Self::new(Config::load(sources, mode)?);
        // A bad entry refuses the pipelines that use it, and must not stop the others then. If no
        // pipeline is refused, none uses it, and only the whole file can report it.
        if setup.check().is_ok() {
            setup.config.entry_errors.clone().into_result(())?;
        }
        Ok(setup)
    }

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
            errors.extend(refused.clone());
        }
        errors.into_result(())
    }
}
