//! The terms of a field selector, such as `status.phase!=Running`.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldRequirement {
    path: String,
    operator: Operator,
    /// As it was written, with its backslash escapes.
    value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Operator {
    NotEqual,
    Equal,
}

/// Splits a selector at the commas that no backslash escapes, and leaves out empty terms.
pub fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    let is_separator = move |c: char| {
        let separates = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        separates
    };
    selector
        .split(is_separator)
        .map(str::trim)
        .filter(|term| !term.is_empty())
}

impl FieldRequirement {
    pub fn parse(term: &str) -> Result<Self, String> {
        let Some((left, right)) = term.split_once('=') else {
            return Err(format!("{term:?} needs = or !="));
        };
        let (path, operator, value) = match left.strip_suffix('!') {
            Some(path) => (path, Operator::NotEqual, right),
            // `==` means the same as `=`.
            None => (
                left,
                Operator::Equal,
                right.strip_prefix('=').unwrap_or(right),
            ),
        };
        let path = path.trim();
        let value = value.trim();
        check_path(path)?;
        check_escapes(value)?;
        Ok(Self {
            path: path.to_owned(),
            operator,
            value: value.to_owned(),
        })
    }

    /// The name, if this requires one name.
    pub fn only_name(&self) -> Option<&str> {
        let is_of_name = self.path == "metadata.name" && self.operator == Operator::Equal;
        (is_of_name && !self.value.contains('\\')).then_some(&self.value)
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn holds_for(&self, object: &Value) -> bool {
        let wanted = self
            .value
            .replace("\\,", ",")
            .replace("\\=", "=")
            .replace("\\\\", "\\");
        let actual = field_text(object, &self.path);
        match self.operator {
            Operator::Equal => actual == wanted,
            Operator::NotEqual => actual != wanted,
        }
    }
}

impl fmt::Display for FieldRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = match self.operator {
            Operator::Equal => "=",
            Operator::NotEqual => "!=",
        };
        write!(f, "{}{operator}{}", self.path, self.value)
    }
}

fn check_path(path: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if path.is_empty() || !path.chars().all(is_allowed) {
        return Err(format!("{path:?} is not a field"));
    }
    Ok(())
}

fn check_escapes(value: &str) -> Result<(), String> {
    let without_escapes = value
        .replace("\\\\", "")
        .replace("\\=", "")
        .replace("\\,", "");
    if without_escapes.contains(['=', '\\']) {
        return Err(format!("in {value:?}, = and \\ must be escaped"));
    }
    Ok(())
}

/// A field as the server's selectors see it. A few are selected by another name than they are
/// stored under.
fn field_text(object: &Value, path: &str) -> String {
    let stored_path = match (object["kind"].as_str(), path) {
        (Some("Event"), "source") => "source.component",
        (Some("Job"), "status.successful") => "status.succeeded",
        (Some("Pod"), "spec.host") => "spec.nodeName",
        _ => path,
    };
    match stored_path
        .split('.')
        .fold(object, |value, key| &value[key])
    {
        Value::String(text) => text.clone(),
        Value::Null => text_when_absent(object, path).to_owned(),
        other => other.to_string(),
    }
}

/// The server selects on typed objects, in which an absent field has its zero or default value.
fn text_when_absent(object: &Value, path: &str) -> &'static str {
    match path {
        "spec.unschedulable" | "spec.hostNetwork" => "false",
        "status.successful" | "status.replicas" => "0",
        "type" if object["kind"] == "Secret" => "Opaque",
        _ => "",
    }
}
