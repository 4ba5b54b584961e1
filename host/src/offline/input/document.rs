//! Tells what one document is, and adds it to the input.

use std::time::Duration;

use serde_json::Value;

use super::{Input, InputEvent, Parsed};
use crate::base::limits;
use crate::base::yaml::{Error, Node, Position};
use crate::engine::cache::Cause;
use crate::offline::recording::Header;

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
    /// `node` is the YAML that `document` was made from, if any. It has the positions of list items.
    pub(super) fn add_document(
        &mut self,
        document: Value,
        at: Position,
        node: Option<&Node>,
    ) -> Parsed<()> {
        self.documents += 1;
        let here = |message: String| Error::new(at, message);
        match DocumentType::of(&document) {
            DocumentType::RecordingHeader => {
                let header = Header::read(document).map_err(here)?;
                self.has_list = true;
                self.namespace = header.namespace;
                self.resources.extend(header.resources);
            }
            DocumentType::List => self.add_list(document, at, node)?,
            DocumentType::WatchEvent => self.add_watch_event(document).map_err(here)?,
            DocumentType::ServerError => {
                return Err(Error::new(
                    at,
                    "this is an error from the API server, not a list of objects",
                ));
            }
            DocumentType::Kustomization => {}
            DocumentType::Object => {
                let object = self.admit_object(document).map_err(here)?;
                self.has_list = true;
                self.initial.push(object);
            }
        }
        Ok(())
    }

    fn add_list(&mut self, list: Value, at: Position, node: Option<&Node>) -> Parsed<()> {
        let items = list_items(list).map_err(|message| Error::new(at, message))?;
        self.has_list |= items.is_empty();
        let item_nodes: &[Node] = match node {
            Some(node) => node.get("items").unwrap_or(node).items(),
            None => &[],
        };
        for (index, item) in items.into_iter().enumerate() {
            let item_node = item_nodes.get(index);
            let item_at = item_node.map_or(at, |node| node.at);
            self.add_document(item, item_at, item_node)
                .map_err(|error| {
                    let message = format!("item {} of the list: {}", index + 1, error.message);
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

/// The items of a whole list. The API leaves `apiVersion` and `kind` out of the items of a list
/// such as a `PodList`, so they are filled in.
fn list_items(mut list: Value) -> Result<Vec<Value>, &'static str> {
    if let Value::Array(items) = list {
        return Ok(items);
    }
    let next_page = list["metadata"]["continue"].as_str().unwrap_or_default();
    if !next_page.is_empty() {
        return Err("this is one page of a longer list: it has metadata.continue");
    }
    let mut items = match list.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) => Vec::new(),
        _ => return Err("a List needs `items`, a list; is the file cut short?"),
    };
    let list_kind = list["kind"].as_str().unwrap_or_default();
    let item_kind = list_kind.strip_suffix("List").unwrap_or_default();
    if !item_kind.is_empty() {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.entry("apiVersion")
                .or_insert_with(|| list["apiVersion"].clone());
            item.entry("kind").or_insert_with(|| item_kind.into());
        }
    }
    Ok(items)
}
