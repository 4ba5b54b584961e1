//! Label and field selectors: checked at load, and evaluated where there is no server to do it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::resource::{Resource, is_dns_name};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// Requirements that must all hold. Equal selectors are equal values, however they were spelt.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selectors {
    labels: BTreeSet<(String, Test)>,
    /// Path, whether it must equal the value, and the value.
    fields: BTreeSet<(String, bool, String)>,
}

fn is_label_word(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

fn requirement(term: &str) -> Result<(String, Test), String> {
    let values = |list: &str| {
        let value = |value: &str| match value.trim() {
            value if value.is_empty() || is_label_word(value) => Ok(value.to_owned()),
            value => Err(format!("{value:?} is not a label value")),
        };
        list.split(',')
            .map(value)
            .collect::<Result<BTreeSet<_>, _>>()
    };
    let set = |rest: &str| match rest
        .trim()
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
    {
        Some(list) => values(list),
        None => Err(format!("{term:?} needs its values in parentheses")),
    };
    let number = |rest: &str| {
        rest.trim()
            .parse()
            .map_err(|_| format!("{term:?} needs a whole number"))
    };

    let (key, test) = if let Some(key) = term.strip_prefix('!') {
        (key.trim(), Test::Absent)
    } else {
        let (key, rest) = term.split_at(
            term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c))
                .unwrap_or(term.len()),
        );
        let rest = rest.trim();
        let operator = ["==", "=", "!=", ">", "<", "notin", "in", ""]
            .into_iter()
            .find(|op| rest.starts_with(op))
            .unwrap_or("");
        let operand = &rest[operator.len()..];
        let test = match operator {
            "==" | "=" => Test::In(values(operand)?),
            "!=" => Test::NotIn(values(operand)?),
            "in" => Test::In(set(operand)?),
            "notin" => Test::NotIn(set(operand)?),
            ">" => Test::Above(number(operand)?),
            "<" => Test::Below(number(operand)?),
            _ if operand.is_empty() => Test::Exists,
            _ => return Err(format!("{term:?} needs one of =, !=, in, notin")),
        };
        (key, test)
    };
    match key
        .split_once('/')
        .map_or((true, key), |(prefix, name)| (is_dns_name(prefix), name))
    {
        (true, name) if is_label_word(name) => Ok((key.to_owned(), test)),
        _ => Err(format!("{key:?} is not a label key")),
    }
}

/// What each built-in kind can be selected by, beyond name and namespace.
fn selectable(resource: &Resource) -> Option<&'static str> {
    Some(match (resource.group(), resource.kind.as_str()) {
        ("", "Pod") => {
            "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork spec.host \
             status.phase status.podIP status.podIPs status.nominatedNodeName"
        }
        ("", "Node") => "spec.unschedulable",
        ("", "Namespace") => "status.phase",
        ("", "Secret") => "type",
        ("", "Service") => "spec.clusterIP spec.type",
        ("", "ConfigMap" | "Endpoints")
        | ("apps", "Deployment" | "DaemonSet")
        | ("discovery.k8s.io", _) => "",
        _ => return None,
    })
}

impl Selectors {
    pub fn add_labels(&mut self, selector: &str) -> Result<(), String> {
        if selector.trim().is_empty() {
            return Ok(());
        }
        let mut in_set = false;
        let terms = selector.split(|c| {
            in_set = c == '(' || in_set && c != ')';
            c == ',' && !in_set
        });
        for term in terms {
            self.labels.insert(
                requirement(term.trim())
                    .map_err(|why| format!("bad label selector {selector:?}: {why}"))?,
            );
        }
        Ok(())
    }

    pub fn add_fields(
        &mut self,
        selector: &str,
        resource: Option<&Resource>,
    ) -> Result<(), String> {
        let bad = |why: String| format!("bad field selector {selector:?}: {why}");
        let mut escaped = false;
        let terms = selector.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        for term in terms.map(str::trim).filter(|term| !term.is_empty()) {
            let (path, value) = term
                .split_once('=')
                .ok_or_else(|| bad(format!("{term:?} needs = or !=")))?;
            let (path, equal) = path
                .strip_suffix('!')
                .map_or((path, true), |path| (path, false));
            let (path, value) = (
                path.trim(),
                if equal {
                    value.strip_prefix('=').unwrap_or(value)
                } else {
                    value
                }
                .trim(),
            );
            if path.is_empty()
                || !path
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            {
                return Err(bad(format!("{path:?} is not a field")));
            }
            if value
                .replace("\\\\", "")
                .replace("\\=", "")
                .replace("\\,", "")
                .contains(['=', '\\'])
            {
                return Err(bad(format!("in {value:?}, = and \\ must be escaped")));
            }
            if let Some((resource, own)) =
                resource.and_then(|resource| Some((resource, selectable(resource)?)))
            {
                let known: Vec<_> = ["metadata.name", "metadata.namespace"]
                    .into_iter()
                    .chain(own.split_whitespace())
                    .collect();
                if !known.contains(&path) {
                    return Err(bad(format!(
                        "a {} cannot be selected by {path}, only by {}",
                        resource.kind,
                        known.join(", ")
                    )));
                }
            }
            self.fields
                .insert((path.to_owned(), equal, value.to_owned()));
        }
        Ok(())
    }

    pub fn and(&mut self, other: &Selectors) {
        self.labels.extend(other.labels.iter().cloned());
        self.fields.extend(other.fields.iter().cloned());
    }

    pub fn label_selector(&self) -> String {
        let term = |(key, test): &(String, Test)| {
            let list =
                |values: &BTreeSet<String>| values.iter().cloned().collect::<Vec<_>>().join(",");
            match test {
                Test::In(values) if values.len() == 1 => format!("{key}={}", list(values)),
                Test::NotIn(values) if values.len() == 1 => format!("{key}!={}", list(values)),
                Test::In(values) => format!("{key} in ({})", list(values)),
                Test::NotIn(values) => format!("{key} notin ({})", list(values)),
                Test::Exists => key.clone(),
                Test::Absent => format!("!{key}"),
                Test::Above(number) => format!("{key}>{number}"),
                Test::Below(number) => format!("{key}<{number}"),
            }
        };
        self.labels.iter().map(term).collect::<Vec<_>>().join(",")
    }

    pub fn field_selector(&self) -> String {
        let term = |(path, equal, value): &(String, bool, String)| {
            format!("{path}{}{value}", if *equal { "=" } else { "!=" })
        };
        self.fields.iter().map(term).collect::<Vec<_>>().join(",")
    }

    pub fn matches(&self, object: &Value) -> bool {
        let labels_match = self.labels.iter().all(|(key, test)| {
            let value = object["metadata"]["labels"][key].as_str();
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        });
        labels_match
            && self.fields.iter().all(|(path, equal, value)| {
                let value = value
                    .replace("\\,", ",")
                    .replace("\\=", "=")
                    .replace("\\\\", "\\");
                (field(object, path) == value) == *equal
            })
    }
}

/// A field as the server's selectors see it: some have other names, and an absent one is its zero.
fn field(object: &Value, path: &str) -> String {
    let stored = match (object["kind"].as_str(), path) {
        (Some("Event"), "source") => "source.component",
        (Some("Job"), "status.successful") => "status.succeeded",
        (Some("Pod"), "spec.host") => "spec.nodeName",
        _ => path,
    };
    match stored.split('.').fold(object, |value, key| &value[key]) {
        Value::String(text) => text.clone(),
        Value::Null => match path {
            "spec.unschedulable" | "spec.hostNetwork" => "false",
            "status.successful" | "status.replicas" => "0",
            "type" if object["kind"] == "Secret" => "Opaque",
            _ => "",
        }
        .to_owned(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn labels(text: &str) -> Result<Selectors, String> {
        let mut selectors = Selectors::default();
        selectors.add_labels(text).map(|()| selectors)
    }

    #[test]
    fn label_selectors_hold_as_on_a_server() {
        let object = json!({"metadata": {"labels": {"app": "web", "n": "3"}}});
        for (text, holds) in [
            ("app=web", true),
            ("app in (a, web),!x", true),
            ("x!=y", true),
            ("x notin (y)", true),
            ("n>2", true),
            ("app", true),
            ("app==db", false),
            ("x", false),
            ("n<3", false),
            ("x=", false),
        ] {
            assert_eq!(labels(text).unwrap().matches(&object), holds, "{text}");
        }
    }

    #[test]
    fn spellings_of_one_selector_are_equal_and_bad_ones_are_refused() {
        assert_eq!(
            labels("b in (2), a == 1").unwrap().label_selector(),
            "a=1,b=2"
        );
        for text in [
            "a in b", "a=b c", "=b", "a,,b", "a in (b", "a===b", "app: web",
        ] {
            assert!(
                labels(text).unwrap_err().contains("bad label selector"),
                "{text}"
            );
        }
    }

    #[test]
    fn an_absent_field_is_its_zero_value() {
        let mut selectors = Selectors::default();
        selectors
            .add_fields("spec.unschedulable=false,metadata.name!=b", None)
            .unwrap();
        assert!(selectors.matches(&json!({"metadata": {"name": "a"}})));
        assert!(!selectors.matches(&json!({"metadata": {"name": "b"}})));
    }
}
