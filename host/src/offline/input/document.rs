//! Tells what one document is, and adds it to the input.

use std::time::Duration;

use serde_json::Value;

use super::{Input, InputEvent, Mention, Parsed, files};
use crate::base::limits;
use crate::base::yaml::{Error, Position};
use crate::engine::cache::Cause;
use crate::model::{KindRef, Resource, builtin};
use crate::offline::recording::Header;

/// One document of a file. A list may be long, so its items are read one at a time.
pub struct Document<'a> {
    pub at: Position,
    /// If it is an array, or has one in `items`, then that array is empty here.
    pub value: Value,
    pub items: Box<dyn Iterator<Item = Parsed<(Position, Value)>> + 'a>,
}

/// The array that [`Document::items`] are of.
fn array_of_items(document: &mut Value) -> Option<&mut Vec<Value>> {
    match document {
        Value::Array(items) => Some(items),
        other => other.get_mut("items")?.as_array_mut(),
    }
}

impl Document<'_> {
    /// For an item of a list, which may be a list itself.
    fn of(at: Position, mut value: Value) -> Self {
        let items = array_of_items(&mut value).map(std::mem::take);
        let items = items.into_iter().flatten().map(move |item| Ok((at, item)));
        Self {
            at,
            value,
            items: Box::new(items),
        }
    }

    /// With its items put back.
    fn whole(mut self) -> Parsed<Value> {
        if let Some(array) = array_of_items(&mut self.value) {
            for item in self.items {
                array.push(item?.1);
            }
        }
        Ok(self.value)
    }
}

enum DocumentType {
    RecordingHeader,
    /// A bare array, a `List`, or a list from the API such as a `PodList`.
    List,
    WatchEvent,
    /// A `Status`, which the API server sends in place of what was asked for.
    ServerError,
    /// It has a `generateName`, as a hook of Argo CD may, and gets its name only from a server.
    Unborn,
    /// The settings of a tool such as kustomize or Skaffold, unless its group turns out to be watched.
    Nameless,
    Object,
}

impl DocumentType {
    fn of(document: &Value) -> Self {
        let kind = document["kind"].as_str().unwrap_or_default();
        let is_nameless = document["metadata"]["name"].is_null();
        if kind.is_empty() && document.get("informlet").is_some() {
            Self::RecordingHeader
        } else if document.is_array() || (kind.ends_with("List") && is_nameless) {
            Self::List
        } else if kind.is_empty() && document["type"].is_string() {
            Self::WatchEvent
        } else if kind == "Status" && document["apiVersion"] == "v1" {
            Self::ServerError
        } else if is_nameless && is_unborn(document) {
            Self::Unborn
        } else if is_nameless && !kind.is_empty() && is_of_other_group(document) {
            Self::Nameless
        } else {
            Self::Object
        }
    }
}

/// What a server has stored has a name too, so without one it is damaged. So is what ends in `metadata`.
fn is_unborn(document: &Value) -> bool {
    let metadata = &document["metadata"];
    let of_server = ["uid", "resourceVersion", "creationTimestamp"];
    let mut keys = document.as_object().into_iter().flat_map(|it| it.keys());
    metadata["generateName"].is_string()
        && of_server.iter().all(|key| metadata[key].is_null())
        && keys.any(|key| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
}

fn is_of_other_group(document: &Value) -> bool {
    match document["apiVersion"].as_str() {
        Some(api_version) => !builtin::has_group(api_version),
        None => document["kind"] == "Kustomization",
    }
}

impl Input {
    /// Keeps the place of the first document of each kind.
    fn note_mention(&mut self, document: &Value, at: Position) {
        let (Some(api_version), Some(kind)) =
            (document["apiVersion"].as_str(), document["kind"].as_str())
        else {
            return;
        };
        let is_nameless = document["metadata"]["name"].is_null();
        let is_same = |it: &Mention| {
            it.kind == kind && it.api_version == api_version && it.is_nameless == is_nameless
        };
        if !self.mentions.iter().any(is_same) {
            self.mentions.push(Mention {
                api_version: api_version.to_owned(),
                kind: kind.to_owned(),
                place: files::place(&self.file, at),
                is_nameless,
            });
        }
    }

    pub(super) fn add_document(&mut self, document: Document<'_>) -> Parsed<()> {
        let at = document.at;
        let here = |message: String| Error::new(at, message);
        match DocumentType::of(&document.value) {
            DocumentType::RecordingHeader => {
                let header = Header::read(document.value).map_err(here)?;
                self.has_list = true;
                self.namespace = header.namespace;
                self.whole_kinds.extend(header.resources.iter().cloned());
                self.resources.extend(header.resources);
            }
            DocumentType::List => self.add_list(document)?,
            DocumentType::WatchEvent => {
                if document.value["type"] != "BOOKMARK" {
                    self.note_mention(&document.value["object"], at);
                }
                self.add_watch_event(document.value).map_err(here)?;
            }
            DocumentType::ServerError => {
                return Err(Error::new(
                    at,
                    "this is an error from the API server, not a list of objects",
                ));
            }
            DocumentType::Unborn => self.pass_over(at, "it has a `generateName`, and no name yet"),
            DocumentType::Nameless => {
                self.note_mention(&document.value, at);
                self.pass_over(at, "it has no name");
            }
            DocumentType::Object => {
                self.note_mention(&document.value, at);
                let object = self.admit_object(document.whole()?).map_err(here)?;
                self.has_list = true;
                self.initial.push(object);
            }
        }
        Ok(())
    }

    fn add_list(&mut self, list: Document<'_>) -> Parsed<()> {
        check_whole(&list.value).map_err(|message| Error::new(list.at, message))?;
        let mut items = list.items.peekable();
        if items.peek().is_none() {
            self.has_list = true;
            let api_version = list.value["apiVersion"].as_str();
            if let Some((api_version, kind)) = api_version.zip(item_kind(&list.value)) {
                let wanted = KindRef {
                    api_version: Some(api_version.to_owned()),
                    kind: kind.to_owned(),
                };
                let guessed = || Resource::guessed(api_version, kind, true);
                self.whole_kinds
                    .push(builtin::find(&wanted).unwrap_or_else(guessed));
            }
        }
        for (number, item) in (1..).zip(items) {
            let (at, mut item) = item?;
            fill_in_kind(&mut item, &list.value);
            self.add_document(Document::of(at, item)).map_err(|error| {
                let message = format!("item {number} of the list: {}", error.message);
                Error::new(error.at, message)
            })?;
        }
        Ok(())
    }

    fn add_watch_event(&mut self, mut event: Value) -> Result<(), String> {
        let deleted = match event["type"].as_str().unwrap_or_default() {
            "ADDED" | "MODIFIED" => false,
            "DELETED" => true,
            "BOOKMARK" => return Ok(()),
            "ERROR" => {
                return Err(
                    "the watch ended with an ERROR event, so the stream is not whole".to_owned(),
                );
            }
            other => return Err(format!("unknown type of watch event {other:?}")),
        };
        let object = self.admit_object(event["object"].take())?;
        let cause = if event["cause"] == "relist" {
            Cause::Relist
        } else {
            Cause::Live
        };
        self.events.push(InputEvent {
            object,
            deleted,
            cause,
            at: recorded_time(&event),
            note: event["note"].as_str().map(str::to_owned),
        });
        Ok(())
    }
}

fn recorded_time(event: &Value) -> Option<Duration> {
    let time = Duration::try_from_secs_f64(event["at"].as_f64()?).ok()?;
    Some(time.min(limits::LONGEST_WAIT))
}

fn check_whole(list: &Value) -> Result<(), &'static str> {
    let next_page = list["metadata"]["continue"].as_str().unwrap_or_default();
    if !next_page.is_empty() {
        return Err("this is one page of a longer list: it has metadata.continue");
    }
    match list.get("items").unwrap_or(list) {
        Value::Array(_) | Value::Null => Ok(()),
        _ => Err("a List needs `items`, a list; is the file cut short?"),
    }
}

/// `Pod` for a `PodList`.
fn item_kind(list: &Value) -> Option<&str> {
    let kind = list["kind"].as_str()?.strip_suffix("List")?;
    (!kind.is_empty()).then_some(kind)
}

/// The API leaves `apiVersion` and `kind` out of the items of a list such as a `PodList`.
fn fill_in_kind(item: &mut Value, list: &Value) {
    if let Some((item, item_kind)) = item.as_object_mut().zip(item_kind(list)) {
        item.entry("apiVersion")
            .or_insert_with(|| list["apiVersion"].clone());
        item.entry("kind").or_insert_with(|| item_kind.into());
    }
}
