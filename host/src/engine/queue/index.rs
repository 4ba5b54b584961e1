//! Finding a watch's objects by the values of their fields.
//!
//! The index holds digests, and only proposes candidates. Each is then matched against the query itself.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Watch;
use crate::base::limits;
use crate::model::query::{Condition, OWNER_PATH, Query, as_text, visit_values};
use crate::model::{Fields, Object};

/// A digest of a path and of one value that an object has there.
pub(super) type Term = u64;

fn term(path: &[String], value: &str) -> Term {
    let parts = path.iter().map(String::as_str).chain([value]);
    parts.fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
}

/// An object meets the condition only if it has one of these.
pub(super) fn terms_of(condition: &Condition) -> impl Iterator<Item = Term> {
    let values = condition.values.iter();
    values.map(|value| term(&condition.path, value))
}

fn is_map_of_texts(path: &[String]) -> bool {
    matches!(path, [top, map] if top == "metadata" && (map == "labels" || map == "annotations"))
}

fn add_terms(tree: &Value, path: &[String], terms: &mut Vec<Term>) {
    visit_values(tree, path, &mut |value| match value {
        Value::Object(members) if is_map_of_texts(path) => {
            for key in members.keys() {
                add_terms(tree, &[path, std::slice::from_ref(key)].concat(), terms);
            }
        }
        _ => terms.extend(as_text(value).map(|text| term(path, &text))),
    });
}

fn fields_of(keys: &[Vec<String>]) -> Fields {
    Fields::from_keys(keys).expect("a path is checked when it is parsed")
}

/// One state of an object, as far as any query so far has looked.
pub(super) struct Indexed {
    pub tree: Value,
    pub terms: Vec<Term>,
}

/// The index of one watch. A path is added when a query first names it.
pub(super) struct Index {
    /// What the watch can be asked by: the handler's fields, and for a watch with an `owner`, the owners.
    pub askable: Arc<Fields>,
    /// The whole map stands for each of its labels or annotations, since their keys often come from objects.
    indexed_paths: Vec<Vec<String>>,
    /// It covers all that any query has named. `None` until one names a field.
    asked: Option<Arc<Fields>>,
    entries: BTreeSet<(Term, Arc<str>)>,
}

impl Index {
    pub fn new(watch: &Watch) -> Self {
        let mut askable = watch.fields.clone();
        if watch.owner.is_some() {
            let owners = fields_of(&[OWNER_PATH.map(str::to_owned).into()]);
            askable = Arc::new(askable.union(&owners));
        }
        Self {
            askable,
            indexed_paths: Vec::new(),
            asked: None,
            entries: BTreeSet::new(),
        }
    }

    /// About what it takes. A B-tree's nodes may be half empty.
    pub fn bytes(&self) -> usize {
        2 * self.entries.len() * size_of::<(Term, Arc<str>)>()
    }

    fn has(&self, path: &[String]) -> bool {
        self.indexed_paths.iter().any(|known| {
            let is_its_map = is_map_of_texts(known) && path.len() == 3 && path.starts_with(known);
            known == path || is_its_map
        })
    }

    /// Makes it fit for `query`. `objects` are those of the view. Past the limit, a path gets no entries, so
    /// a query by that path alone looks at every object.
    pub fn prepare<'a>(&mut self, query: &Query, objects: impl Iterator<Item = &'a Arc<Object>>) {
        let known = self.indexed_paths.len();
        for path in query.named_paths() {
            if self.has(&path) {
                continue;
            }
            if self.indexed_paths.len() == limits::INDEXED_PATHS {
                self.asked = Some(self.askable.clone());
                continue;
            }
            let map = path[..path.len() - 1].to_vec();
            let has_whole_map = is_map_of_texts(&map)
                && self.askable.covers(&fields_of(std::slice::from_ref(&map)));
            self.indexed_paths
                .push(if has_whole_map { map } else { path.into() });
            self.asked = Some(Arc::new(fields_of(&self.indexed_paths)));
        }
        if self.indexed_paths.len() > known {
            let entries_of = |object: &Arc<Object>| {
                let key = object.key().clone();
                let terms = self.read(object).terms.into_iter();
                terms.map(move |term| (term, key.clone()))
            };
            self.entries = objects.flat_map(entries_of).collect();
        }
    }

    /// As much of `object` as it takes to match it against a query that has been prepared for.
    pub fn tree(&self, object: &Object) -> Value {
        let parse = |fields| serde_json::from_str(&object.shown(fields)).ok();
        self.asked.as_ref().and_then(parse).unwrap_or_default()
    }

    fn read(&self, object: &Object) -> Indexed {
        let (tree, mut terms) = (self.tree(object), Vec::new());
        for path in &self.indexed_paths {
            add_terms(&tree, path, &mut terms);
        }
        Indexed { tree, terms }
    }

    /// Follows a change of one key, and returns its two states.
    pub fn update(&mut self, key: &Arc<str>, states: [Option<&Object>; 2]) -> [Option<Indexed>; 2] {
        let [old, new] = states.map(|state| state.map(|it| self.read(it)));
        for term in old.iter().flat_map(|it| &it.terms) {
            self.entries.remove(&(*term, key.clone()));
        }
        for term in new.iter().flat_map(|it| &it.terms) {
            self.entries.insert((*term, key.clone()));
        }
        [old, new]
    }

    /// Those of the query's conditions that it has entries for.
    pub fn conditions<'a>(&self, query: &'a Query) -> Vec<&'a Condition> {
        let conditions = query.conditions.iter();
        conditions.filter(|it| self.has(&it.path)).collect()
    }

    /// The first key from `start` on that has a term of `condition`.
    fn seek(&self, condition: &Condition, start: Bound<&Arc<str>>) -> Option<&Arc<str>> {
        let first_with = |term| {
            let start = start.map(|key| (term, key.clone()));
            let (found, key) = self.entries.range((start, Bound::Unbounded)).next()?;
            (*found == term).then_some(key)
        };
        terms_of(condition).filter_map(first_with).min()
    }

    /// The first key from `start` on, and before the end, that has a term of each of the `conditions`.
    ///
    /// Each condition skips ahead to where the others have got, so the rarest sets the cost.
    pub fn first_candidate(
        &self,
        conditions: &[&Condition],
        start: Bound<&Arc<str>>,
        is_before_end: impl Fn(&str) -> bool,
    ) -> Option<&Arc<str>> {
        let mut key = self.seek(conditions.first()?, start)?;
        while is_before_end(key) {
            let proposed = key;
            for condition in conditions {
                key = self.seek(condition, Bound::Included(key))?;
            }
            if key == proposed {
                return Some(key);
            }
        }
        None
    }
}
