//! Which object a write is for.

use serde_json::Value;

use crate::base::text;
use crate::cluster::{Objects, objects_of};
use crate::effect::Refusal;
use crate::model::{FieldPath, Resource, is_dns_name};

pub struct Target {
    pub resource: Resource,
    pub namespace: Option<String>,
    /// `namespace/name`, or `name`.
    pub key: String,
    /// Its kind and key, for messages.
    pub name: String,
}

/// The rule that the server has for the names of all kinds, which keeps each to one segment of a URL.
fn is_valid_name(name: &str) -> bool {
    !matches!(name, "." | "..") && !name.contains(['/', '%'])
}

impl Target {
    pub fn new(resource: &Resource, namespace: Option<&str>, name: &str) -> Result<Self, Refusal> {
        let namespace = namespace.filter(|_| resource.namespaced);
        if !is_valid_name(name) || !namespace.is_none_or(is_dns_name) {
            return Err(Refusal::invalid(format!(
                "the name or namespace of {:?} is not a valid one",
                text::message(name)
            )));
        }
        let key = match namespace {
            Some(namespace) => format!("{namespace}/{name}"),
            None => name.to_owned(),
        };
        Ok(Self {
            resource: resource.clone(),
            namespace: namespace.map(str::to_owned),
            name: text::message(&format!("{} {key}", resource.kind)),
            key,
        })
    }

    pub fn of_key(resource: &Resource, key: &str) -> Result<Self, Refusal> {
        match key.split_once('/') {
            Some((namespace, name)) if resource.namespaced => {
                Self::new(resource, Some(namespace), name)
            }
            _ => Self::new(resource, None, key),
        }
    }

    /// Builds the requests for it and its siblings.
    pub fn objects(&self) -> Objects {
        objects_of(&self.resource, self.namespace.as_deref())
    }

    /// Its `metadata.name`.
    pub fn bare_name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    pub fn list_has_changed(&self, path: &[String]) -> Refusal {
        let keys = path.to_vec();
        let path = text::message(&FieldPath { keys }.to_string());
        Refusal::unavailable(format!("{path} of {} has changed meanwhile", self.name))
    }

    pub fn keeps_changing(&self) -> Refusal {
        Refusal::unavailable(format!("{} has changed meanwhile", self.name))
    }

    pub fn exists(&self) -> Refusal {
        Refusal::exists(format!("{} exists already", self.name))
    }

    /// `reference` is the one that the object has.
    pub fn has_another_controller(&self, reference: &Value) -> Refusal {
        let [kind, name] = ["kind", "name"].map(|key| reference[key].as_str().unwrap_or_default());
        Refusal::conflict(format!(
            "{} has another controller, {}, so it is left alone",
            self.name,
            text::message(&format!("{kind} {name}"))
        ))
    }

    pub fn gone(&self) -> Refusal {
        Refusal::gone(format!("{} has been deleted or replaced", self.name))
    }

    pub fn not_ours(&self) -> Refusal {
        Refusal::conflict(format!(
            "{} exists and was not created by this pipeline, so it is left alone; to take it over, as after a restore from a backup, add `adopt: true` to the grant `apply`",
            self.name
        ))
    }
}
