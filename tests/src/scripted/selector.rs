//! Which objects a list or watch asks for.

use serde_json::Value;

use super::stored::Stored;
use crate::server::Request;

pub struct Selector {
    namespace: Option<String>,
    labels: Vec<Term>,
    fields: Vec<Term>,
}

/// One requirement of a selector: that `key` has one of `values`, or with no `values` that it is
/// set. `negated` asks for the opposite.
struct Term {
    key: String,
    values: Vec<String>,
    negated: bool,
}

impl Term {
    fn parse(text: &str) -> Self {
        let operators = [
            ("!=", true),
            ("==", false),
            ("=", false),
            (" notin ", true),
            (" in ", false),
        ];
        for (operator, negated) in operators {
            if let Some((key, values)) = text.split_once(operator) {
                let values = values
                    .split(',')
                    .map(|value| value.trim_matches([' ', '(', ')']).to_owned());
                return Self {
                    key: key.trim().to_owned(),
                    values: values.collect(),
                    negated,
                };
            }
        }
        let key = text.trim_start_matches('!').to_owned();
        Self {
            key,
            values: Vec::new(),
            negated: text.starts_with('!'),
        }
    }

    fn parse_all(selector: &str) -> Vec<Self> {
        // A comma ends a term, except inside the brackets of `key in (a,b)`.
        let mut in_set = false;
        let terms = selector.split(|c| {
            match c {
                '(' => in_set = true,
                ')' => in_set = false,
                _ => {}
            }
            c == ',' && !in_set
        });
        terms
            .map(str::trim)
            .filter(|term| !term.is_empty())
            .map(Self::parse)
            .collect()
    }

    fn holds(&self, value: Option<&str>) -> bool {
        let listed =
            |value| self.values.is_empty() || self.values.iter().any(|wanted| wanted == value);
        value.is_some_and(listed) != self.negated
    }
}

impl Selector {
    pub fn of(request: &Request) -> Self {
        let scope = request
            .path
            .split_once("/namespaces/")
            .and_then(|(_, rest)| rest.split_once('/'));
        Self {
            namespace: scope.map(|(namespace, _)| format!("{namespace}/")),
            labels: Term::parse_all(request.param("labelSelector")),
            fields: Term::parse_all(request.param("fieldSelector")),
        }
    }

    pub fn matches(&self, object: &Stored) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| object.key.starts_with(namespace))
            && self
                .labels
                .iter()
                .all(|term| term.holds(object.labels[&term.key].as_str()))
            && self.fields.iter().all(|term| {
                let object: Value = serde_json::from_str(&object.item).unwrap();
                let field = term
                    .key
                    .split('.')
                    .fold(&object, |parent, step| &parent[step]);
                term.holds(Some(field.as_str().unwrap_or("")))
            })
    }
}
