//! `validate`: loads and plans with no cluster.

use std::sync::Arc;

use super::pipelines::PipelineArgs;
use super::print;
use crate::base::diagnostic::Diagnostics;
use crate::base::task::blocking;
use crate::base::text;
use crate::config::{PipelineEntry, Tenants};
use crate::engine::{Extent, RunMode};
use crate::grant::STAND_IN;
use crate::model::DEFAULT_NAMESPACE;
use crate::plan::{Definition, Plan, Planner, Setup};
use crate::plugin::registry::RegistryError;
use crate::plugin::{Loader, PluginSource};

#[derive(clap::Args)]
pub struct ValidateArgs {
    /// Skip the variables, files, plugins and registries that this machine lacks, and list them
    #[arg(long)]
    skip_missing: bool,
    #[command(flatten)]
    pipelines: PipelineArgs,
}

fn describe(plan: &Plan) -> String {
    let mut watches = Vec::new();
    for (watch, cache) in plan.watches.iter().zip(&plan.caches) {
        let lookup = if watch.lookup { " (lookup)" } else { "" };
        let selector = cache.namespaces.as_ref().map_or(String::new(), |feed| {
            format!(
                ", where the namespace has {}",
                feed.selectors.label_selector()
            )
        });
        watches.extend(
            cache
                .feeds
                .iter()
                .map(|feed| format!("{feed}{selector}{lookup}")),
        );
    }
    format!("ok; watches {}; {}", watches.join("; "), plan.placement)
}

fn describe_tenants(tenants: &Tenants) -> String {
    let namespaces = match tenants.namespace_selector.as_str() {
        "*" => "all other namespaces".to_owned(),
        labels => format!("the namespaces with {}", text::line(labels)),
    };
    let urls = match tenants.urls.len() {
        0 => "no URL is".to_owned(),
        1 => "1 URL is".to_owned(),
        count => format!("{count} URLs are"),
    };
    format!("tenants: ok; runs the Pipelines of {namespaces}; {urls} open to them\n")
}

/// The line for one pipeline. An error that quotes the stand-in for a missing value is due to that.
fn check(definition: Definition, planner: &Planner) -> Result<String, Diagnostics> {
    let (name, missing) = (
        definition.spec.name.clone(),
        definition.spec.missing.clone(),
    );
    let mut line = match planner.plan_offline(definition, |_| None) {
        Ok(plan) => {
            plan.warnings.log_as_warnings(Some(&name));
            describe(&plan)
        }
        Err(mut errors) => {
            errors.retain(|error| missing.is_empty() || !error.message.contains(STAND_IN));
            errors.into_result(())?;
            "checked only in part, since its plugin needs a missing value to start".to_owned()
        }
    };
    if !missing.is_empty() {
        line += &format!("; passed over {}", text::line(&missing.join(", ")));
    }
    Ok(format!("{name}: {line}\n"))
}

/// The plugin files that this machine lacks, if nothing else is wrong with the pipeline.
fn missing_files(entry: &PipelineEntry) -> Option<String> {
    let mut missing = Vec::new();
    for usage in &entry.plugins {
        match usage.file() {
            Some(file) if !file.exists() => missing.push(file.display().to_string()),
            _ if PluginSource::find(usage).is_ok() => {}
            _ => return None,
        }
    }
    entry.spec.is_ok().then(|| missing.join(", "))
}

/// Why a plugin cannot be pulled, if its registry is away or this machine has no login for it.
fn missing_registry(definition: &Definition, loader: &Loader) -> Option<String> {
    let failure = definition.pull_blocking(loader).err()?;
    match failure.cause {
        RegistryError::Away(_) | RegistryError::NoLogin(_) => Some(failure.error.message),
        RegistryError::Refused(_) => None,
    }
}

/// A line for each pipeline, or the errors of them all. It blocks while it compiles.
fn check_all(setup: Setup, planner: &Planner, mode: RunMode) -> Result<Vec<String>, Diagnostics> {
    let planner = planner.for_config(&setup.config);
    let mut errors = Diagnostics::default();
    let mut lines = Vec::new();
    for (name, definition) in setup.definitions {
        let missing = match &definition {
            _ if !mode.skips_missing_values() => None,
            Ok(definition) => missing_registry(definition, &planner.loader),
            Err(_) => missing_files(&setup.config.pipelines[&name]),
        };
        if let Some(missing) = missing {
            let missing = text::line(&missing);
            lines.push(format!(
                "{name}: checked only in part, with no plugin; passed over {missing}\n"
            ));
            continue;
        }
        lines.extend(errors.collect(definition.and_then(|it| check(it, &planner))));
    }
    errors.into_result(())?;
    setup.config.warnings.log_as_warnings(None);
    Ok(lines)
}

pub async fn run(args: ValidateArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let mode = RunMode {
        extent: Extent::Validate {
            skips_missing: args.skip_missing,
        },
        ..RunMode::PLAN
    };
    let setup = args.pipelines.load(mode)?;
    let planner = args.pipelines.planner(loader, mode, DEFAULT_NAMESPACE);
    let tenants = setup.config.tenants.as_ref().map(describe_tenants);
    let mut lines = blocking(move || check_all(setup, &planner, mode)).await?;
    let (count, noun) = match lines.len() {
        1 => (1, "pipeline"),
        count => (count, "pipelines"),
    };
    lines.extend(tenants);
    print(lines.concat() + &format!("the configuration is valid: {count} {noun}\n"))
}
