//! The keys of the configuration file and the bundled plugins' settings, as their schemas show them.

use informlet_tests::prelude::*;

use super::{Names, assert_none_lost};

#[test]
fn every_configuration_key_of_the_release_is_still_there() {
    let schema: Value = Workdir::new()
        .run("schema")
        .exits(0)
        .stdout
        .parse()
        .unwrap();
    let mut names = Names::new();
    add_keys(&schema, &schema, "", &mut names);
    assert_none_lost("configuration.txt", &names);
}

#[test]
fn every_bundled_plugin_of_the_release_still_has_its_settings() {
    let dir = Workdir::new();
    let table = dir.run("plugin list").exits(0).stdout;
    let mut names = Names::new();
    for row in table.lines().skip(1) {
        let plugin = row.split(' ').next().unwrap();
        let inspected = dir.run(&format!("plugin inspect {plugin} -o json"));
        let about: Value = inspected.exits(0).stdout.parse().unwrap();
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
    if let Some(reference) = schema["$ref"].as_str() {
        let target = root.pointer(reference.trim_start_matches('#')).unwrap();
        add_keys(root, target, path, names);
    }
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for alternative in each(&schema[keyword]) {
            add_keys(root, alternative, path, names);
        }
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

/// The values of a keyword that may be absent, hold one value, or hold a list.
fn each(keyword: &Value) -> &[Value] {
    match keyword {
        Value::Null => &[],
        Value::Array(values) => values,
        value => std::slice::from_ref(value),
    }
}
