//! Copies the wanted fields out of an object's JSON in one pass, with no tree and no typed object.
//!
//! The result always starts with `apiVersion`, `kind` and the identity in `metadata`, in that order.
//! So a listed and a watched object are equal, and what follows the resourceVersion tells whether
//! anything changed.

mod fields;
mod redact;
pub mod scan;

use std::sync::Arc;

pub use fields::Fields;
use fields::Node;
pub use redact::redact;
use scan::{Cursor, Quoted};

use crate::limits::{self, OBJECT_DEPTH};
use crate::text;

/// Why text could not be read at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It ends in the middle of a value.
    Incomplete,
    Malformed,
}

/// Why one object is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    TooLarge,
    TooDeep,
    Nameless,
    NotJson,
}

impl std::fmt::Display for Oddity {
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
        }
    }
}

/// An object in the projector's buffers, valid until the next one is read.
#[derive(Default)]
pub struct Projected {
    /// `namespace/name` or `name`; empty if the object has no name.
    pub key: String,
    pub resource_version: String,
    pub oddity: Option<Oddity>,
    /// Not yet checked: the cache does that if it keeps the object.
    pub json: Vec<u8>,
    /// Where the identity ends and the resourceVersion starts.
    pub version_at: usize,
    /// Where the resourceVersion ends and the fields start.
    pub fields_at: usize,
    /// The digest of the fields.
    pub shape: u64,
}

#[derive(Default)]
struct Identity<'a> {
    name: Option<Quoted<'a>>,
    namespace: Option<Quoted<'a>>,
    uid: Option<Quoted<'a>>,
    resource_version: Option<Quoted<'a>>,
}

pub struct Projector {
    fields: Arc<Fields>,
    /// `{"apiVersion":…,"kind":…,"metadata":{`
    header: Vec<u8>,
    redacts: bool,
    metadata: Vec<u8>,
    body: Vec<u8>,
    last: Projected,
}

impl Projector {
    pub fn new(api_version: &str, kind: &str, fields: Arc<Fields>) -> Self {
        let (api_version, kind) = (
            serde_json::Value::from(api_version),
            serde_json::Value::from(kind),
        );
        Self::with_header(
            format!(r#"{{"apiVersion":{api_version},"kind":{kind},"metadata":{{"#).into_bytes(),
            fields,
        )
    }

    /// For objects that were projected before, like `json`.
    pub fn like(json: &str, fields: Arc<Fields>) -> Self {
        const END: &str = r#","metadata":{"#;
        let len = json.find(END).map_or(0, |at| at + END.len());
        Self::with_header(json.as_bytes()[..len].to_vec(), fields)
    }

    fn with_header(header: Vec<u8>, fields: Arc<Fields>) -> Self {
        Self {
            fields,
            header,
            redacts: false,
            metadata: Vec::new(),
            body: Vec::new(),
            last: Projected::default(),
        }
    }

    /// Swaps Secret values for digests, before they reach a cache.
    pub fn redacting(mut self, redacts: bool) -> Self {
        self.redacts = redacts;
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
        self.read_plain(cursor)?;
        if self.redacts && self.last.oddity.is_none() {
            match serde_json::from_slice(&self.last.json) {
                Ok(mut secret) => {
                    redact(&mut secret);
                    self.read_plain(&mut Cursor::new(secret.to_string().as_bytes()))?;
                }
                Err(_) => self.last.oddity = Some(Oddity::NotJson),
            }
        }
        Ok(())
    }

    /// Takes what identity there is in the `start` of an object that is over the limit.
    pub fn read_oversized(&mut self, start: &[u8]) -> &Projected {
        // It breaks off, so a fault is expected.
        let _ = self.read_plain(&mut Cursor::new(start));
        self.last.oddity = Some(Oddity::TooLarge);
        &self.last
    }

    fn read_plain(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Fault> {
        self.metadata.clear();
        self.body.clear();
        cursor.too_deep = false;
        let start = cursor.at;
        let mut identity = Identity::default();
        let walked = self.walk(cursor, &mut identity);
        self.assemble(&identity)?;
        walked?;
        self.last.oddity = if cursor.at - start > limits::OBJECT_BYTES {
            Some(Oddity::TooLarge)
        } else if cursor.too_deep {
            Some(Oddity::TooDeep)
        } else {
            self.last.key.is_empty().then_some(Oddity::Nameless)
        };
        Ok(())
    }

    fn walk<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        identity: &mut Identity<'a>,
    ) -> Result<(), Fault> {
        if cursor.peek()? != b'{' {
            return cursor.value(OBJECT_DEPTH).map(drop);
        }
        cursor.at += 1;
        let root = &self.fields.root;
        let mut first = true;
        while cursor.has_next(b'}', &mut first)? {
            let key = cursor.key()?;
            let name = key.decoded()?;
            match (&*name, root.child(&name)) {
                (b"metadata", Some(node)) if cursor.peek()? == b'{' => {
                    metadata(cursor, node, identity, &mut self.metadata)?;
                }
                (b"apiVersion" | b"kind" | b"metadata", _) => drop(cursor.value(OBJECT_DEPTH - 1)?),
                (_, node) => member(
                    cursor,
                    key,
                    node.or(root.all.then_some(root)),
                    OBJECT_DEPTH - 1,
                    &mut self.body,
                )?,
            }
        }
        Ok(())
    }

    fn assemble(&mut self, identity: &Identity<'_>) -> Result<(), Fault> {
        fn push_decoded(out: &mut String, quoted: Quoted<'_>) -> Result<(), Fault> {
            out.push_str(&String::from_utf8_lossy(&quoted.decoded()?));
            Ok(())
        }
        fn push_member(out: &mut Vec<u8>, key: &str, value: Option<Quoted<'_>>) {
            if let Some(value) = value {
                out.extend_from_slice(key.as_bytes());
                out.extend_from_slice(value.raw);
            }
        }

        let last = &mut self.last;
        last.key.clear();
        last.resource_version.clear();
        if let Some(version) = identity.resource_version {
            push_decoded(&mut last.resource_version, version)?;
        }
        if let Some(name) = identity.name {
            if let Some(namespace) = identity.namespace {
                push_decoded(&mut last.key, namespace)?;
                last.key.push('/');
            }
            push_decoded(&mut last.key, name)?;
        }

        last.shape = self.fields.digest();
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
        for part in [&self.metadata, &self.body] {
            last.json.extend_from_slice(part);
            last.json.push(b'}');
        }
        Ok(())
    }
}

fn metadata<'a>(
    cursor: &mut Cursor<'a>,
    node: &Node,
    identity: &mut Identity<'a>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    const ROOM: usize = OBJECT_DEPTH - 2;
    cursor.at += 1;
    let mut first = true;
    while cursor.has_next(b'}', &mut first)? {
        let key = cursor.key()?;
        let name = key.decoded()?;
        let slot = match &*name {
            b"name" => &mut identity.name,
            b"namespace" => &mut identity.namespace,
            b"uid" => &mut identity.uid,
            b"resourceVersion" => &mut identity.resource_version,
            name => {
                let implied = node.all && name != b"managedFields";
                member(
                    cursor,
                    key,
                    node.child(name).or(implied.then_some(node)),
                    ROOM,
                    out,
                )?;
                continue;
            }
        };
        if cursor.peek()? == b'"' {
            *slot = Some(cursor.string()?).filter(|text| text.raw.len() > 2);
        } else {
            cursor.value(ROOM)?;
        }
    }
    Ok(())
}

/// Appends `,"key":value` if `node` selects anything in the value at `cursor`.
#[inline]
fn member(
    cursor: &mut Cursor<'_>,
    key: Quoted<'_>,
    node: Option<&Node>,
    room: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let Some(node) = node else {
        return cursor.value(room).map(drop);
    };
    let start = out.len();
    out.push(b',');
    out.extend_from_slice(key.raw);
    out.push(b':');
    if node.all {
        out.extend_from_slice(cursor.value(room)?);
    } else if !descend(cursor, node, room, out)? {
        out.truncate(start);
    }
    Ok(())
}

/// Appends what `node`'s children select in the value at `cursor`, if anything.
///
/// A container with nothing selected is left out: otherwise a sibling that no one asked for could
/// make it appear, which would look like a change.
fn descend(
    cursor: &mut Cursor<'_>,
    node: &Node,
    room: usize,
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    let open = cursor.peek()?;
    if room == 0 || !matches!(open, b'{' | b'[') {
        return cursor.value(room).map(|_| false);
    }
    cursor.at += 1;
    let close = if open == b'{' { b'}' } else { b']' };
    let start = out.len();
    let (mut first, mut found) = (true, false);
    while cursor.has_next(close, &mut first)? {
        if open == b'{' {
            let key = cursor.key()?;
            member(cursor, key, node.child(&key.decoded()?), room - 1, out)?;
            found = out.len() > start;
        } else {
            out.push(b',');
            if descend(cursor, node, room - 1, out)? {
                found = true;
            } else {
                // Keeps the other elements in their places.
                out.extend_from_slice(b"{}");
            }
        }
    }
    if found {
        out[start] = open;
        out.push(close);
    } else {
        out.truncate(start);
    }
    Ok(found)
}
