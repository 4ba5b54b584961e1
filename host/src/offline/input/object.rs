//! Makes a manifest into the object that a server would have stored.

use std::sync::Arc;

use serde_json::Value;

use super::Input;
use super::packed::Packed;
use crate::base::yaml::invisible::{describe, is_invisible};
use crate::model::secret::fold_string_data;
use crate::model::{DEFAULT_NAMESPACE, KindRef, Resource, builtin};

impl Input {
    /// Checks an object, notes its kind, and fills in what a server would.
    pub(super) fn admit_object(&mut self, mut object: Value) -> Result<Packed, String> {
        let kind = required_text(&object["kind"], "kind")?;
        let api_version = required_text(&object["apiVersion"], "apiVersion")?;
        let name = required_text(&object["metadata"]["name"], "metadata.name")?;
        check_ends(&kind, "kind")?;
        check_ends(&api_version, "apiVersion")?;
        // A few kinds may have any name, so one that a server has stored is right.
        if object["metadata"]["uid"].is_null() && !api_version.starts_with("rbac.") {
            check_ends(&name, "metadata.name")?;
        }
        let Some(metadata) = object["metadata"].as_object_mut() else {
            return Err("`metadata` is not a mapping".to_owned());
        };
        let has_namespace = metadata
            .get("namespace")
            .and_then(Value::as_str)
            .is_some_and(|namespace| !namespace.is_empty());

        let resource = self.note_kind(&api_version, &kind, has_namespace);
        if !resource.namespaced {
            metadata.remove("namespace");
        } else if !has_namespace {
            metadata.insert("namespace".to_owned(), DEFAULT_NAMESPACE.into());
        }
        object["kind"] = resource.kind.into();
        if object["kind"] == "Secret" && api_version == "v1" {
            fold_string_data(&mut object)?;
        }
        Ok(Packed::new(&object))
    }

    /// Adds an object's kind to `resources`, and returns the resource to treat that object as.
    fn note_kind(&mut self, api_version: &str, kind: &str, has_namespace: bool) -> Resource {
        let known = self
            .resources
            .iter_mut()
            .find(|resource| resource.kind == kind && resource.api_version == api_version);
        if let Some(known) = known {
            if builtin::has_group(api_version) {
                return known.clone();
            }
            // A custom kind is namespaced if any of its objects has a namespace. That is certain
            // only at the end, so each object stays as it is until `unpack`.
            known.namespaced |= has_namespace;
            return Resource {
                namespaced: has_namespace,
                ..known.clone()
            };
        }
        let wanted = KindRef {
            api_version: Some(api_version.to_owned()),
            kind: kind.to_owned(),
        };
        let resource = builtin::find(&wanted)
            .unwrap_or_else(|| Resource::guessed(api_version, kind, has_namespace));
        if !self.resources.contains(&resource) {
            self.resources.push(resource.clone());
        }
        resource
    }

    /// Goes by the definitions of these kinds, in place of a guess from their objects.
    pub fn define_kinds(&mut self, defined: &[Resource]) {
        for resource in &mut self.resources {
            if let Some(defined) = defined.iter().find(|it| it.is(resource)) {
                resource.plural.clone_from(&defined.plural);
                resource.namespaced = defined.namespaced;
            }
        }
    }

    /// Goes by what the operator says of a custom kind, in place of a guess from its objects.
    pub fn declare_scope(&mut self, kind: &KindRef, namespaced: bool) {
        for resource in &mut self.resources {
            if kind.names(resource) && !builtin::has_group(&resource.api_version) {
                resource.namespaced = namespaced;
            }
        }
    }

    /// It settles the namespace of an object of a custom kind, whose scope was not certain when it was read.
    pub(super) fn unpack(&self, packed: &Packed) -> Arc<Value> {
        let mut object = packed.value();
        let is_namespaced = is_namespaced(&object, &self.resources);
        if let Some(metadata) = object["metadata"].as_object_mut() {
            match is_namespaced {
                Some(true) => drop(
                    metadata
                        .entry("namespace")
                        .or_insert(DEFAULT_NAMESPACE.into()),
                ),
                Some(false) => drop(metadata.remove("namespace")),
                None => {}
            }
        }
        Arc::new(object)
    }
}

fn is_namespaced(object: &Value, resources: &[Resource]) -> Option<bool> {
    let is_of_kind = |resource: &&Resource| {
        object["kind"] == resource.kind && object["apiVersion"] == resource.api_version
    };
    resources.iter().find(is_of_kind).map(|it| it.namespaced)
}

/// Refuses an invisible character at either end of `text`.
fn check_ends(text: &str, path: &str) -> Result<(), String> {
    let mut ends = text.chars().take(1).chain(text.chars().next_back());
    match ends.find(|c| is_invisible(*c)) {
        Some(c) => Err(format!(
            "`{path}` has {} beside it; remove that",
            describe(c)
        )),
        None => Ok(()),
    }
}

fn required_text(value: &Value, path: &str) -> Result<String, String> {
    match value.as_str() {
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(format!(
            "not a Kubernetes object: it has no `{path}`; is the file cut short, or from kubectl without `-o yaml`?"
        )),
    }
}
