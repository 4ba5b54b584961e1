//! Tells what one document is, and adds it to the input.

use std::time::Duration;

use serde_json::Value;

use super::{Input, InputEvent, Parsed};
use crate::base::limits;
use crate::base::yaml::{Error, Position};
use crate::engine::cache::Cause;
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
    /// The `kustomization.yaml` that often lies among manifests. Flux's kind of that name is an object.
    Kustomization,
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
        } else if kind == "Kustomization" && is_nameless {
            Self::Kustomization
        } else {
            Self::Object
        }
    }
}

impl Input {
    pub(super) fn add_document(&mut self, document: Document<'_>) -> Parsed<()> {
        self.documents += 1;
        let at = document.at;
        let here = |message: String| Error::new(at, message);
        match DocumentType::of(&document.value) {
            DocumentType::RecordingHeader => {
                let header = Header::read(document.value).map_err(here)?;
                self.has_list = true;
                self.namespace = header.namespace;
                self.resources.extend(header.resources);
            }
            DocumentType::List => self.add_list(document)?,
            DocumentType::WatchEvent => self.add_watch_event(document.value).map_err(here)?,
            DocumentType::ServerError => {
                return Err(Error::new(
                    at,
                    "this is an error from the API server, not a list of objects",
                ));
            }
            DocumentType::Kustomization => {}
            DocumentType::Object => {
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
        self.has_list |= items.peek().is_none();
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

/// The API leaves `apiVersion` and `kind` out of the items of a list such as a `PodList`.
fn fill_in_kind(item: &mut Value, list: &Value) {
    let list_kind = list["kind"].as_str().unwrap_or_default();
    let item_kind = list_kind.strip_suffix("List").unwrap_or_default();
    if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
        item.entry("apiVersion")
            .or_insert_with(|| list["apiVersion"].clone());
        item.entry("kind").or_insert_with(|| item_kind.into());
    }
}
