//! A cluster in memory, for testing plugins: what an API server and its garbage collector make of
//! each write. It has no schemas, so it sets no defaults, validates nothing, and replaces lists whole.

mod budgets;
mod managed;
mod object;
mod owners;
mod refused;
mod stamps;

use std::collections::BTreeMap;

use managed::{ManagedFields, apply_over};
pub use object::{Id, finalizers, id_of, is_terminating};
use object::{fill_in, items};
use owners::{Deleted, controller_of};
pub use refused::Refused;
use serde_json::{Value, json};
pub use stamps::Stamps;

use super::patch;
use super::subresource::Request;

/// The label that the host puts on whatever a pipeline applies.
pub const PIPELINE_LABEL: &str = "informlet.dev/pipeline";

struct Entry {
    object: Value,
    is_ours: bool,
    /// What the pipeline last applied or created as the whole object.
    applied: Value,
    managed: ManagedFields,
}

/// One change, as a watch would show it.
pub struct Change {
    /// The state that an update has replaced.
    pub before: Option<Value>,
    pub object: Value,
    pub is_delete: bool,
}

#[derive(Default)]
pub struct MockCluster {
    pub pipeline: String,
    pub stamps: Stamps,
    /// The time, in RFC 3339.
    pub now: String,
    /// The changes that no one has taken yet.
    pub changes: Vec<Change>,
    entries: BTreeMap<Id, Entry>,
    deleted: Deleted,
    /// The last resourceVersion that it has given. A UID has the number of its first.
    pub revision: u64,
}

/// What a person does.
impl MockCluster {
    /// Creates or replaces an object. If it gives none of its own, its status and its finalizers stay.
    pub fn put(&mut self, mut object: Value) {
        let id = id_of(&object);
        let uid = &object["metadata"]["uid"];
        let is_another = |old: &Value| !uid.is_null() && old["metadata"]["uid"] != *uid;
        if self.get(&id).is_some_and(is_another) {
            self.remove(&id);
        }
        if let Some(old) = self.get(&id) {
            self.stamps.carry_over(old, &mut object);
        }
        let is_ours = self.says_it_is_ours(&object);
        if let Some(entry) = self.store(object) {
            entry.is_ours |= is_ours;
        }
    }

    /// The server's record is the proof. An object that was dumped from a cluster without that
    /// record has only the label to go by.
    fn says_it_is_ours(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        if metadata["managedFields"].is_null() {
            return !metadata["resourceVersion"].is_null()
                && metadata["labels"][PIPELINE_LABEL] == self.pipeline;
        }
        items(&metadata["managedFields"])
            .iter()
            .any(|entry| entry["manager"] == self.manager() && entry["operation"] == "Apply")
    }

    fn manager(&self) -> String {
        format!("informlet-{}", self.pipeline)
    }

    /// A merge patch.
    pub fn patch(&mut self, id: &Id, changes: &Value) {
        if let Some(mut object) = self.get(id).cloned() {
            patch::merge(&mut object, changes);
            self.store(object);
        }
    }

    /// Deletes an object, or marks it as terminating if it has finalizers.
    pub fn delete(&mut self, id: &Id) {
        let Some(mut object) = self.get(id).cloned() else {
            return;
        };
        if finalizers(&object).is_empty() {
            self.remove(id);
        } else if !is_terminating(&object) {
            object["metadata"]["deletionTimestamp"] = self.now.as_str().into();
            self.store(object);
        }
    }

    /// Deletes an object whatever holds it, and collects the pipeline's objects that depend on it.
    /// What becomes of the others is for the test to say.
    pub fn remove(&mut self, id: &Id) {
        let Some(Entry { object, .. }) = self.entries.remove(id) else {
            return;
        };
        self.deleted.add(&object);
        self.changes.push(Change {
            before: None,
            object,
            is_delete: true,
        });

        let mut garbage = Vec::new();
        for (other, entry) in &self.entries {
            let is_inside = id.0 == "Namespace" && entry.object["metadata"]["namespace"] == id.1;
            if entry.is_ours && (is_inside || self.has_lost_its_owners(&entry.object)) {
                garbage.push(other.clone());
            }
        }
        for id in garbage {
            self.delete(&id);
        }
    }

    fn has_lost_its_owners(&self, object: &Value) -> bool {
        self.deleted.are_all_owners_of(object, |id| self.get(id))
    }
}

/// What the pipeline does.
impl MockCluster {
    /// Server-side apply of a whole object, which must be the pipeline's own unless it `may_adopt` it.
    pub fn apply(&mut self, applied: Value, may_adopt: bool) -> Result<(), Refused> {
        let (mut object, last) = match self.entries.get(&id_of(&applied)) {
            None => (json!({}), Value::Null),
            Some(entry) if entry.is_ours || may_adopt => {
                (entry.object.clone(), entry.applied.clone())
            }
            Some(_) => return Err(Refused::NotOurs),
        };
        if let (Some(present), Some(wanted)) = (controller_of(&object), controller_of(&applied))
            && present["uid"] != wanted["uid"]
        {
            return Err(Refused::AnotherController(present.clone()));
        }
        apply_over(&mut object, &last, &applied);
        if let Some(entry) = self.store_as(object, true) {
            entry.managed.note_write(&applied);
            entry.applied = applied;
        }
        Ok(())
    }

    pub fn create(&mut self, object: Value) -> Result<(), Refused> {
        if self.get(&id_of(&object)).is_some() {
            return Err(Refused::Exists);
        }
        self.apply(object, false)
    }

    pub fn delete_own(&mut self, id: &Id, may_adopt: bool) -> Result<(), Refused> {
        if !may_adopt && self.get(id).is_some() && !self.is_ours(id) {
            return Err(Refused::NotOurs);
        }
        self.delete(id);
        Ok(())
    }

    /// A merge patch of anyone's object. It may replace one of the `hidden_lists`, of which the plugin is
    /// not shown all, only if the pipeline has set that.
    pub fn merge_fields(
        &mut self,
        id: &Id,
        changes: &Value,
        hidden_lists: &[Vec<String>],
    ) -> Result<(), Refused> {
        let Some(Entry {
            object, managed, ..
        }) = self.entries.get_mut(id)
        else {
            return Ok(());
        };
        if let Some(path) = hidden_lists
            .iter()
            .find(|it| managed.is_foreign(object, it))
        {
            return Err(Refused::HiddenList(path.join(".")));
        }
        managed.note_write(changes);
        self.patch(id, changes);
        Ok(())
    }

    /// Server-side apply of some fields of anyone's object.
    pub fn apply_fields(&mut self, id: &Id, fields: &Value, force: bool) -> Result<(), Refused> {
        let Some(entry) = self.entries.get_mut(id) else {
            return Ok(());
        };
        let mut object = entry.object.clone();
        let applied = entry.managed.apply(&mut object, fields, force);
        applied.map_err(Refused::ManagedField)?;
        self.store(object);
        Ok(())
    }

    pub fn write_subresource(&mut self, id: &Id, request: &Request) -> Result<(), Refused> {
        match self.get(id).and_then(|object| request.as_patch(object)) {
            Some(changes) => self.merge_fields(id, &changes, &[]),
            None => self.evict(id),
        }
    }

    /// Deletes a Pod, if each budget that covers it allows a disruption, and takes that one from them.
    /// No controller gives it back.
    fn evict(&mut self, id: &Id) -> Result<(), Refused> {
        let Some(pod) = self.get(id) else {
            return Ok(());
        };
        let mut changes = Vec::new();
        for (other, Entry { object, .. }) in &self.entries {
            if budgets::covers(object, pod) {
                changes.push((
                    other.clone(),
                    budgets::spend(object).map_err(Refused::Budget)?,
                ));
            }
        }
        for (budget, change) in changes {
            self.patch(&budget, &change);
        }
        self.delete(id);
        Ok(())
    }

    /// Adds or removes a finalizer. A terminating object takes no new one.
    pub fn set_finalizer(&mut self, id: &Id, name: &str, is_wanted: bool) {
        let Some(object) = self.get(id) else {
            return;
        };
        let mut names = finalizers(object);
        if !is_wanted {
            names.retain(|other| other != name);
        } else if !is_terminating(object) && !names.contains(&name.into()) {
            names.push(name.into());
        }
        let names = (!names.is_empty()).then_some(names);
        self.patch(id, &json!({ "metadata": { "finalizers": names } }));
    }

    fn store(&mut self, object: Value) -> Option<&mut Entry> {
        self.store_as(object, false)
    }

    /// Returns the object's entry, unless the write was its end.
    fn store_as(&mut self, mut object: Value, is_ours: bool) -> Option<&mut Entry> {
        let id = id_of(&object);
        let old = self.get(&id);
        let was_held = old.is_some_and(|old| is_terminating(old) && !finalizers(old).is_empty());
        if was_held && finalizers(&object).is_empty() {
            self.remove(&id);
            return None;
        }
        let is_change = old != Some(&object);
        if is_change {
            self.stamp(&mut object);
        }
        let is_garbage = self.has_lost_its_owners(&object);
        let entry = self.entries.entry(id.clone()).or_insert(Entry {
            object: Value::Null,
            is_ours,
            applied: Value::Null,
            managed: ManagedFields::default(),
        });
        let before = Some(std::mem::replace(&mut entry.object, object)).filter(|it| !it.is_null());
        entry.is_ours |= is_ours;
        if is_change {
            let object = self.watched(&id)?;
            self.changes.push(Change {
                before,
                object,
                is_delete: false,
            });
        }
        if is_garbage && is_ours {
            self.delete(&id);
        }
        self.entries.get_mut(&id)
    }

    fn stamp(&mut self, object: &mut Value) {
        if self.stamps > Stamps::None {
            self.revision += 1;
            let old = self.get(&id_of(object));
            self.stamps.stamp(object, old, self.revision, &self.now);
        }
    }
}

/// Reading.
impl MockCluster {
    pub fn get(&self, id: &Id) -> Option<&Value> {
        Some(&self.entries.get(id)?.object)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.entries.keys()
    }

    pub fn is_ours(&self, id: &Id) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.is_ours)
    }

    /// The object as a watch gets it, with the server's record of who applied it. Of its fields, that names
    /// only labels, annotations and data.
    pub fn watched(&self, id: &Id) -> Option<Value> {
        let entry = self.entries.get(id)?;
        let mut object = entry.object.clone();
        if entry.is_ours {
            let record = managed::records(&self.manager(), &entry.applied, &object);
            fill_in(
                &mut object,
                &json!({ "metadata": { "managedFields": record } }),
            );
        }
        Some(object)
    }

    /// Whether `object` is what the pipeline last applied, and no one has changed any of it since.
    pub fn is_as_applied(&self, object: &Value) -> bool {
        let entry = self.entries.get(&id_of(object));
        entry.is_some_and(|it| it.applied == *object && patch::changes_nothing(&it.object, object))
    }

    /// What the pipeline last applied as this object, if anything.
    pub fn applied(&self, id: &Id) -> Option<&Value> {
        Some(&self.entries.get(id)?.applied).filter(|applied| !applied.is_null())
    }
}
