//! `allow.watch`: the only kinds and namespaces that a plugin may read.
//!
//! Unlike the other grants, it allows much when it is absent: everything to the operator's own
//! pipelines, and to a dropped file what [`DropInScope`] says.

use super::kinds::entry_for;
use super::{KindGrant, KindScope, Missing, Namespaces, Resolver};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::model::Resource;

/// For an entry with no `namespaces`.
pub(super) const DEFAULT_NAMESPACE: &str = "*";

/// The namespaces that a dropped file with no `allow.watch` may read, besides the host's own. It may
/// always read the kinds that are in no namespace.
#[derive(Clone, Debug, Default)]
pub enum DropInScope {
    #[default]
    NoOther,
    /// `-n`
    Namespace(String),
    /// `-A`
    All,
}

impl DropInScope {
    pub fn grant(&self, own_namespace: &str) -> WatchGrant {
        let chosen = match self {
            Self::NoOther => None,
            Self::Namespace(name) => Some(name.clone()),
            Self::All => return WatchGrant::Everything,
        };
        let own = own_namespace.to_owned();
        WatchGrant::AnyKindIn { own, chosen }
    }
}

#[derive(Clone, Debug)]
pub enum WatchGrant {
    Everything,
    Only(Vec<KindScope>),
    /// A watch of all namespaces is cut to the `chosen` one. With none it is refused, since nobody
    /// has said that a part of what it asks for will do.
    AnyKindIn {
        own: String,
        chosen: Option<String>,
    },
}

/// The `allow.watch` that would cover all of `watches`, as YAML.
pub fn grant_for<'a>(watches: impl Iterator<Item = (&'a Resource, &'a Namespaces)>) -> String {
    let mut entries = Vec::new();
    for (resource, namespaces) in watches {
        let names = namespaces.names().join(", ");
        let names = (!names.is_empty()).then_some(names.as_str());
        let entry = format!("{{ {} }}", entry_for(resource, names));
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    format!("watch: [{}]", entries.join(", "))
}

impl WatchGrant {
    pub(super) fn resolve(
        written: Option<&[KindGrant]>,
        origin: &Origin,
        resolver: &Resolver<'_>,
    ) -> Result<Self, Diagnostic> {
        match written {
            None => Ok(Self::Everything),
            Some(grants) => resolver
                .scopes(grants, DEFAULT_NAMESPACE, origin)
                .map(Self::Only),
        }
    }

    /// Where `resource` may be watched.
    pub fn namespaces_of(&self, resource: &Resource) -> Namespaces {
        let scopes = match self {
            Self::Only(scopes) => scopes,
            Self::AnyKindIn { own, chosen } if resource.namespaced => {
                return Namespaces::Only(chosen.iter().chain([own]).cloned().collect());
            }
            Self::AnyKindIn { .. } | Self::Everything => return Namespaces::All,
        };
        let mut granted = Namespaces::Only([].into());
        for scope in scopes.iter().filter(|scope| scope.resource.is(resource)) {
            granted.unite(&scope.namespaces);
        }
        granted
    }

    /// Narrows a watch of all namespaces to the granted ones, and refuses any other excess.
    pub fn confine(&self, resource: &Resource, wanted: &mut Namespaces) -> Result<(), Missing> {
        let granted = self.namespaces_of(resource);
        if matches!(wanted, Namespaces::All) && !granted.covers(wanted) {
            match self {
                Self::Only(_) if !granted.is_empty() => *wanted = granted,
                Self::AnyKindIn {
                    chosen: Some(name), ..
                } => *wanted = Namespaces::Only([name.clone()].into()),
                _ => {}
            }
        }
        self.check(resource, wanted)
    }

    /// Refuses any excess.
    pub fn check(&self, resource: &Resource, wanted: &Namespaces) -> Result<(), Missing> {
        let kind = &resource.kind;
        let granted = self.namespaces_of(resource);
        if granted.covers(wanted) {
            return Ok(());
        }
        let is_of_all = matches!(wanted, Namespaces::All);
        let mut outside = wanted.names();
        outside.retain(|namespace| !granted.contains(namespace));
        let action = match self {
            Self::AnyKindIn { .. } => {
                let place = if is_of_all {
                    "all namespaces".to_owned()
                } else {
                    outside.join(", ")
                };
                let granted = granted.names().join(" and ");
                format!("watch {kind} in {place}, and a dropped file may read only {granted}")
            }
            _ => format!("watch {kind}, which `allow.watch` does not cover"),
        };
        let entry = if is_of_all {
            format!("{{ kind: {kind} }}")
        } else {
            format!("{{ kind: {kind}, namespaces: [{}] }}", outside.join(", "))
        };
        Err(Missing::new(action, format!("watch: [{entry}]")))
    }
}
