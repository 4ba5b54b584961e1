//! The paths at which two objects differ, written as a watch's `fields` are.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

pub fn changed_paths(old: &RawValue, new: &RawValue) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    compare("", Some(old), Some(new), &mut paths);
    paths.remove("metadata.resourceVersion");
    paths
}

/// Adds to `paths` each path at or below `path` where the two values differ. Equal text is skipped
/// without being parsed, so the cost follows the size of the change.
fn compare(
    path: &str,
    old: Option<&RawValue>,
    new: Option<&RawValue>,
    paths: &mut BTreeSet<String>,
) {
    if old.map(RawValue::get) == new.map(RawValue::get) {
        return;
    }
    if let (Some(old), Some(new)) = (members(old), members(new))
        && !(old.is_empty() && new.is_empty())
    {
        let new_keys = new.keys().filter(|key| !old.contains_key(*key));
        for key in old.keys().chain(new_keys) {
            let path = child_path(path, key);
            compare(&path, old.get(key).copied(), new.get(key).copied(), paths);
        }
    } else if let (Some(old), Some(new)) = (items(old), items(new))
        && old.len() == new.len()
    {
        // A path passes through an array without naming an index.
        for (old, new) in old.into_iter().zip(new) {
            compare(path, Some(old), Some(new), paths);
        }
    } else {
        paths.insert(path.to_owned());
    }
}

/// The members of `value`, if it is a JSON object. A missing value counts as an empty object, so
/// that an object's first label is reported as `metadata.labels.KEY`, just as its second is.
fn members(value: Option<&RawValue>) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(value.map_or("{}", RawValue::get)).ok()
}

fn items(value: Option<&RawValue>) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value?.get()).ok()
}

/// `path.key`, with the key in quotes if it could not be read back otherwise.
fn child_path(path: &str, key: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    if key.is_empty() || key.contains(['.', '"']) {
        format!("{path}{dot}{}", serde_json::Value::from(key))
    } else {
        format!("{path}{dot}{key}")
    }
}
