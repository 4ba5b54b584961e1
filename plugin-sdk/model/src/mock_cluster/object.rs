//! Reading and completing an object that is plain JSON.

use serde_json::Value;

/// A kind and a key.
pub type Id = (String, String);

pub fn id_of(object: &Value) -> Id {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let name = text(&object["metadata"]["name"]);
    let key = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name,
    };
    (text(&object["kind"]), key)
}

pub fn finalizers(object: &Value) -> Vec<Value> {
    items(&object["metadata"]["finalizers"]).to_vec()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Gives `object` each member of `defaults` that it lacks, also within `metadata`.
pub fn fill_in(object: &mut Value, defaults: &Value) {
    for (key, default) in defaults.as_object().into_iter().flatten() {
        if key == "metadata" {
            fill_in(&mut object[key], default);
        } else if object.get(key).is_none() && !default.is_null() {
            object[key] = default.clone();
        }
    }
}
