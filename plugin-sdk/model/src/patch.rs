//! JSON merge patches (RFC 7386), and what they may touch.

use serde_json::{Map, Value};

/// The paths that say which object is meant. A patch may repeat their values, and not change them.
const IDENTITY: [&[&str]; 5] = [
    &["apiVersion"],
    &["kind"],
    &["metadata", "name"],
    &["metadata", "namespace"],
    &["metadata", "uid"],
];
/// The server's own records. `managedFields` is the proof of which objects a pipeline created.
const BOOKKEEPING: [&[&str]; 2] = [
    &["metadata", "managedFields"],
    &["metadata", "resourceVersion"],
];
/// How the instructions of a strategic merge patch start. They could reach beyond their own path.
const DIRECTIVES: [&str; 4] = [
    "$patch",
    "$retainKeys",
    "$setElementOrder",
    "$deleteFromPrimitiveList",
];

/// The keys that lead to a field.
pub type Path = Vec<String>;

/// Why a patch is refused.
#[derive(Debug, PartialEq)]
pub enum Fault {
    NotAnObject,
    Directive(String),
    /// It touches this path, which no grant can cover.
    Reserved(Vec<String>),
    /// It touches this path, which lies under none of the granted ones.
    NotGranted(Vec<String>),
}

pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return target.clone_from(patch);
    };
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (key, change) in changes {
        if !change.is_null() {
            merge(&mut target[key], change);
        } else if let Some(members) = target.as_object_mut() {
            members.remove(key);
        }
    }
}

/// Whether two states of an object differ in something that `patch` sets or removes.
pub fn changes_any_of(patch: &Value, before: &Value, after: &Value) -> bool {
    match patch {
        Value::Object(changes) => changes
            .iter()
            .any(|(key, change)| changes_any_of(change, &before[key], &after[key])),
        _ => before != after,
    }
}

/// Whether `patch` accounts for every difference between `before` and the server's answer, `after`. The
/// server may spell a value that the patch sets in its own way. In doubt the answer is no.
pub fn explains(patch: &Value, is_apply: bool, before: &Value, after: &Value) -> bool {
    match (patch, before, after) {
        _ if before == after => true,
        (Value::Object(changes), _, _) => {
            let states = [before, after].into_iter().filter_map(Value::as_object);
            states
                .flat_map(Map::keys)
                .all(|key| match changes.get(key) {
                    Some(change) => explains(change, is_apply, &before[key], &after[key]),
                    None => before[key] == after[key],
                })
        }
        // An apply may leave the items of other managers in a list.
        (Value::Array(ours), Value::Array(old), Value::Array(new)) if is_apply => {
            let is_ours = |item: &Value| ours.iter().any(|it| changes_nothing(item, it));
            let mut pairs = old.iter().zip(new);
            old.len() == new.len() && pairs.all(|(old, new)| old == new || is_ours(new))
        }
        (Value::Array(_), _, _) if is_apply => patch == after,
        _ => true,
    }
}

/// Whether `object` is already as `patch` would leave it. A parent that the patch only removes
/// keys from counts as being there.
pub fn changes_nothing(object: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(changes) if changes.is_empty() => object.is_object(),
        Value::Object(changes) => {
            (object.is_object() || object.is_null())
                && changes
                    .iter()
                    .all(|(key, change)| changes_nothing(&object[key], change))
        }
        _ => object == patch,
    }
}

/// The merge patch that turns `old` into `new`.
pub fn between(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let mut changes = Map::new();
    for key in old.keys().chain(new.keys()) {
        let before = old.get(key).unwrap_or(&Value::Null);
        let after = new.get(key).unwrap_or(&Value::Null);
        if before != after {
            changes.insert(key.clone(), between(before, after));
        }
    }
    changes.into()
}

/// The merge patch that makes `status` the status of `object`. Of what that leaves out, it removes only
/// what lies under the `granted` paths.
pub fn replacing_status(object: &Value, mut status: Value, granted: &[Vec<String>]) -> Value {
    let path = &mut vec!["status".to_owned()];
    add_removals(&mut status, &object["status"], path, granted);
    let is_empty = status.as_object().is_some_and(Map::is_empty);
    Map::from_iter((!is_empty).then(|| ("status".to_owned(), status))).into()
}

fn add_removals(new: &mut Value, old: &Value, path: &mut Vec<String>, granted: &[Vec<String>]) {
    let (Value::Object(new), Value::Object(old)) = (new, old) else {
        return;
    };
    for (key, before) in old {
        path.push(key.clone());
        if let Some(kept) = new.get_mut(key) {
            add_removals(kept, before, path, granted);
        } else if granted.iter().any(|prefix| path.starts_with(prefix)) {
            new.insert(key.clone(), Value::Null);
        } else {
            let mut below = Value::Object(Map::new());
            add_removals(&mut below, before, path, granted);
            if below.as_object().is_some_and(|it| !it.is_empty()) {
                new.insert(key.clone(), below);
            }
        }
        path.pop();
    }
}

/// Null if `object` has nothing at `path`.
pub fn at<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

/// Whether `value` is or has a list with an item.
pub fn holds_list(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => members.values().any(holds_list),
        _ => false,
    }
}

/// Where `changes` may replace a list of the object that was `seen`.
pub fn replaced_lists(changes: &Value, seen: &Value) -> Vec<Path> {
    let mut lists = Vec::new();
    find_lists(changes, seen, &mut Vec::new(), &mut lists);
    lists
}

fn find_lists<'a>(changes: &'a Value, seen: &Value, path: &mut Vec<&'a str>, out: &mut Vec<Path>) {
    match changes {
        _ if matches!(path[..], ["metadata", "labels" | "annotations"]) => {}
        Value::Object(members) if !seen.is_array() => {
            for (key, change) in members {
                path.push(key);
                find_lists(change, &seen[key], path, out);
                path.pop();
            }
        }
        // A null would also remove a list that is new.
        _ if changes.is_array() || changes.is_null() || holds_list(seen) => {
            out.push(path.iter().map(|key| (*key).to_owned()).collect());
        }
        _ => {}
    }
}

/// Takes out of a merge patch each null in the status that is outside the `granted` paths and has nothing to
/// remove. A struct has such a null for each field that is not set.
pub fn ignore_idle_removals(changes: &mut Value, seen: &Value, granted: &[Path]) {
    drop_idle_removals(changes, seen, &mut Vec::new(), granted);
}

/// Returns whether nothing else was in `changes`.
fn drop_idle_removals(
    changes: &mut Value,
    seen: &Value,
    path: &mut Path,
    granted: &[Path],
) -> bool {
    if path.first().is_some_and(|top| top != "status")
        || granted.iter().any(|it| path.starts_with(it))
    {
        return false;
    }
    match changes {
        Value::Object(members) if !members.is_empty() => {
            members.retain(|key, change| {
                path.push(key.clone());
                let is_idle = drop_idle_removals(change, &seen[key], path, granted);
                path.pop();
                !is_idle
            });
            members.is_empty()
        }
        _ => changes.is_null() && seen.is_null(),
    }
}

/// Whether a patch of `path` would change the identity or the server's own records.
pub fn is_reserved(path: &[String]) -> bool {
    let overlaps = |reserved: &&[&str]| reserved.iter().zip(path).all(|(one, other)| one == other);
    IDENTITY.iter().chain(&BOOKKEEPING).any(overlaps)
}

/// Checks `patch` of `object` against the `granted` paths, and returns it without what only repeats
/// the object's identity.
pub fn confine(patch: Value, object: &Value, granted: &[Vec<String>]) -> Result<Value, Fault> {
    if let Some(directive) = find_directive(&patch) {
        return Err(Fault::Directive(directive.to_owned()));
    }
    let Value::Object(mut changes) = patch else {
        return Err(Fault::NotAnObject);
    };
    drop_identity(&mut changes, object, &[]);
    for path in touched_paths(&changes, object) {
        if is_reserved(&path) {
            return Err(Fault::Reserved(path));
        }
        if !granted.iter().any(|prefix| path.starts_with(prefix)) {
            return Err(Fault::NotGranted(path));
        }
    }
    Ok(changes.into())
}

/// The paths that `changes` set or remove. Anything but an object with members replaces all that is
/// at its path, and so does an object where `object` has a list or a scalar.
pub fn touched_paths(changes: &Map<String, Value>, object: &Value) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for (key, change) in changes {
        let present = &object[key];
        match change.as_object() {
            Some(below) if !below.is_empty() && (present.is_object() || present.is_null()) => {
                for mut path in touched_paths(below, present) {
                    path.insert(0, key.clone());
                    paths.push(path);
                }
            }
            _ => paths.push(vec![key.clone()]),
        }
    }
    paths
}

fn drop_identity(changes: &mut Map<String, Value>, object: &Value, parent: &[&str]) {
    changes.retain(|key, change| {
        let path = [parent, &[key]].concat();
        if path == ["metadata"]
            && let Value::Object(metadata) = change
        {
            drop_identity(metadata, &object[key], &path);
            return !metadata.is_empty();
        }
        !IDENTITY.contains(&path.as_slice()) || *change != object[key]
    });
}

fn find_directive(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(find_directive),
        Value::Object(members) => members.iter().find_map(|(key, member)| {
            let instruction = key.split('/').next().unwrap_or_default();
            if DIRECTIVES.contains(&instruction) {
                Some(key.as_str())
            } else {
                find_directive(member)
            }
        }),
        _ => None,
    }
}
