//! The keys of the configuration file and the bundled plugins' settings, as their schemas show them.

use informlet_tests::prelude::*;

use super::{Names, assert_none_lost};
use crate::described::{BUNDLED_PLUGINS, configuration_schema, each, parts, referred};

#[test]
fn every_configuration_key_of_the_release_is_still_there() {
    let schema = configuration_schema();
    let mut names = Names::new();
    add_keys(&schema, &schema, "", &mut names);
    assert_none_lost("configuration.txt", &names);
}

#[test]
fn every_bundled_plugin_of_the_release_still_has_its_settings() {
    let mut names = Names::new();
    for about in BUNDLED_PLUGINS.iter() {
        let plugin = about["name"].as_str().unwrap();
        add_keys(&about["config"], &about["config"], plugin, &mut names);
    }
    assert_none_lost("plugin-settings.txt", &names);
}

/// Adds each type and fixed value that `schema` allows at `path`, and does the same for the keys
/// below. `root` is the whole schema, into which references point.
fn add_keys(root: &Value, schema: &Value, path: &str, names: &mut Names) {
    let constraints = ["$ref", "allOf", "anyOf", "oneOf", "type", "enum", "const"];
    if constraints.iter().all(|keyword| schema[keyword].is_null()) {
        names.insert(format!("{path}: anything"));
    }
    let target = referred(root, schema).map(|(_, target)| target);
    for part in parts(schema).chain(target) {
        add_keys(root, part, path, names);
    }
    for json_type in each(&schema["type"]) {
        if json_type != "null" && !path.is_empty() {
            names.insert(format!("{path}: {}", json_type.as_str().unwrap()));
        }
    }
    for value in each(&schema["enum"]).iter().chain(each(&schema["const"])) {
        names.insert(format!("{path}: may be {value}"));
    }

    if let Some(properties) = schema["properties"].as_object() {
        for (key, property) in properties {
            add_keys(root, property, &format!("{path}.{key}"), names);
        }
    }
    for (keyword, step) in [("additionalProperties", ".*"), ("items", "[]")] {
        if schema[keyword].is_object() {
            add_keys(root, &schema[keyword], &format!("{path}{step}"), names);
        }
    }
}
