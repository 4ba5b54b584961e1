//! A Secret's `stringData`, which is only another way to write `data`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

/// A server stores a manifest's `stringData` as `data`.
pub fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let string_data = secret
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"));
    let Some(Value::Object(string_data)) = string_data else {
        return Ok(());
    };
    if !secret["data"].is_object() {
        secret["data"] = Value::Object(Map::new());
    }
    for (key, value) in string_data {
        if !value.is_string() && !value.is_null() {
            return Err(format!(
                "`stringData` has a value that is not text, under {key:?}; quote it"
            ));
        }
        let encoded = BASE64_STANDARD.encode(value.as_str().unwrap_or_default());
        secret["data"][key] = encoded.into();
    }
    Ok(())
}
