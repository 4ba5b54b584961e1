//! The record of one change.

use std::collections::BTreeSet;

use informlet_sdk::prelude::*;
use serde_json::value::RawValue;

use crate::diff;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Added,
    Updated,
    Deleted,
    Synced,
    Due,
}

#[derive(Serialize)]
pub struct Record<'a> {
    #[serde(flatten)]
    pub summary: Summary<'a>,
    object: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    old: Option<&'a RawValue>,
}

/// What happened to which object. It holds none of the object's values.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    r#type: Type,
    cause: &'a str,
    api_version: Option<String>,
    kind: String,
    namespace: Option<String>,
    name: String,
    uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Time>,
}

/// The fields that name an object. The rest stays raw JSON, so that an object of an unexpected
/// shape still reaches the feed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    api_version: Option<String>,
    kind: String,
    metadata: Names,
}

#[derive(Deserialize)]
struct Names {
    namespace: Option<String>,
    name: String,
    uid: Option<String>,
}

fn identity_of(object: &RawValue) -> Result<Identity> {
    serde_json::from_str(object.get())
        .map_err(|_| Error::reject("the object's kind, name, namespace or UID is not a string"))
}

pub fn uid_of(object: &RawValue) -> Result<Option<String>> {
    Ok(identity_of(object)?.metadata.uid)
}

impl<'a> Record<'a> {
    pub fn new(
        r#type: Type,
        cause: &'a str,
        old: Option<&'a RawValue>,
        object: &'a RawValue,
    ) -> Result<Self> {
        let identity = identity_of(object)?;
        let summary = Summary {
            r#type,
            cause,
            api_version: identity.api_version,
            kind: identity.kind,
            namespace: identity.metadata.namespace,
            name: identity.metadata.name,
            uid: identity.metadata.uid,
            changed: old.map(|old| diff::changed_paths(old, object)),
            at: None,
        };
        Ok(Self {
            summary,
            object,
            old,
        })
    }

    /// For the time `at` of `object`.
    pub fn due(at: Time, cause: &'a str, object: &'a RawValue) -> Result<Self> {
        let mut record = Self::new(Type::Due, cause, None, object)?;
        record.summary.at = Some(at);
        Ok(record)
    }

    pub fn is_deletion(&self) -> bool {
        self.summary.r#type == Type::Deleted
    }

    /// The record that the object would give if it were deleted now.
    pub fn as_deletion(&self) -> Self {
        let summary = Summary {
            r#type: Type::Deleted,
            changed: None,
            at: None,
            ..self.summary.clone()
        };
        Self {
            summary,
            object: self.object,
            old: None,
        }
    }
}

/// A digest of a record's destination, and of what the expression of `dedupe` gave.
pub type Key = u64;

/// A record on its way to the sink.
pub struct Outgoing {
    /// The id of its event.
    pub event: String,
    /// Its idempotency key. It is empty for `synced`.
    pub id: String,
    pub json: String,
    pub is_retry: bool,
    /// For `dedupe`.
    pub key: Option<Key>,
}

impl Outgoing {
    pub fn new(cx: &Context, id: String, json: String) -> Self {
        Self {
            event: cx.id().to_owned(),
            id,
            json,
            is_retry: cx.attempt() > 1,
            key: None,
        }
    }
}

/// What became of a record: whether anything was sent for it, or why it failed.
pub type Sent = Result<bool>;
