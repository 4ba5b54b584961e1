//! How a template reaches the objects: the variables `objects` and `object`, and the functions `get`
//! and `lookup`.

use std::sync::{Arc, Mutex, MutexGuard};

use minijinja::value::{Kwargs, Object, ValueKind};
use minijinja::{Environment, Error, Value};

use crate::hidden::Hidden;
use crate::invalid;
use crate::store::{Path, Store, Term, as_text};

pub const OBJECTS: &str = "objects";
pub const OBJECT: &str = "object";

/// MiniJinja's functions must be fit for threads, though a plugin has only one.
#[derive(Clone, Default)]
pub struct SharedStore(Arc<Mutex<Store>>);

impl SharedStore {
    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.0.lock().expect("a panic ends the instance")
    }
}

/// The variables of one render. `objects` is made only if it is read, since a file that reads it must
/// be rendered again at every change.
pub struct Variables {
    pub store: SharedStore,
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
            OBJECTS => Some(self.store.lock().all()),
            OBJECT => self.object.clone(),
            _ => None,
        }
    }
}

pub fn add_to(environment: &mut Environment<'static>, store: &SharedStore, hidden: &Arc<Hidden>) {
    let shared = store.clone();
    environment.add_function(
        "get",
        move |watch: &str, first: String, name: Option<String>| {
            let key = name.map_or_else(|| first.clone(), |name| format!("{first}/{name}"));
            shared.lock().get(watch, &key).unwrap_or_default()
        },
    );
    let (shared, hidden) = (store.clone(), hidden.clone());
    environment.add_function("lookup", move |watch: &str, conditions: Kwargs| {
        let found = match terms_of(&conditions)? {
            Some(terms) => {
                for (path, _) in &terms {
                    hidden.read(watch, &Vec::from_iter(path.iter().map(String::as_str)));
                }
                shared.lock().matching(watch, &terms)
            }
            None => Vec::new(),
        };
        Ok::<_, Error>(Value::from_iter(found))
    });
}

fn path<'a>(keys: impl IntoIterator<Item = &'a str>) -> Path {
    keys.into_iter().map(str::to_owned).collect()
}

/// `None` if a condition is a missing field. That matches nothing, as a Service with no selector does.
fn terms_of(conditions: &Kwargs) -> Result<Option<Vec<Term>>, Error> {
    let mut wanted = Vec::new();
    for name in conditions.args() {
        let condition: Value = conditions.get(name)?;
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
    let term =
        |(path, value): (Path, Value)| (!is_missing(&value)).then(|| (path, as_text(&value)));
    Ok(wanted.into_iter().map(term).collect())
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
