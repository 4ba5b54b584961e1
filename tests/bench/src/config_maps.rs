//! Numbered ConfigMaps with one value each, and a feed of their changes.

use anyhow::{Result, ensure};
use informlet_tests::objects::{With, config_map};
use serde_json::{Value, json};

use crate::run::Line;

/// The pipeline: `changes`, over the values.
pub fn feed() -> Value {
    let watch = json!({"kind": "ConfigMap", "namespaces": ["default"], "fields": ["data"]});
    json!({"plugin": "changes", "watch": [watch]})
}

pub fn name(index: usize) -> String {
    format!("map-{index:06}")
}

pub fn key(index: usize) -> String {
    format!("default/{}", name(index))
}

/// Text that compresses little, so that a state cannot hold it for free.
pub fn random_text(length: usize) -> String {
    (0..length).map(|_| fastrand::alphanumeric()).collect()
}

/// A ConfigMap for the scripted server, with a UID as random as a real one.
pub fn with_value(index: usize, value: &str) -> Value {
    let uid = fastrand::Rng::with_seed(index as u64).u128(..);
    config_map(&key(index), value).with("metadata.uid", format!("{uid:032x}"))
}

pub fn with_random_value(index: usize, length: usize) -> Value {
    with_value(index, &random_text(length))
}

/// Checks that `records` report the `change` of each of `objects`, in any order.
pub fn check_records(records: &[Line], change: &str, objects: &[Value]) -> Result<()> {
    let summary = |object: &Value| format!("{} {}", object["metadata"]["name"], object["data"]);
    let mut reported = Vec::new();
    for line in records {
        let record = line.json()?;
        ensure!(record["type"] == change, "wrong output: {}", line.text);
        reported.push(summary(&record["object"]));
    }
    let mut expected = Vec::from_iter(objects.iter().map(summary));
    reported.sort();
    expected.sort();
    ensure!(
        reported == expected,
        "wrong output: its records differ from the changes"
    );
    Ok(())
}
