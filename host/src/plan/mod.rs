//! From a pipeline's configuration to what it will watch and may do, with every error found before
//! it runs. Planning changes nothing but the caches of compiled and pulled plugins.
//!
//! A [`Definition`] has found its plugins, other than those to pull. A [`Draft`] has asked the plugins what they want.
//! A [`Plan`] has also had its kinds looked up, and its grants resolved.

mod applied;
mod calls;
mod definition;
mod draft;
mod engine_watches;
mod filters;
mod finalized;
mod inspection;
mod kinds;
mod metering;
mod needs;
mod object_proposal;
mod placement;
mod planner;
mod planning;
mod proposal;
mod rbac;
mod request;
mod site;
mod tenancy;
mod wanted;
mod watches;
mod writes;

use std::sync::Arc;

pub use calls::Calls;
pub use definition::{Definition, PullFailure, Setup};
use draft::Draft;
pub use finalized::Finalized;
pub use inspection::{AppliedWatches, Description, InitAnswer, Inspection, WantedWatch, context};
pub use kinds::declared as declared_kinds;
pub use object_proposal::{ObjectProposal, ObjectProposer};
pub use placement::{Placement, Placer};
pub use planner::Planner;
pub use proposal::propose;
pub use rbac::{rbac_advice, rbac_rules, rules_of_pipelines};
pub use site::Site;

use crate::base::diagnostic::Diagnostics;
use crate::base::meter::{Charge, CodeCharge, Meter};
use crate::cluster::CacheRequest;
use crate::config::{Delivery, Spec};
use crate::grant::watch::WatchGrant;
use crate::grant::{Grants, Namespaces};
use crate::model::{FieldPath, Fields, KindRef, Resource, builtin};
use crate::plugin::Launch;
use crate::plugin::registry::Pulled;

pub struct Plan {
    pub definition: Definition,
    /// For each of its plugins that came from a registry.
    pub pulled: Vec<Pulled>,
    pub grants: Grants,
    pub handler: Launch,
    /// The operator's choice, or else the plugin's.
    pub delivery: Delivery,
    pub calls: Calls,
    pub watches: Vec<PlannedWatch>,
    /// For each watch: its feeds, and the fields of the handler, the filters and the host together.
    pub caches: Vec<CacheRequest>,
    pub filters: Vec<PlannedFilter>,
    pub placement: Placement,
    /// What the hosts that would share its Lease have in common.
    pub replica_group: String,
    /// What is odd in its configuration, and may be meant.
    pub warnings: Diagnostics,
    pub named_fields: Vec<NamedField>,
    /// The kinds whose definitions the handler carries.
    pub custom_kinds: Vec<Resource>,
    /// What a tenant's meter counts for its plugins.
    _code: Vec<Arc<CodeCharge>>,
    /// And for its grants.
    connections: Charge,
}

pub struct PlannedWatch {
    pub name: String,
    pub resource: Resource,
    pub kind_as_written: KindRef,
    pub namespaces: Namespaces,
    pub optional: bool,
    pub lookup: bool,
    pub stable_digests: bool,
    pub finalizer: Option<String>,
    /// The index of the watch of its objects' owners.
    pub owner: Option<usize>,
    /// The host has added it, to show what the pipeline has applied.
    pub applied: bool,
    /// The fields that the handler is shown.
    pub fields: Arc<Fields>,
}

impl PlannedWatch {
    /// Whether it only supports the watches that the plugin is about.
    pub fn is_secondary(&self) -> bool {
        self.optional || self.lookup || self.owner.is_some() || self.applied
    }

    /// Whether a user may mean this watch's kind by `kind`.
    pub fn is_of_kind(&self, kind: &str) -> bool {
        KindRef::new(&None, kind).matches(&self.resource, &[&self.kind_as_written.kind])
            || builtin::by_kind(kind).is_some_and(|resource| resource.is(&self.resource))
    }
}

/// A field that the operator or a filter has named, and so may have misspelt.
pub struct NamedField {
    pub path: FieldPath,
    /// The indices of the watches that it was named for.
    pub watches: Vec<usize>,
}

pub struct PlannedFilter {
    pub launch: Launch,
    pub fields: Arc<Fields>,
    /// For each watch, whether the filter applies to it.
    pub applies: Vec<bool>,
}

impl Plan {
    pub fn spec(&self) -> &Spec {
        &self.definition.spec
    }

    pub fn name(&self) -> &str {
        &self.spec().name
    }

    /// Only a Pipeline object has one.
    pub fn meter(&self) -> Option<&Arc<Meter>> {
        self.handler.budget.meter.as_ref()
    }

    /// Whether `grant` covers all that it watches.
    pub fn reads_within(&self, grant: &WatchGrant) -> bool {
        let mut feeds = self.caches.iter().flat_map(|cache| &cache.feeds);
        feeds.all(|feed| match grant.namespaces_of(&feed.resource) {
            Namespaces::All => true,
            Namespaces::Only(names) => feed.namespace.as_ref().is_some_and(|it| names.contains(it)),
        })
    }

    /// The kinds that `field` was named for, like `Pod or Node`.
    pub fn kinds_of(&self, field: &NamedField) -> String {
        let kind = |watch: &usize| self.watches[*watch].resource.kind.as_str();
        let mut kinds: Vec<_> = field.watches.iter().map(kind).collect();
        kinds.dedup();
        kinds.join(" or ")
    }
}
