//! Swaps the values of a Secret for digests.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::Value;

use crate::base::text;

const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

/// New for each run, so that a digest shows a change but cannot be used to test a guess.
static KEY: LazyLock<Option<hmac::Key>> =
    LazyLock::new(|| hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new()).ok());

fn digest(value: &Value) -> String {
    let Some(key) = KEY.as_ref() else {
        return "redacted:".to_owned();
    };
    let tag = hmac::sign(key, value.to_string().as_bytes());
    format!("redacted:{}", text::hex(&tag.as_ref()[..16]))
}

/// Keys stay, and `data` stays base64, so a plugin decodes a redacted Secret like any other.
pub fn redact(secret: &mut Value) {
    replace_values(secret, "data", |value| {
        BASE64_STANDARD.encode(digest(value))
    });
    replace_values(secret, "stringData", digest);
    // `kubectl apply` keeps a copy of the whole manifest, values included, in this annotation.
    if let Some(applied) = secret.pointer_mut(LAST_APPLIED) {
        *applied = digest(applied).into();
    }
}

fn replace_values(secret: &mut Value, field: &str, replacement: fn(&Value) -> String) {
    match secret.get_mut(field) {
        Some(Value::Object(values)) => {
            for value in values.values_mut() {
                *value = replacement(value).into();
            }
        }
        None | Some(Value::Null) => {}
        // No server sends this, but a malformed manifest may still hold a secret.
        Some(other) => *other = replacement(other).into(),
    }
}
