//! Server-side apply, with no schema. A field is a value that is not a map, so a list is one field.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::patch;

type Fields = BTreeMap<Vec<String>, Value>;

/// The fields of one object that the pipeline has set. One that has another value by now has been
/// taken by someone else.
#[derive(Default)]
pub struct ManagedFields {
    /// By its last patch of the type `apply`, and by no one else.
    applied: Fields,
    /// By any write.
    written: Fields,
}

impl ManagedFields {
    pub fn note_write(&mut self, fields: &Value) {
        self.written.extend(fields_of(fields));
    }

    /// Whether `object` has something at `path` that the pipeline did not put there.
    pub fn is_foreign(&self, object: &Value, path: &[String]) -> bool {
        let present = path.iter().fold(object, |parent, key| &parent[key]);
        !present.is_null() && self.written.get(path) != Some(present)
    }

    /// Sets `wanted` in `object`, and removes what only the last apply had set. Without `force`, it fails
    /// with the path of a field that someone else has set to another value.
    pub fn apply(&mut self, object: &mut Value, wanted: &Value, force: bool) -> Result<(), String> {
        let present = fields_of(object);
        let mut applied = fields_of(wanted);
        // A field that someone else has set to the same value is shared, and outlives this apply.
        applied.retain(|path, value| {
            present.get(path) != Some(value) || self.applied.get(path) == Some(value)
        });
        for (path, value) in &applied {
            if !force && !is_keyed(value) && self.is_foreign(object, path) {
                return Err(path.join("."));
            }
        }

        let mut last = json!({});
        for (path, value) in &self.applied {
            if present.get(path) == Some(value) {
                *path.iter().fold(&mut last, |parent, key| &mut parent[key]) = value.clone();
            }
        }
        apply_over(object, &last, wanted);
        self.written.extend(applied.clone());
        self.applied = applied;
        Ok(())
    }
}

/// Whether this looks like a list that a server merges by a key, as it does containers and conditions.
/// Several managers can each have items in one.
fn is_keyed(value: &Value) -> bool {
    let has_key = |item: &Value| item.get("name").or(item.get("type")).is_some();
    value
        .as_array()
        .is_some_and(|items| items.iter().any(has_key))
}

fn fields_of(object: &Value) -> Fields {
    let mut fields = Fields::new();
    for (key, member) in object.as_object().into_iter().flatten() {
        if member.is_object() {
            for (mut path, value) in fields_of(member) {
                path.insert(0, key.clone());
                fields.insert(path, value);
            }
        } else {
            fields.insert(vec![key.clone()], member.clone());
        }
    }
    fields
}

/// Sets the fields of `new`, and removes those that only `last` had.
pub fn apply_over(object: &mut Value, last: &Value, new: &Value) {
    if let (Some(last), Some(members)) = (last.as_object(), object.as_object_mut()) {
        for (key, before) in last {
            let Some(member) = members.get_mut(key).filter(|_| before.is_object()) else {
                members.remove(key);
                continue;
            };
            apply_over(member, before, &json!({}));
            if *member == json!({}) {
                members.remove(key);
            }
        }
    }
    patch::merge(object, new);
}

/// The maps of text whose keys the server's records are modelled for.
const RECORDED_MAPS: [&[&str]; 4] = [
    &["metadata", "labels"],
    &["metadata", "annotations"],
    &["data"],
    &["binaryData"],
];

/// The `managedFields` of `live`. A key is the `manager`'s if it is as that has `applied` it, and else someone
/// else's. Of an object that was given as the pipeline's own, and that it has not applied since, all are its.
pub(super) fn records(manager: &str, applied: &Value, live: &Value) -> Value {
    let (mut ours, mut theirs) = (json!({}), Value::Null);
    for path in RECORDED_MAPS {
        let map_of = |object| path.iter().fold(object, |it: &Value, key| &it[key]);
        for (key, value) in map_of(live).as_object().into_iter().flatten() {
            let is_ours = applied.is_null() || map_of(applied)[key] == *value;
            let mut fields = if is_ours { &mut ours } else { &mut theirs };
            for step in path.iter().chain([&key.as_str()]) {
                fields = &mut fields[format!("f:{step}")];
            }
            *fields = json!({});
        }
    }
    let mut records = vec![json!({ "manager": manager, "operation": "Apply", "fieldsV1": ours })];
    if !theirs.is_null() {
        records.push(json!({ "manager": "other", "operation": "Update", "fieldsV1": theirs }));
    }
    records.into()
}
