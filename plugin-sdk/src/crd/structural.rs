//! Turns the JSON Schema of a type into a *structural* schema, the only sort that a CRD may have.
//!
//! In a structural schema each field has one `type`, and nothing is referred to. Where JSON Schema
//! allows null as another type, this has `nullable`. The server drops the fields that it does not name.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::variants;
use crate::{Error, Result};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// The keywords that mean the same in both sorts of schema.
const SHARED: [&str; 16] = [
    "default",
    "description",
    "enum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "nullable",
    "pattern",
    "required",
];
/// Those that a CRD has no use for.
const DROPPED: [&str; 9] = [
    "$comment",
    "$defs",
    "$schema",
    "deprecated",
    "examples",
    "readOnly",
    "title",
    "unevaluatedProperties",
    "writeOnly",
];

/// `path` says where the type stands, for errors.
pub fn of<T: JsonSchema>(path: &str) -> Result<Value> {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    rewrite(schema.to_value(), path)
}

fn rewrite(schema: Value, path: &str) -> Result<Value> {
    let fault = |why: &str| Error::reject(format!("{path} cannot be part of a CRD: {why}"));
    let mut result = Value::Object(Map::new());
    let mut choice = None;
    let mut is_set = false;
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        _ => Map::new(),
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("type", Value::Array(mut types)) => {
                if let Some(index) = types.iter().position(|it| it == "null") {
                    types.remove(index);
                    result["nullable"] = true.into();
                }
                let [only] =
                    <[Value; 1]>::try_from(types).map_err(|_| fault("it has several types"))?;
                result["type"] = only;
            }
            ("type", name) if name == "null" => return Err(fault("it can only be null")),
            ("type", name) => result["type"] = name,
            ("const", only) => result["enum"] = json!([only]),
            ("default", Value::Null) | ("additionalProperties", Value::Bool(false)) => {}
            ("additionalProperties", Value::Bool(true)) => result[KEEPS_UNKNOWN] = true.into(),
            ("additionalProperties" | "items", inner) => {
                result[&keyword] = rewrite(inner, &format!("{path}[]"))?;
            }
            // A map whose keys are numbers.
            ("patternProperties", Value::Object(patterns)) => {
                if let Some(inner) = patterns.into_values().next() {
                    result["additionalProperties"] = rewrite(inner, &format!("{path}[]"))?;
                }
            }
            ("properties", Value::Object(fields)) => {
                for (name, field) in fields {
                    result["properties"][&name] = rewrite(field, &format!("{path}.{name}"))?;
                }
            }
            ("oneOf" | "anyOf", Value::Array(all)) if choice.is_none() => {
                choice = Some((keyword, all))
            }
            ("oneOf" | "anyOf" | "allOf", _) => {
                return Err(fault("it flattens more than one enum"));
            }
            ("uniqueItems", is_unique) => is_set = is_unique == true,
            ("$ref", _) => return Err(fault("its type contains itself; make it a `Value`")),
            ("prefixItems", _) => return Err(fault("it is a tuple; make it a struct")),
            (name, value) if SHARED.contains(&name) || name.starts_with("x-kubernetes-") => {
                result[name] = value;
            }
            (name, _) if DROPPED.contains(&name) => {}
            (name, _) => return Err(fault(&format!("Kubernetes has no keyword `{name}`"))),
        }
    }

    if let Some((keyword, mut all)) = choice {
        let is_nullable = all.extract_if(.., |it| it["type"] == "null").count() > 0;
        let all: Result<_> = all.into_iter().map(|it| rewrite(it, path)).collect();
        variants::merge_into(&mut result, &keyword, all?).map_err(|why| fault(&why))?;
        if is_nullable {
            result["nullable"] = true.into();
        }
    }
    if result.get("properties").is_some() && result.get("additionalProperties").is_some() {
        return Err(fault(
            "it has fields, and also a flattened map that is not one of `Value`s",
        ));
    }
    if result["type"] == "integer" {
        fit_integer(&mut result);
    }
    let has_scalars = result["items"]["type"] == "string" || result["items"]["type"] == "integer";
    if is_set && has_scalars && result["items"]["nullable"] != true {
        result["x-kubernetes-list-type"] = "set".into();
    }
    if result["type"].is_null() && result[variants::INT_OR_STRING] != true {
        result[KEEPS_UNKNOWN] = true.into();
        result["nullable"] = true.into();
    }
    // The server finds null in no `enum`. Where it is not allowed, a field that is null is dropped.
    if let Some(keywords) = result.as_object_mut()
        && let Some(Value::Array(words)) = keywords.get_mut("enum")
    {
        words.retain(|word| !word.is_null());
        keywords.remove("nullable");
    }
    Ok(result)
}

/// Kubernetes knows the formats `int32` and `int64`. The limits keep out what the Rust type cannot hold.
fn fit_integer(schema: &mut Value) {
    // In Wasm, an `isize` (`int`) and a `usize` (`uint`) have 32 bits.
    let format = match schema["format"].as_str() {
        Some("int8" | "int16" | "int32" | "int" | "uint8" | "uint16") => "int32",
        Some("uint32" | "uint") if schema["maximum"].is_null() => {
            schema["maximum"] = u32::MAX.into();
            "int64"
        }
        _ => "int64",
    };
    schema["format"] = format.into();
}
