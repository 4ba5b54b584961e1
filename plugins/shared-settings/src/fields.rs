//! Tells what a plugin is not shown of an object: what `fields` leave out, and what is redacted.

use informlet_sdk::prelude::*;
use informlet_sdk::{ALWAYS_KEPT, Pipeline, ResolvedWatch};

/// It comes neither with `metadata` nor with the whole object, and must be named.
const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];

/// How much of the value at a path is selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Nothing,
    Part,
    All,
}

/// Selected fields, each as its keys. A field of no keys is the whole object.
#[derive(Debug)]
pub struct Fields(Vec<Vec<String>>);

impl Fields {
    pub fn new(mut fields: Vec<Vec<String>>) -> Self {
        fields.extend(ALWAYS_KEPT.into_iter().filter_map(keys_of));
        Self(fields)
    }

    /// Reads a setting `fields`. It is `None` if one is not valid, which the host then says.
    pub fn parse(fields: Option<&[String]>) -> Option<Self> {
        let Some(fields) = fields else {
            return Some(Self::new(vec![Vec::new()]));
        };
        let parsed = fields.iter().map(|field| keys_of(field));
        parsed.collect::<Option<_>>().map(Self::new)
    }

    pub fn coverage(&self, keys: &[&str]) -> Coverage {
        let must_be_named = keys.starts_with(&MANAGED_FIELDS);
        let by_field = self.0.iter().map(|field| {
            let is_on_path = field.iter().zip(keys).all(|(one, other)| one == other);
            if !is_on_path || (must_be_named && field.len() < MANAGED_FIELDS.len()) {
                Coverage::Nothing
            } else if field.len() > keys.len() {
                Coverage::Part
            } else {
                Coverage::All
            }
        });
        by_field.max().unwrap_or(Coverage::Nothing)
    }
}

fn needs_quotes(key: &str) -> bool {
    key.is_empty() || key.contains(['.', '"', '[', ']', '*', ',', ' '])
}

/// The entry of `fields` that has these keys.
pub fn field_text(keys: &[&str]) -> String {
    let written = keys.iter().map(|key| {
        if needs_quotes(key) {
            json!(key).to_string()
        } else {
            (*key).to_owned()
        }
    });
    Vec::from_iter(written).join(".")
}

/// Splits a field at its dots, as the host does. A key that has dots is a JSON string.
fn keys_of(field: &str) -> Option<Vec<String>> {
    let mut keys = Vec::new();
    let mut rest = field.strip_prefix('.').unwrap_or(field);
    loop {
        if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            keys.push(strings.next()?.ok()?);
            rest = &rest[strings.byte_offset()..];
        } else {
            let (key, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
            if needs_quotes(key) {
                return None;
            }
            keys.push(key.to_owned());
            rest = after;
        }
        if rest.is_empty() {
            return Some(keys);
        }
        rest = rest.strip_prefix('.')?;
    }
}

/// Continues a sentence that names what reads `keys` of an object of `watch`.
pub fn left_out(watch: &str, keys: &[&str]) -> String {
    let step = match keys {
        [] => "remove them".to_owned(),
        _ => format!("add `{}` to them", field_text(keys)),
    };
    format!("which the `fields` of the watch {watch} leave out; {step}")
}

/// Fails if the value at `keys` is an annotation of which `watch` shows only a digest. The error
/// continues a sentence that names what reads it.
pub fn check_not_redacted(
    pipeline: &Pipeline,
    watch: &ResolvedWatch,
    keys: &[&str],
) -> Result<(), String> {
    match keys {
        ["metadata", "annotations", key]
            if watch.is_secret() && !pipeline.allows(Grant::SecretAnnotation(key)) =>
        {
            Err(format!(
                "reads the annotation {key:?} of a Secret, which is redacted; if it holds nothing secret, add `allow.secretAnnotations: [{key}]`"
            ))
        }
        _ => Ok(()),
    }
}
