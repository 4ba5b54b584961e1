//! A template's reads of the pipeline's view.
//!
//! The host finds the objects, and notes who has asked. What it sends must be decoded, so each answer is
//! kept until the call ends: the view does not change before then.
//!
//! A single file is rendered whole at each change, and would have all its objects decoded each time. So
//! for that, what the events bring is held, and the host is asked only for what takes an index or has no
//! events. It cannot be so under `each`, where the host must hear of every read.

use std::collections::{BTreeMap, HashMap};

use informlet_plugin_shared_settings::field_text;
use informlet_sdk::{Context, Entries, Pipeline, Result, View};
use minijinja::Value;
use serde::de::IgnoredAny;

use crate::compact::{self, Compact};
use crate::hidden::Roots;
use crate::misspelt::{Misspelt, Path};

pub const NAMESPACE: [&str; 2] = ["metadata", "namespace"];

/// What the objects of a `lookup` must have.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Conditions {
    pub namespace: Option<String>,
    /// The value, as text, at each path.
    pub fields: BTreeMap<Path, String>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Question {
    /// A watch and a key.
    Get(String, String),
    Lookup(String, Conditions),
    /// Every object, sorted by key and then by watch.
    Objects,
}

struct Answer {
    value: Value,
    /// The last reader of whose question the host has heard.
    reader: u64,
}

pub struct Reads {
    view: View,
    roots: Roots,
    /// By watch and key. Empty under `each`.
    held: BTreeMap<String, BTreeMap<String, Value>>,
    answers: HashMap<Question, Answer>,
    /// The objects in `answers`, by watch and key, so that one which is in many takes its room once.
    decoded: HashMap<(String, String), Value>,
    /// Counts the events.
    reader: u64,
    pub misspelt: Misspelt,
}

impl Reads {
    pub fn new(pipeline: &Pipeline, roots: Roots, is_for_one_file: bool) -> Self {
        let watches = pipeline.resolved_watches().iter();
        let held = watches.filter(|watch| is_for_one_file && !watch.lookup);
        Self {
            view: pipeline.view(),
            roots,
            held: held.map(|it| (it.name.clone(), BTreeMap::new())).collect(),
            answers: HashMap::new(),
            decoded: HashMap::new(),
            reader: 0,
            misspelt: Misspelt::default(),
        }
    }

    pub fn has_watch(&self, watch: &str) -> bool {
        self.roots.contains_key(watch)
    }

    /// An object of `watch`, as a template sees it.
    fn value(&self, watch: &str, object: Compact) -> Value {
        object.into_value(self.roots.get(watch).cloned())
    }

    /// The questions that follow are those of this event. Its object is `None` if it has gone, and is
    /// returned as a template sees it.
    pub fn begin_event(&mut self, cx: &Context, object: Option<Compact>) -> Option<Value> {
        self.reader += 1;
        let object = object.map(|object| self.value(cx.watch(), object));
        if let Some(objects) = self.held.get_mut(cx.watch()) {
            match &object {
                Some(object) => objects.insert(cx.key().to_owned(), object.clone()),
                None => objects.remove(cx.key()),
            };
        }
        object
    }

    pub fn end_call(&mut self) {
        self.answers.clear();
        self.decoded.clear();
    }

    pub fn answer(&mut self, question: Question) -> Result<Value> {
        if let Question::Get(watch, key) = &question
            && let Some(objects) = self.held.get(watch)
        {
            return Ok(objects.get(key).cloned().unwrap_or_default());
        }
        let reader = self.reader;
        if let Some(answer) = self.answers.get_mut(&question) {
            let value = answer.value.clone();
            if std::mem::replace(&mut answer.reader, reader) != reader {
                self.ask_to_be_woken(&question)?;
            }
            return Ok(value);
        }
        let found = self.fetch(&question)?;
        let value = found.clone();
        self.answers.insert(question, Answer { value, reader });
        Ok(found)
    }

    fn fetch(&mut self, question: &Question) -> Result<Value> {
        let found = match question {
            Question::Get(watch, key) => {
                let object = skip_undecodable(self.view.get(watch, key))?.flatten();
                let object = object.map(|object| self.share(watch, key, object));
                return Ok(object.unwrap_or_default());
            }
            Question::Lookup(watch, conditions) => self.matching(watch, conditions)?,
            Question::Objects => self.all()?,
        };
        Ok(found.into_iter().map(|(_, object)| object).collect())
    }

    /// The host wakes only those who have asked it. So this asks again, for as little as it can.
    fn ask_to_be_woken(&self, question: &Question) -> Result<()> {
        let list = |watch: &str, conditions: &Conditions| {
            let first = self
                .list::<IgnoredAny>(watch, conditions)
                .page_size(1)
                .next();
            first.transpose().map(drop)
        };
        match question {
            Question::Get(watch, key) => self.view.get::<IgnoredAny>(watch, key).map(drop),
            Question::Lookup(watch, conditions) => list(watch, conditions),
            Question::Objects => {
                let mut watches = self.roots.keys();
                watches.try_for_each(|watch| list(watch, &Conditions::default()))
            }
        }
    }

    fn list<T>(&self, watch: &str, conditions: &Conditions) -> Entries<T> {
        let mut entries = self.view.list(watch);
        if let Some(namespace) = &conditions.namespace {
            entries = entries.in_namespace(namespace);
        }
        for (path, value) in &conditions.fields {
            let keys = Vec::from_iter(path.iter().map(String::as_str));
            entries = entries.field(field_text(&keys), value.as_str());
        }
        entries
    }

    fn matching(&mut self, watch: &str, conditions: &Conditions) -> Result<Vec<(String, Value)>> {
        if let Some(objects) = self.held.get(watch)
            && *conditions == Conditions::default()
        {
            return Ok(Vec::from_iter(objects.clone()));
        }
        let mut found = Vec::new();
        for entry in self.list(watch, conditions) {
            if let Some((key, object)) = skip_undecodable(entry)? {
                let object = self.share(watch, &key, object);
                found.push((key, object));
            }
        }
        if found.is_empty() {
            let namespace = conditions
                .namespace
                .as_ref()
                .map(|_| NAMESPACE.map(String::from).into());
            for path in conditions.fields.keys().chain(&namespace) {
                self.misspelt.note(watch, path);
            }
        }
        Ok(found)
    }

    fn all(&mut self) -> Result<Vec<(String, Value)>> {
        let mut all = Vec::new();
        for watch in Vec::from_iter(self.roots.keys().cloned()) {
            all.extend(self.matching(&watch, &Conditions::default())?);
        }
        all.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(all)
    }

    /// `object`, or the copy of it that there is already.
    fn share(&mut self, watch: &str, key: &str, object: Compact) -> Value {
        let object = self.value(watch, object);
        let held = self.held.get(watch).and_then(|objects| objects.get(key));
        if let Some(held) = held.filter(|held| compact::is_same(held, &object)) {
            return held.clone();
        }
        let place = self.decoded.entry((watch.to_owned(), key.to_owned()));
        place.or_insert(object).clone()
    }
}

/// An object that is nested too deeply to decode fails its own event, and not every file.
fn skip_undecodable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.code().is_none() => Ok(None),
        read => read.map(Some),
    }
}
