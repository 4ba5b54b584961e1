//! Cuts JSON to a set of paths, the slow and plain way.
//!
//! The SDK's harness cuts with this. The host's fast projection is tested against it.

use serde_json::{Map, Value, json};

/// The parts of `value` that `paths` lead to, or `None` if it has none of them.
pub fn cut(value: &Value, paths: &[&[String]]) -> Option<Value> {
    let a_path_ends_here = paths.iter().any(|path| path.is_empty());
    if a_path_ends_here {
        return Some(value.clone());
    }
    match value {
        Value::Array(items) => cut_array(items, paths),
        Value::Object(members) => cut_object(members, paths),
        _ => None,
    }
}

/// An array keeps its length: an item that has none of the paths becomes `{}`.
fn cut_array(items: &[Value], paths: &[&[String]]) -> Option<Value> {
    let items: Vec<Option<Value>> = items.iter().map(|item| cut(item, paths)).collect();
    if items.iter().all(Option::is_none) {
        return None;
    }
    let or_empty = |item: Option<Value>| item.unwrap_or_else(|| json!({}));
    Some(items.into_iter().map(or_empty).collect())
}

fn cut_object(members: &Map<String, Value>, paths: &[&[String]]) -> Option<Value> {
    let mut kept = Map::new();
    for (key, member) in members {
        let paths_below: Vec<&[String]> = paths
            .iter()
            .filter(|path| path[0] == *key)
            .map(|path| &path[1..])
            .collect();
        if let Some(member) = cut(member, &paths_below) {
            kept.insert(key.clone(), member);
        }
    }
    (!kept.is_empty()).then_some(Value::Object(kept))
}
