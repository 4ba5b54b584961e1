//! Keeps as text what Kubernetes only allows to be text.
//!
//! YAML reads the label `version: 1.10` as the number 1.1, and `name: 007` as 7. In the places
//! where only text is valid, such a scalar is put back as it was written.

use serde_json::Value;

use crate::base::yaml::Node;
use crate::model::builtin;

const IDENTITY_KEYS: [&str; 4] = ["name", "namespace", "uid", "resourceVersion"];
const DATA_KEYS: [&str; 3] = ["data", "stringData", "binaryData"];

/// Whether a part of a document follows Kubernetes' own types.
#[derive(Clone, Copy, PartialEq)]
enum Schema {
    /// A built-in kind, or the `metadata` of any kind.
    BuiltIn,
    /// A custom kind, where a key such as `selector` may hold anything.
    Unknown,
}

impl Schema {
    fn of(api_version: &str) -> Self {
        if builtin::has_group(api_version) {
            Self::BuiltIn
        } else {
            Self::Unknown
        }
    }
}

/// `outer_api_version` is that of the list in which `node` is an item, if any.
pub fn to_value(node: &Node, outer_api_version: Option<&str>) -> Value {
    let mut value = node.to_value();
    let inherited = outer_api_version.map_or(Schema::Unknown, Schema::of);
    // The items of a raw list have no kind, and their list may give it only after them. Of the kinds
    // in `v1`, just ConfigMap and Secret have these keys.
    if outer_api_version == Some("v1") && node.get("kind").is_none() {
        for entry in node
            .entries()
            .iter()
            .filter(|it| DATA_KEYS.contains(&it.key.as_str()))
        {
            restore_entries(&entry.value, &mut value[&entry.key], |_| true);
        }
    }
    restore_text(node, &mut value, inherited);
    value
}

/// Walks `node` and `value`, which was made from it, side by side.
fn restore_text(node: &Node, value: &mut Value, inherited: Schema) {
    let api_version = node.get("apiVersion").and_then(Node::text);
    let schema = api_version.map_or(inherited, Schema::of);
    let kind = node.get("kind").and_then(Node::text);
    for entry in node.entries() {
        let Some(child) = value.get_mut(&entry.key) else {
            continue;
        };
        let mut child_schema = schema;
        match entry.key.as_str() {
            "metadata" => {
                restore_entries(&entry.value, child, |key| IDENTITY_KEYS.contains(&key));
                child_schema = Schema::BuiltIn;
            }
            // A condition's status is the text "True", which YAML takes for a boolean.
            "conditions" => {
                for (item, condition) in paired_items(&entry.value, child) {
                    restore_entries(item, condition, |key| key == "status");
                }
            }
            "env" | "tolerations" | "taints" if schema == Schema::BuiltIn => {
                for (item, pair) in paired_items(&entry.value, child) {
                    restore_entries(item, pair, |key| matches!(key, "name" | "key" | "value"));
                }
            }
            "command" | "args" | "values" if schema == Schema::BuiltIn => {
                for (item, slot) in paired_items(&entry.value, child) {
                    if let Some(text) = item.text() {
                        *slot = text.into();
                    }
                }
            }
            key if is_map_of_text(key, kind, schema) => {
                restore_entries(&entry.value, child, |_| true)
            }
            _ => {}
        }
        restore_text(&entry.value, child, child_schema);
    }
    for (item, child) in paired_items(node, value) {
        restore_text(item, child, schema);
    }
}

/// Whether all values under `key` are text. `kind` is that of the mapping that has the key.
fn is_map_of_text(key: &str, kind: Option<&str>, schema: Schema) -> bool {
    match key {
        "matchLabels" => true,
        "labels" | "annotations" | "nodeSelector" | "selector" => schema == Schema::BuiltIn,
        _ if DATA_KEYS.contains(&key) => {
            schema == Schema::BuiltIn && matches!(kind, Some("ConfigMap" | "Secret"))
        }
        _ => false,
    }
}

/// Puts back the scalars of one mapping whose keys pass `is_text`.
fn restore_entries(node: &Node, value: &mut Value, is_text: impl Fn(&str) -> bool) {
    for entry in node.entries() {
        if is_text(&entry.key)
            && let Some(text) = entry.value.text()
            && let Some(slot) = value.get_mut(&entry.key)
        {
            *slot = text.into();
        }
    }
}

/// Each item of a list with its value; nothing if `node` is not a list.
fn paired_items<'a>(
    node: &'a Node,
    value: &'a mut Value,
) -> impl Iterator<Item = (&'a Node, &'a mut Value)> {
    let values = value.as_array_mut().into_iter().flatten();
    node.items().iter().zip(values)
}
