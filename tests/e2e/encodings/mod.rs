//! Protobuf and metadata alone give plugins what JSON would, or else the watch goes over to JSON.

mod faults;
mod mock;

#[cfg(feature = "full")]
mod real;
#[cfg(feature = "full")]
mod twins;

use informlet_tests::prelude::*;

/// Each kind that the host reads from protobuf.
#[cfg(feature = "full")]
const KINDS: [(&str, &str); 14] = [
    ("v1", "ConfigMap"),
    ("v1", "Endpoints"),
    ("v1", "Event"),
    ("v1", "Node"),
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("apps/v1", "ControllerRevision"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    ("events.k8s.io/v1", "Event"),
];

/// A configuration whose pipeline `feed` reports the changes of these watches.
fn feed_of(watches: impl IntoIterator<Item = Value>) -> Value {
    let watches = Value::from_iter(watches);
    let feed = json!({"plugin": "changes", "watch": watches, "allow": {"secrets": "values"}});
    json!({"pipelines": {"feed": feed}})
}

/// The encoding of each watch, by `status`.
fn encodings(host: &Host) -> Vec<String> {
    summaries(host.status()["watches"].as_array().unwrap(), &["encoding"])
}

/// The text of each object of the first list, byte for byte as the host's cache holds it.
#[cfg(feature = "full")]
#[track_caller]
fn cached_text(dir: &Workdir, flags: &str) -> Vec<String> {
    let run = dir.run(&format!("record -c informlet.yaml --duration 1ms {flags}"));
    let run = run.exits(0);
    let mut objects = Vec::from_iter(run.stdout.lines().skip(1).map(str::to_owned));
    // A recording has no Secret's values, so those objects are taken from the plugin's records.
    let is_secret = |text: &String| text.starts_with(r#"{"apiVersion":"v1","kind":"Secret""#);
    if objects.iter().any(is_secret) {
        objects.retain(|text| !is_secret(text));
        let run = dir.run(&format!("run -c informlet.yaml --once {flags}"));
        let records = run.exits(0).records().into_iter();
        let secrets = records.filter(|record| record["kind"] == "Secret");
        objects.extend(secrets.map(|record| record["object"].to_string()));
    }
    objects.sort();
    objects
}
