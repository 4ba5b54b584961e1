//! One state of one object.

use std::borrow::Cow;
use std::sync::Arc;

use crate::projection::{Fields, Oddity, Projected, Projector};

/// Immutable, and shared by the cache and every pipeline that has it.
#[derive(Debug)]
pub struct Object {
    key: Arc<str>,
    json: Box<str>,
    version_at: u32,
    fields_at: u32,
    shape: u64,
}

impl Object {
    /// `key` is `projected.key`; it is passed so that all states of an object can share it.
    pub fn new(key: Arc<str>, projected: &Projected) -> Result<Self, Oddity> {
        if let Some(oddity) = projected.oddity {
            return Err(oddity);
        }
        let json = str::from_utf8(&projected.json).map_err(|_| Oddity::NotJson)?;
        serde_json::from_str::<serde::de::IgnoredAny>(json).map_err(|_| Oddity::NotJson)?;
        let offset = |at: usize| u32::try_from(at).map_err(|_| Oddity::TooLarge);
        Ok(Self {
            key,
            json: json.into(),
            version_at: offset(projected.version_at)?,
            fields_at: offset(projected.fields_at)?,
            shape: projected.shape,
        })
    }

    pub fn key(&self) -> &Arc<str> {
        &self.key
    }

    /// Everything that the cache holds of it.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Kind, name, namespace and UID.
    fn identity(&self) -> &[u8] {
        &self.json.as_bytes()[..self.version_at as usize]
    }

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

    /// Whether `projected` differs from this in its resourceVersion at most.
    pub(super) fn matches(&self, projected: &Projected) -> bool {
        self.shape == projected.shape
            && self.identity() == &projected.json[..projected.version_at]
            && self.content() == &projected.json[projected.fields_at..]
    }

    /// This object cut to `fields`, or `None` if it has just those already.
    pub fn narrowed(&self, fields: &Arc<Fields>) -> Option<Object> {
        if self.shape == fields.digest() {
            return None;
        }
        let mut projector = Projector::like(&self.json, fields.clone());
        let projected = projector
            .project(self.json.as_bytes())
            .expect("a cached object is valid JSON");
        Some(Object {
            key: self.key.clone(),
            json: String::from_utf8_lossy(&projected.json).into(),
            version_at: self.version_at,
            fields_at: self.fields_at,
            shape: projected.shape,
        })
    }

    /// What a plugin that asked for `fields` is shown.
    pub fn shown(&self, fields: &Arc<Fields>) -> Cow<'_, str> {
        self.narrowed(fields)
            .map_or(Cow::Borrowed(&self.json), |narrow| {
                Cow::Owned(narrow.json.into())
            })
    }

    /// Whether a plugin that asked for `fields` sees no change between the two.
    pub fn looks_like(&self, other: &Object, fields: &Arc<Fields>) -> bool {
        if !self.is_same_object(other) {
            return false;
        }
        let (ours, theirs) = (self.narrowed(fields), other.narrowed(fields));
        ours.as_ref().unwrap_or(self).content() == theirs.as_ref().unwrap_or(other).content()
    }
}
