//! The `definitions` of the chart's values.schema.json: the names of the keys of Kubernetes' types, as
//! the real API server gives them, and of the configuration.
//!
//! `INFORMLET_REGENERATE=1 scripts/test chart_schema` writes them anew.

use std::collections::BTreeMap;
use std::fs;

use informlet_tests::prelude::*;

use super::tenancy::items;
use crate::common::assert_generated;
use crate::described::configuration_schema;

const START: &str = "  \"definitions\": {\n";
const REFERENCE: &str = "#/definitions/";

/// Schemas by the last part of their names.
struct Types(BTreeMap<String, Value>);

fn short_name(reference: &str) -> &str {
    reference.rsplit(['/', '.']).next().unwrap()
}

impl Types {
    fn add(&mut self, schemas: &Value) {
        for (name, schema) in schemas.as_object().unwrap() {
            self.0.insert(short_name(name).to_owned(), schema.clone());
        }
    }

    /// A schema that checks only the names of keys, and Kubernetes' fixed words. Helm's values are not typed as strictly as either
    /// source is, and a value of the wrong type is refused later anyway.
    fn keys_of(&self, schema: &Value) -> Value {
        if let Some(reference) = schema["$ref"].as_str() {
            let (name, none) = (short_name(reference), json!({}));
            let has_keys = self.keys_of(&self.0[name]) != none;
            return if has_keys {
                json!({"$ref": format!("{REFERENCE}{name}")})
            } else {
                none
            };
        }
        let mut keys = json!({});
        for choice in items(&schema["allOf"])
            .iter()
            .chain(items(&schema["anyOf"]))
        {
            for (keyword, value) in self.keys_of(choice).as_object().unwrap() {
                match (keys[keyword].as_object_mut(), value.as_object()) {
                    (Some(known), Some(more)) => known.extend(more.clone()),
                    _ => keys[keyword] = value.clone(),
                }
            }
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            keys["additionalProperties"] = false.into();
            keys["properties"][name] = self.keys_of(property);
            if let Some(words) = property["enum"].as_array() {
                // Either of the last two leaves it unset.
                let words = words.iter().filter(|word| *word != "").cloned();
                keys["properties"][name]["enum"] = words.chain([json!(""), Value::Null]).collect();
            }
        }
        for keyword in ["items", "additionalProperties"] {
            if schema[keyword].is_object() && self.keys_of(&schema[keyword]) != json!({}) {
                keys[keyword] = self.keys_of(&schema[keyword]);
            }
        }
        keys
    }

    /// Adds the definition of each type that `text` refers to, and of those that they do.
    fn define(&self, text: &str, definitions: &mut BTreeMap<String, String>) {
        for after in text.split(REFERENCE).skip(1) {
            let (name, _) = after.split_once('"').unwrap();
            let definition = self.keys_of(&self.0[name]).to_string();
            if definitions
                .insert(name.to_owned(), definition.clone())
                .is_none()
            {
                self.define(&definition, definitions);
            }
        }
    }
}

#[test]
fn the_charts_schema_has_the_keys_of_the_api_server_and_of_the_configuration() {
    let (cluster, mut types) = (Cluster::shared(), Types(BTreeMap::new()));
    for group in ["apps", "rbac.authorization.k8s.io"] {
        let document = cluster
            .client()
            .get(&format!("/openapi/v3/apis/{group}/v1"));
        types.add(&document.unwrap().json()["components"]["schemas"]);
    }
    // Its types get a prefix, since some have the names of Kubernetes' own.
    let configuration = configuration_schema().to_string();
    let configuration: Value = configuration
        .replace("#/$defs/", "informlet")
        .parse()
        .unwrap();
    for (name, schema) in configuration["$defs"].as_object().unwrap() {
        types.0.insert(format!("informlet{name}"), schema.clone());
    }
    types.0.insert("informlet".to_owned(), configuration);

    let path = "deploy/chart/values.schema.json";
    let saved = fs::read_to_string(repository(path)).unwrap();
    let (by_hand, _) = saved.split_once(START).unwrap();
    let mut definitions = BTreeMap::new();
    types.define(by_hand, &mut definitions);
    let lines = definitions
        .iter()
        .map(|(name, it)| format!("    \"{name}\": {it}"));
    let current = format!(
        "{by_hand}{START}{}\n  }}\n}}\n",
        Vec::from_iter(lines).join(",\n")
    );
    assert_generated(path, &current, "chart_schema");
}
