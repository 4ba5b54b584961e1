//! Reads `--from`: manifests, kubectl output, API lists, watch streams and recordings.
//!
//! All of it is read and checked before anything is delivered, so a bad file changes no output.

mod document;
mod files;
mod folder;
mod json;
mod object;
mod packed;
mod retype;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use serde_json::Value;
use tracing::{debug, info};

use crate::base::yaml::{Error, Position, decode, invisible};
use crate::engine::cache::Cause;
use crate::model::{KindRef, Lookup, Resource};
use document::Document;
use folder::Likeness;
use packed::Packed;

/// What `kubectl cluster-info dump` prints before the log of each container.
const LOG_HEADING: &[u8] = b"\n==== START logs for container ";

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

/// The first document of some kind.
#[derive(Clone)]
pub struct Mention {
    pub api_version: String,
    pub kind: String,
    /// Its file, line and column.
    pub place: String,
    /// It was passed over, as the settings of a tool such as Skaffold, which have a kind and no name.
    pub is_nameless: bool,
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
    /// The kinds of which it is known to have all objects, even if there are none: those of a
    /// recording, and of an empty list such as a `NodeList`.
    pub whole_kinds: Vec<Resource>,
    pub mentions: Vec<Mention>,
    /// The files of a folder that have no object, and may have had some.
    pub remnants: Vec<String>,
    /// How many files and documents are not objects.
    passed_over: usize,
    /// The name of the file that is being read.
    file: String,
}

type Parsed<T> = Result<T, Error>;

/// The documents of one file. What follows an error means nothing.
fn documents(text: &str) -> Box<dyn Iterator<Item = Parsed<Document<'_>>> + '_> {
    let mut json_error = None;
    if text.trim_start().starts_with(['{', '[']) {
        match json::split(text) {
            Ok(values) => {
                let values = values.into_iter();
                return Box::new(values.map(|(at, value)| json::document(value, at)));
            }
            // YAML may start with a bracket too. If the text is neither, JSON was most likely meant.
            Err(error) => json_error = Some(invisible::explain(error, text)),
        }
    }
    let explain = move |error| json_error.clone().unwrap_or(error);
    Box::new(yaml::documents(text).map(move |document| document.map_err(&explain)))
}

/// A container can log anything, so nothing after the start of a log can be trusted to be an object.
fn refuse_logs(bytes: &[u8]) -> Parsed<()> {
    let Some(offset) = memchr::memmem::find(bytes, LOG_HEADING) else {
        return Ok(());
    };
    let line = memchr::memchr_iter(b'\n', &bytes[..=offset]).count() + 1;
    Err(Error::new(
        Position { line, column: 1 },
        "this is from `kubectl cluster-info dump`, and has containers' logs among its objects; \
         run that with `--output-directory DIR`, and give `--from DIR`",
    ))
}

fn text_of(bytes: Vec<u8>) -> Parsed<String> {
    refuse_logs(&bytes)?;
    decode(bytes)
}

impl Input {
    /// Reads files and folders; the path `-` is stdin.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut input = Self::default();
        let mut allowance = files::Allowance::default();
        for path in paths {
            if !path.is_dir() {
                input.file = files::name(path);
                let added = input.add(allowance.read(path)?);
                added.map_err(|error| files::located(&error, path))?;
                continue;
            }
            for path in folder::candidates(path, &mut allowance)? {
                input.file = files::name(&path);
                let added = input.add_from_folder(&path, allowance.read(&path)?);
                added.map_err(|error| {
                    anyhow!(
                        "{}\nhelp: if that file is no manifest, give --from for each folder or file that is",
                        files::located(&error, &path)
                    )
                })?;
            }
        }
        if input.passed_over > 0 {
            info!(
                count = input.passed_over,
                "passed over files and documents that are not objects; `--log-level debug` names them"
            );
        }
        if !input.has_list && input.events.is_empty() {
            // The usual cause is a kubectl that failed, and an empty cluster would wipe the output.
            let names: Vec<_> = paths
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            bail!(
                "the input is empty: it has no object with a name\n  --> {}:1:1\nhelp: to mean no objects, give a List with `items: []`",
                names.join(", ")
            );
        }
        Ok(input)
    }

    /// Adds the content of one file.
    pub fn add(&mut self, bytes: Vec<u8>) -> Parsed<()> {
        self.add_text(&text_of(bytes)?)
    }

    fn add_text(&mut self, text: &str) -> Parsed<()> {
        documents(text).try_for_each(|document| self.add_document(document?))
    }

    /// Adds a file that the user has not named, and that may be no manifest at all.
    fn add_from_folder(&mut self, path: &Path, bytes: Vec<u8>) -> Parsed<()> {
        let text = text_of(bytes)?;
        // Most files are manifests, and only one that fails is parsed a second time.
        let added = self.add_text(&text);
        if added.is_ok() && !text.trim().is_empty() {
            return Ok(());
        }
        match Likeness::of_file(path, &text) {
            Likeness::Manifest => return added,
            Likeness::Remnant => self.remnants.push(self.file.clone()),
            Likeness::Foreign => {}
        }
        self.pass_over(Position { line: 1, column: 1 }, "it is no manifest");
        Ok(())
    }

    fn pass_over(&mut self, at: Position, why: &str) {
        self.passed_over += 1;
        debug!(place = files::place(&self.file, at), "passed over: {why}");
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
