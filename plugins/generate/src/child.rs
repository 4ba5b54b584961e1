//! The marks by which a child is known, and a child as the cluster has it.

use informlet_sdk::prelude::*;
use informlet_sdk::{OwnerReference, Pipeline};
use serde::de::IgnoredAny;

use crate::source::Source;

/// The annotation that names a child's source, as `KIND/KEY`.
pub const SOURCE: &str = "informlet.dev/source";
/// The annotation of a child that was given its source as its controller.
const OWNED: &str = "informlet.dev/owned";

/// The value of [`SOURCE`].
pub fn name_of(source: &Source) -> String {
    format!("{}/{}", source.id.kind, source.id.key)
}

/// Makes `metadata` that of a child of `source`. Marks that an expression has copied into it are replaced.
pub fn mark(metadata: &mut Value, source: &Source) {
    let owners = metadata["ownerReferences"].as_array();
    let mut owners = owners.cloned().unwrap_or_default();
    let has_controller = owners.iter().any(|it| it["controller"] == true);
    let reference = source.reference_from(metadata["namespace"].as_str());

    metadata["annotations"][SOURCE] = name_of(source).into();
    if let Some(reference) = reference.filter(|_| !has_controller) {
        owners.retain(|it| it["uid"] != reference["uid"]);
        owners.push(reference);
        metadata["ownerReferences"] = owners.into();
        metadata["annotations"][OWNED] = "true".into();
    } else if let Some(annotations) = metadata["annotations"].as_object_mut() {
        annotations.remove(OWNED);
    }
}

/// The field manager of the objects that `pipeline` applies.
pub fn manager(pipeline: &Pipeline) -> String {
    format!("informlet-{}", pipeline.name())
}

/// An object that has the pipeline's label. Anyone may have put that there.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Child {
    api_version: String,
    kind: String,
    metadata: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    name: String,
    namespace: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    annotations: Option<Marks>,
    owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Option<Vec<Managed>>,
}

#[derive(Deserialize)]
struct Marks {
    #[serde(rename = "informlet.dev/source")]
    source: Option<String>,
    #[serde(rename = "informlet.dev/owned")]
    owned: Option<IgnoredAny>,
}

/// The server's record of what one manager has set.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Managed {
    manager: Option<String>,
    fields_v1: Option<ManagedFields>,
}

#[derive(Deserialize)]
struct ManagedFields {
    #[serde(default, rename = "f:metadata")]
    metadata: Value,
}

impl Child {
    /// The key of the source that `pipeline` keeps this object for. There is none if someone else has written
    /// the mark, as in a copy of a child, or if the source was deleted with `--cascade=orphan`. Nor is there
    /// if it was not of this `kind`, so that a slip in the order of the watches deletes nothing.
    pub fn source(&self, pipeline: &Pipeline, kind: &str) -> Option<&str> {
        let marks = self.metadata.annotations.as_ref()?;
        let is_orphaned = marks.owned.is_some() && self.owner().is_none();
        let is_kept = !is_orphaned && self.was_marked_by(pipeline);
        let (its_kind, key) = marks.source.as_ref()?.split_once('/')?;
        (is_kept && its_kind == kind).then_some(key)
    }

    /// Whoever changes a field becomes its manager. An object from a file may have no record of that.
    fn was_marked_by(&self, pipeline: &Pipeline) -> bool {
        let Some(records) = &self.metadata.managed_fields else {
            return true;
        };
        let (manager, field) = (Some(manager(pipeline)), format!("f:{SOURCE}"));
        let has_mark = |it: &ManagedFields| it.metadata["f:annotations"].get(&field).is_some();
        let mut own = records.iter().filter(|it| it.manager == manager);
        own.any(|it| it.fields_v1.as_ref().is_none_or(has_mark))
    }

    /// The reference to its source that it was given.
    fn owner(&self) -> Option<&OwnerReference> {
        let marks = self.metadata.annotations.as_ref()?;
        let source = marks.source.as_ref().filter(|_| marks.owned.is_some())?;
        let name = source.rsplit('/').next()?;
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.find(|it| it.controller && it.name == name)
    }

    /// Whether it belongs to a deleted object that had the name of `source`.
    pub fn is_from_before(&self, source: &Source) -> bool {
        let uids = self.owner().zip(source.uid());
        uids.is_some_and(|(owner, uid)| owner.uid != uid)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn delete(&self, cx: &mut Context) -> Result<()> {
        if self.is_terminating() {
            return Ok(());
        }
        let deleted = cx.delete(json!({
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": { "namespace": self.metadata.namespace, "name": self.metadata.name },
        }));
        match deleted {
            // The object of that name is someone else's by now.
            Err(error) if error.code() == Some("conflict") => Ok(()),
            deleted => deleted,
        }
    }
}
