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

/// The `fieldsV1` of the labels and annotations of `live` that are as they were `applied`. Of an object that
/// was given as the pipeline's own, and that it has not applied since, they are all.
pub(super) fn marks_still_applied(applied: &Value, live: &Value) -> Value {
    let mut fields = json!({});
    for map in ["labels", "annotations"] {
        for (key, value) in live["metadata"][map].as_object().into_iter().flatten() {
            if applied.is_null() || applied["metadata"][map][key] == *value {
                fields["f:metadata"][format!("f:{map}")][format!("f:{key}")] = json!({});
            }
        }
    }
    fields
}
