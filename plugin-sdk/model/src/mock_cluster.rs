//! A cluster in memory, for testing plugins: what an API server and its garbage collector make of
//! each write. It has no schemas, so it sets no defaults, validates nothing, and replaces lists whole.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::patch;

/// The label that the host puts on whatever a pipeline applies.
pub const PIPELINE_LABEL: &str = "informlet.dev/pipeline";
/// What the server keeps of an object's metadata when a client replaces the object.
const KEPT_METADATA: [&str; 4] = [
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
];

/// A kind and a key.
pub type Id = (String, String);

/// The metadata that the cluster gives to objects that lack it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Stamps {
    #[default]
    None,
    /// `uid` and `resourceVersion`.
    Identity,
    /// Also `generation` and `creationTimestamp`.
    All,
}

/// The object exists, and the pipeline did not create it.
pub struct NotOurs;

struct Entry {
    object: Value,
    is_ours: bool,
    /// What the pipeline last applied: as a whole object, and as a patch of the type `apply`.
    applied: Value,
    applied_patch: Value,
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
    /// The owners that have been deleted. One that was never there may just be left out of a sample.
    deleted: BTreeMap<Id, Vec<Value>>,
    /// The last resourceVersion that it has given. A UID has the number of its first.
    pub revision: u64,
}

pub fn id_of(object: &Value) -> Id {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let name = text(&object["metadata"]["name"]);
    let key = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name,
    };
    (text(&object["kind"]), key)
}

pub fn finalizers(object: &Value) -> Vec<Value> {
    items(&object["metadata"]["finalizers"]).to_vec()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// All of an object that counts towards its generation.
fn spec_of(object: &Value) -> Value {
    let mut spec = object.clone();
    patch::merge(&mut spec, &json!({ "metadata": null, "status": null }));
    spec
}

/// Server-side apply: sets the fields of `new`, and removes those that only `last` had.
fn apply_over(object: &mut Value, last: &Value, new: &Value) {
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
        if let Some(old) = self.get(&id).filter(|_| self.stamps > Stamps::None) {
            let mut kept = json!({ "metadata": {} });
            for key in KEPT_METADATA {
                kept["metadata"][key] = old["metadata"][key].clone();
            }
            if self.stamps == Stamps::All {
                kept["status"] = old["status"].clone();
                kept["metadata"]["finalizers"] = old["metadata"]["finalizers"].clone();
            }
            fill_in(&mut object, &kept);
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
        let uid = object["metadata"]["uid"].clone();
        self.deleted.entry(id.clone()).or_default().push(uid);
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
        let is_deleted = |owner: &Value| {
            [&object["metadata"]["namespace"], &Value::Null]
                .iter()
                .any(|namespace| {
                    let metadata = json!({ "namespace": namespace, "name": owner["name"] });
                    let id = id_of(&json!({ "kind": owner["kind"], "metadata": metadata }));
                    let is_it = |uid: &Value| *uid == owner["uid"];
                    let exists = self
                        .get(&id)
                        .is_some_and(|it| is_it(&it["metadata"]["uid"]));
                    !exists && self.deleted.get(&id).is_some_and(|it| it.iter().any(is_it))
                })
        };
        let owners = items(&object["metadata"]["ownerReferences"]);
        !owners.is_empty() && owners.iter().all(is_deleted)
    }
}

/// Gives `object` each member of `defaults` that it lacks, also within `metadata`.
fn fill_in(object: &mut Value, defaults: &Value) {
    for (key, default) in defaults.as_object().into_iter().flatten() {
        if key == "metadata" {
            fill_in(&mut object[key], default);
        } else if object.get(key).is_none() && !default.is_null() {
            object[key] = default.clone();
        }
    }
}

/// What the pipeline does.
impl MockCluster {
    /// Server-side apply of a whole object, which must be the pipeline's own unless it `may_adopt` it.
    pub fn apply(&mut self, applied: Value, may_adopt: bool) -> Result<(), NotOurs> {
        let (mut object, last) = match self.entries.get(&id_of(&applied)) {
            None => (json!({}), Value::Null),
            Some(entry) if entry.is_ours || may_adopt => {
                (entry.object.clone(), entry.applied.clone())
            }
            Some(_) => return Err(NotOurs),
        };
        apply_over(&mut object, &last, &applied);
        if let Some(entry) = self.store_as(object, true) {
            entry.applied = applied;
        }
        Ok(())
    }

    pub fn delete_own(&mut self, id: &Id, may_adopt: bool) -> Result<(), NotOurs> {
        if !may_adopt && self.get(id).is_some() && !self.is_ours(id) {
            return Err(NotOurs);
        }
        self.delete(id);
        Ok(())
    }

    /// A merge patch, or a server-side apply of these fields.
    pub fn patch(&mut self, id: &Id, changes: &Value, is_apply: bool) {
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let mut object = entry.object.clone();
        if is_apply {
            apply_over(&mut object, &entry.applied_patch, changes);
            entry.applied_patch = changes.clone();
        } else {
            patch::merge(&mut object, changes);
        }
        self.store(object);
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
        self.patch(id, &json!({ "metadata": { "finalizers": names } }), false);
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
            applied_patch: Value::Null,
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
        if self.stamps == Stamps::None {
            return;
        }
        self.revision += 1;
        let mut metadata = json!({ "uid": format!("uid-{}", self.revision) });
        object["metadata"]["resourceVersion"] = self.revision.to_string().into();
        if self.stamps == Stamps::All {
            metadata["creationTimestamp"] = self.now.as_str().into();
            metadata["generation"] = 1.into();
            if let Some(old) = self.get(&id_of(object))
                && let Some(generation) = old["metadata"]["generation"].as_u64()
                && spec_of(old) != spec_of(object)
            {
                object["metadata"]["generation"] = generation.saturating_add(1).into();
            }
        }
        fill_in(object, &json!({ "metadata": metadata }));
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

    /// The object as a watch gets it, with the server's record of who applied it.
    pub fn watched(&self, id: &Id) -> Option<Value> {
        let entry = self.entries.get(id)?;
        let mut object = entry.object.clone();
        if entry.is_ours {
            let record = json!([{ "manager": self.manager(), "operation": "Apply" }]);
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
