//! `allow.watch`: the only kinds and namespaces that a plugin may read.
//!
//! Unlike the other grants, it allows everything when it is absent.

use super::{KindGrant, KindScope, Missing, Namespaces, Resolver, kinds};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::model::Resource;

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
            Some(grants) => resolver.scopes(grants, "*", origin).map(Self::Only),
        }
    }

    /// Narrows a watch of all namespaces to the granted ones, and refuses any other excess.
    pub fn confine(&self, resource: &Resource, wanted: &mut Namespaces) -> Result<(), Missing> {
        let Self::Only(scopes) = self else {
            return Ok(());
        };
        let mut granted = Namespaces::Only([].into());
        for scope in scopes.iter().filter(|scope| scope.resource.is(resource)) {
            granted.unite(&scope.namespaces);
        }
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

pub(super) fn keeps(now: Option<&[KindGrant]>, earlier: Option<&[KindGrant]>) -> bool {
    match (now, earlier) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(now), Some(earlier)) => kinds::keeps(now, earlier),
    }
}
