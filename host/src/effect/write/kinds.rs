//! The writes that there are, and what one leaves of its object.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Deletion, Patch, Target};
use crate::base::text;
use crate::cluster::finalizers;
use crate::effect::Refusal;
use crate::engine::pipeline::{Content, GrantName};
use crate::model::{secret, subresource};

pub enum Write {
    /// Server-side apply of a whole object.
    Apply {
        object: Value,
        /// It is deleted first, if the server would accept the new one.
        recreate: bool,
        may_adopt: bool,
        presence: Presence,
    },
    /// The same, only if there is no object of that name.
    Create {
        object: Value,
    },
    /// Of an object that the pipeline created.
    DeleteOwn,
    Patch(Patch),
    Subresource {
        uid: Option<String>,
        request: subresource::Request,
    },
    Delete(Box<Deletion>),
    Finalizer(finalizers::Edit),
}

/// What a watch says of an object that is to be applied, which may save asking the server.
pub enum Presence {
    Unknown,
    Absent,
    /// It also has the controller that the apply names, if that names one.
    Ours {
        uid: Value,
    },
}

/// What a write has left of its object.
pub(super) enum Left {
    Object(Box<RawValue>),
    Nothing,
    /// Nothing was written.
    Unchanged,
}

impl Left {
    pub fn of(object: &Value) -> Self {
        Self::Object(to_raw_value(object).expect("a Value is JSON"))
    }
}

impl Write {
    pub(super) fn grant(&self) -> GrantName {
        match self {
            Self::Apply { .. } | Self::Create { .. } | Self::DeleteOwn => GrantName::Apply,
            Self::Patch(_) => GrantName::Patch,
            Self::Subresource { .. } => GrantName::Subresources,
            Self::Delete(_) => GrantName::Delete,
            Self::Finalizer(_) => GrantName::Finalize,
        }
    }

    pub(super) fn content(&self) -> Content<'_> {
        match self {
            Self::Apply { object, .. } | Self::Create { object } => Content::Apply(object),
            Self::Patch(patch) if patch.is_apply() => Content::Apply(&patch.changes),
            Self::Patch(patch) => Content::MergePatch(&patch.changes),
            Self::Subresource { request, .. } => {
                Content::Other(json!([request.name(), request.body()]))
            }
            Self::DeleteOwn | Self::Delete(_) => Content::Other(json!("delete")),
            Self::Finalizer(edit) => Content::Other(json!([edit.name, edit.is_wanted])),
        }
    }

    /// The whole object that it would make, if it is such a write.
    pub(super) fn object(&self) -> Option<&Value> {
        match self {
            Self::Apply { object, .. } | Self::Create { object } => Some(object),
            _ => None,
        }
    }

    /// Refuses to put a digest in the place of a Secret's value. That would come from a plugin that
    /// writes back what it was shown, or from a recording.
    pub(super) fn check_holds_no_digest(&self, target: &Target) -> Result<(), Refusal> {
        let content = match self {
            _ if !target.resource.is_secret() => None,
            Self::Patch(patch) => Some(&patch.changes),
            _ => self.object(),
        };
        match content.and_then(secret::find_digest) {
            None => Ok(()),
            Some(path) => Err(Refusal::invalid(format!(
                "{} is left as it is, since {} would be a digest and not its value; leave that out of the write, or let the plugin read it with `allow.secretAnnotations` or `secrets: values`",
                target.name,
                text::message(&path)
            ))),
        }
    }
}
