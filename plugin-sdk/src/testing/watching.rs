//! What each watch sees of the cluster's objects.

use std::collections::BTreeMap;

use informlet_model::mock_cluster::is_terminating;
use informlet_model::selector::Selectors;
use serde_json::Value;

use super::projection;
use crate::{Grant, Pipeline, Watch};

/// A watch's name and an object's key.
pub type WatchKey = (String, String);

/// The objects that each watch sees.
pub type View = BTreeMap<WatchKey, Value>;

/// The object as the handler is shown it, if it is in the watch's view.
pub fn in_view(watch: &Watch, object: &Value, pipeline: &Pipeline) -> Option<Value> {
    let is_finalizing = watch.finalizer.is_some() && is_terminating(object);
    (selects(watch, object, pipeline.namespace()) && !is_finalizing)
        .then(|| shown(watch, object, pipeline))
}

/// The object cut to the watch's fields. A Secret is redacted, unless its values are granted.
pub fn shown(watch: &Watch, object: &Value, pipeline: &Pipeline) -> Value {
    let mut object = match &watch.fields {
        None if watch.applied => object.clone(),
        fields => projection::project(object, fields.as_deref()),
    };
    if watch.kind == "Secret" && (watch.stable_digests || !pipeline.allows(Grant::SecretValues)) {
        redact(&mut object, pipeline);
    }
    object
}

pub fn selects(watch: &Watch, object: &Value, current_namespace: &str) -> bool {
    // A test's object may leave `apiVersion` out.
    let has_api_version = object["apiVersion"]
        .as_str()
        .is_none_or(|version| version == watch.api_version);
    in_watched_namespace(watch, object, current_namespace)
        && object["kind"] == watch.kind
        && has_api_version
        && selectors(&watch.label_selector, &watch.field_selector).matches(object)
}

/// Panics on a selector that the host would refuse.
pub fn selectors(labels: &str, fields: &str) -> Selectors {
    let mut selectors = Selectors::default();
    selectors
        .add_labels(labels)
        .and_then(|()| selectors.add_fields(fields))
        .unwrap_or_else(|why| panic!("{why}"));
    selectors
}

fn in_watched_namespace(watch: &Watch, object: &Value, current_namespace: &str) -> bool {
    let Some(namespace) = object["metadata"]["namespace"].as_str() else {
        // A watch's namespaces do not apply to a cluster-scoped object.
        return true;
    };
    let names_it =
        |wanted: &String| wanted == namespace || (wanted == "." && namespace == current_namespace);
    watch.namespaces.is_empty() || watch.namespaces.iter().any(names_it)
}

/// Swaps each value for a digest, so that a change still shows. As in the host, a digest also covers
/// the place of its value.
fn redact(secret: &mut Value, pipeline: &Pipeline) {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    const ANNOTATIONS: &str = "/metadata/annotations";
    let name = ["namespace", "name"].map(|key| secret["metadata"][key].to_string());
    for section in ["/data", "/stringData", ANNOTATIONS] {
        let Some(Value::Object(values)) = secret.pointer_mut(section) else {
            continue;
        };
        for (key, value) in values {
            if section == ANNOTATIONS && pipeline.allows(Grant::SecretAnnotation(key)) {
                continue;
            }
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let digest = hasher.hash_one((&name, section, key, value.to_string()));
            *value = format!("{digest:016x}").into();
        }
    }
}
