//! The flags that say which pipelines are meant: a file, a folder, or one plugin.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use crate::config::conform::typed;
use crate::config::{Config, Diagnostics, Origin, Pipeline, Setting, Sources, Spec};
use crate::yaml::{self, Content, Entry, Node, Position};

#[derive(Clone, Default, clap::Args)]
pub struct Scope {
    /// A kind to watch, as kubectl takes it; it may be repeated
    #[arg(long, value_name = "KIND")]
    pub kind: Vec<String>,
    /// The namespace [default: with --kind the current one, else what the plugin asks for]
    #[arg(short, long, value_name = "NS")]
    pub namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// A label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Settings {
    /// One of the plugin's settings; `a.b=1` nests; it may be repeated
    #[arg(long, value_name = "KEY=YAML")]
    pub set: Vec<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Pipelines")]
pub struct PipelineArgs {
    /// A bundled plugin or a path, to run as one pipeline with no file
    #[arg(conflicts_with_all = ["config", "plugin_dir"])]
    pub plugin: Option<String>,
    /// The configuration file
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["kind", "namespace", "all_namespaces", "selector", "set"])]
    pub config: Option<PathBuf>,
    /// A folder in which each NAME.wasm or NAME.yaml is a pipeline
    #[arg(long, value_name = "DIR", conflicts_with_all = ["kind", "namespace", "all_namespaces", "selector", "set"])]
    pub plugin_dir: Option<PathBuf>,
    /// Where files go: for PLUGIN this folder, for --plugin-dir DIR/NAME [default: stdout for PLUGIN]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub settings: Settings,
    #[arg(skip)]
    pub sends_nothing: bool,
}

fn mapping() -> Node {
    Node {
        at: Position::default(),
        content: Content::Map(Vec::new()),
    }
}

fn insert(node: &mut Node, path: &[&str], value: Node) {
    let Some((key, rest)) = path.split_first() else {
        return *node = value;
    };
    let mut entries = node.entries().to_vec();
    let mut inner = entries
        .extract_if(.., |entry| entry.key == *key)
        .last()
        .map_or_else(mapping, |entry| entry.value);
    insert(&mut inner, rest, value);
    entries.push(Entry {
        key: (*key).to_owned(),
        at: Position::default(),
        value: inner,
    });
    node.content = Content::Map(entries);
}

impl Settings {
    fn to_node(&self) -> anyhow::Result<Node> {
        let mut config = mapping();
        for setting in &self.set {
            let (key, text) = setting
                .split_once('=')
                .ok_or_else(|| anyhow!("--set takes KEY=YAML, and {setting:?} has no ="))?;
            let parsed = yaml::parse(text).map_err(|error| {
                anyhow!(
                    "--set {key}: {}\nhelp: quote it for YAML too, as in --set \"{key}='…'\"",
                    error.message
                )
            })?;
            let value = parsed.into_iter().next().unwrap_or(Node {
                at: Position::default(),
                content: Content::Scalar {
                    text: text.to_owned(),
                    plain: !text.is_empty(),
                },
            });
            insert(&mut config, &key.split('.').collect::<Vec<_>>(), value);
        }
        Ok(config)
    }
}

/// A pipeline with no file behind it. Unless `keys` grants a folder, its files are printed.
pub fn spec(name: &str, keys: Node) -> Result<Spec, Diagnostics> {
    let origin = Origin::new(None, Some(keys));
    let here = Path::new("");
    let spec = Spec::new(
        name,
        typed::<Pipeline>(&origin)?,
        origin.clone(),
        &origin,
        &Setting {
            folder: here,
            grant_folder: here,
            dropped: false,
            sends_nothing: false,
        },
    )?;
    Ok(Spec {
        prints_files: spec.config.allow.dir.is_none(),
        ..spec
    })
}

/// The one-pipeline form. `namespace` is that of a `--kind` with neither `-n` nor `-A`.
pub fn one_pipeline(
    plugin: &str,
    scope: &Scope,
    settings: &Settings,
    namespace: &str,
    allow: &Value,
) -> anyhow::Result<Spec> {
    let namespace = if scope.all_namespaces {
        "*"
    } else {
        scope.namespace.as_deref().unwrap_or(namespace)
    };
    let watch: Vec<_> = scope.kind.iter().flat_map(|kinds| kinds.split(',')).map(|kind| json!({ "kind": kind, "namespaces": [namespace], "labelSelector": scope.selector })).collect();
    let keys = json!({ "plugin": plugin, "watch": watch, "allow": allow });
    let mut keys = yaml::parse(&keys.to_string())
        .map_err(|error| anyhow!(error.message))?
        .pop()
        .unwrap_or_else(mapping);
    insert(&mut keys, &["config"], settings.to_node()?);

    let stem = Path::new(plugin)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let name: String = stem
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || "_.".contains(c) {
                c
            } else {
                '-'
            }
        })
        .take(63)
        .collect();
    let name = Some(name.trim_matches(|c: char| !c.is_ascii_alphanumeric()))
        .filter(|name| !name.is_empty())
        .unwrap_or("plugin");
    let mut spec = spec(name, keys)?;
    spec.all_namespaces = scope.all_namespaces;
    if scope.kind.is_empty() {
        spec.narrowing = (scope.namespace.clone(), scope.selector.clone());
    }
    Ok(spec)
}

impl PipelineArgs {
    pub fn sources(&self) -> Sources {
        Sources {
            file: self.config.clone(),
            plugin_dir: self.plugin_dir.clone(),
            out: self.dir.clone(),
            sends_nothing: self.sends_nothing,
        }
    }

    /// `--kind` means the current namespace on a cluster, as in kubectl, and all of them in a file.
    pub fn load(&self, from_file: bool) -> anyhow::Result<Config> {
        match &self.plugin {
            Some(file) if file.ends_with(".yaml") || file.ends_with(".yml") => {
                bail!("{file} is not a plugin\nhelp: give a configuration file with `-c {file}`")
            }
            Some(plugin) => {
                let allow = json!({ "dir": self.dir.as_ref().map(|dir| dir.to_string_lossy()) });
                Ok(Config::of_one(one_pipeline(
                    plugin,
                    &self.scope,
                    &self.settings,
                    if from_file { "*" } else { "." },
                    &allow,
                )?))
            }
            None if self.config.is_none() && self.plugin_dir.is_none() => {
                bail!(
                    "no pipeline is given\nhelp: name a plugin, as in `informlet run hosts`, or give `-c FILE` or `--plugin-dir DIR`"
                )
            }
            None if self.dir.is_some() && self.plugin_dir.is_none() => bail!(
                "--dir is for PLUGIN and --plugin-dir\nhelp: in a -c file, use `allow: {{ dir: ./out }}`"
            ),
            None => Ok(Config::load(&self.sources())?),
        }
    }
}
