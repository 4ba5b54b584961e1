//! Holding a patch or a delete against what its plugin was shown in this call.
//!
//! This compares that with the newest state that the pipeline knows. The writer then sees to it that
//! the server's state is no newer in any list of the patch, or for a delete in any watched field.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Refusal;
use super::write::{Method, Patch, Target};
use crate::engine::queue::{Key, Watch};
use crate::model::patch::{Path, at, holds_list, merge};
use crate::model::{Fields, Object};

/// The objects that a call has read and may write to, each as it was first read.
#[derive(Default)]
pub struct FirstReads(HashMap<Key, Arc<Object>>);

impl FirstReads {
    pub(super) fn note(&mut self, watches: &[Watch], watch: usize, object: &Arc<Object>) {
        if watches[watch].is_tracked {
            let entry = self.0.entry(Key::of(watch, object));
            entry.or_insert_with(|| object.clone());
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.0.get(key)
    }
}

/// The states of one object that matter to a write to it.
pub(super) struct States<'a> {
    /// What the plugin is shown of each.
    pub fields: &'a Arc<Fields>,
    pub of_event: Option<&'a Object>,
    pub read: Option<&'a Object>,
    /// It stands in for both of those if there is neither.
    pub in_view: &'a Object,
    pub newest: &'a Object,
}

/// Why a write would undo a change.
pub(super) enum Outdated {
    /// The event shows an old state, and would again on a retry.
    Event(Refusal),
    Read(Refusal),
}

fn items(list: &Value) -> HashSet<&Value> {
    list.as_array().into_iter().flatten().collect()
}

/// Whether the list `new` has each item that came between `earlier` and `later`, and none that went.
fn keeps_changes(earlier: &Value, later: &Value, new: &Value) -> bool {
    let are_lists = !earlier.is_object() && !later.is_object();
    let (earlier, later, new) = (items(earlier), items(later), items(new));
    are_lists
        && later.difference(&earlier).all(|item| new.contains(item))
        && !earlier.difference(&later).any(|item| new.contains(item))
}

/// Whether `condition` says nothing that `original` does not. A struct may have dropped or added empty fields,
/// and may spell a time in its own way.
fn is_copy(condition: &Value, original: &Value) -> bool {
    let is_empty = |value: &Value| value.is_null() || value == "" || value == 0;
    let mut members = condition.as_object().into_iter().flatten();
    members.all(|(key, value)| is_empty(value) || key.ends_with("Time") || *value == original[key])
}

/// Like [`keeps_changes`], but a condition that has changed may also be set anew. The change is then most
/// likely the plugin's own earlier write.
fn keeps_or_sets_conditions(earlier: &Value, later: &Value, new: &Value) -> bool {
    let is_kept_or_set = |changed: &&Value| {
        let [earlier, later, new] = [earlier, later, new].map(|list| {
            let mut conditions = list.as_array().into_iter().flatten();
            conditions.find(|it| it["type"] == changed["type"])
        });
        let is_set = new.is_some_and(|new| earlier.is_none_or(|old| !is_copy(new, old)));
        changed["type"].is_string() && (new == later || is_set)
    };
    let (before, after) = (items(earlier), items(later));
    later.is_array() && before.symmetric_difference(&after).all(is_kept_or_set)
}

/// `object` with the `patches` made, and without the server's records of writes.
fn patched(mut object: Value, patches: &[&Value]) -> Value {
    let records = json!({ "resourceVersion": null, "managedFields": null });
    merge(&mut object["metadata"], &records);
    for patch in patches {
        merge(&mut object, patch);
        object["metadata"]["generation"] = Value::Null;
    }
    object
}

impl States<'_> {
    fn tree(&self, object: &Object) -> Value {
        serde_json::from_str(&object.shown(self.fields)).unwrap_or_default()
    }

    /// Both as the plugin would be shown them, unless they are plainly the same.
    fn trees(&self, earlier: &Object, later: &Object) -> Option<(Value, Value)> {
        let is_same = std::ptr::eq(earlier, later) || earlier.is_same_state(later);
        (!is_same).then(|| (self.tree(earlier), self.tree(later)))
    }

    pub fn check(&self, target: &Target, patch: &Patch) -> Result<(), Outdated> {
        if patch.lists.is_empty() {
            return Ok(());
        }
        let last_shown = self.read.or(self.of_event).unwrap_or(self.in_view);
        if let Some((shown, newest)) = self.trees(last_shown, self.newest) {
            let checked = patch.check_lists(target, &shown, &newest);
            checked.map_err(match (self.of_event, self.read) {
                (Some(_), None) => Outdated::Event,
                _ => Outdated::Read,
            })?;
        }
        // The plugin was shown two states, and only the patch can tell which it was made from.
        let both = self.of_event.zip(self.read);
        if let Some((of_event, read)) = both.and_then(|(event, read)| self.trees(event, read)) {
            for path in &patch.lists {
                let [earlier, later, new] =
                    [&of_event, &read, &patch.changes].map(|it| at(it, path));
                let is_safe = !patch.would_undo(path, &of_event, &read)
                    || keeps_changes(earlier, later, new)
                    || *path == ["status", "conditions"]
                        && keeps_or_sets_conditions(earlier, later, new);
                if !is_safe {
                    return Err(Outdated::Event(target.list_has_changed(path)));
                }
            }
        }
        Ok(())
    }

    /// For a delete: each state that the plugin was shown must look like the newest, apart from what the
    /// call's own `patches` have set since.
    pub fn check_unchanged(&self, target: &Target, patches: &[&Value]) -> Result<(), Outdated> {
        let has_changed = |shown: &Object| {
            let trees = self.trees(shown, self.newest);
            trees.is_some_and(|(shown, newest)| patched(shown, patches) != patched(newest, patches))
        };
        if self.of_event.is_some_and(has_changed) {
            return Err(Outdated::Event(target.keeps_changing()));
        }
        if has_changed(self.read.or(self.of_event).unwrap_or(self.in_view)) {
            return Err(Outdated::Read(target.keeps_changing()));
        }
        Ok(())
    }

    /// The lists that a merge patch would change, and of which the plugin is not shown all. An apply has
    /// the server to guard what others have set.
    pub fn hidden_lists(&self, patch: &Patch) -> Vec<Path> {
        let is_hidden = |path: &&Path| {
            let whole = at(&patch.seen, path);
            !self.fields.includes(path)
                && holds_list(whole)
                && whole != at(&patch.changes, path)
                && whole != at(&self.tree(self.newest), path)
        };
        let lists = patch.lists.iter().filter(|_| patch.method == Method::Merge);
        lists.filter(is_hidden).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_condition_that_has_passed_through_a_struct_is_not_set_anew() {
        let time = "2026-01-01T02:00:00.5+02:00";
        let earlier = json!([{"type": "Theirs", "status": "False", "lastTransitionTime": time}]);
        let later = json!([{"type": "Theirs", "status": "True"}]);
        let mut new = json!([{
            "type": "Theirs",
            "status": "False",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
            "observedGeneration": 0,
            "reason": "",
        }]);
        assert!(!keeps_or_sets_conditions(&earlier, &later, &new));
        new[0]["reason"] = "Anew".into();
        assert!(keeps_or_sets_conditions(&earlier, &later, &new));
    }
}
