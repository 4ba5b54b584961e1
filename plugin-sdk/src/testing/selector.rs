//! Label and field selectors, as the API server applies them.

use serde_json::Value;

pub fn labels_match(selector: &str, object: &Value) -> bool {
    matches(selector, |key| {
        object["metadata"]["labels"][key]
            .as_str()
            .map(str::to_owned)
    })
}

/// Unlike a label, a missing field counts as empty.
pub fn fields_match(selector: &str, object: &Value) -> bool {
    matches(selector, |path| {
        let field = path.split('.').fold(object, |value, key| &value[key]);
        match field {
            Value::Null => Some(String::new()),
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    })
}

/// Whether every term of `selector` holds. `lookup` gives the value of a label or a field.
fn matches(selector: &str, lookup: impl Fn(&str) -> Option<String>) -> bool {
    // A comma ends a term, except inside a set such as `tier in (web,api)`.
    let mut in_set = false;
    let is_separator = |character| {
        match character {
            '(' => in_set = true,
            ')' => in_set = false,
            _ => {}
        }
        character == ',' && !in_set
    };
    selector
        .split(is_separator)
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .all(|term| holds(term, &lookup))
}

fn holds(term: &str, lookup: impl Fn(&str) -> Option<String>) -> bool {
    let equals = |key: &str, value: &str| lookup(key.trim()).as_deref() == Some(value.trim());
    if let Some((head, set)) = term.split_once('(') {
        let in_set = |key| {
            set.trim_end_matches(')')
                .split(',')
                .any(|value| equals(key, value))
        };
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => in_set(key),
            [key, "notin"] => !in_set(key),
            _ => panic!("the selector term {term:?} is not valid"),
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        !equals(key, value)
    } else if let Some((key, value)) = term.split_once('=') {
        equals(key, value.trim_start_matches('='))
    } else if let Some(key) = term.strip_prefix('!') {
        lookup(key.trim()).is_none()
    } else {
        lookup(term).is_some()
    }
}
