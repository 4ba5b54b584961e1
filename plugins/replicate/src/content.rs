//! What is copied of a ConfigMap or Secret.

use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::*;

/// The label that the host puts on whatever a pipeline applies.
const OWNER_LABEL: &str = "informlet.dev/pipeline";
/// The annotation that lists the keys of the last apply. A copy may have a key that the source
/// lacks for two reasons, and this tells them apart: the source has lost the key, and the next
/// apply removes it; or someone added it to the copy, and no apply removes it.
const KEYS_ANNOTATION: &str = "informlet.dev/replicated-keys";

/// The fields that the watch must ask for to fill a `Content`.
pub fn fields() -> [String; 8] {
    let label = format!("metadata.labels.\"{OWNER_LABEL}\"");
    let annotation = format!("metadata.annotations.\"{KEYS_ANNOTATION}\"");
    [
        "data",
        "binaryData",
        "stringData",
        "type",
        "immutable",
        "metadata.managedFields.manager",
        &label,
        &annotation,
    ]
    .map(str::to_owned)
}

type Values = Option<BTreeMap<String, String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    labels: Values,
    annotations: Values,
    managed_fields: Option<Vec<Managed>>,
}

#[derive(Deserialize)]
struct Managed {
    manager: Option<String>,
}

/// The source, or an object of its name in another namespace.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    metadata: Meta,
    data: Values,
    binary_data: Values,
    /// Only a Secret read from a manifest has this. The API server merges it into `data`.
    string_data: Values,
    r#type: Option<String>,
    immutable: Option<bool>,
}

impl Content {
    /// Whether `pipeline` applied this object. The label alone is not enough to go by: anyone may
    /// remove it, while the server's own record in `managedFields` stays.
    pub fn is_made_by(&self, pipeline: &str) -> bool {
        let has_label = lookup(&self.metadata.labels, OWNER_LABEL) == Some(pipeline);
        let manager = Some(format!("informlet-{pipeline}"));
        let mut managed_fields = self.metadata.managed_fields.iter().flatten();
        has_label || managed_fields.any(|entry| entry.manager == manager)
    }

    pub fn is_copy_of(&self, source: &Self) -> bool {
        self.r#type == source.r#type && self.entries().eq(source.entries())
    }

    /// Whether an apply can make this a copy of `source`. If not, it must be deleted first.
    pub fn can_become(&self, source: &Self) -> bool {
        let mut known: BTreeSet<&str> = source.keys().collect();
        if let Some(last_applied) = lookup(&self.metadata.annotations, KEYS_ANNOTATION) {
            known.extend(last_applied.split(','));
        }
        self.r#type == source.r#type
            && self.immutable != Some(true)
            && self.keys().all(|key| known.contains(key))
    }

    /// Adds this content to `manifest`, which names the copy.
    pub fn fill(&self, manifest: &mut Value) {
        let keys: Vec<&str> = self.keys().collect();
        manifest["metadata"]["annotations"] = json!({ KEYS_ANNOTATION: keys.join(",") });
        for (section, key, value) in self.entries() {
            manifest[section][key] = value.into();
        }
        if let Some(r#type) = &self.r#type {
            manifest["type"] = r#type.as_str().into();
        }
    }

    /// The section, key and value of each entry.
    fn entries(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let sections = [
            ("data", &self.data),
            ("binaryData", &self.binary_data),
            ("stringData", &self.string_data),
        ];
        sections.into_iter().flat_map(|(section, values)| {
            values
                .iter()
                .flatten()
                .map(move |(key, value)| (section, key.as_str(), value.as_str()))
        })
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(_, key, _)| key)
    }
}

fn lookup<'a>(values: &'a Values, key: &str) -> Option<&'a str> {
    values.as_ref()?.get(key).map(String::as_str)
}
