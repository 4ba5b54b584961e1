//! One pipeline of a configuration: its [`Spec`], or the errors that stand in the way.

use super::checker::Checker;
use super::{PipelineConfig, Place, PluginUse, Scope, Spec};
use crate::base::diagnostic::Diagnostics;
use crate::engine::RunMode;
use crate::grant::{Allow, DefinedIn};

/// One pipeline of a configuration, with what is known of it even if it has errors.
pub struct PipelineEntry {
    pub spec: Result<Spec, Diagnostics>,
    pub defined_in: DefinedIn,
    /// A withdrawn grant goes at once, even if the new version cannot run.
    pub allow: Allow,
    /// The handler and the filters, so that a missing one is reported with the other errors.
    pub plugins: Vec<PluginUse>,
}

impl PipelineEntry {
    pub(super) fn unreadable(errors: Diagnostics, allow: Allow, defined_in: DefinedIn) -> Self {
        Self {
            spec: Err(errors),
            defined_in,
            allow,
            plugins: Vec::new(),
        }
    }

    /// Checks `config`, whose `allow` must be anchored already.
    pub(super) fn new(
        name: &str,
        mut config: PipelineConfig,
        place: &Place<'_>,
        mode: RunMode,
    ) -> Self {
        let mut checker = Checker::new(place, mode);
        checker.check_name(name);
        checker.check_dir("allow");
        checker.check_state(&mut config);
        let handler = checker.plugin(&config.plugin, &place.origin);
        let mut filters = Vec::new();
        for (index, filter) in config.filters.iter().enumerate() {
            let origin = place.origin.get("filters").get(index);
            if let Some(filter) = checker.plugin(&filter.plugin, &origin) {
                filters.push(filter);
            }
        }
        checker.check_servers(&config.allow);
        let check = config
            .check
            .as_ref()
            .and_then(|check| checker.check_program(check, &config.allow));
        let reload = config
            .reload
            .as_ref()
            .and_then(|reload| checker.reload(reload, &config.allow));
        checker.check_limits(&config);

        let allow = config.allow.clone();
        let plugins = handler.iter().chain(&filters).cloned().collect();
        let spec = match handler {
            None => Err(checker.errors),
            Some(handler) => checker.errors.into_result(Spec {
                name: name.to_owned(),
                defined_in: place.defined_in,
                tenancy: None,
                config,
                origin: place.origin.clone(),
                handler,
                filters,
                check,
                reload,
                narrowing: Scope::default(),
                inputs: checker.inputs,
                secrets: checker.secrets,
                missing: checker.missing,
            }),
        };
        Self {
            spec,
            defined_in: place.defined_in,
            allow,
            plugins,
        }
    }
}
