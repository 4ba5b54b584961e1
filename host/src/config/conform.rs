//! Reads YAML against a JSON Schema: the host's own, or a plugin's.
//!
//! The schema tells which keys exist and which unquoted scalars are meant as text.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Diagnostics, Origin};
use crate::text;
use crate::yaml::{Content, Node};

/// Bounds the work on a schema whose references multiply.
const MOST_ALTERNATIVES: usize = 256;

struct Reader<'a> {
    root: &'a Value,
    origin: &'a Origin,
    errors: Diagnostics,
}

fn admits(schema: &Value, kind: &str) -> bool {
    let named = |name: &Value| name == kind || name == "number" && kind == "integer";
    named(&schema["type"])
        || schema["type"]
            .as_array()
            .is_some_and(|names| names.iter().any(named))
}

impl<'a> Reader<'a> {
    /// `schemas`, and all that they refer to or offer.
    fn alternatives(&self, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut next = 0;
        while let Some(&schema) = schemas.get(next).filter(|_| next < MOST_ALTERNATIVES) {
            schemas.extend(
                schema["$ref"]
                    .as_str()
                    .and_then(|pointer| self.root.pointer(pointer.strip_prefix('#')?)),
            );
            schemas.extend(
                ["anyOf", "oneOf", "allOf"]
                    .iter()
                    .filter_map(|key| schema[key].as_array())
                    .flatten(),
            );
            next += 1;
        }
        schemas.truncate(MOST_ALTERNATIVES);
        schemas
    }

    fn read(&mut self, node: &Node, schemas: Vec<&'a Value>) -> Value {
        let schemas = self.alternatives(schemas);
        match &node.content {
            Content::Scalar { text, .. } => {
                let value = node.to_value();
                let kind = match &value {
                    Value::Bool(_) => "boolean",
                    Value::Number(number) if number.is_f64() => "number",
                    Value::Number(_) => "integer",
                    _ => return value,
                };
                let any = |kind: &str| schemas.iter().any(|schema| admits(schema, kind));
                if any("string") && !any(kind) {
                    text.as_str().into()
                } else {
                    value
                }
            }
            Content::List(items) => {
                let of_items: Vec<_> = schemas
                    .iter()
                    .filter_map(|schema| schema.get("items"))
                    .collect();
                items
                    .iter()
                    .map(|item| self.read(item, of_items.clone()))
                    .collect()
            }
            Content::Map(entries) => {
                let of_maps: Vec<_> = schemas
                    .iter()
                    .filter(|schema| admits(schema, "object") || schema["properties"].is_object())
                    .collect();
                let known = || {
                    of_maps
                        .iter()
                        .filter_map(|schema| schema["properties"].as_object())
                        .flat_map(Map::keys)
                        .map(String::as_str)
                };
                let is_closed = |schema: &Value| match &schema["additionalProperties"] {
                    Value::Null => {
                        schema["properties"].is_object() && schema["patternProperties"].is_null()
                    }
                    others => others == false,
                };
                let closed = !of_maps.is_empty() && of_maps.iter().all(|schema| is_closed(schema));
                let mut map = Map::new();
                for entry in entries {
                    let mut of_value: Vec<_> = of_maps
                        .iter()
                        .filter_map(|schema| schema["properties"].get(&entry.key))
                        .collect();
                    if of_value.is_empty() && closed {
                        let help = match text::nearest(&entry.key, known()) {
                            Some(near) => format!("did you mean `{near}`?"),
                            None if known().next().is_none() => {
                                "there are no keys to set here".to_owned()
                            }
                            None => format!(
                                "the keys here are {}",
                                known().collect::<Vec<_>>().join(", ")
                            ),
                        };
                        self.errors.push(
                            self.origin
                                .error_at(entry.at, format!("unknown key `{}`", entry.key))
                                .help(help),
                        );
                    } else if of_value.is_empty() || !entry.value.is_null() {
                        if of_value.is_empty() {
                            of_value.extend(
                                of_maps
                                    .iter()
                                    .filter_map(|schema| schema.get("additionalProperties")),
                            );
                        }
                        map.insert(entry.key.clone(), self.read(&entry.value, of_value));
                    }
                }
                Value::Object(map)
            }
        }
    }
}

/// The mapping at `origin`, where a missing one is empty. A known key with no value is left out.
fn conform(origin: &Origin, schema: &Value) -> (Value, Diagnostics) {
    let mut reader = Reader {
        root: schema,
        origin,
        errors: Diagnostics::default(),
    };
    let value = origin
        .node
        .as_deref()
        .filter(|node| !node.is_null())
        .map(|node| reader.read(node, vec![schema]));
    (value.unwrap_or_else(|| Map::new().into()), reader.errors)
}

/// Reads part of the host's configuration.
pub fn typed<T: DeserializeOwned + JsonSchema>(origin: &Origin) -> Result<T, Diagnostics> {
    let (value, mut errors) = conform(origin, schemars::schema_for!(T).as_value());
    match serde_path_to_error::deserialize(value) {
        Ok(typed) => errors.or(typed),
        // A misspelt key explains a missing one.
        Err(error)
            if !errors.0.is_empty() && error.inner().to_string().starts_with("missing field") =>
        {
            Err(errors)
        }
        Err(error) => {
            let keys = error
                .path()
                .iter()
                .map(|segment| segment.to_string().trim_matches(['[', ']']).to_owned());
            let place = keys.fold(origin.clone(), |place, key| place.get(key));
            // A misplaced value may be a credential, so it is not quoted.
            let message = error.inner().to_string();
            let message = match message
                .rsplit_once(", expected ")
                .filter(|_| message.starts_with("invalid type"))
            {
                Some((_, wanted)) if wanted.starts_with("struct") || wanted == "a map" => {
                    "expected a mapping".to_owned()
                }
                Some((_, "a sequence")) => "expected a list, as in [a, b]".to_owned(),
                Some((_, "u32" | "usize")) => "expected a whole number".to_owned(),
                Some((_, wanted)) => format!("expected {wanted}"),
                None => message
                    .replace("missing field", "missing key")
                    .replace("unknown variant", "unknown value"),
            };
            let path = error.path().to_string();
            errors.push(place.error(if path == "." {
                message
            } else {
                format!("`{path}`: {message}")
            }));
            Err(errors)
        }
    }
}

/// Reads a plugin's settings, and checks them against its schema.
pub fn settings(origin: &Origin, schema: &Value) -> Result<Value, Diagnostics> {
    let (value, mut errors) = conform(origin, schema);
    if !errors.0.is_empty() || schema.is_null() {
        return errors.or(value);
    }
    // With no resolver built in, a remote `$ref` is an error and is never fetched.
    let validator = jsonschema::validator_for(schema).map_err(|error| {
        origin.error(format!("the plugin's config schema is not valid: {error}"))
    })?;
    for error in validator.iter_errors(&value).take(20) {
        let pointer = error.instance_path().to_string();
        let keys: Vec<_> = pointer
            .split('/')
            .skip(1)
            .map(|key| key.replace("~1", "/").replace("~0", "~"))
            .collect();
        let place = keys
            .iter()
            .fold(origin.clone(), |place, key| place.get(key));
        let path: String = keys.iter().map(|key| format!(".{key}")).collect();
        let reader = Reader {
            root: schema,
            origin,
            errors: Diagnostics::default(),
        };
        let offered = reader.alternatives(
            schema
                .pointer(&error.schema_path().to_string())
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .collect(),
        );
        let values = offered.iter().flat_map(|schema| {
            schema
                .get("const")
                .into_iter()
                .chain(schema["enum"].as_array().into_iter().flatten())
        });
        let values: Vec<_> = values.map(Value::to_string).collect();
        let help = (!values.is_empty()).then(|| format!("it may be {}", values.join(", ")));
        let message = error.to_string().replace(
            "is not valid under any of the schemas listed in the",
            "is not a form that the plugin takes, by its",
        );
        errors.push(place.error(format!("`config{path}`: {message}")).help(help));
    }
    errors.or(value)
}
