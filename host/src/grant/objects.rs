//! `allow.patch`, `delete`, `finalize` and `events`: writes to objects that the pipeline watches.

use schemars::JsonSchema;
use serde::Deserialize;

use super::apply::DEFAULT_NAMESPACE;
use super::kinds::{describe, entry_for};
use super::subresources::{self, Subresource, SubresourceScope};
use super::{Allow, KindGrant, KindScope, Missing, Resolver, Rules};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::text;
use crate::model::{
    DEFAULT_NAMESPACE as EVENTS_OF_CLUSTER, Feed, FieldPath, Resource, builtin, patch,
};

/// An entry of `allow.patch`: a kind whose objects the plugin may patch, and the fields that it may change.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatchEntry {
    #[serde(flatten)]
    pub kind: KindGrant,
    /// The fields, as dotted paths. Whatever a patch sets or removes must be at or below one of them.
    /// Example: `[status, metadata.labels.tier]`
    pub fields: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct PatchScope {
    pub scope: KindScope,
    /// Each path as its keys. A path of no keys is the whole object.
    pub paths: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct ObjectGrants {
    pub patch: Vec<PatchScope>,
    pub subresources: Vec<SubresourceScope>,
    pub delete: Vec<KindScope>,
    pub finalize: Vec<KindScope>,
    pub events: bool,
}

/// `origin` is the entry's `fields`.
fn parse_paths(fields: &[String], origin: &Origin) -> Result<Vec<Vec<String>>, Diagnostic> {
    if fields.is_empty() {
        let help = "name what the plugin may change, as in `fields: [status]`";
        return Err(origin.error("`fields` is empty").help(help.to_owned()));
    }
    let mut paths = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let origin = origin.get(index);
        let FieldPath { keys } = FieldPath::parse(field).map_err(|why| origin.error(why))?;
        if field.starts_with('/') {
            return Err(
                origin.error("a path has dots, as in `spec.replicas`, and is no JSON pointer")
            );
        }
        if keys != ["metadata"] && patch::is_reserved(&keys) {
            return Err(origin.error(format!("no patch may change {field}")));
        }
        paths.push(keys);
    }
    Ok(paths)
}

pub fn missing_patch(resource: &Resource, namespace: Option<&str>, keys: Vec<String>) -> Missing {
    let path = text::message(&FieldPath { keys }.to_string());
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    // A plugin that reports one field of a status will report others.
    let in_yaml = if path.starts_with("status.") {
        "status".to_owned()
    } else if is_plain {
        path.clone()
    } else {
        format!("'{}'", path.replace('\'', "''"))
    };
    let entry = entry_for(resource, namespace);
    Missing::new(
        format!("patch {path} of {}", describe(resource, namespace)),
        format!("patch: [{{ {entry}, fields: [{in_yaml}] }}]"),
    )
}

/// `verb` is also the key of `allow`.
fn check(
    verb: &str,
    scopes: &[KindScope],
    resource: &Resource,
    namespace: Option<&str>,
) -> Result<(), Missing> {
    if scopes.iter().any(|scope| scope.covers(resource, namespace)) {
        return Ok(());
    }
    Err(Missing::new(
        format!("{verb} {}", describe(resource, namespace)),
        format!("{verb}: [{{ {} }}]", entry_for(resource, namespace)),
    ))
}

impl ObjectGrants {
    /// `origin` is where `allow` was written.
    pub(super) fn resolve(
        allow: &Allow,
        origin: &Origin,
        resolver: &Resolver<'_>,
    ) -> Result<Self, Diagnostic> {
        let of_patch = origin.get("patch");
        let kinds = allow.patch.iter().map(|entry| &entry.kind);
        let scopes = resolver.scopes(kinds, DEFAULT_NAMESPACE, &of_patch)?;
        let mut patch = Vec::new();
        for (index, (entry, scope)) in allow.patch.iter().zip(scopes).enumerate() {
            let paths = parse_paths(&entry.fields, &of_patch.get(index).get("fields"))?;
            patch.push(PatchScope { scope, paths });
        }
        let scopes = |written, key| resolver.scopes(written, DEFAULT_NAMESPACE, &origin.get(key));
        let of_subresources = origin.get("subresources");
        Ok(Self {
            patch,
            subresources: subresources::resolve(&allow.subresources, &of_subresources, resolver)?,
            delete: scopes(&allow.delete, "delete")?,
            finalize: scopes(&allow.finalize, "finalize")?,
            events: allow.events,
        })
    }

    /// Every write to each of `resources`, in all namespaces.
    pub fn everything(resources: &[KindScope]) -> Self {
        let whole = |scope: &KindScope| PatchScope {
            scope: scope.clone(),
            paths: vec![Vec::new()],
        };
        let fitting = |scope: &KindScope| SubresourceScope {
            scope: scope.clone(),
            names: Vec::from_iter(
                Subresource::ALL
                    .into_iter()
                    .filter(|it| it.fits(&scope.resource)),
            ),
        };
        Self {
            patch: resources.iter().map(whole).collect(),
            subresources: resources.iter().map(fitting).collect(),
            delete: resources.to_vec(),
            finalize: resources.to_vec(),
            events: true,
        }
    }

    /// Every entry, with its key in `allow` and its index there.
    pub fn scopes(&self) -> impl Iterator<Item = (&'static str, usize, &KindScope)> {
        let patch = self.patch.iter().map(|entry| &entry.scope).enumerate();
        let subresources = self.subresources.iter().map(|entry| &entry.scope);
        let named = |key| move |(index, scope)| (key, index, scope);
        patch
            .map(named("patch"))
            .chain(subresources.enumerate().map(named("subresources")))
            .chain(self.delete.iter().enumerate().map(named("delete")))
            .chain(self.finalize.iter().enumerate().map(named("finalize")))
    }

    /// The paths that may be patched in an object of this kind and namespace.
    pub fn paths(&self, resource: &Resource, namespace: Option<&str>) -> Vec<Vec<String>> {
        let entries = self.patch.iter();
        let entries = entries.filter(|entry| entry.scope.covers(resource, namespace));
        entries.flat_map(|entry| entry.paths.clone()).collect()
    }

    pub fn check_delete(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Result<(), Missing> {
        check("delete", &self.delete, resource, namespace)
    }

    /// Adds what it takes to write to the objects of `feed`, as far as that is granted.
    pub(super) fn add_rbac(&self, feed: &Feed, has_finalizer: bool, rules: &mut Rules) {
        let resource = &feed.resource;
        let status = resource.subresource("status");
        for PatchScope { scope, paths } in &self.patch {
            for namespace in scope.overlap(feed).scopes() {
                for path in paths {
                    let is_status = path.first().is_some_and(|key| key == "status");
                    let subject = if is_status { &status } else { resource };
                    rules.allow(namespace, subject, &["patch"]);
                }
            }
        }
        for entry in &self.subresources {
            entry.add_rbac(feed, rules);
        }
        for scope in &self.delete {
            for namespace in scope.overlap(feed).scopes() {
                rules.allow(namespace, resource, &["delete"]);
            }
        }
        let namespace = feed.namespace.as_deref();
        if has_finalizer {
            rules.allow(namespace, resource, &["get", "patch"]);
        }
        if self.events {
            let events = builtin::by_kind("events.events.k8s.io").expect("it is built in");
            let of_cluster = (!resource.namespaced).then_some(EVENTS_OF_CLUSTER);
            rules.allow(namespace.or(of_cluster), &events, &["create", "patch"]);
        }
    }
}

pub(super) fn check_patch_need(written: &[PatchEntry]) -> Result<(), Missing> {
    if written.is_empty() {
        let yaml = "patch: [{ kind: KIND, namespaces: [NAMESPACE], fields: [PATH] }]";
        return Err(Missing::new("patch objects", yaml));
    }
    Ok(())
}

/// `verb` is also the key of `allow`.
pub(super) fn check_need(verb: &str, written: &[KindGrant]) -> Result<(), Missing> {
    if written.is_empty() {
        let yaml = format!("{verb}: [{{ kind: KIND, namespaces: [NAMESPACE] }}]");
        return Err(Missing::new(format!("{verb} objects"), yaml));
    }
    Ok(())
}

pub fn check_events(is_granted: bool) -> Result<(), Missing> {
    if is_granted {
        return Ok(());
    }
    Err(Missing::new("record Events", "events: true"))
}
