//! A patch of an object that the pipeline watches, and the lists that it replaces.
//!
//! A list is replaced whole. So a patch that was made from an older state of one would undo
//! whatever has happened to it since.

use serde_json::Value;

use super::Target;
use crate::effect::Refusal;

/// The keys that lead to a field.
pub type Path = Vec<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Merge,
    /// Server-side apply. It fails if it would change a field of another manager.
    Apply,
    ForcedApply,
}

#[derive(Clone)]
pub struct Patch {
    pub changes: Value,
    pub method: Method,
    /// The object as the pipeline last saw it, with all the granted fields.
    pub seen: Value,
    /// The paths that the grant allows.
    pub granted: Vec<Path>,
    /// Where it may replace a list. Each must still be as it was `seen`.
    pub lists: Vec<Path>,
    /// Those of the `lists` of which the watch's fields hide something that the patch would remove.
    pub hidden_lists: Vec<Path>,
}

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

impl Patch {
    pub fn new(changes: Value, method: Method, seen: Value, granted: Vec<Path>) -> Self {
        let mut lists = Vec::new();
        find_lists(&changes, &seen, &mut Vec::new(), &mut lists);
        Self {
            changes,
            method,
            seen,
            granted,
            lists,
            hidden_lists: Vec::new(),
        }
    }

    pub fn is_apply(&self) -> bool {
        self.method != Method::Merge
    }

    /// Only an object from a file may have none.
    pub(super) fn uid(&self) -> Option<&str> {
        self.seen["metadata"]["uid"].as_str()
    }

    /// Whether a list at `path` has changed from one state to a later one, and not to what this sets.
    pub fn would_undo(&self, path: &[String], earlier: &Value, later: &Value) -> bool {
        let (earlier, later) = (at(earlier, path), at(later, path));
        (holds_list(earlier) || holds_list(later))
            && earlier != later
            && later != at(&self.changes, path)
    }

    /// Fails if this would undo a change to one of its lists between the two states.
    pub fn check_lists(
        &self,
        target: &Target,
        earlier: &Value,
        later: &Value,
    ) -> Result<(), Refusal> {
        let mut lists = self.lists.iter();
        match lists.find(|path| self.would_undo(path, earlier, later)) {
            Some(path) => Err(target.list_has_changed(path)),
            None => Ok(()),
        }
    }

    /// Its changes outside the status, and those of the status.
    pub(super) fn split_off_status(&self) -> (Self, Self) {
        let mut rest = self.changes.clone();
        let status = rest.as_object_mut().and_then(|it| it.remove("status"));
        let part = |changes, is_status: bool| {
            let within = |paths: &[Path]| {
                let paths = paths.iter().filter(|it| (it[0] == "status") == is_status);
                paths.cloned().collect()
            };
            Self {
                changes,
                method: self.method,
                seen: self.seen.clone(),
                granted: self.granted.clone(),
                lists: within(&self.lists),
                hidden_lists: within(&self.hidden_lists),
            }
        };
        let status = Value::from_iter([("status", status.unwrap_or_default())]);
        (part(rest, false), part(status, true))
    }
}
