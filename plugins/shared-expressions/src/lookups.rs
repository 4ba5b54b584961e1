//! `get` and `lookup`, over the pipeline's watches. The host finds the objects, and notes who has asked.

use std::collections::BTreeMap;

use informlet_plugin_shared_jq::{self as jq, Val};
use informlet_plugin_shared_settings::field_text;
use informlet_sdk::{Entries, Error, Pipeline, ResolvedWatch, View};
use serde_json::value::RawValue;

pub enum Unanswered {
    /// The expression has asked amiss.
    Misuse(String),
    /// The host could not tell.
    Refused(Error),
}

impl From<String> for Unanswered {
    fn from(reason: String) -> Self {
        Self::Misuse(reason)
    }
}

pub struct Lookups {
    view: View,
    watches: Vec<ResolvedWatch>,
}

impl Lookups {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self {
            view: pipeline.view(),
            watches: pipeline.resolved_watches().to_vec(),
        }
    }

    fn matching(&self, kind: &str) -> impl Iterator<Item = &ResolvedWatch> {
        (self.watches.iter()).filter(move |watch| watch.kind == kind || watch.name == kind)
    }

    /// Those that have `kind` as their kind or their name. There is at least one.
    pub fn watches_of(&self, kind: &str) -> Result<Vec<&ResolvedWatch>, String> {
        let watches = Vec::from_iter(self.matching(kind));
        if !watches.is_empty() {
            return Ok(watches);
        }
        let mut known = Vec::from_iter(self.watches.iter().map(|watch| watch.kind.as_str()));
        known.sort_unstable();
        known.dedup();
        Err(format!(
            "no watch has the kind {kind:?}; write one of {}, or add a watch with `lookup: true`",
            known.join(", ")
        ))
    }

    pub fn is_secret(&self, kind: &Val) -> bool {
        (kind.as_str()).is_some_and(|kind| self.matching(kind).any(ResolvedWatch::is_secret))
    }

    pub fn get(&self, kind: &Val, namespace: Option<&Val>, name: &Val) -> Result<Val, Unanswered> {
        let Some(kind) = text("the kind", kind)? else {
            return Ok(Val::Null);
        };
        let watches = self.watches_of(kind)?;
        let namespace = match namespace {
            Some(namespace) => text("the namespace", namespace)?.filter(|it| !it.is_empty()),
            None if watches.iter().all(|watch| watch.namespaced == Some(true)) => {
                let reason =
                    format!("a {kind} is in a namespace; write get(KIND; NAMESPACE; NAME)");
                return Err(reason.into());
            }
            None => None,
        };
        // With a slash, a name would choose the namespace.
        let Some(name) = text("the name", name)?.filter(|name| !name.contains('/')) else {
            return Ok(Val::Null);
        };
        let found = ask_each(&watches, namespace, |watch| {
            let key = match namespace.filter(|_| watch.namespaced != Some(false)) {
                Some(namespace) => format!("{namespace}/{name}"),
                None => name.to_owned(),
            };
            let object: Option<Box<RawValue>> = self.view.get(&watch.name, &key)?;
            Ok(object.map(|it| jq::parse(it.get())).transpose()?)
        })?;
        Ok(found.into_iter().flatten().next().unwrap_or_default())
    }

    /// An array, sorted by namespace and name.
    pub fn lookup(&self, kind: &Val, conditions: &Val) -> Result<Val, Unanswered> {
        let mut found = BTreeMap::new();
        if let Some(kind) = text("the kind", kind)?
            && let watches = self.watches_of(kind)?
            && let Some(conditions) = Conditions::read(conditions)?
        {
            let lists = ask_each(&watches, conditions.namespace.as_deref(), |watch| {
                let entries = conditions.narrow(self.view.list(&watch.name));
                let parsed = entries.map(|entry| {
                    let (key, object) = entry?;
                    Ok((key, jq::parse(object.get())?))
                });
                parsed.collect::<Result<Vec<_>, Error>>()
            })?;
            found.extend(lists.into_iter().rev().flatten());
        }
        Ok(found.into_values().collect())
    }
}

/// The answer of each watch that covers `namespace`. If none does, the host has the error for that.
fn ask_each<T>(
    watches: &[&ResolvedWatch],
    namespace: Option<&str>,
    ask: impl Fn(&ResolvedWatch) -> Result<T, Error>,
) -> Result<Vec<T>, Unanswered> {
    let covers = |watch: &ResolvedWatch| namespace.is_none_or(|it| watch.covers(it));
    let is_covered = watches.iter().any(|watch| covers(watch));
    let asked = watches.iter().filter(|watch| covers(watch) || !is_covered);
    asked
        .map(|watch| ask(watch).map_err(Unanswered::Refused))
        .collect()
}

/// `None` for `null`.
fn text<'a>(what: &str, value: &'a Val) -> Result<Option<&'a str>, String> {
    match value {
        Val::Null => Ok(None),
        Val::String(text) => Ok(Some(text)),
        other => Err(wrong_type(what, "string", other)),
    }
}

fn wrong_type(what: &str, expected: &str, value: &Val) -> String {
    let given = value.type_name();
    format!("{what} to look up must be of the type {expected}, and not {given}")
}

/// What the objects of a `lookup` must have.
#[derive(Default)]
struct Conditions {
    namespace: Option<String>,
    owner: Option<String>,
    /// The value, as text, at each path.
    fields: Vec<(String, String)>,
}

impl Conditions {
    /// `None` if nothing can match. So it is if a condition is `null`, as for a Service that has no
    /// selector: to leave it out would match everything.
    fn read(given: &Val) -> Result<Option<Self>, String> {
        let mut conditions = Self::default();
        let mut can_match = !matches!(given, Val::Null);
        for (name, value) in members("the conditions", given)? {
            can_match &= !matches!(value, Val::Null);
            match name {
                "namespace" => conditions.namespace = text("the namespace", value)?.map(Into::into),
                "owner" => conditions.owner = text("the owner's UID", value)?.map(Into::into),
                "labels" | "fields" => {
                    for (key, value) in members(&format!("the {name}"), value)? {
                        can_match &= !matches!(value, Val::Null);
                        if let Val::Array(_) | Val::Object(_) = value {
                            return Err(wrong_type(
                                &format!("each of the {name}"),
                                "string",
                                value,
                            ));
                        }
                        let path = match name {
                            "labels" => field_text(&["metadata", "labels", key]),
                            _ => key.to_owned(),
                        };
                        conditions.fields.push((path, value.to_text().to_string()));
                    }
                }
                _ => {
                    return Err(format!(
                        "`lookup` has no condition {name:?}; it has namespace, labels, fields and owner"
                    ));
                }
            }
        }
        Ok(can_match.then_some(conditions))
    }

    fn narrow(&self, mut entries: Entries<Box<RawValue>>) -> Entries<Box<RawValue>> {
        if let Some(namespace) = &self.namespace {
            entries = entries.in_namespace(namespace);
        }
        if let Some(uid) = &self.owner {
            entries = entries.owned_by(uid);
        }
        for (path, value) in &self.fields {
            entries = entries.field(path, value.as_str());
        }
        entries
    }
}

/// None for `null`.
fn members<'a>(what: &str, map: &'a Val) -> Result<Vec<(&'a str, &'a Val)>, String> {
    match map {
        Val::Null => Ok(Vec::new()),
        Val::Object(members) => Ok(members.iter().map(|(key, it)| (&**key, it)).collect()),
        other => Err(wrong_type(what, "object", other)),
    }
}
