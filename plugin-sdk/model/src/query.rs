//! What a plugin asks of a watch with `list-page`, and which objects answer it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::path::{parse_path, spell_path};
use crate::selector::Selectors;

/// Where an object names its owners.
pub const OWNER_PATH: [&str; 3] = ["metadata", "ownerReferences", "uid"];
/// What every object is shown with, whatever its watch's fields.
const IDENTITY: [&[&str]; 5] = [
    &["apiVersion"],
    &["kind"],
    &["metadata", "name"],
    &["metadata", "namespace"],
    &["metadata", "uid"],
];
/// It is shown only to a watch that names it.
const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];

/// The `options` of `list-page`.
#[derive(Debug, Default)]
pub struct ListOptions {
    pub after: Option<String>,
    pub limit: Option<usize>,
    pub query: Query,
}

/// Which objects are asked for. An object must meet all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub namespace: Option<String>,
    /// From `owner`, `fields`, and those parts of the label selector that name values.
    pub conditions: Vec<Condition>,
    labels: Selectors,
}

/// Holds for an object that has one of the values, as text, at the path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub path: Vec<String>,
    pub values: BTreeSet<String>,
}

/// A string, a number or a boolean, as it is compared.
pub fn as_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Shows `visit` each value at `path`, which passes through lists, also at its end.
pub fn visit_values(value: &Value, path: &[String], visit: &mut impl FnMut(&Value)) {
    match (value, path) {
        (Value::Array(items), _) => {
            for item in items {
                visit_values(item, path, visit);
            }
        }
        (_, []) => visit(value),
        (_, [key, below @ ..]) => {
            if let Some(member) = value.get(key) {
                visit_values(member, below, visit);
            }
        }
    }
}

fn label_path(key: &str) -> Vec<String> {
    ["metadata", "labels", key].map(str::to_owned).into()
}

impl ListOptions {
    /// An error is a message for the plugin's author.
    pub fn parse(json: Option<&str>) -> Result<Self, String> {
        let members: Map<String, Value> = serde_json::from_str(json.unwrap_or("{}"))
            .map_err(|error| format!("bad options: {error}"))?;
        let mut options = Self::default();
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            let added = options.add(name, value);
            added.map_err(|why| format!("bad options: {why}"))?;
        }
        Ok(options)
    }

    fn add(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let must_be = |what: &str| format!("`{name}` must be {what}");
        let text = || value.as_str().ok_or_else(|| must_be("a string"));
        match name {
            "after" => self.after = Some(text()?.to_owned()),
            "limit" => {
                let count = value.as_u64().ok_or_else(|| must_be("a count"))?;
                self.limit = Some(count.try_into().unwrap_or(usize::MAX));
            }
            "namespace" => self.query.namespace = Some(text()?.to_owned()),
            "labelSelector" => self.query.add_labels(text()?)?,
            "owner" => self
                .query
                .add(OWNER_PATH.map(str::to_owned).into(), text()?),
            "fields" => {
                for (path, value) in value.as_object().ok_or_else(|| must_be("an object"))? {
                    let text = as_text(value).ok_or_else(|| {
                        format!("the value for {path} must be a string, a number or a boolean")
                    })?;
                    self.query.add(parse_path(path)?, &text);
                }
            }
            _ => {
                return Err(format!(
                    "unknown field `{name}`, expected one of `after`, `limit`, `namespace`, \
                     `labelSelector`, `owner`, `fields`"
                ));
            }
        }
        Ok(())
    }
}

impl Condition {
    fn holds_for(&self, object: &Value) -> bool {
        let mut holds = false;
        visit_values(object, &self.path, &mut |value| {
            holds |= as_text(value).is_some_and(|text| self.values.contains(&*text));
        });
        holds
    }
}

impl Query {
    fn add(&mut self, path: Vec<String>, value: &str) {
        let values = BTreeSet::from([value.to_owned()]);
        self.conditions.push(Condition { path, values });
    }

    fn add_labels(&mut self, selector: &str) -> Result<(), String> {
        self.labels.add_labels(selector)?;
        for (key, values) in self.labels.labels() {
            self.conditions.extend(values.map(|values| Condition {
                path: label_path(key),
                values: values.clone(),
            }));
        }
        Ok(())
    }

    /// Whether it takes more than an object's key to tell if that matches.
    pub fn looks_at_fields(&self) -> bool {
        !self.conditions.is_empty() || !self.labels.is_empty()
    }

    /// About how long it is when it is written out.
    pub fn text_len(&self) -> usize {
        let conditions = self.conditions.iter();
        let texts = conditions.flat_map(|it| it.path.iter().chain(&it.values));
        let len: usize = texts.chain(&self.namespace).map(String::len).sum();
        len + self.labels.label_selector().len()
    }

    pub fn covers_key(&self, key: &str) -> bool {
        let is_in = |namespace: &String| key.split_once('/').is_some_and(|it| it.0 == namespace);
        self.namespace.as_ref().is_none_or(is_in)
    }

    pub fn matches(&self, key: &str, object: &Value) -> bool {
        self.covers_key(key)
            && self.conditions.iter().all(|it| it.holds_for(object))
            && self.labels.matches(object)
    }

    /// The fields that it looks at.
    pub fn named_paths(&self) -> impl Iterator<Item = Cow<'_, [String]>> {
        let of_conditions = self.conditions.iter().map(|it| Cow::from(&it.path));
        let others = self.labels.labels().filter(|(_, values)| values.is_none());
        of_conditions.chain(others.map(|(key, _)| label_path(key).into()))
    }

    /// Refuses to ask by a field that the watch leaves out, since no object would seem to have it. `shown`
    /// are the watch's fields, where one of no keys is the whole object. A watch that `has_owner` can
    /// always be asked by owner.
    pub fn check_shown(
        &self,
        watch: &str,
        shown: &[Vec<String>],
        has_owner: bool,
    ) -> Result<(), String> {
        let is_shown = |path: &[String]| {
            let must_be_named = path.get(..2).is_some_and(|top| top == MANAGED_FIELDS);
            let covers = |field: &Vec<String>| {
                path.starts_with(field) && (!must_be_named || field.len() > 1)
            };
            shown.iter().any(covers)
                || IDENTITY.iter().any(|field| path == *field)
                || (has_owner && path == OWNER_PATH)
        };
        let Some(hidden) = self.named_paths().find(|path| !is_shown(path)) else {
            return Ok(());
        };
        // A reference with only its UID would fit no type of a plugin.
        let to_add = if *hidden == OWNER_PATH {
            &hidden[..2]
        } else {
            &hidden[..]
        };
        Err(format!(
            "the list asks by a field that the watch {watch:?} leaves out; add {} to its `fields`",
            spell_path(to_add)
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn query(options: Value) -> Result<Query, String> {
        ListOptions::parse(Some(&options.to_string())).map(|it| it.query)
    }

    #[test]
    fn an_object_must_meet_all_that_is_asked() {
        let pod = json!({
            "metadata": {
                "labels": {"app": "web", "a.b/c": "x y"},
                "ownerReferences": [{"uid": "1"}, {"uid": "2"}],
            },
            "spec": {"containers": [{"ports": [80, 443]}, {"tty": true}]},
        });
        for (options, matches) in [
            (json!({"owner": null}), true),
            (json!({"namespace": "shop", "owner": "2"}), true),
            (json!({"namespace": "sho"}), false),
            (json!({"owner": "3"}), false),
            (json!({"labelSelector": "app in (db, web),!x"}), true),
            (json!({"labelSelector": "app=web,x"}), false),
            (
                json!({"fields": {r#"metadata.labels."a.b/c""#: "x y"}}),
                true,
            ),
            (json!({"fields": {"spec.containers.ports": "443"}}), true),
            (
                json!({"fields": {"spec.containers.ports": 80, "spec.containers.tty": true}}),
                true,
            ),
            (
                json!({"fields": {"spec.containers.ports": 80, "spec.none": ""}}),
                false,
            ),
        ] {
            let query = query(options.clone()).unwrap();
            assert_eq!(query.matches("shop/a", &pod), matches, "{options}");
        }
    }

    #[test]
    fn bad_options_are_refused_with_their_fault() {
        for (options, fault) in [
            (json!({"labels": "a"}), "unknown field `labels`"),
            (json!({"limit": -1}), "`limit` must be a count"),
            (json!({"labelSelector": "a b"}), "bad label selector"),
            (json!({"fields": {"a": null}}), "the value for a must be"),
            (
                json!({"fields": {"metadata.labels.a.b/c": 1}}),
                "quote a key",
            ),
            (json!([]), "expected a map"),
        ] {
            let error = query(options).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }

    #[test]
    fn asking_by_a_hidden_field_names_the_path_to_add() {
        let check = |options: Value, shown: &[&str], has_owner| {
            let shown = shown.iter().map(|it| parse_path(it).unwrap_or_default());
            let checked = query(options)?.check_shown("Job", &Vec::from_iter(shown), has_owner);
            checked.map_err(|error| error.split_once("; ").unwrap().1.to_owned())
        };
        let add = |path| Err(format!("add {path} to its `fields`"));
        let (by_owner, by_label) = (json!({"owner": "1"}), json!({"labelSelector": "!a.b/c"}));
        assert_eq!(check(by_owner.clone(), &["spec"], true), Ok(()));
        assert_eq!(
            check(by_owner, &["spec"], false),
            add("metadata.ownerReferences")
        );
        assert_eq!(check(by_label.clone(), &["metadata"], false), Ok(()));
        assert_eq!(
            check(by_label, &["spec"], false),
            add(r#"metadata.labels."a.b/c""#)
        );
        assert_eq!(
            check(json!({"fields": {"metadata.name": "a"}}), &[], false),
            Ok(())
        );
        let by_manager = json!({"fields": {"metadata.managedFields.manager": "a"}});
        assert_eq!(
            check(by_manager, &[""], false),
            add("metadata.managedFields.manager")
        );
    }
}
