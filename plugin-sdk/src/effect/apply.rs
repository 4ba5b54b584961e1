use serde::Serialize;

use super::to_json;
use crate::{Context, Result, imports};

/// Writes to the cluster. These need [`Grant::Apply`](crate::Grant::Apply). An object that this
/// pipeline did not create is never changed: that fails with the code `conflict`.
impl Context<'_> {
    /// Creates or updates `object` by server-side apply. It has `apiVersion`, `kind`,
    /// `metadata.name` and, if its kind is namespaced, `metadata.namespace`.
    pub fn apply(&mut self, object: impl Serialize) -> Result<()> {
        imports::apply(&to_json(&object)?)
    }

    /// Deletes the object and applies it anew, for a change that an apply cannot make. If the server
    /// would refuse the new object, the old one stays.
    pub fn recreate(&mut self, object: impl Serialize) -> Result<()> {
        imports::recreate(&to_json(&object)?)
    }

    /// Deletes the object with the `apiVersion`, `kind`, name and namespace of `object`. A missing
    /// object is fine.
    pub fn delete(&mut self, object: impl Serialize) -> Result<()> {
        imports::delete(&to_json(&object)?)
    }
}
