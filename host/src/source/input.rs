//! Reads `--from`: manifests, kubectl output, API lists, watch streams and recordings.
//!
//! All of it is read and checked before anything is delivered, so a bad file changes no output.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::recording::Header;
use super::{KindRef, Lookup, Resource, builtin};
use crate::cache::Cause;
use crate::yaml::{self, Node, Position};
use crate::{limits, text};

/// One watch event.
#[derive(Clone, Debug)]
pub struct InputEvent {
    pub object: Arc<Value>,
    pub deleted: bool,
    pub cause: Cause,
    /// Since the start of the recording.
    pub at: Option<Duration>,
    /// What `demo` says about it.
    pub note: Option<String>,
}

#[derive(Clone, Default)]
pub struct Input {
    pub initial: Vec<Arc<Value>>,
    pub events: Vec<InputEvent>,
    /// The current namespace of a recording.
    pub namespace: Option<String>,
    pub resources: Vec<Resource>,
    documents: usize,
}

type Parsed<T> = Result<T, yaml::Error>;

fn files_in(path: &Path, files: &mut Vec<PathBuf>, depth: usize) -> anyhow::Result<()> {
    if depth > 32 {
        bail!(
            "{}: folders are nested over the limit of 32 levels",
            path.display()
        );
    }
    let entries = std::fs::read_dir(path).and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()
    });
    let mut entries = entries.with_context(|| format!("cannot read {}", path.display()))?;
    entries.retain(|entry| {
        !entry
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    entries.sort();
    for entry in entries {
        let extension = entry
            .extension()
            .and_then(|extension| extension.to_str())
            .map(str::to_lowercase);
        if entry.is_dir() {
            files_in(&entry, files, depth + 1)?;
        } else if matches!(
            extension.as_deref(),
            Some("yaml" | "yml" | "json" | "jsonl" | "ndjson")
        ) {
            files.push(entry);
        }
    }
    Ok(())
}

/// Puts back as text what can only be text, however it was typed: `version: 1.10`, `name: 007`.
/// In a custom kind, a key such as `selector` may hold anything.
fn restore_text(node: &Node, value: &mut Value, built_in: bool) {
    let api_version = node.get("apiVersion").and_then(Node::text);
    let built_in = api_version.map_or(built_in, builtin::has_group);
    let restore = |node: &Node, value: &mut Value, wanted: &dyn Fn(&str) -> bool| {
        for entry in node.entries().iter().filter(|entry| wanted(&entry.key)) {
            if let (Some(text), Some(slot)) = (entry.value.text(), value.get_mut(&entry.key)) {
                *slot = text.into();
            }
        }
    };
    let holds_text = matches!(
        node.get("kind").and_then(Node::text),
        Some("ConfigMap" | "Secret")
    );
    for entry in node.entries() {
        let Some(inner) = value.get_mut(&entry.key) else {
            continue;
        };
        match entry.key.as_str() {
            "matchLabels" => restore(&entry.value, inner, &|_| true),
            "labels" | "annotations" | "nodeSelector" | "selector" if built_in => {
                restore(&entry.value, inner, &|_| true)
            }
            "data" | "stringData" | "binaryData" if built_in && holds_text => {
                restore(&entry.value, inner, &|_| true)
            }
            "metadata" => restore(&entry.value, inner, &|key| {
                ["name", "namespace", "uid", "resourceVersion"].contains(&key)
            }),
            // A condition's status is the text "True", which YAML takes for a boolean.
            "conditions" => {
                let conditions = entry
                    .value
                    .items()
                    .iter()
                    .zip(inner.as_array_mut().into_iter().flatten());
                conditions.for_each(|(node, value)| restore(node, value, &|key| key == "status"));
            }
            _ => {}
        }
        restore_text(&entry.value, inner, built_in || entry.key == "metadata");
    }
    node.items()
        .iter()
        .zip(value.as_array_mut().into_iter().flatten())
        .for_each(|(node, value)| restore_text(node, value, built_in));
}

/// A stream of JSON values, each with its line.
fn json_documents(text: &str) -> Parsed<Vec<(Position, Value)>> {
    let mut documents = Vec::new();
    let (mut line, mut counted) = (1, 0);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    while let Some(raw) = values.next() {
        let raw = raw.map_err(|error| yaml::Error {
            at: Position {
                line: error.line(),
                column: error.column().max(1),
            },
            message: if error.is_eof() {
                "the JSON is cut short"
            } else {
                "not valid JSON"
            }
            .to_owned(),
        })?;
        let start = values.byte_offset() - raw.get().len();
        line += text[std::mem::replace(&mut counted, start)..start]
            .matches('\n')
            .count();
        let at = Position { line, column: 1 };
        let mut cursor = crate::projection::scan::Cursor::new(raw.get().as_bytes());
        if cursor.value(limits::OBJECT_DEPTH + 64).is_ok() && cursor.too_deep {
            return Err(yaml::Error {
                at,
                message: "the document is over the limit of 256 levels".to_owned(),
            });
        }
        let mut reader = serde_json::Deserializer::from_str(raw.get());
        reader.disable_recursion_limit();
        documents.push((
            at,
            Value::deserialize(&mut reader).map_err(|_| yaml::Error {
                at,
                message: "not valid JSON".to_owned(),
            })?,
        ));
    }
    Ok(documents)
}

impl Input {
    /// `-` is stdin.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            if path.is_dir() {
                files_in(path, &mut files, 0)?
            } else {
                files.push(path.clone())
            }
        }
        let mut input = Self::default();
        for path in files {
            let (name, bytes) = if path == Path::new("-") {
                let mut bytes = Vec::new();
                (
                    "stdin".to_owned(),
                    std::io::stdin().read_to_end(&mut bytes).map(|_| bytes),
                )
            } else {
                (path.display().to_string(), std::fs::read(&path))
            };
            let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
            input.add(bytes).map_err(|error| {
                anyhow!(
                    "{}\n  --> {name}:{}:{}",
                    text::message(&error.message),
                    error.at.line,
                    error.at.column
                )
            })?;
        }
        if input.documents == 0 {
            // The usual cause is a kubectl that failed, and an empty cluster would wipe the output.
            let names: Vec<_> = paths
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            bail!(
                "the input is empty\n  --> {}:1:1\nhelp: to mean no objects, give a List with `items: []`",
                names.join(", ")
            );
        }
        input.settle_namespaces();
        Ok(input)
    }

    /// Adds the content of one file.
    pub fn add(&mut self, bytes: Vec<u8>) -> Parsed<()> {
        let text = yaml::decode(bytes)?;
        let json = text
            .trim_start()
            .starts_with(['{', '['])
            .then(|| json_documents(&text));
        let nodes = match json {
            Some(Ok(documents)) => {
                return documents
                    .into_iter()
                    .try_for_each(|(at, value)| self.document(value, at, None));
            }
            Some(Err(error)) => yaml::parse(&text).map_err(|_| error)?,
            None => yaml::parse(&text)?,
        };
        nodes.iter().try_for_each(|node| {
            let mut value = node.to_value();
            restore_text(node, &mut value, false);
            self.document(value, node.at, Some(node))
        })
    }

    fn document(&mut self, mut value: Value, at: Position, node: Option<&Node>) -> Parsed<()> {
        self.documents += 1;
        let fail = |message: String| yaml::Error { at, message };
        let kind = value["kind"].as_str().unwrap_or_default().to_owned();
        if value.get("informlet").is_some() && kind.is_empty() {
            let header = Header::read(value).map_err(fail)?;
            self.namespace = header.namespace;
            self.resources.extend(header.resources);
        } else if value.is_array() || kind.ends_with("List") && value["metadata"]["name"].is_null()
        {
            let api_version = value["apiVersion"].clone();
            let item_kind = kind.strip_suffix("List").filter(|kind| !kind.is_empty());
            if value["metadata"]["continue"]
                .as_str()
                .is_some_and(|token| !token.is_empty())
            {
                return Err(fail(
                    "this is one page of a longer list: it has metadata.continue".to_owned(),
                ));
            }
            let items = match if value.is_array() {
                Some(value)
            } else {
                value.get_mut("items").map(Value::take)
            } {
                Some(Value::Array(items)) => items,
                Some(Value::Null) => Vec::new(),
                _ => {
                    return Err(fail(
                        "a List needs `items`, a list; is the file cut short?".to_owned(),
                    ));
                }
            };
            let nodes = node.map_or(&[][..], |node| node.get("items").unwrap_or(node).items());
            for (index, mut item) in items.into_iter().enumerate() {
                if let (Some(fields), Some(kind)) = (item.as_object_mut(), item_kind) {
                    fields
                        .entry("apiVersion")
                        .or_insert_with(|| api_version.clone());
                    fields.entry("kind").or_insert_with(|| kind.into());
                }
                let node = nodes.get(index);
                self.document(item, node.map_or(at, |node| node.at), node)
                    .map_err(|error| yaml::Error {
                        message: format!("item {} of the list: {}", index + 1, error.message),
                        ..error
                    })?;
            }
        } else if let Some(change) = value["type"].as_str().filter(|_| kind.is_empty()) {
            let deleted = match change {
                "ADDED" | "MODIFIED" => false,
                "DELETED" => true,
                "BOOKMARK" => return Ok(()),
                "ERROR" => {
                    return Err(fail(
                        "the watch ended with an ERROR event, so the stream is not whole"
                            .to_owned(),
                    ));
                }
                other => return Err(fail(format!("unknown type of watch event {other:?}"))),
            };
            let object = self.object(value["object"].take()).map_err(fail)?;
            self.events.push(InputEvent {
                object,
                deleted,
                cause: if value["cause"] == "relist" {
                    Cause::Relist
                } else {
                    Cause::Live
                },
                at: value["at"]
                    .as_f64()
                    .and_then(|at| Duration::try_from_secs_f64(at).ok())
                    .map(|at| at.min(limits::LONGEST_WAIT)),
                note: value["note"].as_str().map(str::to_owned),
            });
        } else if kind == "Status" && value["apiVersion"] == "v1" {
            return Err(fail(
                "this is an error from the API server, not a list of objects".to_owned(),
            ));
        } else if !(kind == "Kustomization" && value["metadata"]["name"].is_null()) {
            let object = self.object(value).map_err(fail)?;
            self.initial.push(object);
        }
        Ok(())
    }

    /// Checks an object and fills in what a server would.
    fn object(&mut self, mut object: Value) -> Result<Arc<Value>, String> {
        let required = |pointer: &str, name: &str| match object
            .pointer(pointer)
            .and_then(Value::as_str)
        {
            Some(text) if !text.is_empty() => Ok(text.to_owned()),
            _ => Err(format!(
                "not a Kubernetes object: it has no `{name}`; is the file cut short, or from kubectl without `-o yaml`?"
            )),
        };
        let (kind, api_version) = (
            required("/kind", "kind")?,
            required("/apiVersion", "apiVersion")?,
        );
        required("/metadata/name", "metadata.name")?;
        let Some(metadata) = object["metadata"].as_object_mut() else {
            return Err("`metadata` is not a mapping".to_owned());
        };
        let has_namespace = metadata
            .get("namespace")
            .and_then(Value::as_str)
            .is_some_and(|namespace| !namespace.is_empty());

        let wanted = KindRef {
            api_version: Some(api_version.clone()),
            kind: kind.clone(),
        };
        let known = self
            .resources
            .iter()
            .position(|resource| resource.kind == kind && resource.api_version == api_version);
        let (namespaced, kind) = match known {
            Some(at) if !builtin::has_group(&api_version) => {
                self.resources[at].namespaced |= has_namespace;
                (has_namespace, kind)
            }
            Some(at) => (self.resources[at].namespaced, kind),
            None => {
                let resource = builtin::find(&wanted)
                    .unwrap_or_else(|| Resource::guessed(&api_version, &kind, has_namespace));
                let found = (resource.namespaced, resource.kind.clone());
                if !self.resources.contains(&resource) {
                    self.resources.push(resource);
                }
                found
            }
        };
        match (namespaced, has_namespace) {
            (true, false) => drop(metadata.insert("namespace".to_owned(), "default".into())),
            (false, _) => drop(metadata.remove("namespace")),
            (true, true) => {}
        }
        object["kind"] = kind.into();
        if object["kind"] == "Secret" && api_version == "v1" {
            fold_string_data(&mut object);
        }
        Ok(Arc::new(object))
    }

    /// Gives `default` to the objects of a custom kind that other objects show to be namespaced.
    fn settle_namespaces(&mut self) {
        for object in self
            .initial
            .iter_mut()
            .chain(self.events.iter_mut().map(|event| &mut event.object))
        {
            let is_its = |resource: &Resource| {
                object["kind"] == resource.kind && object["apiVersion"] == resource.api_version
            };
            if object["metadata"]["namespace"].is_null()
                && self
                    .resources
                    .iter()
                    .any(|resource| resource.namespaced && is_its(resource))
            {
                Arc::make_mut(object)["metadata"]["namespace"] = "default".into();
            }
        }
    }

    /// A kind that is known from the objects themselves.
    pub fn lookup(&self, wanted: &KindRef) -> Option<Lookup> {
        Lookup::among(
            wanted,
            self.resources
                .iter()
                .filter(|resource| wanted.matches(resource, &[""; 0]))
                .cloned()
                .collect(),
        )
    }
}

/// A server stores a manifest's `stringData` as `data`.
fn fold_string_data(secret: &mut Value) {
    use base64::Engine;
    let Some(Value::Object(plain)) = secret
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    if !secret["data"].is_object() {
        secret["data"] = Value::Object(serde_json::Map::new());
    }
    for (key, value) in plain {
        secret["data"][key] = base64::prelude::BASE64_STANDARD
            .encode(value.as_str().unwrap_or_default())
            .into();
    }
}
