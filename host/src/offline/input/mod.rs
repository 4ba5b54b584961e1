//! Reads `--from`: manifests, kubectl output, API lists, watch streams and recordings.
//!
//! All of it is read and checked before anything is delivered, so a bad file changes no output.

mod document;
mod files;
mod json;
mod object;
mod packed;
mod retype;
mod yaml;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use serde_json::Value;

use crate::base::text;
use crate::base::yaml::{Error, decode};
use crate::engine::cache::Cause;
use crate::model::{KindRef, Lookup, Resource};
use packed::Packed;

/// One watch event.
#[derive(Clone, Debug)]
pub struct InputEvent<Object = Arc<Value>> {
    pub object: Object,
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
    initial: Vec<Packed>,
    /// Whether it has an object, a List or a recording. A bare stream of events does not say what exists.
    pub has_list: bool,
    events: Vec<InputEvent<Packed>>,
    /// The current namespace of a recording.
    pub namespace: Option<String>,
    /// The kinds that a recording declares, and those of the objects.
    pub resources: Vec<Resource>,
    /// How many documents were read, which tells an empty list from no input at all.
    documents: usize,
}

type Parsed<T> = Result<T, Error>;

impl Input {
    /// Reads files and folders; the path `-` is stdin.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut input = Self::default();
        let mut allowance = files::Allowance::default();
        for path in files::expand(paths)? {
            let bytes = allowance.read(&path)?;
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
        Ok(input)
    }

    /// Adds the content of one file.
    pub fn add(&mut self, bytes: Vec<u8>) -> Parsed<()> {
        let text = decode(bytes)?;
        let mut json_error = None;
        if text.trim_start().starts_with(['{', '[']) {
            match json::split(&text) {
                Ok(values) => {
                    for (at, value) in values {
                        self.add_document(json::document(value, at)?)?;
                    }
                    return Ok(());
                }
                // YAML may start with a bracket too. If the text is neither, JSON was most likely meant.
                Err(error) => json_error = Some(error),
            }
        }
        for document in yaml::documents(&text) {
            self.add_document(document.map_err(|error| json_error.clone().unwrap_or(error))?)?;
        }
        Ok(())
    }

    /// The objects of the first list. Each is unpacked as it is asked for.
    pub fn initial(&self) -> impl Iterator<Item = Arc<Value>> {
        self.initial.iter().map(|object| self.unpack(object))
    }

    pub fn events(&self) -> impl Iterator<Item = InputEvent> {
        self.events.iter().map(|event| InputEvent {
            object: self.unpack(&event.object),
            deleted: event.deleted,
            cause: event.cause,
            at: event.at,
            note: event.note.clone(),
        })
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
