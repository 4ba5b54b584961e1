//! A Kubernetes object at one moment, as a cache holds it.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::projection::scan::Cursor;
use super::projection::{Fields, Projected, Projector, SkipReason};
use super::secret::Digests;
use crate::base::limits;
use crate::base::meter::{Meter, Part};

/// The name of an [unlisted](Object::unlisted) stand-in. Kubernetes allows it for no object.
const ANY_NAME: char = '%';
/// Ends the key of a [skipped](Object::skipped) stand-in, which no object's key can.
const SKIPPED: &str = "%skipped";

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
    /// Set if it is a Secret whose values are digests.
    digests: Option<Arc<Digests>>,
    /// That of the tenant's Pipeline that has it. It counts there for as long as anything holds it.
    meter: OnceLock<Arc<Meter>>,
}

impl Drop for Object {
    fn drop(&mut self) {
        if let Some(meter) = self.meter.get() {
            meter.subtract(Part::Objects, self.memory());
        }
    }
}

/// Whether every key in the valid JSON `json` is Unicode text. JSON also allows half a surrogate pair.
fn keys_are_text(json: &str) -> bool {
    if !json.contains("\\u") {
        return true;
    }
    let mut cursor = Cursor::new(json.as_bytes());
    while let Some(offset) = memchr::memchr(b'"', &cursor.bytes[cursor.at..]) {
        cursor.at += offset;
        let Ok(string) = cursor.string() else {
            return false;
        };
        if cursor.peek() == Ok(b':') && string.decoded().is_err() {
            return false;
        }
    }
    true
}

/// Whether two texts, each the fields of an object, differ at most in the order of their keys. That
/// order can change with the encoding that the server is asked for, and with its version.
fn is_same_content(ours: &[u8], theirs: &[u8]) -> bool {
    if ours == theirs {
        return true;
    }
    let sum = |text: &[u8]| text.iter().map(|byte| u64::from(*byte)).sum::<u64>();
    // The fields start inside `metadata`, after a member.
    let start: &[u8] = br#"{"metadata":{"":0"#;
    let tree = |text| serde_json::from_slice::<Value>(&[start, text].concat()).ok();
    // The same bytes in another order have the same sum, so few changes cost a parse.
    ours.len() == theirs.len()
        && sum(ours) == sum(theirs)
        && tree(ours).is_some_and(|ours| Some(ours) == tree(theirs))
}

impl Object {
    /// `key` is `projected.key`; it is passed so that all states of an object can share it.
    pub fn new(key: Arc<str>, projected: &Projected) -> Result<Self, SkipReason> {
        if let Some(skip_reason) = projected.skip_reason {
            return Err(skip_reason);
        }
        let json = str::from_utf8(&projected.json).map_err(|_| SkipReason::NotJson)?;
        serde_json::from_str::<serde::de::IgnoredAny>(json).map_err(|_| SkipReason::NotJson)?;
        if !keys_are_text(json) {
            return Err(SkipReason::KeyIsNotText);
        }
        let offset = |at: usize| u32::try_from(at).map_err(|_| SkipReason::TooLarge);
        Ok(Self {
            key,
            json: json.into(),
            version_at: offset(projected.version_at)?,
            fields_at: offset(projected.fields_at)?,
            fields_digest: projected.fields_digest,
            digests: projected.digests.clone(),
            meter: OnceLock::new(),
        })
    }

    /// Stands for an object that exists and had to be skipped, so that it is not taken for deleted.
    /// No plugin is shown it.
    pub fn unreadable(key: Arc<str>) -> Self {
        Self {
            key,
            json: Box::default(),
            version_at: 0,
            fields_at: 0,
            fields_digest: 0,
            digests: None,
            meter: OnceLock::new(),
        }
    }

    /// Stands for whatever a namespace, or all of them, may hold that could not be listed. It counts as
    /// unreadable.
    pub fn unlisted(namespace: Option<&str>) -> Self {
        let prefix = namespace.map(|it| format!("{it}/")).unwrap_or_default();
        Self::unreadable(format!("{prefix}{ANY_NAME}").into())
    }

    /// If it is an [unlisted](Self::unlisted) stand-in, how the keys that it stands for begin.
    pub fn unlisted_prefix(&self) -> Option<&str> {
        self.key
            .strip_suffix(ANY_NAME)
            .filter(|_| self.is_unreadable())
    }

    /// Tells that a list had the object of this `key`, and could not read it. It counts as unreadable, and
    /// has a key of its own, so that its delete changes nothing.
    pub fn skipped(key: &str) -> Self {
        Self::unreadable(format!("{key}{SKIPPED}").into())
    }

    /// Its key, or the one that it tells of if it is a [skipped](Self::skipped) stand-in.
    pub fn listed_key(&self) -> &str {
        self.key.strip_suffix(SKIPPED).unwrap_or(&self.key)
    }

    pub fn is_unreadable(&self) -> bool {
        self.json.is_empty()
    }

    /// An object of this kind and key, made from `json`.
    pub(super) fn with_content(&self, json: &Value, fields: &Arc<Fields>) -> Option<Self> {
        let mut projector = Projector::for_kind_of(&self.json, fields.clone());
        let projected = projector.project(json.to_string().as_bytes()).ok()?;
        Self::new(self.key.clone(), projected).ok()
    }

    /// The same state, named by another version of its kind. No field is converted.
    pub fn with_api_version(&self, api_version: &str) -> Self {
        // The apiVersion comes first, and has no comma.
        let rest_at = self.json.find(',').unwrap_or_default();
        let head = format!(r#"{{"apiVersion":{}"#, Value::from(api_version));
        let shift = |at: u32| (at as usize + head.len()).saturating_sub(rest_at) as u32;
        Self {
            key: self.key.clone(),
            json: format!("{head}{}", &self.json[rest_at..]).into(),
            version_at: shift(self.version_at),
            fields_at: shift(self.fields_at),
            fields_digest: self.fields_digest,
            digests: self.digests.clone(),
            meter: OnceLock::new(),
        }
    }

    pub fn with_digests(mut self, digests: Option<Arc<Digests>>) -> Self {
        self.digests = digests;
        self
    }

    fn memory(&self) -> usize {
        self.json.len() + limits::CHARGE_PER_STATE
    }

    /// Has it count towards `meter`, if there is one, and unless it does already.
    pub fn charge_to(&self, meter: Option<&Arc<Meter>>) {
        if let Some(meter) = meter
            && self.meter.set(meter.clone()).is_ok()
        {
            meter.add(Part::Objects, self.memory());
        }
    }

    pub fn digests(&self) -> Option<&Arc<Digests>> {
        self.digests.as_ref()
    }

    pub fn key(&self) -> &Arc<str> {
        &self.key
    }

    /// The object with all the fields that the cache holds.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Kind, name, namespace and UID.
    pub fn identity(&self) -> &[u8] {
        &self.json.as_bytes()[..self.version_at as usize]
    }

    pub fn has_uid(&self, uid: &str) -> bool {
        // The identity ends with it.
        let mut pieces = self.json[..self.version_at as usize].rsplit('"').skip(1);
        pieces.next() == Some(uid) && pieces.nth(1) == Some("uid")
    }

    /// The fields, which is all but the identity and the resourceVersion.
    fn content(&self) -> &[u8] {
        &self.json.as_bytes()[self.fields_at as usize..]
    }

    pub fn has_version(&self) -> bool {
        self.version_at < self.fields_at
    }

    /// The resourceVersion, if it is a number, as that of every real server is.
    pub fn version_number(&self) -> Option<u64> {
        let member = &self.json[self.version_at as usize..self.fields_at as usize];
        member.rsplit('"').nth(1)?.parse().ok()
    }

    /// Whether both are one state of one object, whatever fields each holds.
    pub fn is_same_state(&self, other: &Object) -> bool {
        let (ours, theirs) = (self.fields_at as usize, other.fields_at as usize);
        self.has_version() && self.json[..ours] == other.json[..theirs]
    }

    /// Whether it holds exactly `fields`.
    pub fn has_fields(&self, fields: &Fields) -> bool {
        self.fields_digest == fields.digest()
    }

    pub fn has_fields_of(&self, other: &Object) -> bool {
        self.fields_digest == other.fields_digest
    }

    /// Whether both are states of one object: the same name with a new UID is another object.
    pub fn is_same_object(&self, other: &Object) -> bool {
        self.identity() == other.identity()
    }

    /// Whether `projected` equals this object, apart from the resourceVersion.
    pub fn matches(&self, projected: &Projected) -> bool {
        self.fields_digest == projected.fields_digest
            && self.identity() == &projected.json[..projected.version_at]
            && is_same_content(self.content(), &projected.json[projected.fields_at..])
    }

    /// This object cut to `fields`, or `None` if it has just those already.
    pub fn narrowed(&self, fields: &Arc<Fields>) -> Option<Object> {
        if self.has_fields(fields) {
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
            digests: self.digests.clone(),
            meter: OnceLock::new(),
        })
    }

    /// What a plugin that asked for `fields` is shown.
    pub fn shown(&self, fields: &Arc<Fields>) -> Cow<'_, str> {
        match self.narrowed(fields) {
            Some(mut narrowed) => Cow::Owned(std::mem::take(&mut narrowed.json).into()),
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
        is_same_content(
            ours.as_ref().unwrap_or(self).content(),
            theirs.as_ref().unwrap_or(other).content(),
        )
    }

    /// Whether two states that were projected to different sets of fields are equal in the fields
    /// that both sets have. Unlike [`Object::looks_like`], it also allows for another spelling of
    /// a value, as between two files.
    pub fn equals_in_common(&self, other: &Object, sets: [&Arc<Fields>; 2]) -> bool {
        if !self.is_same_object(other) {
            return false;
        }
        let in_common = |object: &Object| {
            let once = object.narrowed(sets[0]);
            once.as_ref().unwrap_or(object).narrowed(sets[1]).or(once)
        };
        let (ours, theirs) = (in_common(self), in_common(other));
        let ours = ours.as_ref().unwrap_or(self);
        let theirs = theirs.as_ref().unwrap_or(other);
        if ours.content() == theirs.content() {
            return true;
        }
        ours.tree().is_some_and(|tree| Some(tree) == theirs.tree())
    }

    /// Its JSON, less the resourceVersion.
    fn tree(&self) -> Option<Value> {
        serde_json::from_slice(&[self.identity(), self.content()].concat()).ok()
    }
}
