//! What a simulated run leaves behind.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::chance;
use crate::base::text;
use crate::effect::metrics::{Families, MetricKind};
use crate::engine::pipeline::{AddressSet, File};
use crate::model::mock_cluster::{Id, MockCluster, is_terminating};
use crate::model::patch;
use crate::offline::replay::Replay;

/// What a history is played for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// An event of an object that the plugin has made is someone's edit of it. Each step takes time.
    Show,
    /// Such an event is of someone's own object, which takes its place. The clock moves no more than it
    /// must, so that a long history ends at nearly the same time as a short one. Its outputs are fit to
    /// compare with those of another history.
    Compare,
}

/// The keys whose values tell when, and in what order, things happened.
const KEYS_OF_HISTORY: [&str; 2] = ["lastTransitionTime", "observedGeneration"];

/// The kind and value of each series, by its name and labels.
type Samples = BTreeMap<(String, BTreeMap<String, String>), (MetricKind, f64)>;

#[derive(Clone, Default, PartialEq)]
pub struct Outputs {
    files: BTreeMap<String, File>,
    sets: BTreeMap<String, AddressSet>,
    /// The objects that the plugin has applied, by kind and key.
    applied: BTreeMap<String, Value>,
    /// What it has changed in the history's objects, as a merge patch. Null for one that it deleted.
    changed: BTreeMap<String, Value>,
    metrics: Samples,
    /// The kinds and keys of the objects that it has made and that still exist, by UID.
    made: BTreeMap<String, String>,
}

/// How the cluster's UIDs start. A number follows.
const UID_PREFIX: &str = "uid-";

/// `text` with the name of each of the `made` objects in place of its UID.
fn name_uids(text: &str, made: &BTreeMap<String, String>) -> String {
    let mut pieces = text.split(UID_PREFIX);
    let mut named = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let uid = format!("{UID_PREFIX}{}", &piece[..piece.len() - rest.len()]);
        match made.get(&uid) {
            Some(name) => named += &format!("(the UID of {name})"),
            None => named += &uid,
        }
        named += rest;
    }
    named
}

fn name_uids_in(value: &mut Value, made: &BTreeMap<String, String>) {
    match value {
        Value::String(text) => *text = name_uids(text, made),
        Value::Array(items) => items.iter_mut().for_each(|item| name_uids_in(item, made)),
        Value::Object(members) => {
            for (key, mut member) in std::mem::take(members) {
                name_uids_in(&mut member, made);
                members.insert(name_uids(&key, made), member);
            }
        }
        _ => {}
    }
}

fn name((kind, key): &Id) -> String {
    format!("{kind} {key}")
}

fn samples(families: Families) -> Samples {
    let mut samples = Samples::new();
    for (name, family) in families {
        for (labels, value) in &family.values {
            let labels = labels.iter().map(|(name, text)| (name.into(), text.into()));
            samples.insert((name.clone(), labels.collect()), (family.kind, *value));
        }
    }
    samples
}

/// How `live` differs from what was `given`, apart from the metadata that the cluster has filled in.
fn changes(given: &Value, live: &Value, purpose: Purpose) -> Value {
    let [mut given, mut live] = [given.clone(), live.clone()];
    for object in [&mut given, &mut live] {
        let stamps = json!({ "metadata": {
            "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
            "deletionTimestamp": is_terminating(object).then_some("set"),
        } });
        patch::merge(object, &stamps);
        if purpose == Purpose::Compare {
            remove_history(object);
        }
    }
    patch::between(&given, &live)
}

/// An empty list goes too, since it may be all that is left of an item that came and went.
fn remove_history(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_history),
        Value::Object(members) => {
            members.retain(|key, member| {
                !KEYS_OF_HISTORY.contains(&key.as_str()) && *member != json!([])
            });
            members.values_mut().for_each(remove_history);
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
        purpose: Purpose,
    ) -> Self {
        let mut applied = BTreeMap::new();
        for id in cluster.ids() {
            applied.extend(cluster.applied(id).map(|object| (name(id), object.clone())));
        }
        let mut made = BTreeMap::new();
        for id in cluster.ids().filter(|id| !given.contains_key(*id)) {
            let uid = cluster
                .get(id)
                .and_then(|it| it["metadata"]["uid"].as_str());
            made.extend(uid.map(|uid| (uid.to_owned(), name(id))));
        }
        let mut changed = BTreeMap::new();
        for (id, object) in given.iter().filter(|(id, _)| !cluster.is_ours(id)) {
            let change = cluster
                .get(id)
                .map_or(Value::Null, |it| changes(object, it, purpose));
            if change != json!({}) {
                changed.insert(name(id), change);
            }
        }
        let outputs = Self {
            files: replay.effects[0].files.previewed(),
            sets: replay.effects[0].xds.previewed(),
            applied,
            changed,
            made,
            metrics: samples(replay.series[0].current()),
        };
        match purpose {
            Purpose::Show => outputs,
            Purpose::Compare => outputs.without_history(),
        }
    }

    /// Leaves out what may rightly differ between two histories with the same outcome: counters, the times
    /// and generations of conditions, and which UID the cluster gave to an object that the plugin made.
    /// The UID of an object that is gone stays, and so differs.
    fn without_history(mut self) -> Self {
        self.metrics
            .retain(|_, (kind, _)| *kind == MetricKind::Gauge);
        let made = std::mem::take(&mut self.made);
        self.applied.values_mut().for_each(remove_history);
        for object in self.applied.values_mut().chain(self.changed.values_mut()) {
            name_uids_in(object, &made);
        }
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn to_tree(&self) -> Value {
        let mut tree = json!({ "applied": self.applied, "changed": self.changed });
        for (path, file) in &self.files {
            let content = match str::from_utf8(&file.content) {
                Ok(text) => text.to_owned(),
                Err(_) => text::hex(&file.content),
            };
            tree["files"][path] = json!([file.mode, content]);
        }
        for (name, set) in &self.sets {
            tree["sets"][name] = json!([set.addresses, set.aliases]);
        }
        for ((name, labels), (_, value)) in &self.metrics {
            tree["metrics"][format!("{name} {}", json!(labels))] = value.to_string().into();
        }
        tree
    }

    /// How these differ from the `fresh` ones, unless that is only where the `other` ones do too.
    pub(super) fn difference(&self, fresh: &Self, other: &Self, title: &str) -> Option<String> {
        if chance::agrees(&self.to_tree(), &fresh.to_tree(), &other.to_tree()) {
            return None;
        }
        let mut difference = diff(&fresh.to_string(), &self.to_string(), "a fresh run", title);
        if fresh != other {
            difference += "(values that are due to chance or the clock may differ here too, and do not count)\n";
        }
        Some(difference)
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
        for ((name, labels), (_, value)) in &self.metrics {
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
