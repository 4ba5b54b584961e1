//! Splits a text in YAML into documents.

use serde_json::Value;

use super::document::Document;
use super::packed::Packed;
use super::{Parsed, retype};
use crate::base::yaml::{self, Content, Node, Piece, Position};

/// The documents of `text` that are not empty. What follows an error means nothing.
pub fn documents(text: &str) -> impl Iterator<Item = Parsed<Document<'static>>> {
    let mut items = Vec::new();
    yaml::pieces_of_objects(text).filter_map(move |piece| match piece {
        Ok(Piece::Item { node, api_version }) => {
            items.push(packed(&node, api_version.as_deref()));
            None
        }
        Ok(Piece::Document(node)) => Some(Ok(document(node, std::mem::take(&mut items)))),
        Err(error) => Some(Err(error)),
    })
}

fn packed(item: &Node, api_version: Option<&str>) -> (Position, Packed) {
    (item.at, Packed::new(&retype::to_value(item, api_version)))
}

/// `items` are those that the parser has given on their own.
fn document(mut node: Node, mut items: Vec<(Position, Packed)>) -> Document<'static> {
    let api_version = node
        .get("apiVersion")
        .and_then(Node::text)
        .map(str::to_owned);
    for item in take_items(&mut node) {
        items.push(packed(&item, api_version.as_deref()));
    }
    let unpack = |(at, item): (Position, Packed)| Parsed::<(_, Value)>::Ok((at, item.value()));
    Document {
        at: node.at,
        value: retype::to_value(&node, None),
        items: Box::new(items.into_iter().map(unpack)),
    }
}

fn take_items(document: &mut Node) -> Vec<Node> {
    let list = match &mut document.content {
        Content::Map(entries) => {
            let entry = entries.iter_mut().find(|entry| entry.key == "items");
            entry.map(|entry| &mut entry.value.content)
        }
        other => Some(other),
    };
    match list {
        Some(Content::List(items)) => std::mem::take(items),
        _ => Vec::new(),
    }
}
