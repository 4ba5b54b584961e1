//! What the garbage collector knows of owners.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::object::{Id, id_of, items};

/// The UIDs of the objects that have been deleted. An owner that was never there may just be left out
/// of a sample.
#[derive(Default)]
pub struct Deleted(BTreeMap<Id, Vec<Value>>);

impl Deleted {
    pub fn add(&mut self, object: &Value) {
        let uids = self.0.entry(id_of(object)).or_default();
        uids.push(object["metadata"]["uid"].clone());
    }

    /// Whether `object` has owners, and has lost them all. `get` finds what exists.
    pub fn are_all_owners_of<'a>(
        &self,
        object: &Value,
        get: impl Fn(&Id) -> Option<&'a Value>,
    ) -> bool {
        let is_deleted_in = |owner: &Value, namespace: &Value| {
            let metadata = json!({ "namespace": namespace, "name": owner["name"] });
            let id = id_of(&json!({ "kind": owner["kind"], "metadata": metadata }));
            let exists = get(&id).is_some_and(|it| it["metadata"]["uid"] == owner["uid"]);
            !exists
                && self
                    .0
                    .get(&id)
                    .is_some_and(|uids| uids.contains(&owner["uid"]))
        };
        let is_deleted = |owner: &Value| {
            is_deleted_in(owner, &object["metadata"]["namespace"])
                || is_deleted_in(owner, &Value::Null)
        };
        let owners = items(&object["metadata"]["ownerReferences"]);
        !owners.is_empty() && owners.iter().all(is_deleted)
    }
}

pub fn controller_of(object: &Value) -> Option<&Value> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().find(|owner| owner["controller"] == true)
}
