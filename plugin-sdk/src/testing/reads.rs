//! Tracked reads, in the plainest way: each question is put to the view before a change and after it.

use std::collections::{BTreeMap, BTreeSet};

use informlet_model::query::Query;
use serde_json::Value;

use super::projection::differs;
use super::watching::{View, WatchKey};

/// What was asked of a watch.
pub enum Question {
    Get(String),
    List(Query),
}

impl Question {
    fn matches(&self, key: &str, object: &Value) -> bool {
        match self {
            Self::Get(wanted) => wanted == key,
            Self::List(query) => query.matches(key, object),
        }
    }
}

#[derive(Default)]
pub struct Reads {
    /// What each key asked in its last call, and of which watch.
    pub of_keys: BTreeMap<WatchKey, Vec<(String, Question)>>,
    /// The watches that were ever read for no key. A flush follows each change to them.
    pub of_flush: BTreeSet<String>,
}

/// The old and the new states of the objects that differ between two views.
pub struct Changes<'a>(Vec<(&'a WatchKey, &'a Value)>);

impl<'a> Changes<'a> {
    pub fn between(before: &'a View, after: &'a View) -> Self {
        let not_in = |other: &'a View| {
            move |(key, object): &(&WatchKey, &Value)| {
                other.get(*key).is_none_or(|it| differs(it, object))
            }
        };
        let old = before.iter().filter(not_in(after));
        Self(old.chain(after.iter().filter(not_in(before))).collect())
    }
}

impl Reads {
    /// The keys for which an answer has changed. A change to a key's own object is its event, and no wake.
    pub fn woken_by(&self, changes: &Changes<'_>) -> Vec<WatchKey> {
        let mut woken = Vec::new();
        for (reader, reads) in &self.of_keys {
            let is_read = |((watch, key), object): &&(&WatchKey, &Value)| {
                (reads.iter()).any(|(of, question)| of == watch && question.matches(key, object))
            };
            if changes
                .0
                .iter()
                .filter(is_read)
                .any(|(changed, _)| *changed != reader)
            {
                woken.push(reader.clone());
            }
        }
        woken
    }

    pub fn is_flush_owed_for(&self, changes: &Changes<'_>) -> bool {
        (changes.0.iter()).any(|((watch, _), _)| self.of_flush.contains(watch))
    }
}
