//! One field, such as `spec.containers.image`.

use std::fmt;

use informlet_model::path::{parse_path, spell_path};
use serde_json::Value;

use super::Fields;
use crate::model::Object;

#[derive(Clone, Debug, PartialEq)]
pub struct FieldPath {
    pub keys: Vec<String>,
}

fn has(value: &Value, keys: &[String]) -> bool {
    let Some((key, below)) = keys.split_first() else {
        return true;
    };
    match value {
        Value::Array(items) => items.iter().any(|item| has(item, keys)),
        _ => value.get(key).is_some_and(|child| has(child, below)),
    }
}

impl FieldPath {
    pub fn parse(path: &str) -> Result<Self, String> {
        let keys = parse_path(path)?;
        Ok(Self { keys })
    }

    /// Each path of `fields`, of which the whole object has none.
    pub fn all_of(fields: &Fields) -> Vec<Self> {
        let paths = fields.to_keys();
        if paths.iter().any(Vec::is_empty) {
            return Vec::new();
        }
        paths.into_iter().map(|keys| Self { keys }).collect()
    }

    pub fn is_in(&self, object: &Value) -> bool {
        has(object, &self.keys)
    }

    pub fn is_in_cached(&self, object: &Object) -> bool {
        // Most objects that lack the field are told without parsing them.
        let last = self.keys.last().map_or("", String::as_str);
        object.json().contains(last)
            && serde_json::from_str(object.json()).is_ok_and(|tree| self.is_in(&tree))
    }
}

/// As a user would write it.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spell_path(&self.keys))
    }
}
