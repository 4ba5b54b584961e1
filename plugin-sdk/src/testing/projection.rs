//! Cuts an object to a watch's fields, as the host does.

use serde_json::{Map, Value, json};

const ALWAYS: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
];

pub fn project(object: &Value, fields: Option<&[String]>) -> Value {
    let mut object = object.clone();
    let is_managed = |field: &String| field.starts_with("metadata.managedFields");
    if !fields.unwrap_or_default().iter().any(is_managed)
        && let Some(Value::Object(metadata)) = object.get_mut("metadata")
    {
        metadata.remove("managedFields");
    }
    let Some(fields) = fields else { return object };
    let paths: Vec<Vec<String>> = ALWAYS
        .into_iter()
        .chain(fields.iter().map(String::as_str))
        .map(keys)
        .collect();
    cut(
        &object,
        &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(),
    )
    .unwrap_or_else(|| json!({}))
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

fn keys(path: &str) -> Vec<String> {
    let mut quoted = false;
    let is_separator = |character| {
        quoted ^= character == '"';
        character == '.' && !quoted
    };
    path.split(is_separator)
        .map(|key| key.trim_matches('"').to_owned())
        .collect()
}

/// Whatever holds nothing that is wanted is left out, except that an array keeps its length.
fn cut(value: &Value, paths: &[&[String]]) -> Option<Value> {
    match value {
        _ if paths.iter().any(|path| path.is_empty()) => Some(value.clone()),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| cut(item, paths)).collect();
            let any_wanted = items.iter().any(Option::is_some);
            any_wanted.then(|| {
                items
                    .into_iter()
                    .map(|item| item.unwrap_or_else(|| json!({})))
                    .collect()
            })
        }
        Value::Object(members) => {
            let wanted = members.iter().filter_map(|(key, member)| {
                let below: Vec<_> = paths
                    .iter()
                    .filter(|path| path[0] == *key)
                    .map(|path| &path[1..])
                    .collect();
                Some((key.clone(), cut(member, &below)?))
            });
            let wanted: Map<_, _> = wanted.collect();
            (!wanted.is_empty()).then_some(Value::Object(wanted))
        }
        _ => None,
    }
}
