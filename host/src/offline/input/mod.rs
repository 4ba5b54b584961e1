//! Reads `--from`: manifests, kubectl output, API lists, watch streams and recordings.
//!
//! All of it is read and checked before anything is delivered, so a bad file changes no output.

mod document;
mod files;
mod json;
mod object;
mod retype;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use serde_json::Value;

use crate::base::text;
use crate::base::yaml::{self, Node};
use crate::engine::cache::Cause;
use crate::model::{KindRef, Lookup, Resource};

/// One watch event.
#[derive(Clone, Debug)]
pub struct InputEvent {
    pub object: Arc<Value>,
    pub deleted: bool,
    pub cause: Cause,
    /// When it happened, counted from the start of the recording.
    pub at: Option<Duration>,
    /// What `demo` says about it.
    pub note: Option<String>,
}

impl InputEvent {
    /// An add or an update, from a live watch.
    pub fn put(object: Arc<Value>) -> Self {
        Self {
            object,
            deleted: false,
            cause: Cause::Live,
            at: None,
            note: None,
        }
    }

    pub fn delete(object: Arc<Value>) -> Self {
        Self {
            deleted: true,
            ..Self::put(object)
        }
    }
}

#[derive(Clone, Default)]
pub struct Input {
    /// The objects of the first list.
    pub initial: Vec<Arc<Value>>,
    /// Whether it has an object, a List or a recording. A bare stream of events does not say what exists.
    pub has_list: bool,
    pub events: Vec<InputEvent>,
    /// The current namespace of a recording.
    pub namespace: Option<String>,
    /// The kinds that a recording declares, and those of the objects.
    pub resources: Vec<Resource>,
    /// How many documents were read, which tells an empty list from no input at all.
    documents: usize,
}

type Parsed<T> = Result<T, yaml::Error>;

impl Input {
    /// Reads files and folders; the path `-` is stdin.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut input = Self::default();
        for path in files::expand(paths)? {
            let bytes = files::read(&path)?;
            input.add(bytes).map_err(|error| {
                anyhow!(
                    "{}\n  --> {}:{}:{}",
                    text::message(&error.message),
                    files::name(&path),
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
        input.fill_missing_namespaces();
        Ok(input)
    }

    /// Adds the content of one file.
    pub fn add(&mut self, bytes: Vec<u8>) -> Parsed<()> {
        let text = yaml::decode(bytes)?;
        let looks_like_json = text.trim_start().starts_with(['{', '[']);
        if !looks_like_json {
            return self.add_yaml(&yaml::parse_objects(&text)?);
        }
        match json::documents(&text) {
            Ok(documents) => {
                for (at, value) in documents {
                    self.add_document(value, at, None)?;
                }
                Ok(())
            }
            // YAML may start with a bracket too. If the text is neither, JSON was most likely meant.
            Err(json_error) => self.add_yaml(&yaml::parse_objects(&text).map_err(|_| json_error)?),
        }
    }

    fn add_yaml(&mut self, documents: &[Node]) -> Parsed<()> {
        for node in documents {
            self.add_document(retype::to_value(node), node.at, Some(node))?;
        }
        Ok(())
    }

    /// Looks for a kind among those that the input itself has shown.
    pub fn lookup(&self, wanted: &KindRef) -> Option<Lookup> {
        let matching = self
            .resources
            .iter()
            .filter(|resource| wanted.names(resource));
        Lookup::among(wanted, matching.cloned().collect())
    }
}
