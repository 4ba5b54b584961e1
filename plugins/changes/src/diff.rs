//! The paths at which two objects differ, written as a watch's `fields` are.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

pub fn changed_paths(old: &RawValue, new: &RawValue) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    compare("", Some(old), Some(new), &mut paths);
    paths.remove("metadata.resourceVersion");
    paths
}

/// Equal text is skipped unparsed, so the work follows the size of the change.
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
        for key in old
            .keys()
            .chain(new.keys().filter(|key| !old.contains_key(*key)))
        {
            compare(
                &below(path, key),
                old.get(key).copied(),
                new.get(key).copied(),
                paths,
            );
        }
    } else if let (Some(old), Some(new)) = (items(old), items(new))
        && old.len() == new.len()
    {
        old.into_iter()
            .zip(new)
            .for_each(|(old, new)| compare(path, Some(old), Some(new), paths));
    } else {
        paths.insert(path.to_owned());
    }
}

/// A missing object counts as empty, so that its first key is named like any later one.
fn members(value: Option<&RawValue>) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(value.map_or("{}", RawValue::get)).ok()
}

fn items(value: Option<&RawValue>) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value?.get()).ok()
}

fn below(path: &str, key: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    match key.is_empty() || key.contains(['.', '"']) {
        true => format!("{path}{dot}{}", serde_json::Value::from(key)),
        false => format!("{path}{dot}{key}"),
    }
}
