//! An API server with two kinds, and the caches that follow it at their own pace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use informlet::engine::cache::{Cache, Inbox};
use informlet::engine::pipeline::Listed;
use informlet::model::projection::Projector;
use informlet::model::{Fields, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const KINDS: [&str; 2] = ["Apple", "Pear"];
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// The index of a kind, and a name.
pub type Name = (usize, String);

/// An object's `spec`. Each number is the place in the history at which it was set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub identity: u32,
    pub value: u32,
    /// Only some versions of the pipeline watch it.
    pub note: u32,
    /// Only the filter watches it.
    pub kept: bool,
}

impl Spec {
    pub fn of(object: &Object) -> Self {
        let mut json: Value = serde_json::from_str(object.json()).unwrap();
        serde_json::from_value(json["spec"].take()).unwrap()
    }
}

pub fn fields(names: &[&str]) -> Arc<Fields> {
    let paths = Vec::from_iter(names.iter().map(|name| format!("spec.{name}")));
    Arc::new(Fields::parse(paths.iter().map(String::as_str)).unwrap())
}

pub fn all_fields() -> Arc<Fields> {
    fields(&["identity", "value", "note", "kept"])
}

struct Revision {
    name: Name,
    spec: Spec,
    version: usize,
    is_delete: bool,
}

#[derive(Default)]
pub struct Server {
    history: Vec<Revision>,
    /// The index of the last revision of each object that exists.
    newest: BTreeMap<Name, usize>,
    /// The last resourceVersion.
    version: usize,
    /// `newest` and `version` as they once were.
    backup: (BTreeMap<Name, usize>, usize),
    /// How often it has gone back to its backup.
    pub restores: u32,
    /// The identities that have been deleted, or have been outside the filter.
    pub has_left: BTreeSet<u32>,
    /// The identities whose `note` or `kept` has changed. They may have two events with one `value`.
    pub is_touched: BTreeSet<u32>,
}

impl Server {
    /// Creates, changes, deletes or recreates one object.
    pub fn mutate(&mut self, random: &mut Rng) {
        let name = NAMES[random.usize(..NAMES.len())].to_owned();
        let name = (random.usize(..KINDS.len()), name);
        let version = self.history.len() as u32 + 1;
        let fresh = Spec {
            identity: version,
            value: version,
            note: version,
            kept: random.u8(..8) > 0,
        };
        let Some(mut spec) = self.newest.get(&name).map(|at| self.history[*at].spec) else {
            return self.write(name, fresh, false);
        };
        match random.u8(..8) {
            0..3 => spec.value = version,
            3 => {
                self.is_touched.insert(spec.identity);
                spec.note = version;
            }
            4 => {
                self.is_touched.insert(spec.identity);
                spec.kept = !spec.kept;
            }
            5 | 6 => return self.write(name, spec, true),
            _ => {
                self.write(name.clone(), spec, true);
                spec = fresh;
            }
        }
        self.write(name, spec, false);
    }

    fn write(&mut self, name: Name, spec: Spec, is_delete: bool) {
        if is_delete || !spec.kept {
            self.has_left.insert(spec.identity);
        }
        if is_delete {
            self.newest.remove(&name);
        } else {
            self.newest.insert(name.clone(), self.history.len());
        }
        self.version += 1;
        self.history.push(Revision {
            name,
            spec,
            version: self.version,
            is_delete,
        });
    }

    pub fn back_up(&mut self) {
        self.backup = (self.newest.clone(), self.version);
    }

    /// Objects and resourceVersions go back in time, and no watch shows it.
    pub fn restore(&mut self) {
        let identity = |at: &usize| self.history[*at].spec.identity;
        self.is_touched.extend(self.backup.0.values().map(identity));
        for (name, at) in &self.newest {
            let restored = self.backup.0.get(name);
            let is_kept =
                |old: &usize| identity(old) == identity(at) && self.history[*old].spec.kept;
            if !restored.is_some_and(is_kept) {
                self.has_left.insert(identity(at));
            }
        }
        (self.newest, self.version) = self.backup.clone();
        self.restores += 1;
    }

    /// The identity and value of each object that passes the filter.
    pub fn kept(&self) -> BTreeMap<Name, (u32, u32)> {
        let revisions = self.newest.values().map(|at| &self.history[*at]);
        revisions
            .filter(|it| it.spec.kept)
            .map(|it| (it.name.clone(), (it.spec.identity, it.spec.value)))
            .collect()
    }
}

/// One replica's cache of each kind. Other pipelines keep it running while the replica stands by.
#[derive(Default)]
pub struct Caches {
    caches: [Cache; 2],
    /// How much of the server's history they have.
    position: usize,
    /// How many of its restores they have noticed.
    restores: u32,
}

impl Caches {
    pub fn subscribe(&mut self, inbox: &Arc<Inbox>) -> Listed {
        let caches = self.caches.iter_mut().enumerate();
        Vec::from_iter(caches.map(|(watch, cache)| cache.subscribe(inbox, watch)))
    }

    pub fn unsubscribe(&mut self, inbox: &Arc<Inbox>) {
        for (watch, cache) in self.caches.iter_mut().enumerate() {
            cache.unsubscribe(inbox, watch);
        }
    }

    fn apply(&mut self, server: &Server, index: usize) {
        let revision = &server.history[index];
        let (kind, name) = &revision.name;
        let metadata = json!({
            "name": name,
            "uid": revision.spec.identity.to_string(),
            "resourceVersion": revision.version.to_string(),
        });
        let json = json!({"metadata": metadata, "spec": revision.spec}).to_string();
        let mut projector = Projector::new("v1", KINDS[*kind], all_fields());
        let projected = projector.project(json.as_bytes()).unwrap();
        if revision.is_delete {
            self.caches[*kind].delete(name, Some(projected));
        } else {
            self.caches[*kind].put(projected).unwrap();
        }
    }

    /// Takes up to `most` of the changes that they have not seen.
    pub fn watch(&mut self, server: &Server, most: usize) {
        if self.restores != server.restores {
            return self.relist(server);
        }
        let end = server.history.len().min(self.position.saturating_add(most));
        for index in self.position..end {
            self.apply(server, index);
        }
        self.caches.iter_mut().for_each(Cache::publish);
        self.position = end;
    }

    pub fn relist(&mut self, server: &Server) {
        self.caches.iter_mut().for_each(Cache::begin_list);
        for index in server.newest.values() {
            self.apply(server, *index);
        }
        self.caches.iter_mut().for_each(Cache::finish_list);
        self.caches.iter_mut().for_each(Cache::publish);
        (self.position, self.restores) = (server.history.len(), server.restores);
    }
}
