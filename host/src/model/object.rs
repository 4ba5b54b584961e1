//! A Kubernetes object at one moment, as a cache holds it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::model::projection::{Fields, Projected, Projector, SkipReason};

/// Immutable, and shared by the cache and every pipeline that has it.
#[derive(Debug)]
pub struct Object {
    key: Arc<str>,
    /// The identity, then the resourceVersion from `version_at`, then the fields from `fields_at`.
    json: Box<str>,
    version_at: u32,
    fields_at: u32,
    /// Tells which set of fields it was projected to.
    fields_digest: u64,
}

impl Object {
    /// `key` is `projected.key`; it is passed so that all states of an object can share it.
    pub fn new(key: Arc<str>, projected: &Projected) -> Result<Self, SkipReason> {
        if let Some(skip_reason) = projected.skip_reason {
            return Err(skip_reason);
        }
        let json = str::from_utf8(&projected.json).map_err(|_| SkipReason::NotJson)?;
        serde_json::from_str::<serde::de::IgnoredAny>(json).map_err(|_| SkipReason::NotJson)?;
        let offset = |at: usize| u32::try_from(at).map_err(|_| SkipReason::TooLarge);
        Ok(Self {
            key,
            json: json.into(),
            version_at: offset(projected.version_at)?,
            fields_at: offset(projected.fields_at)?,
            fields_digest: projected.fields_digest,
        })
    }

    pub fn key(&self) -> &Arc<str> {
        &self.key
    }

    /// The object with all the fields that the cache holds.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Kind, name, namespace and UID.
    fn identity(&self) -> &[u8] {
        &self.json.as_bytes()[..self.version_at as usize]
    }

    /// The fields, which is all but the identity and the resourceVersion.
    fn content(&self) -> &[u8] {
        &self.json.as_bytes()[self.fields_at as usize..]
    }

    pub fn has_version(&self) -> bool {
        self.version_at < self.fields_at
    }

    /// Whether both are states of one object: the same name with a new UID is another object.
    pub fn is_same_object(&self, other: &Object) -> bool {
        self.identity() == other.identity()
    }

    /// Whether `projected` equals this object, apart from the resourceVersion.
    pub fn matches(&self, projected: &Projected) -> bool {
        self.fields_digest == projected.fields_digest
            && self.identity() == &projected.json[..projected.version_at]
            && self.content() == &projected.json[projected.fields_at..]
    }

    /// This object cut to `fields`, or `None` if it has just those already.
    pub fn narrowed(&self, fields: &Arc<Fields>) -> Option<Object> {
        if self.fields_digest == fields.digest() {
            return None;
        }
        let mut projector = Projector::for_kind_of(&self.json, fields.clone());
        let projected = projector
            .project(self.json.as_bytes())
            .expect("a cached object is valid JSON");
        Some(Object {
            key: self.key.clone(),
            json: String::from_utf8_lossy(&projected.json).into(),
            version_at: self.version_at,
            fields_at: self.fields_at,
            fields_digest: projected.fields_digest,
        })
    }

    /// What a plugin that asked for `fields` is shown.
    pub fn shown(&self, fields: &Arc<Fields>) -> Cow<'_, str> {
        match self.narrowed(fields) {
            Some(narrowed) => Cow::Owned(narrowed.json.into()),
            None => Cow::Borrowed(&self.json),
        }
    }

    /// Whether a plugin that asked for `fields` sees no change between the two.
    pub fn looks_like(&self, other: &Object, fields: &Arc<Fields>) -> bool {
        if !self.is_same_object(other) {
            return false;
        }
        let ours = self.narrowed(fields);
        let theirs = other.narrowed(fields);
        ours.as_ref().unwrap_or(self).content() == theirs.as_ref().unwrap_or(other).content()
    }
}
