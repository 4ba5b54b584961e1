//! `plugin list` and `plugin inspect`. Both run plugins with nothing granted.

use std::sync::Arc;

use serde_json::{Value, json};

use super::pipelines::SettingArgs;
use super::print::{OutputFormat, print, print_documents, table};
use crate::base::task::blocking;
use crate::base::text;
use crate::config::OnePipeline;
use crate::engine::RunMode;
use crate::grant::{Allow, DefinedIn, Grantee};
use crate::model::{DEFAULT_NAMESPACE, Fields, builtin};
use crate::plan::{Definition, Description, InitAnswer, Inspection, WantedWatch, context, propose};
use crate::plugin::{Loader, Plugin, World, bundled_names};

#[derive(clap::Args)]
pub struct InspectArgs {
    /// The plugin: a bundled name, a path or oci://REF
    plugin: String,
    #[command(flatten)]
    settings: SettingArgs,
    /// Print text for people, or JSON for scripts
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    /// Print only the plugin's CustomResourceDefinitions, for kubectl apply
    #[arg(long, conflicts_with_all = ["output", "pipeline"])]
    crds: bool,
    /// Print only a configuration file that runs the plugin with the grants that it needs
    #[arg(long, conflicts_with = "output")]
    pipeline: bool,
}

/// All that a plugin says of itself.
struct Findings {
    plugin: Arc<Plugin>,
    description: Description,
    answer: InitAnswer,
    /// Why `init` gave no answer. A plugin that needs settings can still be described without them.
    init_error: Option<String>,
    /// A configuration that runs it, or why there is none.
    proposal: Result<String, String>,
}

fn definition(plugin: &str, settings: &[String]) -> anyhow::Result<Definition> {
    let pipeline = OnePipeline {
        plugin: plugin.to_owned(),
        settings: settings.to_vec(),
        ..OnePipeline::default()
    };
    Ok(Definition::of(&pipeline.entry(&json!({}), RunMode::PLAN)?)?)
}

fn begin<'a>(loader: &Arc<Loader>, definition: &'a Definition) -> anyhow::Result<Inspection<'a>> {
    Ok(Inspection::of_handler(loader, definition)?)
}

pub async fn list(loader: Arc<Loader>) -> anyhow::Result<()> {
    blocking(move || {
        let mut rows = vec![["NAME", "WORLD", "SUMMARY"].map(str::to_owned).to_vec()];
        for name in bundled_names() {
            let definition = definition(name, &[])?;
            let inspection = begin(&loader, &definition)?;
            let world = inspection.plugin.world.to_string();
            rows.push(vec![name.to_owned(), world, inspection.description.summary]);
        }
        print(table(&rows))
    })
    .await
}

pub async fn inspect(args: InspectArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let (output, only_crds, only_pipeline) = (args.output, args.crds, args.pipeline);
    let findings = blocking(move || Findings::of(&args, &loader)).await?;
    match output {
        _ if only_crds => findings.print_crds(),
        _ if only_pipeline => print(findings.proposal.map_err(anyhow::Error::msg)?),
        OutputFormat::Json => print(text::document(&format!("{:#}\n", findings.to_json()))),
        OutputFormat::Text => print(findings.to_text()),
    }
}

impl Findings {
    fn of(args: &InspectArgs, loader: &Arc<Loader>) -> anyhow::Result<Self> {
        let definition = definition(&args.plugin, &args.settings.set)?;
        let mut inspection = begin(loader, &definition)?;
        // `DefinedIn::Flags` would grant it files on stdout.
        let grantee = Grantee {
            pipeline: definition.spec.name.clone(),
            defined_in: DefinedIn::ConfigFile,
            tenant: None,
        };
        let mut answer = InitAnswer::default().with(&inspection.description);
        let mut init_error = None;
        match inspection.init(&context(&grantee, DEFAULT_NAMESPACE, &Allow::default())) {
            Ok((_, answered)) => answer = answered,
            Err(errors) if args.settings.set.is_empty() => init_error = Some(errors.line()),
            Err(errors) => return Err(errors.into()),
        }
        if answer.needs.iter().any(|need| need.contains("://")) {
            anyhow::bail!("a setting gives a URL where the name of a grant is expected");
        }
        let proposal = match (&init_error, inspection.plugin.world) {
            (Some(why), _) => Err(needs_settings(why)),
            (None, World::Filter) => Err("a filter goes under a pipeline's `filters`".to_owned()),
            (None, World::Handler) => {
                propose(&args.plugin, &definition, &answer).map_err(|errors| errors.line())
            }
        };
        Ok(Self {
            plugin: inspection.plugin,
            description: inspection.description,
            answer,
            init_error,
            proposal,
        })
    }

    fn print_crds(&self) -> anyhow::Result<()> {
        let manifests = &self.description.crds.manifests;
        anyhow::ensure!(
            !manifests.is_empty(),
            "the plugin has no CustomResourceDefinition"
        );
        print_documents(manifests)
    }

    /// The sections that only some plugins have.
    fn how_to_run(&self) -> String {
        let mut sections = String::new();
        let manifests = self.description.crds.manifests.iter();
        let names = manifests.filter_map(|it| it["metadata"]["name"].as_str());
        let names = Vec::from_iter(names.map(|name| vec![name.to_owned()]));
        if !names.is_empty() {
            sections += &section("Custom kinds (--crds prints their definitions)", names, "");
        }
        if let Ok(file) = &self.proposal {
            let lines = file.lines().map(|line| vec![line.to_owned()]);
            let title = "To run it (--pipeline prints only this; fill in what is in capitals)";
            sections += &section(title, lines.collect(), "");
        }
        sections
    }

    /// The grants that the plugin names, and those that its watches imply.
    fn needs(&self) -> Vec<String> {
        let mut needs = self.answer.needs.clone();
        let is_of_secrets = |watch: &WantedWatch| {
            builtin::by_kind(&watch.kind).is_some_and(|resource| resource.is_secret())
        };
        let names_secrets = needs.iter().any(|need| need.starts_with("secrets"));
        if self.answer.watches.iter().any(is_of_secrets) && !names_secrets {
            needs.push("secrets".to_owned());
        }
        let has_finalizer = self.answer.watches.iter().any(|it| it.finalizer.is_some());
        if has_finalizer && !needs.iter().any(|need| need == "finalize") {
            needs.push("finalize".to_owned());
        }
        needs
    }

    /// How it asks to be called, as rows.
    fn calls(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        if self.answer.stateless {
            rows.push("stateless: it may run as several instances (`concurrency`)".to_owned());
        }
        if self.answer.reconciles {
            rows.push("reconciles: it is given every object again after a replacement".to_owned());
        } else if self.answer.tracks_reads {
            rows.push(
                "tracks reads: it is given an object again when what it read for it changes"
                    .to_owned(),
            );
        }
        if self.answer.applied.is_some() {
            rows.push("it is also shown the objects that it has applied".to_owned());
        }
        if self.answer.routes {
            rows.push(
                "routes: each `http` or `nats` grant gets a queue and an instance".to_owned(),
            );
        }
        if let Some(size) = self.answer.batch {
            rows.push(format!("up to {size} events in a call"));
        }
        rows.into_iter().map(|row| vec![row]).collect()
    }

    fn to_json(&self) -> Value {
        json!({
            "name": self.description.name,
            "version": self.description.version,
            "summary": self.description.summary,
            "world": self.plugin.world,
            "bytes": self.plugin.size,
            "sha256": self.plugin.digest.to_string(),
            "config": self.description.config,
            "needs": self.needs(),
            "watches": self.answer.watches,
            "fields": self.answer.fields,
            "stateless": self.answer.stateless,
            "reconciles": self.answer.reconciles,
            "tracksReads": self.answer.tracks_reads || self.answer.reconciles,
            "applied": self.answer.applied.is_some(),
            "routes": self.answer.routes,
            "batch": self.answer.batch,
            "crds": self.description.crds.manifests,
            "pipeline": self.proposal.as_ref().ok(),
            "initError": self.init_error,
        })
    }

    fn to_text(&self) -> String {
        let Self {
            plugin,
            description,
            ..
        } = self;
        let title =
            text::message(format!("{} {}", description.name, description.version).trim_end());
        let summary = text::message(&description.summary);
        let watches = self
            .answer
            .watches
            .iter()
            .map(|watch| vec![describe_watch(watch)]);
        let needs = self.needs().into_iter().map(|need| vec![need]);
        [
            format!("{title}: {summary}\n"),
            format!(
                "a {}, {} bytes, sha256 {}\n",
                plugin.world, plugin.size, plugin.digest
            ),
            section("Settings", setting_rows(&description.config), "none"),
            section("Watches", watches.collect(), &self.why_no_watches()),
            section("Calls", self.calls(), "one at a time"),
            section("Needs granted, under `allow`", needs.collect(), "nothing"),
            self.how_to_run(),
        ]
        .concat()
    }

    fn why_no_watches(&self) -> String {
        if let Some(why) = &self.init_error {
            return needs_settings(why);
        }
        match (self.plugin.world, &self.answer.fields) {
            (World::Handler, _) => {
                "those that the operator gives with `watch` or --kind".to_owned()
            }
            (World::Filter, Some(fields)) => {
                format!("its pipeline's, cut to: {}", fields.join(", "))
            }
            (World::Filter, None) => "its pipeline's, cut to: the whole object".to_owned(),
        }
    }
}

fn needs_settings(why: &str) -> String {
    format!("not known without settings; give them with --set ({why})")
}

/// A title over indented rows, or over `if_empty`.
fn section(title: &str, mut rows: Vec<Vec<String>>, if_empty: &str) -> String {
    if rows.is_empty() {
        rows.push(vec![if_empty.to_owned()]);
    }
    // An empty first column makes the indent.
    for row in &mut rows {
        row.insert(0, String::new());
    }
    format!("\n{title}\n{}", table(&rows))
}

/// The name, the default and the description of each setting in a plugin's JSON Schema.
fn setting_rows(schema: &Value) -> Vec<Vec<String>> {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let mut rows = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let default = if required.iter().any(|required| required == name) {
            "required".to_owned()
        } else if property["default"].is_null() {
            "optional".to_owned()
        } else {
            format!("default {}", property["default"])
        };
        let words = property["description"]
            .as_str()
            .unwrap_or_default()
            .split_whitespace();
        rows.push(vec![name.clone(), default, Vec::from_iter(words).join(" ")]);
    }
    rows
}

fn describe_watch(watch: &WantedWatch) -> String {
    let mut line = watch.kind.clone();
    if let Some(namespaces) = watch.namespaces.as_ref().filter(|names| !names.is_empty()) {
        line += &format!(" in {}", namespaces.join(", "));
    }
    if let Some(selector) = &watch.namespace_selector {
        line += &format!(" (in namespaces with {selector})");
    }
    for selector in [&watch.label_selector, &watch.field_selector]
        .into_iter()
        .flatten()
    {
        if !selector.is_empty() {
            line += &format!(" with {selector}");
        }
    }
    if watch.optional {
        line += " (optional)";
    }
    if watch.lookup {
        line += " (lookup)";
    }
    if let Some(finalizer) = &watch.finalizer {
        line += &format!(" (finalizer {finalizer})");
    }
    if let Some(owner) = &watch.owner {
        line += &format!(" (owned by {owner})");
    }
    match Fields::from_option(watch.fields.as_deref()) {
        Ok(fields) => format!("{line}: {fields}"),
        Err(why) => format!("{line}: {why}"),
    }
}
