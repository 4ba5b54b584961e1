//! The metadata that decides when an object goes: its finalizers and its owners.

use serde::Deserialize;

use super::resource::group_of;
use super::{Object, Resource};

/// A field that the cache does not hold counts as absent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub uid: Option<String>,
    deletion_timestamp: Option<String>,
    pub finalizers: Option<Vec<String>>,
    owner_references: Option<Vec<OwnerReference>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: Option<bool>,
}

impl OwnerReference {
    pub fn is_of(&self, resource: &Resource) -> bool {
        self.kind == resource.kind && group_of(&self.api_version) == resource.group()
    }

    /// Its key among the objects of `resource`. A reference has no namespace, so it takes that of the
    /// object which holds it.
    pub fn key(&self, resource: &Resource, dependent_key: &str) -> String {
        match dependent_key.split_once('/') {
            Some((namespace, _)) if resource.namespaced => format!("{namespace}/{}", self.name),
            _ => self.name.clone(),
        }
    }
}

impl Lifecycle {
    /// Metadata of a shape that no server accepts counts as empty.
    pub fn of(object: &Object) -> Self {
        #[derive(Deserialize)]
        struct Whole {
            metadata: Lifecycle,
        }
        serde_json::from_str(object.json())
            .map_or_else(|_| Self::default(), |it: Whole| it.metadata)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().flatten().any(|other| other == name)
    }

    /// Whether the garbage collector is deleting or orphaning its dependents.
    pub fn is_giving_up_dependents(&self) -> bool {
        self.is_terminating()
            && (self.has_finalizer("foregroundDeletion") || self.has_finalizer("orphan"))
    }

    /// The one owner that manages the object.
    pub fn controller(self) -> Option<OwnerReference> {
        let mut owners = self.owner_references.into_iter().flatten();
        owners.find(|owner| owner.controller == Some(true))
    }
}
