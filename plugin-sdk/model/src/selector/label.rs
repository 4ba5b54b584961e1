//! The terms of a label selector, such as `app=web`, `tier in (a, b)` or `!canary`.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::comma_separated;
use crate::names::{is_dns_name, is_label_word};

/// `==` comes before `=`, since the first that fits is taken.
const OPERATORS: [&str; 7] = ["==", "=", "!=", ">", "<", "notin", "in"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelRequirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// Splits a selector at the commas that are not inside parentheses.
pub fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_parentheses = false;
    let is_separator = move |c: char| {
        match c {
            '(' => in_parentheses = true,
            ')' => in_parentheses = false,
            _ => {}
        }
        c == ',' && !in_parentheses
    };
    selector.split(is_separator).map(str::trim)
}

impl LabelRequirement {
    pub fn parse(term: &str) -> Result<Self, String> {
        let (key, test) = match term.strip_prefix('!') {
            Some(key) => (key.trim(), Test::Absent),
            None => {
                let key_end = term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
                let (key, rest) = term.split_at(key_end.unwrap_or(term.len()));
                (key, Test::parse(rest.trim(), term)?)
            }
        };
        if !is_label_key(key) {
            return Err(format!("{key:?} is not a label key"));
        }
        Ok(Self {
            key: key.to_owned(),
            test,
        })
    }

    /// The label's key, and the values of which it must have one, if it is such a requirement.
    pub fn key_and_values(&self) -> (&str, Option<&BTreeSet<String>>) {
        match &self.test {
            Test::In(values) => (&self.key, Some(values)),
            _ => (&self.key, None),
        }
    }

    pub fn holds_for(&self, object: &Value) -> bool {
        let value = object["metadata"]["labels"][&self.key].as_str();
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::In(values) => value.is_some_and(|value| values.contains(value)),
            Test::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Test::Exists => value.is_some(),
            Test::Absent => value.is_none(),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl fmt::Display for LabelRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", comma_separated(values)),
            Test::NotIn(values) if values.len() == 1 => {
                write!(f, "{key}!={}", comma_separated(values))
            }
            Test::In(values) => write!(f, "{key} in ({})", comma_separated(values)),
            Test::NotIn(values) => write!(f, "{key} notin ({})", comma_separated(values)),
            Test::Exists => f.write_str(key),
            Test::Absent => write!(f, "!{key}"),
            Test::Above(number) => write!(f, "{key}>{number}"),
            Test::Below(number) => write!(f, "{key}<{number}"),
        }
    }
}

impl Test {
    /// `text` is what follows the key in `term`, which errors quote whole.
    fn parse(text: &str, term: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Ok(Self::Exists);
        }
        let operator = OPERATORS
            .into_iter()
            .find(|operator| text.starts_with(operator))
            .unwrap_or_default();
        let operand = &text[operator.len()..];
        Ok(match operator {
            "==" | "=" => Self::In(values(operand)?),
            "!=" => Self::NotIn(values(operand)?),
            "in" => Self::In(values_in_parentheses(operand, term)?),
            "notin" => Self::NotIn(values_in_parentheses(operand, term)?),
            ">" => Self::Above(whole_number(operand, term)?),
            "<" => Self::Below(whole_number(operand, term)?),
            _ => return Err(format!("{term:?} needs one of =, !=, in, notin")),
        })
    }
}

fn values(list: &str) -> Result<BTreeSet<String>, String> {
    let mut values = BTreeSet::new();
    for value in list.split(',').map(str::trim) {
        if !value.is_empty() && !is_label_word(value) {
            return Err(format!("{value:?} is not a label value"));
        }
        values.insert(value.to_owned());
    }
    Ok(values)
}

fn values_in_parentheses(operand: &str, term: &str) -> Result<BTreeSet<String>, String> {
    let list = operand
        .trim()
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
        .ok_or_else(|| format!("{term:?} needs its values in parentheses"))?;
    values(list)
}

fn whole_number(operand: &str, term: &str) -> Result<i64, String> {
    operand
        .trim()
        .parse()
        .map_err(|_| format!("{term:?} needs a whole number"))
}

fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_label_word(name),
        None => is_label_word(key),
    }
}
