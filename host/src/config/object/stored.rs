//! Reads a stored `spec` into the tree that a file would give: only its open keys, and with its Secrets filled in.
//!
//! It trusts nothing to the API server, whose definition of a Pipeline may be newer or older than this host.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::schema::{SUSPEND, is_closed_key, is_free, takes_secret};
use super::secret::{FROM_SECRET, SecretKey};
use crate::base::diagnostic::{Diagnostics, KeyPaths, Origin};
use crate::base::limits::{OBJECT_ENTRIES, OBJECT_SECRETS, OBJECT_SPEC_BYTES, OBJECT_SPEC_DEPTH};
use crate::base::text;
use crate::base::yaml::{Content, Entry, Node, Position};
use crate::grant::without_line_break;

/// A status has no room for more.
const MOST_FAULTS: usize = 20;

/// The text of each, or why there is none.
pub type SecretValues = BTreeMap<SecretKey, Result<String, String>>;

pub(super) struct Stored {
    /// Whatever has an error is left out of it, or is empty.
    pub origin: Origin,
    pub errors: Diagnostics,
    pub secrets_named: BTreeSet<SecretKey>,
    /// The texts that were filled in.
    pub secrets: Vec<String>,
}

/// About the length of `value` as JSON, or `None` if it has more than `levels`.
fn size(value: &Value, levels: usize) -> Option<usize> {
    let of_child = |child| size(child, levels.checked_sub(1)?);
    match value {
        Value::String(text) => Some(text.len() + 3),
        Value::Array(items) => Some(items.iter().map(of_child).sum::<Option<usize>>()? + 3),
        Value::Object(map) => {
            let keys: usize = map.keys().map(|key| key.len() + 3).sum();
            Some(map.values().map(of_child).sum::<Option<usize>>()? + keys + 3)
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Some(4),
    }
}

fn over_size(what: &str) -> String {
    format!("{what} over the limit of {} KiB", OBJECT_SPEC_BYTES / 1024)
}

fn too_deep() -> String {
    format!("`spec` has more than {OBJECT_SPEC_DEPTH} levels")
}

/// Parses the `spec` that the server has sent, which is JSON, unless it is over a limit.
pub fn read_spec(json: &str) -> Result<Value, String> {
    if json.len() > OBJECT_SPEC_BYTES {
        return Err(over_size("`spec` is"));
    }
    serde_json::from_str(json).map_err(|_| too_deep())
}

/// Fails if `spec` is too large to be read at all.
pub(super) fn read(spec: &Value, schema: &Value, values: &SecretValues) -> Result<Stored, String> {
    match size(spec, OBJECT_SPEC_DEPTH) {
        None => return Err(too_deep()),
        Some(bytes) if bytes > OBJECT_SPEC_BYTES => return Err(over_size("`spec` is")),
        Some(_) => {}
    }
    let mut reader = Reader {
        values,
        paths: KeyPaths::new("spec"),
        faults: Vec::new(),
        named: BTreeSet::new(),
        secrets: Vec::new(),
        references: 0,
        secret_bytes: 0,
    };
    let mut node = reader.read(spec, schema, Position::default());
    if reader.references > OBJECT_SECRETS {
        return Err(format!(
            "`spec` takes more than {OBJECT_SECRETS} values from Secrets"
        ));
    }
    if reader.secret_bytes > OBJECT_SPEC_BYTES {
        return Err(over_size("the values that `spec` takes from Secrets are"));
    }
    if let Content::Map(entries) = &mut node.content {
        entries.retain(|entry| entry.key != SUSPEND);
    }
    let origin = Origin::in_object(reader.paths, node);
    let mut errors = Diagnostics::default();
    for Fault { at, message, help } in reader.faults {
        errors.push(origin.error_at(at, message).help(help));
    }
    Ok(Stored {
        origin,
        errors,
        secrets_named: reader.named,
        secrets: reader.secrets,
    })
}

struct Fault {
    at: Position,
    message: String,
    help: Option<String>,
}

struct Reader<'a> {
    values: &'a SecretValues,
    paths: KeyPaths,
    faults: Vec<Fault>,
    named: BTreeSet<SecretKey>,
    secrets: Vec<String>,
    /// In both, a value counts each time that it is named.
    references: usize,
    secret_bytes: usize,
}

impl Reader<'_> {
    fn refuse(&mut self, at: Position, message: impl Into<String>, help: Option<String>) {
        if self.faults.len() < MOST_FAULTS {
            let message = message.into();
            self.faults.push(Fault { at, message, help });
        }
    }

    fn read(&mut self, value: &Value, schema: &Value, at: Position) -> Node {
        let content = match value {
            Value::Object(map) => self.read_map(map, schema, at),
            Value::Array(items) => self.read_list(items, schema, at),
            Value::String(text) => Content::Scalar {
                text: text.clone(),
                plain: false,
            },
            Value::Null | Value::Bool(_) | Value::Number(_) => Content::Scalar {
                text: value.to_string(),
                plain: true,
            },
        };
        Node { at, content }
    }

    fn has_too_many(&mut self, count: usize, at: Position) -> bool {
        if count > OBJECT_ENTRIES {
            let message = format!("there are more than {OBJECT_ENTRIES} entries");
            self.refuse(at, message, None);
        }
        count > OBJECT_ENTRIES
    }

    fn read_list(&mut self, items: &[Value], schema: &Value, at: Position) -> Content {
        // serde would take a list for the keys of a mapping in their order, the closed ones too.
        if !is_free(schema) && schema["type"] != "array" {
            self.refuse(at, "a list is not expected here", None);
            return Content::Map(Vec::new());
        }
        if schema["maxItems"].is_number() && self.has_too_many(items.len(), at) {
            return Content::List(Vec::new());
        }
        let of_item = schema.get("items").unwrap_or(schema);
        let mut nodes = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let at = self.paths.add_index(at, index);
            nodes.push(self.read(item, of_item, at));
        }
        Content::List(nodes)
    }

    fn read_map(&mut self, map: &Map<String, Value>, schema: &Value, at: Position) -> Content {
        let mut entries = Vec::new();
        let may_refer = is_free(schema) || takes_secret(schema);
        if let Some(written) = map.get(FROM_SECRET).filter(|_| may_refer && map.len() == 1) {
            return match self.read_secret(written) {
                Ok(text) => Content::Scalar { text, plain: false },
                Err(why) => {
                    self.refuse(at, why, None);
                    Content::Map(entries)
                }
            };
        }
        if takes_secret(schema) {
            let message = "expected a string, or {fromSecret: {name: NAME, key: KEY}}";
            let help = "a Pipeline cannot read the host's variables or files";
            self.refuse(at, message, Some(help.to_owned()));
            return Content::Map(entries);
        }
        if schema["maxProperties"].is_number() && self.has_too_many(map.len(), at) {
            return Content::Map(entries);
        }
        let of_any_key = schema.get("additionalProperties");
        let of_any_key = of_any_key.or(is_free(schema).then_some(schema));
        for (key, value) in map {
            let at = self.paths.add_key(at, key);
            match schema["properties"].get(key).or(of_any_key) {
                Some(of_value) => entries.push(Entry {
                    key: key.clone(),
                    at,
                    value: self.read(value, of_value, at),
                }),
                None => self.refuse_key(key, schema, at),
            }
        }
        Content::Map(entries)
    }

    fn refuse_key(&mut self, key: &str, schema: &Value, at: Position) {
        if is_closed_key(schema, key) {
            let message = format!("`{key}` is only for the host's own pipelines");
            let help = "leave it out; `kubectl explain pipeline.spec` shows what a Pipeline takes";
            return self.refuse(at, message, Some(help.to_owned()));
        }
        let open = schema["properties"].as_object().into_iter().flatten();
        let help = match schema["enum"].as_array() {
            Some(words) => Some(format!("it may be one of {}", Value::from(words.clone()))),
            None => text::nearest(key, open.map(|(key, _)| key.as_str()))
                .map(|near| format!("did you mean `{near}`?")),
        };
        self.refuse(at, format!("unknown key `{key}`"), help);
    }

    fn read_secret(&mut self, written: &Value) -> Result<String, String> {
        let wanted = SecretKey::parse(written)?;
        self.references += 1;
        let is_new = self.named.insert(wanted.clone());
        let SecretKey { name, key } = &wanted;
        let text = match self.values.get(&wanted) {
            Some(Ok(text)) => text,
            Some(Err(why)) => return Err(why.clone()),
            None => return Err(format!("the key {key} of the Secret {name} was not read")),
        };
        self.secret_bytes += text.len();
        if self.secret_bytes > OBJECT_SPEC_BYTES {
            return Ok(String::new());
        }
        let text = without_line_break(text.clone());
        if is_new {
            self.secrets.push(text.clone());
        }
        Ok(text)
    }
}
