//! Reading `fieldsV1`, the server's record of the fields that one manager has set.
//!
//! It is a tree. The key of a member is `f:NAME`, and that of a list's item is `k:` with the JSON of
//! its key fields, or `v:` with that of its value. An empty node stands for all that is below it.

use serde_json::{Value, json};

use super::patch::changes_nothing;

/// The managers that have set something at or below `path` in `object`.
pub fn managers_of<'a>(object: &'a Value, path: &[String]) -> impl Iterator<Item = &'a str> {
    let has_path = move |entry: &&Value| {
        let mut keys = path.iter().map(|key| format!("f:{key}"));
        let node = keys.try_fold(&entry["fieldsV1"], |node, key| node.get(key));
        node.is_some()
    };
    let entries = object["metadata"]["managedFields"].as_array().into_iter();
    let entries = entries.flatten().filter(has_path);
    entries.filter_map(|entry| entry["manager"].as_str())
}

/// Whether `managed` has every field of the `applied` object.
///
/// A free-form map whose keys have all been taken or removed leaves an empty node too. So for a kind
/// that may have one, give the `live` object, which must then hold what was applied below such a node.
pub fn cover(managed: &Value, applied: &Value, live: Option<&Value>) -> bool {
    // The server records no identity, and applies no status with the rest of an object.
    let unrecorded = ["apiVersion", "kind", "metadata", "status"];
    let metadata = &applied["metadata"];
    covers_members(managed, applied, live, &unrecorded)
        && covers_members(
            &managed["f:metadata"],
            metadata,
            None,
            &["name", "namespace"],
        )
}

fn covers_members(node: &Value, object: &Value, live: Option<&Value>, skipped: &[&str]) -> bool {
    let mut members = object.as_object().into_iter().flatten();
    members.all(|(key, member)| {
        skipped.contains(&key.as_str())
            || covers(&node[format!("f:{key}")], member, live.map(|it| &it[key]))
    })
}

fn covers(node: &Value, value: &Value, live: Option<&Value>) -> bool {
    let Some(children) = node.as_object() else {
        // An empty list is recorded only if it is atomic.
        return value.is_null() || *value == json!([]);
    };
    match value {
        Value::Object(members) if children.is_empty() => {
            members.is_empty() || live.is_none_or(|live| changes_nothing(live, value))
        }
        Value::Object(_) => covers_members(node, value, live, &[]),
        Value::Array(items) if !children.is_empty() => items.iter().all(|item| {
            let mut entries = children.iter();
            entries.any(|(key, child)| {
                is_key_of(key, item) && covers(child, item, live.map(|it| item_of(it, key)))
            })
        }),
        _ => true,
    }
}

/// Whether another manager, whose record is `theirs`, has taken a list that `applied` has empty.
///
/// [`cover`] cannot tell, since the server has no record of an empty list whose items are merged by key.
pub fn takes_an_empty_list(theirs: &Value, applied: &Value) -> bool {
    let Some(children) = theirs.as_object() else {
        return false;
    };
    match applied {
        Value::Array(items) if items.is_empty() => children.is_empty(),
        Value::Array(_) => {
            (children.iter()).any(|(key, child)| takes_an_empty_list(child, item_of(applied, key)))
        }
        Value::Object(members) => (members.iter())
            .any(|(key, member)| takes_an_empty_list(&theirs[format!("f:{key}")], member)),
        _ => false,
    }
}

fn item_of<'a>(list: &'a Value, key: &str) -> &'a Value {
    let mut items = list.as_array().into_iter().flatten();
    items.find(|it| is_key_of(key, it)).unwrap_or(&Value::Null)
}

fn is_key_of(key: &str, item: &Value) -> bool {
    let Some((form, json)) = key.split_once(':') else {
        return false;
    };
    match (form, serde_json::from_str(json)) {
        ("v", Ok::<Value, _>(value)) => value == *item,
        // A key field that the item leaves out has its default, like the protocol of a port.
        ("k", Ok(Value::Object(fields))) => fields
            .iter()
            .all(|(name, value)| item.get(name).is_none_or(|given| given == value)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::patch;

    #[test]
    fn a_field_that_another_manager_has_taken_is_not_covered() {
        let applied = json!({
            "kind": "Service",
            "metadata": { "name": "web", "finalizers": ["a.b/c"] },
            "spec": { "selector": { "app": "web" }, "ports": [{ "port": 80, "name": "http" }] },
        });
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let managed = json!({
            "f:metadata": { "f:finalizers": { r#"v:"a.b/c""#: {} } },
            "f:spec": { "f:selector": {}, "f:ports": { port: { ".": {}, "f:port": {}, "f:name": {} } } },
        });
        assert!(cover(&managed, &applied, None));
        for taken in [
            json!({ "f:metadata": null }),
            json!({ "f:spec": { "f:selector": null } }),
            json!({ "f:spec": { "f:ports": { port: { "f:name": null } } } }),
            json!({ "f:spec": { "f:ports": { port: null, r#"k:{"port":81}"#: {} } } }),
        ] {
            let mut left = managed.clone();
            patch::merge(&mut left, &taken);
            assert!(!cover(&left, &applied, None), "{taken}");
        }
    }
}
