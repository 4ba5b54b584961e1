//! Swapping the values of a Secret for keyed digests.
//!
//! A Secret is *redacted* for a plugin that may not see its values, with a key that is new for each
//! run. It is *sealed* for a saved state, with the key of that state. Both digests are made from one
//! hash of the value, so a redacted Secret can be sealed although its values are gone.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};
use ring::hmac;
use serde_json::Value;

use super::{Fields, Object};
use crate::base::text;

/// The type of the Secrets in which hosts keep their own state. No pipeline is shown them.
pub const STATE_SECRET_TYPE: &str = "informlet.dev/state";

const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

/// No plugin knows it, so a digest shows a change but cannot be used to test a guess.
static REDACTION_KEY: LazyLock<DigestKey> = LazyLock::new(DigestKey::random);

#[derive(Clone, Copy)]
pub struct DigestKey(pub [u8; 32]);

/// Says that a Secret's values are digests, and holds the hash behind each digest that was made in
/// this run. Any other digest in the Secret is sealed.
#[derive(Debug, Default)]
pub struct Digests(BTreeMap<String, ring::digest::Digest>);

/// How a Secret writes a value. A digest is written in the same way, so a plugin decodes a redacted
/// Secret like any other.
#[derive(Clone, Copy)]
enum Encoding {
    Base64,
    Plain,
}

impl DigestKey {
    pub fn random() -> Self {
        let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
        Self(bytes.expect("the system gives random bytes").expose())
    }

    fn digest(&self, hash: &ring::digest::Digest, encoding: Encoding) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), hash.as_ref());
        let digest = format!("redacted:{}", text::hex(&tag.as_ref()[..16]));
        match encoding {
            Encoding::Base64 => BASE64_STANDARD.encode(digest),
            Encoding::Plain => digest,
        }
    }
}

fn hash_of(value: &Value) -> ring::digest::Digest {
    digest(&SHA256, value.to_string().as_bytes())
}

fn for_each_value(secret: &mut Value, mut visit: impl FnMut(&mut Value, Encoding)) {
    for (field, encoding) in [("data", Encoding::Base64), ("stringData", Encoding::Plain)] {
        match secret.get_mut(field) {
            Some(Value::Object(values)) => {
                for value in values.values_mut() {
                    visit(value, encoding);
                }
            }
            None | Some(Value::Null) => {}
            // No server sends this, but a malformed manifest may still hold a secret.
            Some(other) => visit(other, encoding),
        }
    }
    // `kubectl apply` keeps a copy of the whole manifest, values included, in this annotation.
    if let Some(applied) = secret.pointer_mut(LAST_APPLIED) {
        visit(applied, Encoding::Plain);
    }
}

pub(super) fn redact(secret: &mut Value) -> Digests {
    let mut digests = Digests::default();
    for_each_value(secret, |value, encoding| {
        let hash = hash_of(value);
        let digest = REDACTION_KEY.digest(&hash, encoding);
        *value = digest.as_str().into();
        digests.0.insert(digest, hash);
    });
    digests
}

/// The hash behind one value of `secret`. `None` if that value is sealed.
fn hash_behind(secret: &Object, value: &Value) -> Option<ring::digest::Digest> {
    match secret.digests() {
        None => Some(hash_of(value)),
        Some(digests) => digests.0.get(value.as_str()?).copied(),
    }
}

/// The JSON of `secret` in `fields`, with every value sealed.
pub fn sealed_json(secret: &Object, fields: &Arc<Fields>, key: &DigestKey) -> String {
    let Ok(mut json) = serde_json::from_str::<Value>(&secret.shown(fields)) else {
        // Its values cannot be found, so none of it is kept.
        return secret.shown(&Arc::new(Fields::identity())).into_owned();
    };
    for_each_value(&mut json, |value, encoding| {
        if let Some(hash) = hash_behind(secret, value) {
            *value = key.digest(&hash, encoding).into();
        }
    });
    json.to_string()
}

/// Undoes the sealing of `saved` as far as `live`, the same Secret as it is now, allows. The two can
/// then be compared. `None` if nothing could be undone. Of the fields that it was saved with, it keeps
/// only those that are still wanted: `live` may lack the others.
///
/// If `live` is redacted, each unchanged value gets the digest that it has there. If `live` has its
/// values, they are put back only if none has changed, so a state never mixes values and digests.
pub fn unsealed(
    saved: &Object,
    live: &Object,
    [saved_fields, wanted_fields]: [&Arc<Fields>; 2],
    key: &DigestKey,
) -> Option<Object> {
    let mut live_by_sealed_digest = BTreeMap::new();
    let mut live_json = serde_json::from_str(live.json()).ok()?;
    for_each_value(&mut live_json, |value, encoding| {
        if let Some(hash) = hash_behind(live, value) {
            live_by_sealed_digest.insert(key.digest(&hash, encoding), value.take());
        }
    });

    let mut json = serde_json::from_str(&saved.shown(wanted_fields)).ok()?;
    let mut any_changed = false;
    for_each_value(&mut json, |value, _| {
        match live_by_sealed_digest.get(value.as_str().unwrap_or_default()) {
            Some(unchanged) => *value = unchanged.clone(),
            None => any_changed = true,
        }
    });
    if any_changed && live.digests().is_none() {
        return None;
    }
    let object = saved.with_content(&json, saved_fields)?;
    Some(object.with_digests(live.digests().cloned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::projection::Projector;

    fn secret(data: Value, redacts: bool) -> Object {
        let json = json!({"metadata": {"name": "a", "uid": "1"}, "data": data});
        parse(&json.to_string(), redacts)
    }

    fn parse(json: &str, redacts: bool) -> Object {
        let fields = Arc::new(Fields::whole());
        let mut projector = Projector::new("v1", "Secret", fields).redacting(redacts);
        Object::new("a".into(), projector.project(json.as_bytes()).unwrap()).unwrap()
    }

    fn data(secret: &Object) -> Value {
        serde_json::from_str::<Value>(secret.json()).unwrap()["data"].take()
    }

    #[test]
    fn a_secret_seals_the_same_whether_or_not_it_was_redacted_and_sealing_twice_changes_nothing() {
        let (key, fields) = (DigestKey::random(), Arc::new(Fields::whole()));
        let values = json!({"token": "aHVudGVyMg=="});
        let sealed = sealed_json(&secret(values.clone(), false), &fields, &key);
        assert!(!sealed.contains("aHVudGVyMg"));
        assert_eq!(sealed_json(&secret(values, true), &fields, &key), sealed);
        let saved = parse(&sealed, false).with_digests(Some(Arc::default()));
        assert_eq!(sealed_json(&saved, &fields, &key), sealed);
    }

    #[test]
    fn only_the_values_that_changed_differ_after_unsealing() {
        let (key, fields) = (DigestKey::random(), Arc::new(Fields::whole()));
        let (before, after) = (
            json!({"a": "MQ==", "b": "Mg=="}),
            json!({"a": "MQ==", "b": "Mw=="}),
        );
        let sealed = sealed_json(&secret(before.clone(), true), &fields, &key);
        let saved = parse(&sealed, false).with_digests(Some(Arc::default()));

        let live = secret(after.clone(), true);
        let old = unsealed(&saved, &live, [&fields; 2], &key).unwrap();
        assert_eq!(data(&old)["a"], data(&live)["a"]);
        assert_ne!(data(&old)["b"], data(&live)["b"]);
        assert_eq!(sealed_json(&old, &fields, &key), sealed);

        assert!(unsealed(&saved, &secret(after, false), [&fields; 2], &key).is_none());
        let same = unsealed(&saved, &secret(before.clone(), false), [&fields; 2], &key).unwrap();
        assert_eq!(data(&same), before);
    }
}
