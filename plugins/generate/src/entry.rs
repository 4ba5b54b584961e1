//! One manifest of the setting `objects`, and the children that it gives for a source.

use informlet_plugin_shared_expressions::{Compiler, Input, Scope, Tree};
use informlet_sdk::ResolvedWatch;
use informlet_sdk::prelude::*;

use crate::child;
use crate::identity::{Id, is_namespace, is_of_kind};
use crate::source::Source;

pub struct Entry {
    /// Such as `objects[0]`.
    setting: String,
    api_version: String,
    kind: String,
    /// As it is written.
    manifest: Value,
    tree: Tree,
}

/// A child as it should be.
pub struct Wanted<'a> {
    pub id: Id,
    /// The setting that gives it.
    pub setting: &'a str,
    /// The name of the watch that shows it once it is made.
    pub watch: &'a str,
    pub manifest: Value,
}

/// A string with no expression in it.
fn literal(value: &Value) -> Option<&str> {
    value
        .as_str()
        .filter(|it| !it.is_empty() && !it.contains("${"))
}

impl Entry {
    pub fn new(setting: String, manifest: Value, compiler: &mut Compiler) -> Result<Self> {
        let refuse = |key: &str, why: &str| Error::reject(format!("`{setting}.{key}` {why}"));
        let written_out = |key: &str| match literal(&manifest[key]) {
            Some(text) => Ok(text.to_owned()),
            None => Err(refuse(key, "must be there, and written out with no `${…}`")),
        };
        let (api_version, kind) = (written_out("apiVersion")?, written_out("kind")?);
        // Otherwise a source could choose a namespace where the author has named none.
        let metadata = &manifest["metadata"];
        if metadata["name"].is_null() {
            return Err(refuse(
                "metadata",
                "must be written out as a map, with a `name`",
            ));
        }
        if metadata.get("$if").is_some() {
            return Err(refuse(
                "metadata",
                "cannot be left out; put its `$if` beside `kind`",
            ));
        }
        let tree = compiler.tree(&setting, &manifest, Input::Object)?;
        Ok(Self {
            setting,
            api_version,
            kind,
            manifest,
            tree,
        })
    }

    pub fn ask_for_grants(&self, watches: &mut Watches) {
        let mut grant = json!({ "apiVersion": self.api_version, "kind": self.kind });
        let namespace = &self.manifest["metadata"]["namespace"];
        if !namespace.is_null() && namespace != "${.metadata.namespace}" {
            grant["namespaces"] = json!([literal(namespace).unwrap_or("*")]);
        }
        match (self.api_version.as_str(), self.kind.as_str()) {
            ("rbac.authorization.k8s.io/v1", "RoleBinding" | "ClusterRoleBinding") => {
                let role = &self.manifest["roleRef"];
                let role = literal(&role["kind"]).zip(literal(&role["name"]));
                let role = role.map(|(kind, name)| format!("{kind}/{name}"));
                grant["roles"] = Value::from_iter(role);
            }
            ("v1", "Secret") => {
                watches.needs(Grant::SecretAnnotation(child::SOURCE));
            }
            _ => {}
        }
        watches.allow(json!({ "apply": [grant] }));
    }

    fn watch<'a>(&self, children: &'a [ResolvedWatch]) -> Result<&'a ResolvedWatch> {
        let mut watches = children.iter();
        let watch = watches.find(|it| is_of_kind(it, &self.api_version, &self.kind));
        watch.ok_or_else(|| {
            let (setting, api_version, kind) = (&self.setting, &self.api_version, &self.kind);
            Error::reject(format!(
                "`{setting}.kind` is not in `allow.apply`, which must have {kind} of {api_version}"
            ))
        })
    }

    /// Refuses an entry that leaves its namespace to sources that have none.
    pub fn check_has_namespace(
        &self,
        sources: &ResolvedWatch,
        children: &[ResolvedWatch],
    ) -> Result<()> {
        // For a kind with no grant, the host has the better error.
        let needs_one = self
            .watch(children)
            .is_ok_and(|it| it.namespaced == Some(true));
        let has_default =
            sources.namespaced != Some(false) || is_namespace(&sources.api_version, &sources.kind);
        if needs_one && !has_default && self.manifest["metadata"]["namespace"].is_null() {
            return Err(Error::reject(format!(
                "`{}.metadata` needs a `namespace`, since a {} is in none",
                self.setting, sources.kind
            )));
        }
        Ok(())
    }

    pub fn build<'a>(
        &'a self,
        scope: &Scope,
        source: &Source,
        children: &'a [ResolvedWatch],
    ) -> Result<Vec<Wanted<'a>>> {
        let watch = self.watch(children)?;
        let manifests = self.tree.build(scope)?.into_iter();
        manifests
            .map(|it| self.complete(it, source, watch))
            .collect()
    }

    /// Checks what the expressions have put into `metadata`, and adds the namespace and the marks.
    fn complete<'a>(
        &'a self,
        mut manifest: Value,
        source: &Source,
        watch: &'a ResolvedWatch,
    ) -> Result<Wanted<'a>> {
        let setting = &self.setting;
        let refuse =
            |key: &str, why: &str| Error::reject(format!("`{setting}.metadata.{key}` {why}"));
        let metadata = &mut manifest["metadata"];
        for key in ["labels", "annotations"] {
            if !metadata[key].is_null() && !metadata[key].is_object() {
                return Err(refuse(key, "is not a map"));
            }
        }
        let segment = |key: &str, default: Option<&str>| {
            let text = match &metadata[key] {
                Value::Null => default.ok_or_else(|| refuse(key, "has no value"))?,
                Value::String(text) => text,
                _ => return Err(refuse(key, "is not a string")),
            };
            if text.is_empty() || text.contains('/') {
                return Err(refuse(key, "is empty, or has a `/`"));
            }
            Ok(text.to_owned())
        };
        let mut key = segment("name", None)?;
        // With no cluster to ask, the scope of a custom kind may be unknown.
        let has_namespace = !metadata["namespace"].is_null() || source.home().is_some();
        if watch.namespaced.unwrap_or(has_namespace) {
            let namespace = segment("namespace", source.home())?;
            key = format!("{namespace}/{key}");
            metadata["namespace"] = namespace.into();
        } else if let Some(metadata) = metadata.as_object_mut() {
            metadata.remove("namespace");
        }
        let id = Id::new(&self.api_version, &self.kind, &key);
        if id == source.id {
            return Err(refuse("name", "names the watched object itself"));
        }
        child::mark(metadata, source);
        Ok(Wanted {
            id,
            setting,
            watch: &watch.name,
            manifest,
        })
    }
}
