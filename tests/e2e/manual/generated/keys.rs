//! A JSON Schema as Markdown.
//!
//! A description may end with `Default: …`, for a default that the schema cannot hold, and then with
//! `Example: …`.

use informlet_tests::prelude::*;

use super::sentences;
use crate::described::{each, parts, referred};
use crate::manual::pages::anchor;

/// A list of the keys at the top, and then a section for each named type that has keys.
pub fn of_schema(root: &Value) -> String {
    let mut page = key_list(root, root, "");
    for (name, schema) in root["$defs"].as_object().into_iter().flatten() {
        let keys = key_list(root, schema, "");
        if !keys.is_empty() {
            let about = sentences(name, schema["description"].as_str().unwrap_or_default());
            page += &format!("\n## {name}\n\n{about}\n\n{keys}");
        }
    }
    page
}

/// The keys of each mapping that is written out in `schema`. Those of a named type are not among them.
fn key_list(root: &Value, schema: &Value, indent: &str) -> String {
    let mut keys = Vec::from_iter(schema["properties"].as_object().into_iter().flatten());
    // A mapping with one key and no description, such as `{fromEnv: …}`, is one form of several.
    let is_a_form = keys.len() == 1 && schema["description"].is_null() && schema != root;
    let is_required = |key: &str| !is_a_form && each(&schema["required"]).contains(&json!(key));
    keys.sort_by_key(|(key, _)| !is_required(key));
    let mut list = String::new();
    for (key, value) in keys {
        let need = if is_required(key) { ", required" } else { "" };
        list += &format!("{indent}- **`{key}`** ({}{need})", type_of(root, value));
        for line in explanation(key, value) {
            // A backslash breaks the line.
            list += &format!("\\\n{indent}  {line}");
        }
        list += "\n";
        list += &key_list(root, value, &format!("{indent}  "));
    }
    let elements = [&schema["items"], &schema["additionalProperties"]];
    for inner in parts(schema).chain(elements).filter(|it| it.is_object()) {
        list += &key_list(root, inner, indent);
    }
    list
}

/// A key's description, and its default and its example if it has them.
fn explanation(key: &str, schema: &Value) -> Vec<String> {
    let text = schema["description"].as_str().unwrap_or_default();
    let (text, example) = text.split_once("Example: ").unwrap_or((text, ""));
    let (text, default) = text.split_once("Default: ").unwrap_or((text, ""));
    let subject = format!("the key `{key}`");
    let mut lines = vec![sentences(&subject, text)];
    match (default, &schema["default"]) {
        // The keys of a mapping show their own defaults.
        ("", Value::Null | Value::Object(_)) => {}
        ("", value) => lines.push(format!("Default: `{}`.", as_yaml(value))),
        (words, _) => lines.push(format!("Default: {}", sentences(&subject, words))),
    }
    if !example.is_empty() {
        lines.push(format!("Example: `{key}: {}`", example.trim_matches('`')));
    }
    lines
}

/// Like ``list of [Watch](#watch)`` or `` `all` or `leader` ``.
fn type_of(root: &Value, schema: &Value) -> String {
    if let Some((name, target)) = referred(root, schema) {
        return match key_list(root, target, "").as_str() {
            // A string of a form of its own, such as a duration.
            "" if target["examples"].is_array() => name.to_lowercase(),
            "" => type_of(root, target),
            _ => format!("[{name}](#{})", anchor(name)),
        };
    }
    let quoted = |value: &Value| format!("`{}`", as_yaml(value));
    let fixed = each(&schema["enum"]).iter().chain(each(&schema["const"]));
    let mut forms = Vec::from_iter(fixed.filter(|value| !value.is_null()).map(quoted));
    if forms.is_empty() {
        let types = each(&schema["type"]).iter().filter(|it| *it != "null");
        forms.extend(types.map(|name| plain_type(root, schema, name.as_str().unwrap())));
    }
    let parts = parts(schema).filter(|part| part["type"] != "null");
    forms.extend(parts.map(|part| type_of(root, part)));
    match forms.as_slice() {
        [] => "any value".to_owned(),
        forms => forms.join(" or "),
    }
}

/// One of JSON's types, in YAML's words.
fn plain_type(root: &Value, schema: &Value, name: &str) -> String {
    let (items, values) = (&schema["items"], &schema["additionalProperties"]);
    match name {
        "array" => format!("list of {}", type_of(root, items)),
        "object" if values.is_object() => format!("mapping of names to {}", type_of(root, values)),
        "object" => "mapping".to_owned(),
        other => other.to_owned(),
    }
}

/// JSON is YAML, but a word needs no quotes there.
fn as_yaml(value: &Value) -> String {
    match value {
        Value::String(word) if word.starts_with(char::is_alphanumeric) => word.clone(),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(as_yaml)).join(", "))
        }
        other => other.to_string(),
    }
}
