//! A patch of an object that the pipeline watches, and the lists that it replaces.
//!
//! A list is replaced whole. So a patch that was made from an older state of one would undo
//! whatever has happened to it since.

use serde_json::Value;

use super::Target;
use crate::effect::Refusal;
use crate::model::patch::{Path, at, holds_list, replaced_lists};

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

impl Patch {
    pub fn new(changes: Value, method: Method, seen: Value, granted: Vec<Path>) -> Self {
        let lists = replaced_lists(&changes, &seen);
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
