//! The digest of an apply that is kept in memory.
//!
//! Another host of the pipeline applies under the same field manager, and leaves no other mark. So the
//! digest covers what the apply has left as well as what it said.

use std::hash::Hash;

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::write::Applied;
use crate::model::Fields;

/// The top-level fields of `object` that are its content.
fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let members = object.as_object().into_iter().flatten();
    members.filter(|(key, _)| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()))
}

/// Whether a cache of these fields would show each change to what `object` sets.
pub fn can_be_taken(object: &Value, cached: &Fields) -> bool {
    content(object).all(|(key, _)| cached.includes(std::slice::from_ref(key)))
}

/// Adds what `live` has in each place that `applied` sets.
fn add_values(applied: &Value, live: &Value, hasher: &mut Xxh3) {
    match applied {
        Value::Object(members) => {
            for (key, member) in members {
                add_values(member, &live[key], hasher);
            }
        }
        Value::Null => {}
        _ => live.hash(hasher),
    }
}

/// For `object` as `pipeline` applies it, and a state `live` of it.
pub fn of(object: &Value, live: &str, pipeline: &str) -> u128 {
    let mut hasher = Xxh3::new();
    (object, Applied::of(live).fields_of(pipeline)).hash(&mut hasher);
    let live: Value = serde_json::from_str(live).unwrap_or_default();
    for map in ["labels", "annotations"] {
        add_values(
            &object["metadata"][map],
            &live["metadata"][map],
            &mut hasher,
        );
    }
    for (key, member) in content(object) {
        add_values(member, &live[key], &mut hasher);
    }
    hasher.digest128()
}
