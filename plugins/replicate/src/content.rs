//! What is copied of a ConfigMap or Secret.

use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::*;

/// The host puts it on whatever a pipeline applies.
const OWNER_LABEL: &str = "informlet.dev/pipeline";
/// The keys that were last applied. It tells a key that the source has since lost, which the next
/// apply removes, from one that someone added to the copy, which no apply does.
const KEYS_ANNOTATION: &str = "informlet.dev/replicated-keys";

pub fn fields() -> [String; 8] {
    let (label, annotation) = (
        format!("metadata.labels.\"{OWNER_LABEL}\""),
        format!("metadata.annotations.\"{KEYS_ANNOTATION}\""),
    );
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
    /// Only a manifest has it.
    string_data: Values,
    r#type: Option<String>,
    immutable: Option<bool>,
}

impl Content {
    /// Anyone may take the label off, while the server's record of who applied the object stays.
    pub fn is_made_by(&self, pipeline: &str) -> bool {
        let manager = Some(format!("informlet-{pipeline}"));
        let mut managed = self.metadata.managed_fields.iter().flatten();
        let label = (self.metadata.labels.as_ref()).and_then(|labels| labels.get(OWNER_LABEL));
        label.is_some_and(|label| label == pipeline)
            || managed.any(|entry| entry.manager == manager)
    }

    pub fn is_copy_of(&self, source: &Self) -> bool {
        self.r#type == source.r#type && self.entries().eq(source.entries())
    }

    /// Whether an apply can make this a copy of `source`. If not, it must be deleted first.
    pub fn can_become(&self, source: &Self) -> bool {
        let annotations = self.metadata.annotations.iter();
        let applied = annotations
            .filter_map(|all| all.get(KEYS_ANNOTATION))
            .flat_map(|keys| keys.split(','));
        let known: BTreeSet<&str> = source.keys().chain(applied).collect();
        self.r#type == source.r#type
            && self.immutable != Some(true)
            && self.keys().all(|key| known.contains(key))
    }

    /// Adds this content to `manifest`, which names the copy.
    pub fn fill(&self, manifest: &mut Value) {
        manifest["metadata"]["annotations"] =
            json!({ KEYS_ANNOTATION: self.keys().collect::<Vec<_>>().join(",") });
        for (section, key, value) in self.entries() {
            manifest[section][key] = value.into();
        }
        if let Some(r#type) = &self.r#type {
            manifest["type"] = r#type.as_str().into();
        }
    }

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
