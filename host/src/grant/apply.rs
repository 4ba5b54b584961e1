//! `allow.apply`: server-side apply and delete, by kind and namespace.

use schemars::JsonSchema;
use serde::Deserialize;

use super::roles::{self, RoleScope};
use super::{KindGrant, KindScope, Missing, Resolver, Rules};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::text;
use crate::model::Resource;

/// What a role must allow on each kind that is applied.
pub const APPLY_VERBS: [&str; 4] = ["get", "create", "patch", "delete"];

/// For an entry with no `namespaces`.
pub(super) const DEFAULT_NAMESPACE: &str = ".";

/// An entry of `allow.apply`: a kind of object that the plugin may create.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyEntry {
    #[serde(flatten)]
    pub kind: KindGrant,
    /// Also lets the plugin take over an existing object that it did not create.
    #[serde(default)]
    pub adopt: bool,
    /// For a RoleBinding or a ClusterRoleBinding: the only roles that it may bind. `informlet rbac` prints
    /// the right to bind them.
    /// Example: `[ClusterRole/view, Role/deployer]`
    pub roles: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct ApplyGrant {
    pub scopes: Vec<KindScope>,
    /// Those of the scopes that have `adopt`.
    pub adopting: Vec<KindScope>,
    /// Those of the scopes that have `roles`.
    pub binding: Vec<RoleScope>,
}

/// Why an object may not be written.
pub enum NotCovered {
    /// Its kind has namespaces, and it names none.
    NoNamespace,
    Missing(Missing),
}

impl ApplyGrant {
    pub(super) fn resolve(
        written: &[ApplyEntry],
        origin: &Origin,
        resolver: &Resolver<'_>,
    ) -> Result<Self, Diagnostic> {
        let kinds = written.iter().map(|entry| &entry.kind);
        let scopes = resolver.scopes(kinds, DEFAULT_NAMESPACE, origin)?;
        let adopting = written.iter().zip(&scopes).filter(|(entry, _)| entry.adopt);
        let adopting = adopting.map(|(_, scope)| scope.clone()).collect();
        let mut binding = Vec::new();
        for (index, (entry, scope)) in written.iter().zip(&scopes).enumerate() {
            if let Some(roles) = entry.roles.clone() {
                roles::check_names(&roles, &scope.resource, &origin.get(index).get("roles"))?;
                let scope = scope.clone();
                binding.push(RoleScope { scope, roles });
            }
        }
        Ok(Self {
            scopes,
            adopting,
            binding,
        })
    }

    pub fn may_adopt(&self, resource: &Resource, namespace: Option<&str>) -> bool {
        let mut scopes = self.adopting.iter();
        scopes.any(|scope| scope.covers(resource, namespace))
    }

    /// The resource through which an object of this kind and namespace may be written.
    pub fn resource_for(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<&Resource, NotCovered> {
        for KindScope {
            resource,
            namespaces,
        } in &self.scopes
        {
            if resource.kind != kind || resource.api_version != api_version {
                continue;
            }
            match namespace {
                None if resource.namespaced => return Err(NotCovered::NoNamespace),
                Some(namespace) if !namespaces.contains(namespace) => {}
                _ => return Ok(resource),
            }
        }
        let kind = text::message(kind);
        let namespace = text::message(namespace.unwrap_or("\"*\""));
        Err(NotCovered::Missing(Missing::new(
            format!("apply {} in namespace {namespace}", text::one(&kind)),
            format!("apply: [{{ kind: {kind}, namespaces: [{namespace}] }}]"),
        )))
    }

    pub(super) fn add_rbac(&self, rules: &mut Rules) {
        for scope in &self.scopes {
            for namespace in scope.namespaces.scopes() {
                rules.allow(namespace, &scope.resource, &APPLY_VERBS);
            }
        }
        for scope in &self.binding {
            scope.add_rbac(rules);
        }
    }
}

pub(super) fn check_need(written: &[ApplyEntry]) -> Result<(), Missing> {
    if written.is_empty() {
        let yaml = r#"apply: [{ kind: KIND, namespaces: ["*"] }]"#;
        return Err(Missing::new("write objects", yaml));
    }
    Ok(())
}

pub(super) fn check_adopt_need(written: &[ApplyEntry]) -> Result<(), Missing> {
    if !written.iter().any(|entry| entry.adopt) {
        let yaml = r#"apply: [{ kind: KIND, namespaces: ["*"], adopt: true }]"#;
        return Err(Missing::new("take over objects", yaml));
    }
    Ok(())
}
