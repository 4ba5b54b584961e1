//! Copies the wanted fields out of an object's JSON in one pass, with no tree and no typed object.
//!
//! The result always starts with `apiVersion`, `kind` and the identity in `metadata`, in that order.
//! So a listed and a watched object are equal, and what follows the resourceVersion tells whether
//! anything changed.

mod fields;
mod path;
pub mod protobuf;
pub mod scan;
mod select;

use std::sync::Arc;

pub use fields::Fields;
pub use path::FieldPath;
use scan::{Cursor, Quoted};
use select::Identity;

use super::secret::{Digests, Redaction};
use crate::base::limits::{self, OBJECT_DEPTH};
use crate::base::text;

/// Why text could not be read at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It ends in the middle of a value.
    Incomplete,
    Malformed,
}

/// Why one object is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    TooLarge,
    TooDeep,
    Nameless,
    NotJson,
    KeyIsNotText,
}

impl std::fmt::Display for SkipReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TooLarge => write!(
                f,
                "it is over the limit of {} for one object",
                text::size(limits::OBJECT_BYTES)
            ),
            Self::TooDeep => write!(
                f,
                "it is over the limit of {OBJECT_DEPTH} levels for one object"
            ),
            Self::Nameless => f.write_str("it has no metadata.name that is a string"),
            Self::NotJson => f.write_str("it is not valid JSON"),
            Self::KeyIsNotText => f.write_str("it has a key or a name that is not Unicode text"),
        }
    }
}

/// An object in the projector's buffers, valid until the next one is read.
#[derive(Default)]
pub struct Projected {
    /// `namespace/name` or `name`; empty if the object has no name.
    pub key: String,
    pub resource_version: String,
    pub skip_reason: Option<SkipReason>,
    /// Not yet known to be valid JSON. That is checked only if the cache keeps the object.
    pub json: Vec<u8>,
    /// Where the identity ends and the resourceVersion starts.
    pub version_at: usize,
    /// Where the resourceVersion ends and the fields start.
    pub fields_at: usize,
    /// The [`Fields::digest`] of the set of fields that it was projected to.
    pub fields_digest: u64,
    /// Set if it is a redacted Secret.
    pub digests: Option<Arc<Digests>>,
}

/// Projects the objects of one kind, and reuses its buffers from one to the next.
pub struct Projector {
    fields: Arc<Fields>,
    /// `{"apiVersion":…,"kind":…,"metadata":{`
    header: Vec<u8>,
    redaction: Option<Redaction>,
    /// The wanted members of `metadata`, each with a comma before it.
    metadata: Vec<u8>,
    /// The wanted members beside `metadata`, each with a comma before it.
    body: Vec<u8>,
    last: Projected,
}

impl Projector {
    pub fn new(api_version: &str, kind: &str, fields: Arc<Fields>) -> Self {
        let api_version = serde_json::Value::from(api_version);
        let kind = serde_json::Value::from(kind);
        let header = format!(r#"{{"apiVersion":{api_version},"kind":{kind},"metadata":{{"#);
        Self::with_header(header.into_bytes(), fields)
    }

    /// A projector for the kind of `projected`, which is the output of another projector.
    pub fn for_kind_of(projected: &str, fields: Arc<Fields>) -> Self {
        const HEADER_END: &str = r#","metadata":{"#;
        let len = projected
            .find(HEADER_END)
            .map_or(0, |at| at + HEADER_END.len());
        Self::with_header(projected.as_bytes()[..len].to_vec(), fields)
    }

    fn with_header(header: Vec<u8>, fields: Arc<Fields>) -> Self {
        Self {
            fields,
            header,
            redaction: None,
            metadata: Vec::new(),
            body: Vec::new(),
            last: Projected::default(),
        }
    }

    /// Swaps Secret values for digests, before they reach a cache.
    pub fn redacting(mut self, redaction: Option<Redaction>) -> Self {
        self.redaction = redaction;
        self
    }

    /// The object that was read last. After a fault it has only the identity that came before it.
    pub fn last(&self) -> &Projected {
        &self.last
    }

    /// Projects a whole text.
    pub fn project(&mut self, json: &[u8]) -> Result<&Projected, Fault> {
        self.read(&mut Cursor::new(json))?;
        Ok(&self.last)
    }

    /// Projects the value at `cursor`, and steps over it.
    pub fn read(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Fault> {
        self.read_unredacted(cursor)?;
        if let Some(redaction) = &self.redaction
            && self.last.skip_reason.is_none()
        {
            match serde_json::from_slice(&self.last.json) {
                Ok(mut secret) => {
                    self.last.digests = redaction.apply(&self.last.key, &mut secret);
                    self.read_unredacted(&mut Cursor::new(secret.to_string().as_bytes()))?;
                }
                Err(_) => self.last.skip_reason = Some(SkipReason::NotJson),
            }
        }
        Ok(())
    }

    /// Reads as much of the identity as is in `start`, the beginning of an object over the size limit.
    pub fn read_oversized(&mut self, start: &[u8]) -> &Projected {
        // The text breaks off, so a fault is expected.
        let _ = self.read_unredacted(&mut Cursor::new(start));
        self.last.skip_reason = Some(SkipReason::TooLarge);
        &self.last
    }

    fn read_unredacted(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Fault> {
        self.metadata.clear();
        self.body.clear();
        cursor.too_deep = false;
        cursor.met_broken_text = false;
        let start = cursor.at;
        let mut identity = Identity::default();
        let selected = select::object(
            cursor,
            &self.fields.root,
            &mut identity,
            &mut self.metadata,
            &mut self.body,
        );
        // Even after a fault, so that the caller can name the object that it could not read.
        self.assemble(&identity, cursor);
        selected?;
        self.last.skip_reason = if cursor.at - start > limits::OBJECT_BYTES {
            Some(SkipReason::TooLarge)
        } else if cursor.too_deep {
            Some(SkipReason::TooDeep)
        } else if cursor.met_broken_text {
            Some(SkipReason::KeyIsNotText)
        } else if self.last.key.is_empty() {
            Some(SkipReason::Nameless)
        } else {
            None
        };
        Ok(())
    }

    /// Builds `last` from the identity and the members that were selected.
    fn assemble(&mut self, identity: &Identity<'_>, cursor: &mut Cursor<'_>) {
        let last = &mut self.last;
        last.key.clear();
        last.resource_version.clear();
        if let Some(version) = identity.resource_version {
            push_decoded(&mut last.resource_version, &cursor.text_of(version));
        }
        if let Some(name) = identity.name {
            if let Some(namespace) = identity.namespace {
                push_decoded(&mut last.key, &cursor.text_of(namespace));
                last.key.push('/');
            }
            push_decoded(&mut last.key, &cursor.text_of(name));
        }

        last.fields_digest = self.fields.digest();
        last.json.clear();
        last.json.extend_from_slice(&self.header);
        push_member(&mut last.json, r#""name":"#, identity.name);
        push_member(&mut last.json, r#","namespace":"#, identity.namespace);
        push_member(&mut last.json, r#","uid":"#, identity.uid);
        last.version_at = last.json.len();
        push_member(
            &mut last.json,
            r#","resourceVersion":"#,
            identity.resource_version,
        );
        last.fields_at = last.json.len();
        // The first brace closes `metadata`, and the second the object.
        last.json.extend_from_slice(&self.metadata);
        last.json.push(b'}');
        last.json.extend_from_slice(&self.body);
        last.json.push(b'}');
    }
}

fn push_decoded(out: &mut String, text: &[u8]) {
    out.push_str(&String::from_utf8_lossy(text));
}

/// `prefix` is the key with its punctuation. Nothing is written for an absent value.
fn push_member(out: &mut Vec<u8>, prefix: &str, value: Option<Quoted<'_>>) {
    if let Some(value) = value {
        out.extend_from_slice(prefix.as_bytes());
        out.extend_from_slice(value.raw);
    }
}
