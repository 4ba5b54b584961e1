//! Projection, the slow and plain way: on serde_json's tree.

use serde_json::{Map, Value, json};

/// The part of `value` that `paths` lead to, or `None` if they lead to nothing.
fn select(value: &Value, paths: &[&[String]]) -> Option<Value> {
    if paths.iter().any(|path| path.is_empty()) {
        return Some(value.clone());
    }
    match value {
        Value::Object(members) => select_members(members, paths),
        Value::Array(items) => select_items(items, paths),
        _ => None,
    }
}

fn select_members(members: &Map<String, Value>, paths: &[&[String]]) -> Option<Value> {
    let mut kept = Map::new();
    for (key, value) in members {
        let below: Vec<_> = paths
            .iter()
            .filter(|path| path[0] == *key)
            .map(|path| &path[1..])
            .collect();
        if let Some(selected) = select(value, &below) {
            kept.insert(key.clone(), selected);
        }
    }
    if kept.is_empty() {
        None
    } else {
        Some(Value::Object(kept))
    }
}

/// Paths pass through an array. An item with nothing selected keeps its place, as `{}`.
fn select_items(items: &[Value], paths: &[&[String]]) -> Option<Value> {
    let selected: Vec<_> = items.iter().map(|item| select(item, paths)).collect();
    if selected.iter().all(Option::is_none) {
        return None;
    }
    Some(
        selected
            .into_iter()
            .map(|item| item.unwrap_or(json!({})))
            .collect(),
    )
}

/// `metadata.managedFields` is only selected by a path that names it.
fn managed_fields(object: &Value, paths: &[&[String]]) -> Option<Value> {
    let naming_it: Vec<_> = paths
        .iter()
        .copied()
        .filter(|path| path.len() > 1 && path[1] == "managedFields")
        .collect();
    select(object, &naming_it)?["metadata"]
        .get("managedFields")
        .cloned()
}

/// What a `v1` `Thing` looks like cut to `paths`; `None` is the whole object.
pub fn project(object: &Value, paths: Option<&[Vec<String>]>) -> Value {
    let paths: Vec<&[String]> = match paths {
        Some(paths) => paths.iter().map(Vec::as_slice).collect(),
        None => vec![&[]],
    };
    let mut out = select(object, &paths).unwrap_or(json!({}));

    let mut metadata = out["metadata"].as_object().cloned().unwrap_or_default();
    metadata.remove("managedFields");
    if let Some(managed) = managed_fields(object, &paths) {
        metadata.insert("managedFields".to_owned(), managed);
    }
    // The identity is there whether or not it was asked for, but only as text that is not empty.
    for key in ["name", "namespace", "uid", "resourceVersion"] {
        metadata.remove(key);
        if let Some(text) = object["metadata"][key].as_str()
            && !text.is_empty()
        {
            metadata.insert(key.to_owned(), text.into());
        }
    }
    out["apiVersion"] = "v1".into();
    out["kind"] = "Thing".into();
    out["metadata"] = metadata.into();
    out
}
