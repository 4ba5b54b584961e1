//! Projection, the slow and plain way: on serde_json's tree.

use informlet_model::projection::cut;
use serde_json::{Value, json};

/// `metadata.managedFields` is only selected by a path that names it.
fn managed_fields(object: &Value, paths: &[&[String]]) -> Option<Value> {
    let naming_it: Vec<_> = paths
        .iter()
        .copied()
        .filter(|path| path.len() > 1 && path[1] == "managedFields")
        .collect();
    cut(object, &naming_it)?["metadata"]
        .get("managedFields")
        .cloned()
}

/// What a `v1` `Thing` looks like cut to `paths`; `None` is the whole object.
pub fn project(object: &Value, paths: Option<&[Vec<String>]>) -> Value {
    let paths: Vec<&[String]> = match paths {
        Some(paths) => paths.iter().map(Vec::as_slice).collect(),
        None => vec![&[]],
    };
    let mut out = cut(object, &paths).unwrap_or(json!({}));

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
