//! Finding the manifests in a folder, among the files that kustomize, Helm and other tools keep there.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::Value;
use tracing::warn;

use super::document::Document;
use super::files::{Allowance, located};
use super::{Parsed, documents};
use crate::base::yaml::{self, Node};

const FOLDER_DEPTH: usize = 32;

/// Only files with these extensions are read.
const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "jsonl", "ndjson"];

/// The keys of a kustomization that name manifests, and change nothing in them.
const RESOURCE_KEYS: [&str; 3] = ["resources", "bases", "components"];

/// What is left of a manifest that has lost its first lines.
const BODY_KEYS: [&str; 6] = [
    "spec",
    "status",
    "data",
    "stringData",
    "binaryData",
    "items",
];

/// The files in and below `folder` that may be manifests, in order of name.
pub fn candidates(folder: &Path, allowance: &mut Allowance) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    collect_files(folder, 0, &mut files)?;
    let mut kustomize = Kustomize::default();
    for path in files.iter().filter(|it| stem(it) == "kustomization") {
        let nodes = yaml::decode(allowance.read(path)?).and_then(|text| yaml::parse(&text));
        let nodes = nodes.map_err(|error| located(&error, path))?;
        kustomize.add(path, nodes.first());
    }
    if let Some(path) = &kustomize.first_with_changes {
        warn!(
            file = %path.display(),
            "a kustomization's patches and other changes are not applied; for those, pipe `kubectl kustomize` into `--from -`"
        );
    }
    files.retain(|path| !kustomize.owns(path));
    Ok(files)
}

fn collect_files(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    if depth > FOLDER_DEPTH {
        bail!(
            "{}: folders are nested over the limit of {FOLDER_DEPTH} levels",
            folder.display()
        );
    }
    let mut entries =
        visible_entries(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    if folder.join("Chart.yaml").is_file() {
        entries.retain(|entry| !entry.ends_with("Chart.yaml") && !entry.ends_with("templates"));
    }
    for entry in entries {
        if entry.is_dir() {
            collect_files(&entry, depth + 1, files)?;
        } else if has_input_extension(&entry) {
            files.push(entry);
        }
    }
    Ok(())
}

/// The entries of `folder` that are not hidden, sorted.
fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn has_input_extension(path: &Path) -> bool {
    path.extension()
        .and_then(|extension| extension.to_str())
        .is_some_and(|extension| EXTENSIONS.contains(&extension.to_lowercase().as_str()))
}

fn stem(path: &Path) -> &str {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    stem.unwrap_or_default()
}

/// What a folder's kustomizations say of its files. A patch looks like the object that it is for, and
/// would take its place.
#[derive(Default)]
struct Kustomize {
    /// The kustomizations, their patches, and the other files that they read.
    inputs: BTreeSet<PathBuf>,
    resources: BTreeSet<PathBuf>,
    first_with_changes: Option<PathBuf>,
}

impl Kustomize {
    fn add(&mut self, path: &Path, document: Option<&Node>) {
        let api_version = document.and_then(|it| it.get("apiVersion")?.text());
        // Flux has a kind of that name, which is an object.
        if api_version.is_some_and(|it| !it.starts_with("kustomize.config.k8s.io/")) {
            return;
        }
        self.inputs.extend(path.canonicalize());
        let folder = path.parent().unwrap_or(path);
        for entry in document.into_iter().flat_map(Node::entries) {
            let key = entry.key.as_str();
            if RESOURCE_KEYS.contains(&key) {
                collect_named_files(&entry.value, folder, &mut self.resources);
            } else if !["apiVersion", "kind", "metadata"].contains(&key) {
                collect_named_files(&entry.value, folder, &mut self.inputs);
                self.first_with_changes
                    .get_or_insert_with(|| path.to_owned());
            }
        }
    }

    fn owns(&self, path: &Path) -> bool {
        let is_input =
            |real: PathBuf| self.inputs.contains(&real) && !self.resources.contains(&real);
        !self.inputs.is_empty() && path.canonicalize().is_ok_and(is_input)
    }
}

/// The files that the texts in `node` name, alone or as `KEY=FILE`.
fn collect_named_files(node: &Node, folder: &Path, files: &mut BTreeSet<PathBuf>) {
    if let Some(name) = node.text().and_then(|text| text.rsplit('=').next()) {
        files.extend(folder.join(name).canonicalize());
    }
    let values = node.entries().iter().map(|entry| &entry.value);
    for child in node.items().iter().chain(values) {
        collect_named_files(child, folder, files);
    }
}

/// What a file of a folder is, from the least to the most like a manifest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The settings of some other tool.
    Foreign,
    /// It has no object, but may be what is left of one, or of a command that failed.
    Remnant,
    Manifest,
}

impl Likeness {
    /// `text` is the content of `path`. What cannot be parsed may be a manifest.
    pub fn of_file(path: &Path, text: &str) -> Self {
        let is_values = stem(path).split(['-', '.', '_']).any(|it| it == "values");
        let judge = if is_values { Self::of_values } else { Self::of };
        let mut most = None;
        for document in documents(text) {
            let Ok(document) = document else {
                return Self::Manifest;
            };
            let likeness = if document.value.is_array() {
                Self::of_items(document)
            } else {
                judge(&document.value)
            };
            if likeness == Self::Manifest {
                return likeness;
            }
            most = most.max(Some(likeness));
        }
        most.unwrap_or(if is_values {
            Self::Foreign
        } else {
            Self::Remnant
        })
    }

    /// An array is a list of objects, or something like a JSON patch.
    fn of_items(array: Document<'_>) -> Self {
        let mut items = array.items;
        let may_be_object = |item: Parsed<(_, Value)>| {
            item.map_or(true, |(_, value)| Self::of(&value) == Self::Manifest)
        };
        if items.any(may_be_object) {
            Self::Manifest
        } else {
            Self::Foreign
        }
    }

    /// Helm's values may have any key, such as `kind: DaemonSet`.
    fn of_values(value: &Value) -> Self {
        if value["apiVersion"].is_string() || !value["metadata"]["name"].is_null() {
            Self::Manifest
        } else {
            Self::Foreign
        }
    }

    fn of(value: &Value) -> Self {
        let Some(members) = value.as_object() else {
            return Self::Remnant;
        };
        let has_any = |keys: &[&str]| keys.iter().any(|key| members.contains_key(*key));
        let has_structure =
            members.len() > 1 || members.values().any(|it| it.is_object() || it.is_array());
        if value["apiVersion"].is_string() || has_any(&["kind", "metadata", "object", "informlet"])
        {
            Self::Manifest
        } else if has_any(&BODY_KEYS) || !has_structure {
            Self::Remnant
        } else {
            Self::Foreign
        }
    }
}
