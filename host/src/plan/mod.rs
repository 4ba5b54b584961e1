//! From a pipeline's configuration to what it will watch and may do, with every error found before
//! it runs. Planning changes nothing but the cache of compiled plugins.
//!
//! A [`Definition`] has found its plugins' bytes. A [`Draft`] has asked the plugins what they want.
//! A [`Plan`] has also had its kinds looked up, and its grants resolved.

mod definition;
mod draft;
mod filters;
mod inspection;
mod kinds;
mod planner;
mod rbac;
mod watches;

use std::sync::Arc;

pub use definition::{Definition, Setup};
use draft::Draft;
pub use inspection::{Description, InitAnswer, Inspection, WantedWatch, context};
pub use planner::Planner;
pub use rbac::rbac_rules;

use crate::cluster::CacheRequest;
use crate::config::{Delivery, Spec};
use crate::grant::Grants;
use crate::model::{Fields, Resource};
use crate::plugin::Launch;

pub struct Plan {
    pub definition: Definition,
    pub grants: Grants,
    pub handler: Launch,
    /// The operator's choice, or else the plugin's.
    pub delivery: Delivery,
    pub watches: Vec<PlannedWatch>,
    /// For each watch: its feeds, and the fields of the handler and the filters together.
    pub caches: Vec<CacheRequest>,
    pub filters: Vec<PlannedFilter>,
}

pub struct PlannedWatch {
    pub name: String,
    pub resource: Resource,
    /// The fields that the handler is shown.
    pub fields: Arc<Fields>,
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
}
