//! One pipeline with no file behind it, as in `informlet run PLUGIN`.

use std::path::Path;

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use super::conform::{is_ambiguous, typed};
use super::{OCI_SCHEME, PipelineConfig, PipelineEntry, Place, Reference, Registries, Scope};
use crate::base::diagnostic::Origin;
use crate::base::yaml::{self, Content, Node, Position};
use crate::engine::RunMode;
use crate::grant::{Allow, DefinedIn};

#[derive(Clone, Default)]
pub struct OnePipeline {
    /// A bundled plugin's name, a path, or a reference.
    pub plugin: String,
    pub scope: Scope,
    /// Each `--set KEY=YAML`.
    pub settings: Vec<String>,
    /// `--state`: a folder, `cluster` or `none`.
    pub state: Option<String>,
}

fn node(content: Content) -> Node {
    Node {
        at: Position::default(),
        content,
    }
}

fn empty_mapping() -> Node {
    node(Content::Map(Vec::new()))
}

fn json_to_node(value: &Value) -> anyhow::Result<Node> {
    let mut documents = yaml::parse(&value.to_string()).map_err(|error| anyhow!(error.message))?;
    Ok(documents.pop().unwrap_or_else(empty_mapping))
}

/// JSON keeps no spelling, so a scalar such as `1.10` or `NO` becomes text.
fn spelt_as_typed(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { text, .. } if !node.is_null() && is_ambiguous(text, &node.to_value()) => {
            text.as_str().into()
        }
        Content::Scalar { .. } => node.to_value(),
        Content::List(items) => items.iter().map(spelt_as_typed).collect(),
        Content::Map(entries) => {
            let pair = |it: &yaml::Entry| (it.key.clone(), spelt_as_typed(&it.value));
            entries.iter().map(pair).collect()
        }
    }
}

/// Sets the value at `path`, making mappings on the way.
fn set(target: &mut Node, path: &[&str], value: Node) {
    let Some((key, rest)) = path.split_first() else {
        *target = value;
        return;
    };
    let mut inner = target.get(key).cloned().unwrap_or_else(empty_mapping);
    set(&mut inner, rest, value);
    let mut entries = target.entries().to_vec();
    entries.retain(|entry| entry.key != *key);
    entries.push(yaml::Entry {
        key: (*key).to_owned(),
        at: Position::default(),
        value: inner,
    });
    target.content = Content::Map(entries);
}

impl PipelineEntry {
    /// A pipeline from the keys that it would have in a file. Unless they grant a folder, its files
    /// are printed.
    pub fn from_keys(name: &str, keys: Node, mode: RunMode) -> Self {
        let origin = Origin::new(None, Some(keys));
        let place = Place {
            defined_in: DefinedIn::Flags,
            origin: origin.clone(),
            folder: Path::new(""),
            grant_origin: origin.clone(),
            grant_folder: Path::new(""),
            registries: &Registries::default(),
        };
        match typed::<PipelineConfig>(&origin) {
            Ok(pipeline) => Self::new(name, pipeline, &place, mode),
            Err(errors) => Self::unreadable(errors, Allow::default(), DefinedIn::Flags),
        }
    }

    /// As [`PipelineEntry::from_keys`], with the keys as JSON.
    pub fn from_json(name: &str, keys: &Value, mode: RunMode) -> anyhow::Result<Self> {
        Ok(Self::from_keys(name, json_to_node(keys)?, mode))
    }
}

impl OnePipeline {
    /// The plugin's file name or repository, made into a valid name for a pipeline.
    pub fn name(&self) -> String {
        let path = match self.plugin.strip_prefix(OCI_SCHEME) {
            Some(name) => Reference::parse(name)
                .map(|it| it.repository)
                .unwrap_or_default(),
            None => self.plugin.clone(),
        };
        let stem = Path::new(&path).file_stem().unwrap_or_default();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.".contains(c);
        let mut name = stem.to_string_lossy().replace(|c| !is_allowed(c), "-");
        name.truncate(63);
        match name.trim_matches(|c: char| !c.is_ascii_alphanumeric()) {
            "" => "plugin".to_owned(),
            name => name.to_owned(),
        }
    }

    /// `allow` has the grants, as they would be written in a file.
    pub fn entry(&self, allow: &Value, mode: RunMode) -> anyhow::Result<PipelineEntry> {
        let mut keys =
            json!({ "plugin": self.plugin, "watch": self.watches(mode), "allow": allow });
        match self.state.as_deref() {
            Some(word @ ("cluster" | "none")) => keys["state"] = word.into(),
            Some(dir) => keys["state"] = json!({ "dir": dir }),
            None => {}
        }
        let mut keys = json_to_node(&keys)?;
        set(&mut keys, &["config"], self.settings_node()?);

        let mut entry = PipelineEntry::from_keys(&self.name(), keys, mode);
        if let Ok(spec) = &mut entry.spec {
            // With `--kind`, `-n` and `-l` are for those kinds, and are in their `watch` entries.
            if self.scope.kinds.is_empty() {
                spec.narrowing = self.scope.clone();
            }
            spec.narrowing.all_namespaces = self.scope.all_namespaces;
        }
        Ok(entry)
    }

    /// The `spec` of a Pipeline object, with the keys in the YAML `more` too. It has no state and no namespaces.
    pub fn object_spec(&self, more: Option<&str>) -> anyhow::Result<Value> {
        let mut documents = yaml::parse(more.unwrap_or("{}"))
            .map_err(|error| anyhow!("--spec: {}", error.message))?;
        let mut spec = documents.pop().map_or(json!({}), |it| spelt_as_typed(&it));
        ensure!(
            spec.is_object() && documents.is_empty(),
            "--spec takes one mapping, as in {{resync: 1h}}"
        );
        let mut flags = json!({ "plugin": self.plugin });
        if !self.settings.is_empty() {
            flags["config"] = spelt_as_typed(&self.settings_node()?);
        }
        if !self.scope.kinds.is_empty() {
            let kinds = self.scope.kinds.iter();
            flags["watch"] = kinds.map(|kind| json!({ "kind": kind })).collect();
        }
        for (key, value) in flags.as_object().into_iter().flatten() {
            ensure!(
                spec[key].is_null(),
                "--spec has `{key}`, which the command line gives too; leave one out"
            );
            spec[key] = value.clone();
        }
        Ok(spec)
    }

    /// A `watch` entry for each `--kind`.
    fn watches(&self, mode: RunMode) -> Vec<Value> {
        let scope = &self.scope;
        // With neither -n nor -A, a kind means the current namespace on a cluster, as in kubectl,
        // and all of them in a file.
        let namespace = match &scope.namespace {
            Some(namespace) => namespace,
            None if scope.all_namespaces || mode.reads_files() => "*",
            None => ".",
        };
        let watch = |kind| json!({ "kind": kind, "namespaces": [namespace], "labelSelector": scope.selector });
        scope.kinds.iter().map(watch).collect()
    }

    fn settings_node(&self) -> anyhow::Result<Node> {
        let mut settings = empty_mapping();
        for setting in &self.settings {
            let (key, text) = setting
                .split_once('=')
                .ok_or_else(|| anyhow!("--set takes KEY=YAML, and {setting:?} has no ="))?;
            let documents = yaml::parse(text).map_err(|error| {
                anyhow!(
                    "--set {key}: {}\nhelp: quote it for YAML too, as in --set \"{key}='…'\"",
                    error.message
                )
            })?;
            // There is no document for `null`, a comment or nothing at all. The last is the empty string.
            let value = documents.into_iter().next().unwrap_or_else(|| {
                node(Content::Scalar {
                    text: text.to_owned(),
                    plain: !text.is_empty(),
                })
            });
            set(&mut settings, &Vec::from_iter(key.split('.')), value);
        }
        Ok(settings)
    }
}
