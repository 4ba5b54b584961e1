//! What a simulated run leaves behind.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::base::text;
use crate::effect::metrics::{MetricKind, SeriesId};
use crate::engine::pipeline::{AddressSet, File};
use crate::model::mock_cluster::{Id, MockCluster, is_terminating};
use crate::model::patch;
use crate::offline::replay::Replay;

/// The keys whose values tell when, and in what order, things happened.
const KEYS_OF_HISTORY: [&str; 2] = ["lastTransitionTime", "observedGeneration"];

#[derive(Clone, Default, PartialEq)]
pub struct Outputs {
    files: BTreeMap<String, File>,
    sets: BTreeMap<String, AddressSet>,
    /// The objects that the plugin has applied, by kind and key.
    applied: BTreeMap<String, Value>,
    /// What it has changed in the history's objects, as a merge patch. Null for one that it deleted.
    changed: BTreeMap<String, Value>,
    metrics: BTreeMap<SeriesId, (MetricKind, f64)>,
}

fn name((kind, key): &Id) -> String {
    format!("{kind} {key}")
}

/// How `live` differs from what was `given`, apart from the metadata that the cluster has filled in.
fn changes(given: &Value, live: &Value) -> Value {
    let [mut given, mut live] = [given.clone(), live.clone()];
    for object in [&mut given, &mut live] {
        let stamps = json!({ "metadata": {
            "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
            "deletionTimestamp": is_terminating(object).then_some("set"),
        } });
        patch::merge(object, &stamps);
    }
    patch::between(&given, &live)
}

fn remove_keys(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove_keys(item, keys)),
        Value::Object(members) => {
            members.retain(|key, _| !keys.contains(&key.as_str()));
            members.values_mut().for_each(|it| remove_keys(it, keys));
        }
        _ => {}
    }
}

impl Outputs {
    /// `given` are the objects that the history has left.
    pub(super) fn of(
        replay: &Replay,
        cluster: &MockCluster,
        given: &BTreeMap<Id, Arc<Value>>,
    ) -> Self {
        let mut applied = BTreeMap::new();
        for id in cluster.ids() {
            applied.extend(cluster.applied(id).map(|object| (name(id), object.clone())));
        }
        let mut changed = BTreeMap::new();
        for (id, object) in given.iter().filter(|(id, _)| !cluster.is_ours(id)) {
            let change = cluster
                .get(id)
                .map_or(Value::Null, |it| changes(object, it));
            if change != json!({}) {
                changed.insert(name(id), change);
            }
        }
        let samples = replay.series[0].samples().into_iter();
        Self {
            files: replay.effects[0].files.previewed(),
            sets: replay.effects[0].xds.previewed(),
            applied,
            changed,
            metrics: samples.map(|(id, it)| (id, (it.kind, it.value))).collect(),
        }
    }

    /// Leaves out what may rightly differ between two histories with the same outcome: counters, and
    /// the times, generations and UIDs in what was written.
    pub(super) fn without_history(mut self) -> Self {
        self.metrics
            .retain(|_, (kind, _)| *kind == MetricKind::Gauge);
        for object in self.applied.values_mut().chain(self.changed.values_mut()) {
            remove_keys(object, &KEYS_OF_HISTORY);
            if let Some(owners) = object.pointer_mut("/metadata/ownerReferences") {
                remove_keys(owners, &["uid"]);
            }
        }
        self
    }
}

/// It is part of the saved output of `plugin test`, so its form must not change.
impl std::fmt::Display for Outputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (path, file) in &self.files {
            let content = String::from_utf8_lossy(&file.content);
            writeln!(f, "file {path} ({:o}):\n{content}", file.mode)?;
        }
        for (name, set) in &self.sets {
            writeln!(f, "address set {name}: {:?}", set.addresses)?;
        }
        for (name, object) in &self.applied {
            writeln!(f, "applied {name}: {object}")?;
        }
        for (name, change) in &self.changed {
            match change {
                Value::Null => writeln!(f, "deleted {name}")?,
                _ => writeln!(f, "patched {name}: {change}")?,
            }
        }
        for (SeriesId { name, labels }, (_, value)) in &self.metrics {
            writeln!(f, "metric {name} {}: {value}", json!(labels))?;
        }
        Ok(())
    }
}

/// A unified diff that is safe to print.
pub fn diff(old: &str, new: &str, old_name: &str, new_name: &str) -> String {
    let diff = similar::TextDiff::from_lines(old, new);
    let unified = diff.unified_diff().header(old_name, new_name).to_string();
    text::block(&unified).into_owned()
}
