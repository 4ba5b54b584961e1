//! Reads YAML against a JSON Schema: the host's own, or a plugin's.
//!
//! The schema tells which keys exist and which unquoted scalars are meant as text.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::text;
use crate::base::yaml::{Content, Entry, Node};

/// Bounds the work on a schema whose references multiply.
const MOST_ALTERNATIVES: usize = 256;

/// How many of the faults in a plugin's settings are reported.
const MOST_VIOLATIONS: usize = 20;

const PLAIN_NUMBER: &str = "the number in its shortest decimal form, such as 1.1";

/// Reads part of the host's configuration.
pub fn typed<T: DeserializeOwned + JsonSchema>(origin: &Origin) -> Result<T, Diagnostics> {
    let schema = schemars::schema_for!(T);
    // What this schema gives no type is read again, against the schema of its plugin or pipeline.
    let (value, mut errors) = conform(origin, schema.as_value(), Untyped::Kept);
    let error = match serde_path_to_error::deserialize(value) {
        Ok(typed) => return errors.into_result(typed),
        Err(error) => error,
    };
    // A missing key is most likely the misspelt one that has been reported already.
    let is_explained = !errors.is_empty() && error.inner().to_string().starts_with("missing field");
    if !is_explained {
        errors.push(describe_serde_error(origin, &error));
    }
    Err(errors)
}

/// Reads a plugin's settings, and checks them against its schema.
pub fn settings(origin: &Origin, schema: &Value) -> Result<Value, Diagnostics> {
    let (value, mut errors) = conform(origin, schema, Untyped::Refused);
    if !errors.is_empty() || schema.is_null() {
        return errors.into_result(value);
    }
    // With no resolver built in, a remote `$ref` is an error and is never fetched.
    let validator = jsonschema::validator_for(schema).map_err(|error| {
        origin.error(format!("the plugin's config schema is not valid: {error}"))
    })?;
    for violation in validator.iter_errors(&value).take(MOST_VIOLATIONS) {
        errors.push(describe_violation(origin, schema, &violation));
    }
    errors.into_result(value)
}

/// What becomes of an ambiguous scalar, such as `1.10` or `NO`, to which the schema gives no type.
#[derive(Clone, Copy, PartialEq)]
enum Untyped {
    Kept,
    Refused,
}

/// The YAML at `origin` as JSON, and an error for each key that `schema` does not know. Absent YAML
/// is an empty mapping.
fn conform(origin: &Origin, schema: &Value, untyped: Untyped) -> (Value, Diagnostics) {
    let mut reader = Reader {
        root: schema,
        origin,
        untyped,
        errors: Diagnostics::default(),
    };
    let value = match origin.node.as_deref() {
        Some(node) if !node.is_null() => reader.read("config", node, vec![schema]),
        _ => Value::Object(Map::new()),
    };
    (value, reader.errors)
}

/// Walks YAML and a schema side by side. Since a schema can offer alternatives, each node is read
/// against a list of schemas, of which any may apply.
struct Reader<'a> {
    /// The whole schema, which `$ref` points into.
    root: &'a Value,
    origin: &'a Origin,
    untyped: Untyped,
    errors: Diagnostics,
}

impl<'a> Reader<'a> {
    /// `key` is the nearest one above `node`.
    fn read(&mut self, key: &str, node: &Node, schemas: Vec<&'a Value>) -> Value {
        let schemas = with_alternatives(self.root, schemas);
        match &node.content {
            Content::Scalar { text, .. } => self.read_scalar(key, node, text, &schemas),
            Content::List(items) => self.read_list(key, items, &schemas),
            Content::Map(entries) => self.read_map(key, entries, schemas),
        }
    }

    fn read_list(&mut self, key: &str, items: &[Node], schemas: &[&'a Value]) -> Value {
        let item_schemas = under_keyword(schemas, "items");
        items
            .iter()
            .map(|item| self.read(key, item, item_schemas.clone()))
            .collect()
    }

    /// Whether `key` is the `state` of the host's own configuration. With no value, that could mean `none`.
    fn is_state(&self, key: &str) -> bool {
        key == "state" && self.untyped == Untyped::Kept
    }

    fn read_map(&mut self, key: &str, entries: &[Entry], mut schemas: Vec<&'a Value>) -> Value {
        schemas.retain(|schema| allows_type(schema, "object") || schema["properties"].is_object());
        let refuses_unknown_keys =
            !schemas.is_empty() && schemas.iter().all(|schema| is_closed(schema));
        let mut map = Map::new();
        for entry in entries {
            let mut value_schemas = of_property(&schemas, &entry.key);
            let is_known = !value_schemas.is_empty();
            if is_known && entry.value.is_null() {
                // A known key with no value counts as not given, so that its default applies.
                if widens_when_absent(key, &entry.key) || self.is_state(&entry.key) {
                    let message = format!("`{}` has no value", entry.key);
                    let help = format!("fill it in, or leave out `{}`", entry.key);
                    self.errors
                        .push(self.origin.error_at(entry.at, message).help(help));
                }
                continue;
            }
            if !is_known {
                if refuses_unknown_keys {
                    self.errors.push(unknown_key(self.origin, entry, &schemas));
                    continue;
                }
                value_schemas = under_keyword(&schemas, "additionalProperties");
            }
            map.insert(
                entry.key.clone(),
                self.read(&entry.key, &entry.value, value_schemas),
            );
        }
        Value::Object(map)
    }

    /// A scalar that looks like a number or a boolean stays text where only text is allowed, or where
    /// text is allowed and the other reading would lose its spelling.
    fn read_scalar(&mut self, key: &str, node: &Node, text: &str, schemas: &[&Value]) -> Value {
        let value = node.to_value();
        let (apparent_type, plain_form) = match &value {
            Value::Bool(_) => ("boolean", "`true` or `false`"),
            Value::Number(number) if number.is_f64() => ("number", PLAIN_NUMBER),
            Value::Number(_) => ("integer", PLAIN_NUMBER),
            _ => return value,
        };
        let is_allowed = |name: &str| schemas.iter().any(|schema| allows_type(schema, name));
        let is_ambiguous = is_ambiguous(text, &value);
        if is_allowed("string") && (is_ambiguous || !is_allowed(apparent_type)) {
            return text.into();
        }
        if !is_ambiguous || schemas.iter().any(|schema| !schema["type"].is_null()) {
            return value;
        }
        if self.untyped == Untyped::Refused {
            // The value may be a credential, so it is left out.
            let message = format!(
                "`{key}` may be text, which YAML would change by reading it as a number or a boolean"
            );
            let help = format!(
                "quote it to keep it as typed, as in '1.10' or 'NO'; or else write {plain_form}"
            );
            self.errors
                .push(self.origin.error_at(node.at, message).help(help));
        }
        text.into()
    }
}

/// Whether leaving out `key`, which is under `parent`, may mean the whole cluster. A template whose
/// loop found nothing leaves a key with no value, and does not mean that.
fn widens_when_absent(parent: &str, key: &str) -> bool {
    matches!(
        (parent, key),
        (_, "namespaces" | "namespaceSelector") | ("allow", "watch")
    )
}

/// Whether `text`, which YAML reads as the number or boolean `value`, is not how that is written. Then
/// it may be a version, a postcode or a country.
pub(super) fn is_ambiguous(text: &str, value: &Value) -> bool {
    // Helm writes very small and very large numbers so.
    let has_signed_exponent = value.is_f64() && (text.contains("e-") || text.contains("e+"));
    !has_signed_exponent && !text.eq_ignore_ascii_case(&value.to_string())
}

/// `schemas`, and all that they refer to or offer as alternatives, at any depth.
fn with_alternatives<'a>(root: &'a Value, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut next = 0;
    while next < schemas.len().min(MOST_ALTERNATIVES) {
        let schema = schemas[next];
        if let Some(referred) = follow_reference(root, schema) {
            schemas.push(referred);
        }
        for keyword in ["anyOf", "oneOf", "allOf"] {
            if let Some(alternatives) = schema[keyword].as_array() {
                schemas.extend(alternatives);
            }
        }
        next += 1;
    }
    schemas.truncate(MOST_ALTERNATIVES);
    schemas
}

fn follow_reference<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// The schemas that `schemas` have under a keyword such as `items`.
fn under_keyword<'a>(schemas: &[&'a Value], keyword: &str) -> Vec<&'a Value> {
    schemas
        .iter()
        .filter_map(|&schema| schema.get(keyword))
        .collect()
}

/// The schemas that `schemas` have for the value of `key`.
fn of_property<'a>(schemas: &[&'a Value], key: &str) -> Vec<&'a Value> {
    schemas
        .iter()
        .filter_map(|&schema| schema["properties"].get(key))
        .collect()
}

fn allows_type(schema: &Value, wanted: &str) -> bool {
    let covers_wanted = |name: &Value| name == wanted || (name == "number" && wanted == "integer");
    match &schema["type"] {
        Value::Array(names) => names.iter().any(covers_wanted),
        name => covers_wanted(name),
    }
}

/// Whether a mapping may only have the keys that `schema` lists. Unlike in JSON Schema, that is the
/// default where keys are listed, so that a misspelt one is caught.
fn is_closed(schema: &Value) -> bool {
    match &schema["additionalProperties"] {
        Value::Null => schema["properties"].is_object() && schema["patternProperties"].is_null(),
        additional => *additional == Value::Bool(false),
    }
}

fn unknown_key(origin: &Origin, entry: &Entry, schemas: &[&Value]) -> Diagnostic {
    let known: Vec<&str> = schemas
        .iter()
        .filter_map(|schema| schema["properties"].as_object())
        .flat_map(Map::keys)
        .map(String::as_str)
        .collect();
    let help = match text::nearest(&entry.key, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "there are no keys to set here".to_owned(),
        None => format!("the keys here are {}", known.join(", ")),
    };
    origin
        .error_at(entry.at, format!("unknown key `{}`", entry.key))
        .help(help)
}

fn describe_serde_error(
    origin: &Origin,
    error: &serde_path_to_error::Error<serde_json::Error>,
) -> Diagnostic {
    let mut place = origin.clone();
    for segment in error.path().iter() {
        // An index is shown as `[0]`.
        place = place.get(segment.to_string().trim_matches(['[', ']']));
    }
    let message = in_yaml_terms(&error.inner().to_string());
    let path = error.path().to_string();
    let is_at_root = path == ".";
    if is_at_root {
        place.error(message)
    } else {
        place.error(format!("`{path}`: {message}"))
    }
}

/// Rewords a message from serde, which speaks of Rust's types.
fn in_yaml_terms(message: &str) -> String {
    // Serde quotes a value of the wrong type. That may be a misplaced credential, so it is left out.
    if message.starts_with("invalid type")
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        let expected = match expected {
            "a map" => "a mapping",
            "a sequence" => "a list, as in [a, b]",
            "u32" | "usize" => "a whole number",
            "f64" => "a number",
            "a string" if message.starts_with("invalid type: map") => {
                "text, as in \"app=web\" or \"{file}\"; without quotes, braces make a mapping"
            }
            other if other.starts_with("struct") => "a mapping",
            other => other,
        };
        return format!("expected {expected}");
    }
    message
        .replace("missing field", "missing key")
        .replace("unknown variant", "unknown value")
}

fn describe_violation(
    origin: &Origin,
    schema: &Value,
    violation: &jsonschema::ValidationError<'_>,
) -> Diagnostic {
    let mut place = origin.clone();
    let mut path = "config".to_owned();
    let pointer = violation.instance_path().to_string();
    for segment in pointer.split('/').skip(1) {
        // A JSON Pointer writes `/` as `~1` and `~` as `~0`.
        let key = segment.replace("~1", "/").replace("~0", "~");
        place = place.get(&key);
        path = format!("{path}.{key}");
    }
    let values = offered_values(schema, &violation.schema_path().to_string());
    let help = (!values.is_empty()).then(|| format!("it may be {}", values.join(", ")));
    let message = violation.to_string().replace(
        "is not valid under any of the schemas listed in the",
        "is not a form that the plugin takes, by its",
    );
    place.error(format!("`{path}`: {message}")).help(help)
}

/// If `pointer` leads to a list of alternatives in `root`, the fixed values among them, as JSON.
fn offered_values(root: &Value, pointer: &str) -> Vec<String> {
    let Some(Value::Array(alternatives)) = root.pointer(pointer) else {
        return Vec::new();
    };
    let mut values = Vec::new();
    for schema in with_alternatives(root, alternatives.iter().collect()) {
        if let Some(value) = schema.get("const") {
            values.push(value.to_string());
        }
        if let Some(listed) = schema["enum"].as_array() {
            values.extend(listed.iter().map(Value::to_string));
        }
    }
    values
}
