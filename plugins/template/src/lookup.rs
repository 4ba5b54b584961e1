//! How a template reaches the objects: the variables `objects` and `object`, and the functions `get`
//! and `lookup`.

use std::sync::{Arc, Mutex, MutexGuard};

use informlet_plugin_shared_settings::Coverage;
use minijinja::value::{Kwargs, Object, ValueKind};
use minijinja::{Environment, Error, Value};

use crate::hidden::Hidden;
use crate::invalid;
use crate::misspelt::Path;
use crate::view::{Conditions, NAMESPACE, Question, Reads};

pub const OBJECTS: &str = "objects";
pub const OBJECT: &str = "object";

/// Why a render has no answer. Its output would only look as if there were no such objects.
pub enum Unanswered {
    NoWatch(String),
    Refused(informlet_sdk::Error),
}

pub struct Lookups {
    pub reads: Reads,
    /// The first of the current render.
    pub unanswered: Option<Unanswered>,
}

impl Lookups {
    /// Undefined if there is no answer.
    fn ask(&mut self, question: Question) -> Value {
        let answer = match question {
            Question::Get(watch, _) | Question::Lookup(watch, _)
                if !self.reads.has_watch(&watch) =>
            {
                Err(Unanswered::NoWatch(watch))
            }
            question => self.reads.answer(question).map_err(Unanswered::Refused),
        };
        answer.unwrap_or_else(|why| {
            self.unanswered.get_or_insert(why);
            Value::UNDEFINED
        })
    }
}

/// MiniJinja's functions must be fit for threads, though a plugin has only one.
#[derive(Clone)]
pub struct SharedLookups(Arc<Mutex<Lookups>>);

impl SharedLookups {
    pub fn new(reads: Reads) -> Self {
        Self(Arc::new(Mutex::new(Lookups {
            reads,
            unanswered: None,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Lookups> {
        self.0.lock().expect("a panic ends the instance")
    }
}

/// The variables of one render. `objects` is made only if it is read, since a file that reads it must
/// be rendered again at every change.
pub struct Variables {
    pub lookups: SharedLookups,
    pub object: Option<Value>,
}

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Variables")
    }
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        match name.as_str()? {
            OBJECTS => Some(self.lookups.lock().ask(Question::Objects)),
            OBJECT => self.object.clone(),
            _ => None,
        }
    }
}

pub fn add_to(
    environment: &mut Environment<'static>,
    lookups: &SharedLookups,
    hidden: &Arc<Hidden>,
) {
    let shared = lookups.clone();
    environment.add_function(
        "get",
        move |watch: String, first: String, name: Option<String>| {
            let key = name.map_or_else(|| first.clone(), |name| format!("{first}/{name}"));
            shared.lock().ask(Question::Get(watch, key))
        },
    );
    let (shared, hidden) = (lookups.clone(), hidden.clone());
    environment.add_function("lookup", move |watch: String, arguments: Kwargs| {
        let nothing = || Ok::<_, Error>(Value::from(Vec::<Value>::new()));
        let Some(conditions) = conditions_of(&arguments)? else {
            return nothing();
        };
        let mut lookups = shared.lock();
        for path in conditions.fields.keys() {
            let keys = Vec::from_iter(path.iter().map(String::as_str));
            let coverage = hidden.read(&watch, &keys);
            if coverage == Coverage::Nothing {
                return nothing();
            }
            // What is shown only in part is no single value, and a label has nothing in it.
            let is_in_label = matches!(keys[..], ["metadata", "labels" | "annotations", _, _, ..]);
            if coverage == Coverage::Part || is_in_label {
                lookups.reads.misspelt.note(&watch, path);
                return nothing();
            }
        }
        Ok(lookups.ask(Question::Lookup(watch, conditions)))
    });
}

fn path<'a>(keys: impl IntoIterator<Item = &'a str>) -> Path {
    keys.into_iter().map(str::to_owned).collect()
}

/// `None` if nothing can match. So it is if a condition is a missing field, as with a Service that has
/// no selector.
fn conditions_of(arguments: &Kwargs) -> Result<Option<Conditions>, Error> {
    let mut wanted = Vec::new();
    for name in arguments.args() {
        let condition: Value = arguments.get(name)?;
        match name {
            "namespace" | "name" => wanted.push((path(["metadata", name]), condition)),
            "labels" | "annotations" | "fields" if is_missing(&condition) => return Ok(None),
            "labels" | "annotations" => {
                for (key, value) in entries(name, &condition)? {
                    wanted.push((path(["metadata", name, &key]), value));
                }
            }
            "fields" => {
                for (dotted, value) in entries(name, &condition)? {
                    wanted.push((path(dotted.split('.')), value));
                }
            }
            _ => {
                return Err(invalid(format!(
                    "lookup has no {name}=; it has namespace=, name=, labels=, annotations= and fields="
                )));
            }
        }
    }
    let mut conditions = Conditions::default();
    for (path, value) in wanted {
        let text = as_text(&value);
        let earlier = if path == NAMESPACE {
            conditions.namespace.replace(text.clone())
        } else {
            conditions.fields.insert(path, text.clone())
        };
        if is_missing(&value) || earlier.is_some_and(|earlier| earlier != text) {
            return Ok(None);
        }
    }
    Ok(Some(conditions))
}

/// MiniJinja prints `True`, and a label has `true`.
fn as_text(value: &Value) -> String {
    match value.kind() {
        ValueKind::Bool => value.is_true().to_string(),
        _ => value.to_string(),
    }
}

fn is_missing(value: &Value) -> bool {
    value.is_undefined() || value.is_none()
}

fn entries(name: &str, map: &Value) -> Result<Vec<(String, Value)>, Error> {
    let pairs = map.as_object().filter(|_| map.kind() == ValueKind::Map);
    let pairs = pairs.and_then(|map| map.try_iter_pairs());
    let pairs = pairs.ok_or_else(|| invalid(format!("{name}= takes a map")))?;
    Ok(pairs.map(|(key, value)| (key.to_string(), value)).collect())
}
