//! The schema of a Pipeline's `spec`: that of a pipeline in the file, cut to the open keys and made structural.
//!
//! The API server takes no references and no choice of types, so each reference is written out, and each choice
//! is merged into one schema.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::open;
use super::secret::{FROM_SECRET, SecretKey};
use crate::base::limits::OBJECT_ENTRIES;
use crate::config::PipelineConfig;

/// Marks a value that may be of any type.
const ANY_TYPE: &str = "x-kubernetes-preserve-unknown-fields";
/// Lists the keys that a mapping has only in the file. The API server does not know this keyword.
const CLOSED: &str = "closed";
pub(super) const SUSPEND: &str = "suspend";

/// For the host's own check. It has [`CLOSED`].
pub(super) static SPEC: LazyLock<Value> =
    LazyLock::new(|| cut(schemars::schema_for!(PipelineConfig).as_value(), true));

/// For the API server.
pub(super) fn of_spec() -> Value {
    cut(schemars::schema_for!(PipelineConfig).as_value(), false)
}

/// `root` is the schema of a pipeline in the file.
pub(super) fn cut(root: &Value, notes_closed_keys: bool) -> Value {
    let converter = Converter {
        root,
        is_open: open::is_open,
        notes_closed_keys,
    };
    let mut spec = converter.convert(root, root["title"].as_str().unwrap_or_default());
    spec["description"] = "The plugin, the objects that it watches, and the things that it may do. These are the keys \
        of a pipeline in informlet's configuration, without those that reach the host's machine."
        .into();
    spec["properties"][SUSPEND] = json!({
        "type": "boolean",
        "description": "Stops the pipeline, and keeps its state.\nDefault: `false`.",
    });
    spec
}

/// The structural form of a whole schema.
pub(super) fn with_every_key(root: &Value) -> Value {
    let converter = Converter {
        root,
        is_open: |_, _| true,
        notes_closed_keys: false,
    };
    converter.convert(root, "")
}

/// Whether the value may be anything, as a plugin's settings may.
pub(super) fn is_free(schema: &Value) -> bool {
    schema[ANY_TYPE] == true && schema["properties"].is_null()
}

pub(super) fn takes_secret(schema: &Value) -> bool {
    schema["properties"][FROM_SECRET].is_object()
}

pub(super) fn is_closed_key(schema: &Value, key: &str) -> bool {
    let mut closed = schema[CLOSED].as_array().into_iter().flatten();
    closed.any(|it| it == key)
}

/// In place of `Text`. The two last rules hold only for a mapping, and so refuse any other key.
fn text_or_secret() -> Value {
    json!({
        ANY_TYPE: true,
        "properties": { FROM_SECRET: with_every_key(schemars::schema_for!(SecretKey).as_value()) },
        "required": [FROM_SECRET],
        "maxProperties": 1,
    })
}

struct Converter<'a> {
    /// The whole schema, which `$ref` points into.
    root: &'a Value,
    is_open: fn(&str, &str) -> bool,
    notes_closed_keys: bool,
}

impl Converter<'_> {
    /// `type_name` is that of the type which `schema` is a part of.
    fn convert(&self, schema: &Value, type_name: &str) -> Value {
        let referred = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next());
        let alternatives = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        let mut converted = match (referred, alternatives) {
            (Some("Text"), _) => text_or_secret(),
            (Some(name), _) => self.convert(&self.root["$defs"][name], name),
            (None, Some(alternatives)) => self.merge(alternatives, type_name),
            (None, None) => self.convert_plain(schema, type_name),
        };
        if let Some(description) = schema["description"].as_str() {
            describe(&mut converted, description);
        }
        converted
    }

    /// Leaves out null, and each form that needs a closed key. What is left must be one form, or only words.
    fn merge(&self, alternatives: &[Value], type_name: &str) -> Value {
        let is_open = |alternative: &&Value| {
            let required = alternative["required"].as_array().into_iter().flatten();
            let mut required = required.filter_map(Value::as_str);
            alternative["type"] != "null" && required.all(|key| (self.is_open)(type_name, key))
        };
        let forms = alternatives.iter().filter(is_open);
        let mut forms = Vec::from_iter(forms.map(|it| self.convert(it, type_name)));
        if forms.len() == 1 {
            return forms.remove(0);
        }
        let words = forms.iter().filter_map(|form| form["enum"].as_array());
        json!({ "type": "string", "enum": Vec::from_iter(words.flatten()) })
    }

    fn convert_plain(&self, schema: &Value, type_name: &str) -> Value {
        // An optional value has a list of types, with null last.
        let Some(kind) = schema["type"].as_str().or(schema["type"][0].as_str()) else {
            return json!({ ANY_TYPE: true });
        };
        let mut converted = json!({ "type": kind });
        for keyword in ["enum", "minimum", "required"] {
            if let Some(value) = schema.get(keyword) {
                converted[keyword] = value.clone();
            }
        }
        if let Some(word) = schema.get("const") {
            converted["enum"] = json!([word]);
        }
        if let Some(items) = schema.get("items") {
            converted["items"] = self.convert(items, type_name);
            if converted["items"]["type"] == "object" {
                converted["maxItems"] = OBJECT_ENTRIES.into();
            }
        }
        if schema["additionalProperties"].is_object() {
            let values = &schema["additionalProperties"];
            converted["additionalProperties"] = self.convert(values, type_name);
            converted["maxProperties"] = OBJECT_ENTRIES.into();
        }
        if let Some(properties) = schema["properties"].as_object() {
            self.add_properties(&mut converted, properties, type_name);
        }
        converted
    }

    fn add_properties(&self, converted: &mut Value, all: &Map<String, Value>, type_name: &str) {
        let (mut properties, mut closed) = (Map::new(), Vec::new());
        for (key, schema) in all {
            if !(self.is_open)(type_name, key) {
                closed.push(key.as_str());
                continue;
            }
            let mut property = self.convert(schema, type_name);
            if let Some(description) = open::reworded(type_name, key) {
                describe(&mut property, description);
            }
            properties.insert(key.clone(), property);
        }
        converted["properties"] = properties.into();
        if self.notes_closed_keys {
            converted[CLOSED] = closed.into();
        }
    }
}

/// A doc comment is wrapped for the source, and `kubectl explain` wraps it again.
fn describe(schema: &mut Value, description: &str) {
    let mut joined = description.replace('\n', " ");
    // A value with no type is shown as an object.
    if takes_secret(schema) {
        joined.insert_str(0, "(A string, or `{fromSecret: {name: NAME, key: KEY}}`.) ");
    }
    let lines = joined
        .replace(" Default: ", "\nDefault: ")
        .replace(" Example: ", "\nExample: ");
    schema["description"] = lines.into();
}
