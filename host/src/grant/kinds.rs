//! Grants that name kinds and namespaces, and looking those up.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::text;
use crate::model::{Feed, KindRef, Lookup, Resource, builtin, is_dns_name};

/// An entry of `allow.delete`, `allow.finalize` or `allow.watch`: a kind, and the namespaces in which the
/// grant covers it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KindGrant {
    /// The kind's API group and version. Give it for a custom kind.
    /// Example: `example.com/v1`
    pub api_version: Option<String>,
    /// The kind, in any form that kubectl takes.
    pub kind: String,
    /// The namespaces that the grant covers. `"*"` is all of them, and `"."` is the current one.
    /// Default: the current one, but all of them under `allow.watch`.
    pub namespaces: Option<Vec<String>>,
    /// The plural name of a custom kind, for `informlet rbac`.
    pub resource: Option<String>,
    /// Whether a custom kind's objects are in namespaces, for `rbac` and `validate`.
    pub namespaced: Option<bool>,
}

impl KindGrant {
    pub fn kind_ref(&self) -> KindRef {
        KindRef::new(&self.api_version, &self.kind)
    }
}

#[derive(Clone, Debug)]
pub enum Namespaces {
    /// Also for a kind that is in no namespace.
    All,
    Only(BTreeSet<String>),
}

impl Namespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(namespace),
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        match other {
            Self::All => matches!(self, Self::All),
            Self::Only(names) => names.iter().all(|name| self.contains(name)),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Only(names) if names.is_empty())
    }

    /// The namespaces that are named, which is none for all.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::All => Vec::new(),
            Self::Only(names) => names.iter().map(String::as_str).collect(),
        }
    }

    /// The scope of each request or role that it takes to cover these. `None` is the whole cluster.
    pub fn scopes(&self) -> Vec<Option<&str>> {
        match self {
            Self::All => vec![None],
            Self::Only(_) => self.names().into_iter().map(Some).collect(),
        }
    }

    pub fn intersect(&mut self, other: &Self) {
        match self {
            Self::All => *self = other.clone(),
            Self::Only(names) => names.retain(|name| other.contains(name)),
        }
    }

    pub fn unite(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Only(names), Self::Only(more)) => names.extend(more.iter().cloned()),
            _ => *self = Self::All,
        }
    }
}

/// A [`KindGrant`], looked up.
#[derive(Clone, Debug)]
pub struct KindScope {
    pub resource: Resource,
    pub namespaces: Namespaces,
}

impl KindScope {
    /// At any version. `namespace` is `None` for all of them, or for a kind that has none.
    pub fn covers(&self, resource: &Resource, namespace: Option<&str>) -> bool {
        self.resource.is(resource)
            && match namespace {
                Some(namespace) => self.namespaces.contains(namespace),
                None => matches!(self.namespaces, Namespaces::All),
            }
    }

    /// The namespaces of `feed` that this covers.
    pub(super) fn overlap(&self, feed: &Feed) -> Namespaces {
        match &feed.namespace {
            _ if !self.resource.is(&feed.resource) => Namespaces::Only([].into()),
            None => self.namespaces.clone(),
            Some(namespace) => {
                let mut only = Namespaces::Only([namespace.clone()].into());
                only.intersect(&self.namespaces);
                only
            }
        }
    }
}

/// The objects of a kind in a namespace, or in all, for a denial.
pub(super) fn describe(resource: &Resource, namespace: Option<&str>) -> String {
    let object = text::one(&resource.kind);
    match namespace {
        Some(namespace) => format!("{object} in namespace {namespace}"),
        None if resource.namespaced => format!("{object} in any namespace"),
        None => object,
    }
}

/// The keys of an entry that would grant `resource` in `namespace`, as YAML with no braces.
pub(super) fn entry_for(resource: &Resource, namespace: Option<&str>) -> String {
    let mut entry = format!("kind: {}", resource.kind);
    if builtin::by_kind(&resource.kind).is_none_or(|builtin| !builtin.is(resource)) {
        entry += &format!(", apiVersion: {}", resource.api_version);
    }
    if resource.namespaced {
        entry += &format!(", namespaces: [{}]", namespace.unwrap_or("\"*\""));
    }
    entry
}

/// Turns kinds and namespaces, as they were written, into what the API calls them.
pub struct Resolver<'a> {
    /// What each kind that the pipeline names turned out to be.
    pub kinds: &'a HashMap<KindRef, Lookup>,
    /// What `.` stands for.
    pub current_namespace: &'a str,
}

impl Resolver<'_> {
    /// `origin` is the entry that has the key `kind`.
    pub fn resource(&self, wanted: &KindRef, origin: &Origin) -> Result<Resource, Diagnostic> {
        let origin = origin.get("kind");
        wanted.check().map_err(|why| origin.error(why))?;
        let lookup = self.kinds.get(wanted).cloned();
        match lookup.unwrap_or_else(|| Lookup::unknown(wanted)) {
            Lookup::Found(resource) => Ok(resource),
            Lookup::Later(message) => Err(origin.error(message)),
            Lookup::Unknown { message, help } => Err(origin.error(message).help(help)),
        }
    }

    /// `origin` is the entry that has the key `namespaces`.
    pub fn namespaces(
        &self,
        written: &[String],
        origin: &Origin,
    ) -> Result<Namespaces, Diagnostic> {
        if written.iter().any(|name| name == "*") {
            return Ok(Namespaces::All);
        }
        let mut names = BTreeSet::new();
        for name in written {
            let name = if name == "." {
                self.current_namespace
            } else {
                name
            };
            if !is_dns_name(name) || name.contains('.') {
                let message = format!("{name:?} is not the name of a namespace");
                return Err(origin.get("namespaces").error(message));
            }
            names.insert(name.to_owned());
        }
        Ok(Namespaces::Only(names))
    }

    /// Looks up a list of grants. `default_namespace` stands in for a missing `namespaces`.
    pub(super) fn scopes<'g>(
        &self,
        grants: impl IntoIterator<Item = &'g KindGrant>,
        default_namespace: &str,
        origin: &Origin,
    ) -> Result<Vec<KindScope>, Diagnostic> {
        let default = [default_namespace.to_owned()];
        let mut scopes = Vec::new();
        for (index, grant) in grants.into_iter().enumerate() {
            let origin = origin.get(index);
            let resource = self.resource(&grant.kind_ref(), &origin)?;
            let written = grant.namespaces.as_deref();
            let mut namespaces = self.namespaces(written.unwrap_or(&default), &origin)?;
            if !resource.namespaced {
                if written.is_some() && matches!(namespaces, Namespaces::Only(_)) {
                    let kind = &resource.kind;
                    let message = format!(
                        "{} is in no namespace, so this would grant all of them",
                        text::one(kind)
                    );
                    let error = origin.get("namespaces").error(message);
                    return Err(error.help("leave out `namespaces`".to_owned()));
                }
                namespaces = Namespaces::All;
            }
            scopes.push(KindScope {
                resource,
                namespaces,
            });
        }
        Ok(scopes)
    }
}
