//! Cuts an object to a watch's fields, as the host does.

use informlet_model::path::parse_path;
use informlet_model::projection::cut;
use serde_json::{Value, json};

use crate::ALWAYS_KEPT;

/// `object` as a watch with these `fields` sees it. `None` keeps every field, except that
/// `metadata.managedFields` is kept only if it is asked for by name.
pub fn project(object: &Value, fields: Option<&[String]>) -> Value {
    let mut object = object.clone();
    let wants_managed_fields = fields
        .unwrap_or_default()
        .iter()
        .any(|field| field.starts_with("metadata.managedFields"));
    if !wants_managed_fields && let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    let Some(fields) = fields else { return object };
    let paths: Vec<Vec<String>> = ALWAYS_KEPT
        .into_iter()
        .chain(fields.iter().map(String::as_str))
        .map(split_path)
        .collect();
    let paths: Vec<&[String]> = paths.iter().map(Vec::as_slice).collect();
    cut(&object, &paths).unwrap_or_else(|| json!({}))
}

/// The keys of each of a watch's `fields`. A field of no keys is the whole object.
pub fn shown_paths(fields: Option<&[String]>) -> Vec<Vec<String>> {
    match fields {
        Some(fields) => fields.iter().map(|field| split_path(field)).collect(),
        None => vec![Vec::new()],
    }
}

/// Whether two states differ in more than their resource version.
pub fn differs(one: &Value, other: &Value) -> bool {
    let unversioned = |object: &Value| {
        let mut object = object.clone();
        object["metadata"]["resourceVersion"] = Value::Null;
        object
    };
    unversioned(one) != unversioned(other)
}

/// The keys of a path such as `metadata.labels."a.b/c"`. Panics on one that the host would refuse.
pub fn split_path(path: &str) -> Vec<String> {
    parse_path(path).unwrap_or_else(|why| panic!("{why}"))
}
