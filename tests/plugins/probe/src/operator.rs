//! The order `operate`: an operator with a password, a UID, a time and an answer in what it writes.
//! It needs the watches `ConfigMap` and `Secret`, and the http grant `registry`.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::informlet::plugin::types::Failure;
use crate::informlet::plugin::{apply, cache, http, objects};
use crate::{Event, parse, system};

static FIRST_UIDS: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());

/// A `fault` is `redraw`, `stale-uid` or `restless`.
pub fn operate(fault: &str, event: &Event, context: &Value) -> Result<(), Failure> {
    let key = &event.key;
    let owner = parse(&cache::get("ConfigMap", key)?.unwrap());
    let secret = cache::get("Secret", key)?.map(|json| parse(&json));
    let Some(secret) = secret.filter(|_| fault != "redraw" || event.cause != "resync") else {
        return apply::apply(&secret_of(&owner).to_string(), None);
    };

    let mut uid = secret["metadata"]["uid"].clone();
    if fault == "stale-uid" {
        let mut first_uids = FIRST_UIDS.lock().unwrap();
        uid = first_uids.entry(key.clone()).or_insert(uid).clone();
    }
    let own_uid = owner["metadata"]["uid"].as_str().unwrap();
    let request = json!({ "method": "PUT", "path": key }).to_string();
    let answer = http::send("registry", b"", Some(&request))?;
    if answer.status >= 500 {
        let (code, message) = (String::new(), format!("it answers {}", answer.status));
        return Err(Failure { code, message });
    }
    let mut data = json!({
        "secretUid": uid,
        "secretVersion": secret["metadata"]["resourceVersion"],
        "reversedUid": String::from_iter(own_uid.chars().rev()),
        "answer": format!("{} {}", answer.status, String::from_utf8_lossy(&answer.body)),
    });
    if owner["data"]["since"].is_null() || fault == "restless" {
        data["since"] = context["now"].clone();
    }
    objects::patch("ConfigMap", key, &json!({ "data": data }).to_string(), None)
}

fn secret_of(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "ownerReferences": [{
                "apiVersion": "v1", "kind": "ConfigMap", "controller": true,
                "name": metadata["name"], "uid": metadata["uid"],
            }],
        },
        "data": { "password": format!("{:016x}", system::random()) },
    })
}
