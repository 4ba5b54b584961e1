//! Which fields a kind has, by the server's OpenAPI document.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use super::discovery::read_document;
use crate::base::{limits, text};
use crate::model::{Resource, api_path};

#[derive(Deserialize)]
struct Document {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: HashMap<String, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    r#type: String,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    /// Kubernetes uses it only to wrap one reference.
    all_of: Vec<Schema>,
    items: Option<Box<Schema>>,
    properties: HashMap<String, Schema>,
    additional_properties: Option<serde::de::IgnoredAny>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Value>,
}

/// In order of how much it speaks against the field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldVerdict {
    /// An object of the kind may have it.
    Declared,
    /// The schema does not describe that part of an object.
    Unknown,
    /// With the declared key that the wrong one is most like.
    Undeclared { nearest: Option<String> },
}

pub struct KindSchema {
    schemas: HashMap<String, Schema>,
    /// The kind's own entry of `schemas`.
    root: String,
}

impl KindSchema {
    /// `None` if the server does not give one.
    pub async fn read(cluster: &Cluster, resource: &Resource) -> Option<Self> {
        let path = format!("/openapi/v3{}", api_path(&resource.api_version));
        let document: Document = read_document(cluster, &path).await.ok()??;
        let schemas = document.components.schemas;
        let is_ours = |it: &Value| it["kind"] == resource.kind && it["group"] == resource.group();
        let mut entries = schemas.iter();
        let (root, _) = entries.find(|(_, schema)| schema.kinds.iter().any(is_ours))?;
        Some(Self {
            root: root.clone(),
            schemas,
        })
    }

    /// Follows references, and passes through arrays as a field's path does.
    fn resolve<'a>(&'a self, mut schema: &'a Schema) -> Option<&'a Schema> {
        for _ in 0..limits::OBJECT_DEPTH {
            if let Some(reference) = &schema.reference {
                schema = self.schemas.get(reference.rsplit('/').next()?)?;
            } else if let Some(items) = &schema.items {
                schema = items;
            } else if let ([inner], true) = (&schema.all_of[..], schema.properties.is_empty()) {
                schema = inner;
            } else {
                return Some(schema);
            }
        }
        None
    }

    pub fn judge(&self, keys: &[String]) -> FieldVerdict {
        let mut schema = &self.schemas[&self.root];
        for key in keys {
            let Some(parent) = self.resolve(schema) else {
                return FieldVerdict::Unknown;
            };
            if let Some(child) = parent.properties.get(key) {
                schema = child;
                continue;
            }
            if parent.additional_properties.is_some() {
                return FieldVerdict::Declared;
            }
            let is_bare_object =
                parent.properties.is_empty() && matches!(parent.r#type.as_str(), "" | "object");
            if parent.keeps_unknown_fields || is_bare_object {
                return FieldVerdict::Unknown;
            }
            let nearest = text::nearest(key, parent.properties.keys().map(String::as_str));
            return FieldVerdict::Undeclared {
                nearest: nearest.map(str::to_owned),
            };
        }
        FieldVerdict::Declared
    }
}
