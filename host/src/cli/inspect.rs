//! `plugin list` and `plugin inspect`. Both run plugins with nothing granted.

use serde_json::{Value, json};

use super::pipelines::{Scope, Settings, one_pipeline};
use super::{OutputFormat, print, table};
use crate::config::{Allow, Diagnostics, Limits, Spec};
use crate::plan::{Interview, Services, WantedWatch, Wants, context};
use crate::run::blocking;
use crate::source::builtin;
use crate::text;
use crate::wasm::BUNDLED;

#[derive(clap::Args)]
pub struct InspectArgs {
    /// A bundled plugin or a path
    plugin: String,
    #[command(flatten)]
    settings: Settings,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
}

fn ungranted(plugin: &str, settings: &Settings) -> anyhow::Result<Spec> {
    one_pipeline(plugin, &Scope::default(), settings, ".", &json!({}))
}

pub async fn list(services: Services) -> anyhow::Result<()> {
    blocking(move || {
        let mut rows = vec![["NAME", "WORLD", "SUMMARY"].map(str::to_owned).to_vec()];
        for (name, ..) in BUNDLED {
            let spec = ungranted(name, &Settings::default())?;
            let interview =
                Interview::begin(&services.engine, &spec.handler, Limits::default().into())
                    .map_err(Diagnostics::from)?;
            rows.push(vec![
                (*name).to_owned(),
                interview.plugin.world.to_string(),
                interview.description.summary,
            ]);
        }
        print(table(&rows))
    })
    .await
}

/// The grants that the plugin names, and the one that its watches imply.
pub fn needs(declared: &[String], watches: &[WantedWatch]) -> Vec<String> {
    let mut needs = declared.to_vec();
    let watches_secrets = watches
        .iter()
        .any(|watch| builtin::by_kind(&watch.kind).is_some_and(|resource| resource.is_secret()));
    if watches_secrets && !needs.iter().any(|need| need.starts_with("secrets")) {
        needs.push("secrets".to_owned());
    }
    needs
}

fn settings_table(schema: &Value) -> Vec<Vec<String>> {
    let row = |(name, property): (&String, &Value)| {
        let required = schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&name.as_str().into()));
        let default = property
            .get("default")
            .filter(|default| !default.is_null())
            .map(|default| format!("default {default}"));
        let about = property["description"]
            .as_str()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        vec![
            String::new(),
            name.clone(),
            if required {
                "required".to_owned()
            } else {
                default.unwrap_or_else(|| "optional".to_owned())
            },
            about,
        ]
    };
    schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(row)
        .collect()
}

fn watch_row(watch: &WantedWatch) -> Vec<String> {
    let namespaces = watch
        .namespaces
        .as_ref()
        .filter(|names| !names.is_empty())
        .map(|names| format!(" in {}", names.join(", ")));
    let selectors = [&watch.label_selector, &watch.field_selector]
        .into_iter()
        .flatten()
        .filter(|selector| !selector.is_empty());
    let selectors: String = selectors
        .map(|selector| format!(" with {selector}"))
        .collect();
    let fields = crate::projection::Fields::from_option(watch.fields.as_deref())
        .map_or_else(|why| why, |fields| fields.to_string());
    vec![
        String::new(),
        format!(
            "{}{}{selectors}: {fields}",
            watch.kind,
            namespaces.unwrap_or_default()
        ),
    ]
}

fn describe(args: &InspectArgs, services: &Services) -> anyhow::Result<String> {
    let spec = ungranted(&args.plugin, &args.settings)?;
    let mut interview = Interview::begin(&services.engine, &spec.handler, Limits::default().into())
        .map_err(Diagnostics::from)?;
    // A plugin that needs settings can still be described without them.
    let (wants, unanswered) = match interview.init(&context(
        &spec.name,
        &services.namespace,
        &Allow::default(),
        false,
    )) {
        Ok((_, wants)) => (wants, None),
        Err(errors) if args.settings.set.is_empty() => (
            Wants {
                needs: interview.description.needs.clone(),
                ..Wants::default()
            },
            Some(errors.line()),
        ),
        Err(errors) => return Err(errors.into()),
    };
    let (plugin, about, needs) = (
        &interview.plugin,
        &interview.description,
        needs(&wants.needs, &wants.watches),
    );
    if args.output == OutputFormat::Json {
        let json = json!({
            "name": about.name, "version": about.version, "summary": about.summary, "world": plugin.world, "bytes": plugin.size,
            "sha256": plugin.sha256, "config": about.config, "needs": needs, "watches": wants.watches, "fields": wants.fields,
            "initError": unanswered,
        });
        return Ok(format!("{json:#}\n"));
    }

    let note = |text: &str| vec![vec![String::new(), text.to_owned()]];
    let section = |title: &str, rows: Vec<Vec<String>>, empty: &str| {
        format!(
            "\n{title}\n{}",
            table(&if rows.is_empty() { note(empty) } else { rows })
        )
    };
    let no_watches = match (&unanswered, plugin.world) {
        (Some(why), _) => format!("not known without settings; give them with --set ({why})"),
        (None, crate::wasm::World::Filter) => format!(
            "its pipeline's, cut to: {}",
            wants
                .fields
                .map_or_else(|| "the whole object".to_owned(), |fields| fields.join(", "))
        ),
        (None, _) => "those that the operator gives with `watch` or --kind".to_owned(),
    };
    Ok([
        format!(
            "{} {}: {}\n",
            text::message(&about.name),
            text::message(&about.version),
            text::message(&about.summary)
        ),
        format!(
            "a {}, {} bytes, sha256 {}\n",
            plugin.world, plugin.size, plugin.sha256
        ),
        section("Settings", settings_table(&about.config), "none"),
        section(
            "Watches",
            wants.watches.iter().map(watch_row).collect(),
            &no_watches,
        ),
        section(
            "Needs granted, under `allow`",
            needs.iter().flat_map(|need| note(need)).collect(),
            "nothing",
        ),
    ]
    .concat())
}

pub async fn inspect(args: InspectArgs, services: Services) -> anyhow::Result<()> {
    print(blocking(move || describe(&args, &services)).await?)
}
