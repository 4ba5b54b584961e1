//! What is copied of a ConfigMap or Secret.

use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::*;

/// The label that the host puts on whatever a pipeline applies.
const OWNER_LABEL: &str = "informlet.dev/pipeline";
/// The annotation that lists the keys of the last apply. The next apply removes those of them that the
/// source has lost, and no other.
const KEYS_ANNOTATION: &str = "informlet.dev/replicated-keys";

/// The fields that the watch must ask for to fill a `Content`.
pub fn fields() -> [String; 9] {
    let label = format!("metadata.labels.\"{OWNER_LABEL}\"");
    let annotation = format!("metadata.annotations.\"{KEYS_ANNOTATION}\"");
    [
        "data",
        "binaryData",
        "stringData",
        "type",
        "immutable",
        "metadata.managedFields.manager",
        "metadata.managedFields.fieldsV1",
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
#[serde(rename_all = "camelCase")]
struct Managed {
    manager: Option<String>,
    #[serde(default)]
    fields_v1: Value,
}

impl Managed {
    fn is_of(&self, pipeline: &str) -> bool {
        self.manager == Some(format!("informlet-{pipeline}"))
    }

    fn has_key(&self, key: &str) -> bool {
        let member = format!("f:{key}");
        let sections = ["f:data", "f:binaryData", "f:stringData"].map(|it| &self.fields_v1[it]);
        sections.iter().any(|it| it.get(&member).is_some())
    }
}

/// What makes an object a copy of the source.
pub enum Repair {
    None,
    Apply,
    /// The object is immutable, so the server takes only an apply that changes nothing. That is so if it
    /// differs by what an admission webhook does to each write.
    ApplyOrRecreate,
    Recreate,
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
        has_label || self.managers().any(|it| it.is_of(pipeline))
    }

    /// A copy can have a key that the source lacks for three reasons:
    ///
    /// - The source has lost it. An apply removes it.
    /// - Someone has added it. No apply removes it, so the copy is made anew.
    /// - Admission added it to the pipeline's own write, and would do so again. It stays. The server
    ///   records a manager for each key that a client sets, and none for such a key.
    pub fn repair(&self, source: &Self, pipeline: &str) -> Repair {
        let (wanted, entries) = (source.keys(), BTreeSet::from_iter(self.entries()));
        let last_applied = lookup(&self.metadata.annotations, KEYS_ANNOTATION).unwrap_or_default();
        let last_applied = BTreeSet::from_iter(last_applied.split(','));
        // An object that was restored from a backup has no record of who set what.
        let has_record = (self.managers()).any(|it| it.is_of(pipeline) && it.fields_v1.is_object());

        let mut is_current =
            self.is_made_by(pipeline) && source.entries().all(|it| entries.contains(&it));
        for key in self.keys().difference(&wanted) {
            if last_applied.contains(key) {
                is_current = false;
            } else if !has_record || self.managers().any(|it| it.has_key(key)) {
                return Repair::Recreate;
            }
        }
        if self.r#type != source.r#type {
            Repair::Recreate
        } else if is_current {
            Repair::None
        } else if self.immutable == Some(true) {
            Repair::ApplyOrRecreate
        } else {
            Repair::Apply
        }
    }

    fn managers(&self) -> impl Iterator<Item = &Managed> {
        self.metadata.managed_fields.iter().flatten()
    }

    /// Adds this content to `manifest`, which names the copy.
    pub fn fill(&self, manifest: &mut Value) {
        let keys: Vec<&str> = self.entries().map(|(_, key, _)| key).collect();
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

    fn keys(&self) -> BTreeSet<&str> {
        self.entries().map(|(_, key, _)| key).collect()
    }
}

fn lookup<'a>(values: &'a Values, key: &str) -> Option<&'a str> {
    values.as_ref()?.get(key).map(String::as_str)
}
