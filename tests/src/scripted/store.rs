//! The scripted server's objects and their history.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::selector::Selector;
use super::stored::Stored;
use crate::kinds::{Kind, identify};

#[derive(Clone)]
pub enum Change {
    Put {
        old: Option<Arc<Stored>>,
        new: Arc<Stored>,
    },
    Delete(Arc<Stored>),
    Raw(Arc<[u8]>),
}

#[derive(Clone)]
pub struct Entry {
    pub version: u64,
    pub kind: Kind,
    pub change: Change,
}

impl Entry {
    /// Appends what a watch with this selector is told, if anything.
    pub fn write(&self, selector: &Selector, out: &mut Vec<u8>) {
        let (change, object) = match &self.change {
            Change::Raw(bytes) => return out.extend_from_slice(bytes),
            Change::Delete(last) if selector.matches(last) => ("DELETED", last),
            Change::Delete(_) => return,
            Change::Put { old, new } => {
                let matched = old.as_ref().is_some_and(|old| selector.matches(old));
                match (matched, selector.matches(new)) {
                    (false, true) => ("ADDED", new),
                    (true, true) => ("MODIFIED", new),
                    (true, false) => ("DELETED", new),
                    (false, false) => return,
                }
            }
        };
        let line = format!(
            "{{\"type\":\"{change}\",\"object\":{}}}\n",
            object.whole(self.kind)
        );
        out.extend_from_slice(line.as_bytes());
    }
}

#[derive(Clone, Default)]
pub struct Store {
    objects: BTreeMap<(&'static str, String), Arc<Stored>>,
    history: Vec<Entry>,
    /// The newest resourceVersion.
    pub version: u64,
    /// The oldest resourceVersion that a watch may resume from.
    pub oldest: u64,
}

impl Store {
    pub fn put(&mut self, mut object: Value) -> Value {
        let (kind, key) = identify(&object);
        let old = self.objects.get(&(kind.kind, key.clone())).cloned();
        let uid = &mut object["metadata"]["uid"];
        if uid.is_null() {
            *uid = match &old {
                Some(old) => old.uid.clone(),
                None => format!("uid-{}", self.version).into(),
            };
        }
        let uid = uid.clone();
        let new = Stored::new(&key, object, self.version + 1);
        self.objects.insert((kind.kind, key), new.clone());
        self.record(kind, Change::Put { old, new });
        uid
    }

    #[track_caller]
    pub fn delete(&mut self, kind: Kind, key: &str) {
        let last = self
            .objects
            .remove(&(kind.kind, key.to_owned()))
            .expect("an object with that key");
        let last = Stored::new(
            key,
            serde_json::from_str(&last.item).unwrap(),
            self.version + 1,
        );
        self.record(kind, Change::Delete(last));
    }

    pub fn record(&mut self, kind: Kind, change: Change) {
        self.version += 1;
        self.history.push(Entry {
            version: self.version,
            kind,
            change,
        });
    }

    /// Forgets the history, so that every version so far is too old to resume from.
    pub fn compact(&mut self) {
        self.history.clear();
        self.version += 1;
        self.oldest = self.version;
    }

    pub fn list(&self, kind: Kind, selector: &Selector) -> Vec<Arc<Stored>> {
        let objects = self
            .objects
            .iter()
            .filter(|((name, _), _)| *name == kind.kind);
        objects
            .map(|(_, object)| object)
            .filter(|object| selector.matches(object))
            .cloned()
            .collect()
    }

    pub fn since(&self, version: u64) -> &[Entry] {
        let first = self
            .history
            .partition_point(|entry| entry.version <= version);
        &self.history[first..]
    }
}
