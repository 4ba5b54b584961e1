//! The one structural schema of an enum, from those of its variants.
//!
//! | variants | schema |
//! |---|---|
//! | words | a string, which is one of them |
//! | an integer and a string | Kubernetes' int-or-string |
//! | objects | an object with the fields of all, and a rule that says which go together |

use serde_json::{Map, Value, json};

pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// Adds the variants to `schema`, whose own keywords stay. `keyword` is `oneOf` or `anyOf`.
pub fn merge_into(
    schema: &mut Value,
    keyword: &str,
    mut variants: Vec<Value>,
) -> Result<(), String> {
    let count = |name: &str| variants.iter().filter(|it| it["type"] == name).count();
    let (all, strings) = (variants.len(), count("string"));
    if count("object") == all && (all > 1 || schema.get("properties").is_some()) {
        return merge_objects(schema, keyword, variants);
    }
    let merged = if all == 1 {
        variants.remove(0)
    } else if strings == all {
        merge_words(&variants)
    } else if strings > 0 && strings + count("integer") == all {
        json!({ INT_OR_STRING: true })
    } else {
        let why = "its variants are of different types in JSON; give the enum a `#[serde(tag = \"type\")]`";
        return Err(why.to_owned());
    };
    for (keyword, value) in merged.as_object().into_iter().flatten() {
        if schema.get(keyword).is_none() {
            schema[keyword] = value.clone();
        }
    }
    Ok(())
}

fn merge_words(variants: &[Value]) -> Value {
    let mut words = Vec::new();
    for variant in variants {
        match variant["enum"].as_array() {
            Some(own) => words.extend(own.iter().cloned()),
            // An untagged variant that takes any text.
            None => return json!({ "type": "string" }),
        }
    }
    words.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
    words.dedup();
    json!({ "type": "string", "enum": words })
}

fn merge_objects(schema: &mut Value, keyword: &str, variants: Vec<Value>) -> Result<(), String> {
    let mut rules = Vec::new();
    for variant in variants {
        let is_struct = |keyword: &String| {
            ["type", "description", "properties", "required"].contains(&keyword.as_str())
        };
        if !variant
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .all(is_struct)
        {
            return Err("each of its variants must be a plain struct".to_owned());
        }
        let mut rule = json!({});
        if let Some(required) = variant.get("required") {
            rule["required"] = required.clone();
        }
        for (name, field) in variant["properties"].as_object().into_iter().flatten() {
            if let Some(words) = field.get("enum") {
                rule["properties"][name] = json!({ "enum": words });
            }
            // The server would give a default to the other variants too.
            let field = without(field, "default");
            let merged = &mut schema["properties"][name];
            if merged.is_null() {
                *merged = field;
            } else if without(merged, "description") == without(&field, "description") {
                continue;
            } else if merged["type"] == "string" && field["type"] == "string" {
                let is_nullable = merged["nullable"] == true || field["nullable"] == true;
                *merged = merge_words(&[merged.take(), field]);
                if is_nullable {
                    merged["nullable"] = true.into();
                }
            } else {
                return Err(format!("its variants give `{name}` different types"));
            }
        }
        rules.push(rule);
    }
    schema["type"] = "object".into();
    schema[keyword] = rules.into();
    Ok(())
}

fn without(schema: &Value, keyword: &str) -> Value {
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    keywords.remove(keyword);
    keywords.into()
}
