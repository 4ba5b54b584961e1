//! The metadata that a server adds to an object, and keeps when a client replaces it.

use serde_json::{Value, json};

use super::object::fill_in;
use crate::patch;

const KEPT_METADATA: [&str; 4] = [
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
];

/// The metadata that the cluster gives to objects that lack it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Stamps {
    #[default]
    None,
    /// `uid` and `resourceVersion`.
    Identity,
    /// Also `generation` and `creationTimestamp`.
    All,
}

impl Stamps {
    /// Gives `object`, which replaces `old`, what the server keeps of that.
    pub(super) fn carry_over(self, old: &Value, object: &mut Value) {
        if self == Self::None {
            return;
        }
        let mut kept = json!({ "metadata": {} });
        for key in KEPT_METADATA {
            kept["metadata"][key] = old["metadata"][key].clone();
        }
        if self == Self::All {
            kept["status"] = old["status"].clone();
            kept["metadata"]["finalizers"] = old["metadata"]["finalizers"].clone();
        }
        fill_in(object, &kept);
    }

    pub(super) fn stamp(self, object: &mut Value, old: Option<&Value>, revision: u64, now: &str) {
        let mut metadata = json!({ "uid": format!("uid-{revision}") });
        object["metadata"]["resourceVersion"] = revision.to_string().into();
        if self == Self::All {
            metadata["creationTimestamp"] = now.into();
            metadata["generation"] = 1.into();
            if let Some(old) = old
                && let Some(generation) = old["metadata"]["generation"].as_u64()
                && spec_of(old) != spec_of(object)
            {
                object["metadata"]["generation"] = generation.saturating_add(1).into();
            }
        }
        fill_in(object, &json!({ "metadata": metadata }));
    }
}

/// All of an object that counts towards its generation.
fn spec_of(object: &Value) -> Value {
    let mut spec = object.clone();
    patch::merge(&mut spec, &json!({ "metadata": null, "status": null }));
    spec
}
