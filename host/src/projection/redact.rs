//! Swaps the values of a Secret for digests.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::Value;

use crate::text;

const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

/// New for each run, so that a digest shows a change but cannot be used to test a guess.
static KEY: LazyLock<Option<hmac::Key>> =
    LazyLock::new(|| hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new()).ok());

fn digest(value: &Value) -> String {
    let tag = KEY
        .as_ref()
        .map(|key| hmac::sign(key, value.to_string().as_bytes()));
    format!(
        "redacted:{}",
        tag.map(|tag| text::hex(&tag.as_ref()[..16]))
            .unwrap_or_default()
    )
}

/// Keys stay, and `data` stays base64, so a plugin decodes a redacted Secret like any other.
pub fn redact(secret: &mut Value) {
    for (field, is_base64) in [("data", true), ("stringData", false)] {
        let swap = |value: &mut Value| {
            let digest = digest(value);
            *value = if is_base64 {
                BASE64_STANDARD.encode(digest)
            } else {
                digest
            }
            .into();
        };
        match secret.get_mut(field) {
            Some(Value::Object(values)) => values.values_mut().for_each(swap),
            None | Some(Value::Null) => {}
            Some(odd) => swap(odd),
        }
    }
    if let Some(applied) = secret.pointer_mut(LAST_APPLIED) {
        *applied = digest(applied).into();
    }
}
