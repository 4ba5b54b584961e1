//! Projection, the slow and plain way: on serde_json's tree.

use serde_json::{Map, Value, json};

fn select(value: &Value, paths: &[&[String]]) -> Option<Value> {
    if paths.iter().any(|path| path.is_empty()) {
        return Some(value.clone());
    }
    match value {
        Value::Object(members) => {
            let pick = |(key, value): (&String, &Value)| {
                let below: Vec<_> = paths
                    .iter()
                    .filter(|path| path[0] == *key)
                    .map(|path| &path[1..])
                    .collect();
                Some((key.clone(), select(value, &below)?))
            };
            Some(members.iter().filter_map(pick).collect::<Map<_, _>>())
                .filter(|kept| !kept.is_empty())
                .map(Value::Object)
        }
        Value::Array(items) => {
            let kept: Vec<_> = items.iter().map(|item| select(item, paths)).collect();
            kept.iter().any(Option::is_some).then(|| {
                kept.into_iter()
                    .map(|item| item.unwrap_or(json!({})))
                    .collect()
            })
        }
        _ => None,
    }
}

/// What a `v1` `Thing` looks like cut to `paths`; `None` is the whole object.
pub fn project(object: &Value, paths: Option<&[Vec<String>]>) -> Value {
    let slices: Vec<&[String]> =
        paths.map_or(vec![&[]], |paths| paths.iter().map(Vec::as_slice).collect());
    let mut out = select(object, &slices).unwrap_or(json!({}));
    let mut metadata = out["metadata"].as_object().cloned().unwrap_or_default();
    let managed: Vec<_> = slices
        .iter()
        .copied()
        .filter(|path| path.len() > 1 && path[1] == "managedFields")
        .collect();
    metadata.remove("managedFields");
    metadata.extend(
        select(object, &managed)
            .and_then(|kept| kept["metadata"].as_object().cloned())
            .unwrap_or_default(),
    );
    for key in ["name", "namespace", "uid", "resourceVersion"] {
        metadata.remove(key);
        if let Some(text) = object["metadata"][key]
            .as_str()
            .filter(|text| !text.is_empty())
        {
            metadata.insert(key.to_owned(), text.into());
        }
    }
    out["apiVersion"] = "v1".into();
    out["kind"] = "Thing".into();
    out["metadata"] = metadata.into();
    out
}
