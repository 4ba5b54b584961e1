//! `allow.watch`: the only kinds and namespaces that a plugin may read.
//!
//! Unlike the other grants, it allows everything when it is absent.

use super::{KindGrant, KindScope, Missing, Namespaces, Resolver};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::model::Resource;

/// For an entry with no `namespaces`.
pub(super) const DEFAULT_NAMESPACE: &str = "*";

#[derive(Clone, Debug)]
pub enum WatchGrant {
    Everything,
    Only(Vec<KindScope>),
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
        let Self::Only(scopes) = self else {
            return Namespaces::All;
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
        let mut outside = wanted.names();
        outside.retain(|namespace| !granted.contains(namespace));

        let kind = &resource.kind;
        let entry = if !outside.is_empty() {
            format!("{{ kind: {kind}, namespaces: [{}] }}", outside.join(", "))
        } else if granted.is_empty() {
            format!("{{ kind: {kind} }}")
        } else {
            wanted.intersect(&granted);
            return Ok(());
        };
        Err(Missing::new(
            format!("watch {kind}, which `allow.watch` does not cover"),
            format!("watch: [{entry}]"),
        ))
    }
}
