//! A Secret on its way into a saved state, and out of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::digest::{DigestKey, hash_of};
use super::place::{Place, Section, for_each_value};
use super::{Behind, Digests, Redaction};
use crate::model::{Fields, Object};

/// The one annotation that is a digest in a state of version 1.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// How one state holds Secrets.
#[derive(Clone)]
pub struct Sealing {
    pub key: DigestKey,
    pub redaction: Redaction,
}

fn behind<'a>(secret: &'a Object, place: &Place) -> Option<&'a Behind> {
    secret.digests()?.0.get(place)
}

/// The digest that a state with this `key` holds for one `value` of `secret`.
fn sealed_digest(key: &DigestKey, secret: &Object, place: &Place, value: &Value) -> String {
    match behind(secret, place) {
        None => key.digest(secret.key(), place, &hash_of(value)),
        Some(Behind::Hash(hash)) => key.digest(secret.key(), place, hash),
        Some(Behind::Sealed(digest)) => digest.clone(),
    }
}

/// The JSON of `secret` in `fields`, with its data as a state with this `key` would hold it.
pub fn with_stable_digests(secret: &Object, fields: &Arc<Fields>, key: &DigestKey) -> String {
    seal(secret, fields, key, |it| it.section != Section::Annotations)
}

fn seal(
    secret: &Object,
    fields: &Arc<Fields>,
    key: &DigestKey,
    covers: impl Fn(&Place) -> bool,
) -> String {
    let Ok(mut json) = serde_json::from_str::<Value>(&secret.shown(fields)) else {
        // Its values cannot be found, so none of it is kept.
        return secret.shown(&Arc::new(Fields::identity())).into_owned();
    };
    for_each_value(&mut json, |place, value| {
        if covers(&place) {
            *value = sealed_digest(key, secret, &place, value).into();
        }
    });
    json.to_string()
}

/// Marks each value of `stored` as a digest for which `sealed_as` gives one.
fn mark(stored: Object, sealed_as: impl Fn(&Place, &str) -> Option<String>) -> Option<Object> {
    let mut digests = Digests::default();
    for_each_value(
        &mut serde_json::from_str(stored.json()).ok()?,
        |place, value| {
            if let Some(digest) = sealed_as(&place, value.as_str().unwrap_or_default()) {
                digests.0.insert(place, Behind::Sealed(digest));
            }
        },
    );
    Some(stored.with_digests(digests.shared()))
}

impl Sealing {
    /// The JSON that the state holds for `secret`, in `fields`.
    pub fn write(&self, secret: &Object, fields: &Arc<Fields>) -> String {
        seal(secret, fields, &self.key, |it| self.redaction.covers(it))
    }

    /// Marks the digests of a Secret that [`Sealing::write`] made.
    pub fn read(&self, stored: Object) -> Option<Object> {
        mark(stored, |place, text| {
            self.redaction.covers(place).then(|| text.to_owned())
        })
    }

    /// The same for a state of version 1, whose digests cover no place, and whose annotations are plain.
    pub fn read_version_1(&self, stored: Object) -> Option<Object> {
        let name = stored.key().clone();
        mark(stored, |place, text| {
            let is_digest = place.section != Section::Annotations || place.key == LAST_APPLIED;
            is_digest.then(|| self.key.tie_to_place(&name, place, text))
        })
    }

    /// Seals what is plain in `saved` and may not be, as after a grant was withdrawn. `None` if there
    /// is no such value.
    pub fn tightened(&self, saved: &Object, fields: &Arc<Fields>) -> Option<Object> {
        let mut json = serde_json::from_str(saved.json()).ok()?;
        let mut digests = Digests::default();
        let mut has_changed = false;
        for_each_value(&mut json, |place, value| {
            if let Some(behind) = behind(saved, &place) {
                digests.0.insert(place, behind.clone());
            } else if self.redaction.covers(&place) {
                let digest = sealed_digest(&self.key, saved, &place, value);
                *value = digest.as_str().into();
                digests.0.insert(place, Behind::Sealed(digest));
                has_changed = true;
            }
        });
        if !has_changed {
            return None;
        }
        // Digests can take an object past the limit of its size. Then only its identity is kept.
        let sealed = saved.with_content(&json, fields);
        let sealed = sealed.or_else(|| saved.narrowed(&Arc::new(Fields::identity())))?;
        Some(sealed.with_digests(digests.shared()))
    }
}

/// Undoes the sealing of `saved` as far as `live`, the same Secret as it is now, allows: each value
/// that has not changed becomes what `live` shows for it. The two can then be compared. Of the fields
/// that it was saved with, it keeps only those that are still wanted: `live` may lack the others.
pub fn unsealed(
    saved: &Object,
    live: &Object,
    [saved_fields, wanted_fields]: [&Arc<Fields>; 2],
    key: &DigestKey,
) -> Option<Object> {
    let mut live_values = BTreeMap::new();
    for_each_value(
        &mut serde_json::from_str(live.json()).ok()?,
        |place, value| {
            live_values.insert(place, value.take());
        },
    );

    let mut json = serde_json::from_str(&saved.shown(wanted_fields)).ok()?;
    let mut digests = Digests::default();
    for_each_value(&mut json, |place, value| {
        let mut source = saved;
        if let Some(Behind::Sealed(digest)) = behind(saved, &place)
            && let Some(live_value) = live_values.remove(&place)
            && sealed_digest(key, live, &place, &live_value) == *digest
        {
            *value = live_value;
            source = live;
        }
        if let Some(behind) = behind(source, &place) {
            digests.0.insert(place, behind.clone());
        }
    });
    let object = saved.with_content(&json, saved_fields)?;
    Some(object.with_digests(digests.shared()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::projection::Projector;

    fn whole() -> Arc<Fields> {
        Arc::new(Fields::whole())
    }

    fn sealing() -> Sealing {
        Sealing {
            key: DigestKey::random(),
            redaction: Redaction::default(),
        }
    }

    fn secret(data: Value, is_redacted: bool) -> Object {
        let metadata = json!({"name": "a", "uid": "1", "annotations": {"note": "hunter2"}});
        let json = json!({"metadata": metadata, "data": data});
        parse(&json.to_string(), is_redacted)
    }

    fn parse(json: &str, is_redacted: bool) -> Object {
        let redaction = is_redacted.then(Redaction::default);
        let mut projector = Projector::new("v1", "Secret", whole()).redacting(redaction);
        Object::new("a".into(), projector.project(json.as_bytes()).unwrap()).unwrap()
    }

    fn data(secret: &Object) -> Value {
        serde_json::from_str::<Value>(secret.json()).unwrap()["data"].take()
    }

    #[test]
    fn a_secret_seals_the_same_whether_or_not_it_was_redacted_and_sealing_twice_changes_nothing() {
        let (sealing, values) = (sealing(), json!({"token": "aHVudGVyMg=="}));
        let sealed = sealing.write(&secret(values.clone(), false), &whole());
        assert!(!sealed.contains("aHVudGVyMg") && !sealed.contains("hunter2"));
        assert_eq!(sealing.write(&secret(values, true), &whole()), sealed);
        let saved = sealing.read(parse(&sealed, false)).unwrap();
        assert_eq!(sealing.write(&saved, &whole()), sealed);
    }

    #[test]
    fn a_stable_digest_is_the_same_under_either_grant_and_differs_between_states() {
        let shown = |is_redacted, key: &DigestKey| {
            let secret = secret(json!({"token": "aHVudGVyMg=="}), is_redacted);
            data(&parse(&with_stable_digests(&secret, &whole(), key), false))
        };
        let key = DigestKey::random();
        assert_eq!(shown(true, &key), shown(false, &key));
        assert_ne!(shown(false, &key), shown(false, &DigestKey::random()));
    }

    #[test]
    fn only_the_values_that_changed_differ_after_unsealing() {
        let sealing = sealing();
        let before = secret(json!({"a": "MQ==", "b": "Mg=="}), true);
        let sealed = sealing.write(&before, &whole());
        let saved = sealing.read(parse(&sealed, false)).unwrap();
        for is_redacted in [true, false] {
            let live = secret(json!({"a": "MQ==", "b": "Mw=="}), is_redacted);
            let old = unsealed(&saved, &live, [&whole(); 2], &sealing.key).unwrap();
            assert_eq!(data(&old)["a"], data(&live)["a"]);
            assert_eq!(data(&old)["b"], data(&saved)["b"]);
            assert_eq!(sealing.write(&old, &whole()), sealed);
        }
    }
}
