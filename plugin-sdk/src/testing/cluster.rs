//! The harness's API server: objects by kind and key, and what each watch sees of them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{projection, selector};
use crate::Watch;

/// A watch's name and an object's key.
pub type WatchKey = (String, String);

/// The objects that each watch sees.
pub type View = BTreeMap<WatchKey, Value>;

#[derive(Default)]
pub struct Cluster {
    /// By kind and key.
    objects: BTreeMap<(String, String), Value>,
    /// The last resource version.
    revision: u64,
}

pub fn key_of(object: &Value) -> String {
    let name = object["metadata"]["name"]
        .as_str()
        .expect("an object has `metadata.name`");
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}

pub fn kind_of(object: &Value) -> &str {
    object["kind"].as_str().expect("an object has a `kind`")
}

pub fn watch_name(watch: &Watch) -> &str {
    watch.name.as_ref().unwrap_or(&watch.kind)
}

impl Cluster {
    /// Creates or replaces an object. If it has no UID, it takes that of the object it replaces,
    /// or else a new one.
    pub fn put(&mut self, mut object: Value) {
        self.revision += 1;
        let id = (kind_of(&object).to_owned(), key_of(&object));
        let metadata = &mut object["metadata"];
        if metadata["uid"].is_null() {
            metadata["uid"] = match self.objects.get(&id) {
                Some(old) => old["metadata"]["uid"].clone(),
                None => format!("uid-{}", self.revision).into(),
            };
        }
        metadata["resourceVersion"] = self.revision.to_string().into();
        self.objects.insert(id, object);
    }

    pub fn get(&self, kind: &str, key: &str) -> Option<&Value> {
        self.objects.get(&(kind.to_owned(), key.to_owned()))
    }

    pub fn remove(&mut self, kind: &str, key: &str) -> Option<Value> {
        self.objects.remove(&(kind.to_owned(), key.to_owned()))
    }

    /// The objects that each watch selects, cut to its fields. Secrets are redacted unless
    /// `secret_values` is set.
    pub fn view(&self, watches: &[Watch], current_namespace: &str, secret_values: bool) -> View {
        let mut view = View::new();
        for watch in watches {
            for ((kind, key), object) in &self.objects {
                if selects(watch, object, current_namespace) {
                    let mut object = projection::project(object, watch.fields.as_deref());
                    if kind == "Secret" && !secret_values {
                        redact(&mut object);
                    }
                    view.insert((watch_name(watch).to_owned(), key.clone()), object);
                }
            }
        }
        view
    }
}

fn selects(watch: &Watch, object: &Value, current_namespace: &str) -> bool {
    // A test's object may leave `apiVersion` out.
    let has_api_version = object["apiVersion"]
        .as_str()
        .is_none_or(|version| version == watch.api_version);
    in_watched_namespace(watch, object, current_namespace)
        && watch.kind == kind_of(object)
        && has_api_version
        && selector::labels_match(&watch.label_selector, object)
        && selector::fields_match(&watch.field_selector, object)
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

/// Swaps each value for a digest, so that a change still shows.
fn redact(secret: &mut Value) {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    for section in ["data", "stringData"] {
        if let Some(Value::Object(values)) = secret.get_mut(section) {
            for value in values.values_mut() {
                let digest =
                    BuildHasherDefault::<DefaultHasher>::default().hash_one(value.to_string());
                *value = format!("{digest:016x}").into();
            }
        }
    }
}
