//! Splits a stream of JSON values into documents.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Parsed;
use super::document::Document;
use crate::base::limits;
use crate::base::yaml::{Error, Position};
use crate::model::projection::scan::Cursor;

/// This bound only protects the stack. It is above the limit for one object, so that an object a
/// little too deep is skipped alone, as it would be from a cluster.
const DOCUMENT_DEPTH: usize = limits::OBJECT_DEPTH + 64;

/// The text of each value in `text`, with the line that it starts on.
pub fn split(text: &str) -> Parsed<Vec<(Position, &str)>> {
    let mut documents = Vec::new();
    let mut line = 1;
    let mut previous_start = 0;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    while let Some(raw) = values.next() {
        let json = raw.map_err(syntax_error)?.get();
        let start = values.byte_offset() - json.len();
        line += text[previous_start..start].matches('\n').count();
        previous_start = start;
        let at = Position { line, column: 1 };
        documents.push((at, json));
    }
    Ok(documents)
}

/// `json` is one value, which starts `at` that place.
pub fn document(json: &str, at: Position) -> Parsed<Document<'_>> {
    let (value, items) = match items_of(json) {
        Some((list, items)) => {
            let start = list.as_ptr().addr() - json.as_ptr().addr();
            let (before, after) = (&json[..start], &json[start + list.len()..]);
            (parse_value(&format!("{before}[]{after}"), at)?, items)
        }
        None => (parse_value(json, at)?, Vec::new()),
    };
    let parse = move |item: &RawValue| Ok((at, parse_value(item.get(), at)?));
    Ok(Document {
        at,
        value,
        items: Box::new(items.into_iter().map(parse)),
    })
}

/// The part of `json` that is its array of items, and those items.
fn items_of(json: &str) -> Option<(&str, Vec<&RawValue>)> {
    let list = if json.starts_with('[') {
        json
    } else {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        members.get("items")?.get()
    };
    Some((list, serde_json::from_str(list).ok()?))
}

fn syntax_error(error: serde_json::Error) -> Error {
    let at = Position {
        line: error.line(),
        column: error.column().max(1),
    };
    if error.is_eof() {
        Error::new(at, "the JSON is cut short")
    } else {
        Error::new(at, "not valid JSON")
    }
}

/// serde_json's own limit on depth is lower than ours, so the depth is checked here instead.
fn parse_value(json: &str, at: Position) -> Parsed<Value> {
    let mut cursor = Cursor::new(json.as_bytes());
    if cursor.value(DOCUMENT_DEPTH).is_ok() && cursor.too_deep {
        return Err(Error::too_deep(at));
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    Value::deserialize(&mut reader).map_err(|_| Error::new(at, "not valid JSON"))
}
