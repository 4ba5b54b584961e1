//! Whose an object is: which pipeline has applied it, and which owner controls it.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Target, tree};
use crate::effect::Refusal;
use crate::model::is_label_word;

/// On an object of a watch of owned or applied objects: a digest of what the pipeline last applied.
pub const APPLIED_ANNOTATION: &str = "informlet.dev/applied";
const MANAGER_PREFIX: &str = "informlet-";

/// The field manager of the objects that a pipeline creates. Its other managers begin with this and a slash.
pub fn manager(pipeline: &str) -> String {
    format!("{MANAGER_PREFIX}{pipeline}")
}

/// The entry of `ownerReferences` that names the controller.
fn controller_of(references: &Value) -> Option<&Value> {
    let mut references = references.as_array()?.iter();
    references.find(|reference| reference["controller"] == true)
}

/// What an object's metadata says of who has applied it. The rest of the object is not parsed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied<'a> {
    pub uid: Value,
    pub resource_version: Value,
    pub annotations: Value,
    owner_references: Value,
    #[serde(borrow)]
    managed_fields: Vec<Managed<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed<'a> {
    manager: String,
    operation: String,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

impl<'a> Applied<'a> {
    /// Metadata of a shape that no server accepts counts as empty.
    pub fn of(object: &'a str) -> Self {
        #[derive(Deserialize)]
        struct Whole<'a> {
            #[serde(borrow)]
            metadata: Applied<'a>,
        }
        serde_json::from_str(object).map_or_else(|_| Self::default(), |it: Whole<'_>| it.metadata)
    }

    /// Whether applying `object` would give it its first controller. It fails if it has another.
    pub fn is_claimed_by(&self, target: &Target, object: &Value) -> Result<bool, Refusal> {
        let wanted = controller_of(&object["metadata"]["ownerReferences"]);
        match (controller_of(&self.owner_references), wanted) {
            (Some(present), Some(wanted)) if present["uid"] != wanted["uid"] => {
                Err(target.has_another_controller(present))
            }
            (present, wanted) => Ok(present.is_none() && wanted.is_some()),
        }
    }

    fn applies(&self) -> impl Iterator<Item = &Managed<'a>> {
        let entries = self.managed_fields.iter();
        entries.filter(|entry| entry.operation == "Apply")
    }

    /// The server's record of the fields that `pipeline` applied. That is the proof that the object is
    /// the pipeline's: a label would be copied along with it.
    pub fn fields_of(&self, pipeline: &str) -> Option<Value> {
        let manager = manager(pipeline);
        let entry = self.applies().find(|entry| entry.manager == manager)?;
        Some(entry.fields_v1.map(tree).unwrap_or_default())
    }

    /// The server's records of what all other managers have set.
    pub fn fields_besides(&self, pipeline: &str) -> impl Iterator<Item = Value> {
        let manager = manager(pipeline);
        let entries = self.managed_fields.iter();
        let others = entries.filter(move |it| it.manager != manager || it.operation != "Apply");
        others.filter_map(|entry| entry.fields_v1.map(tree))
    }

    /// The other pipelines that have applied the object.
    pub(super) fn pipelines_besides(&self, pipeline: &str) -> Vec<String> {
        let managers = self.applies().map(|entry| &entry.manager);
        let names = managers.filter_map(|manager| manager.strip_prefix(MANAGER_PREFIX));
        let others = names.filter(|name| is_label_word(name) && *name != pipeline);
        others.map(str::to_owned).collect()
    }
}
