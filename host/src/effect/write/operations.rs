//! A merge patch as a JSON patch, which tests the lists that it replaces.
//!
//! The server makes such a test and the write in one step. So unlike a resourceVersion, it is not
//! upset by changes elsewhere in the object.

use serde_json::{Value, json};

use crate::cluster::ApiError;
use crate::model::patch::{holds_list, merge};

/// What `changes` would do to `live`. It fails on an object with another UID.
pub fn encode(changes: &Value, live: &Value) -> Vec<u8> {
    let uid = &live["metadata"]["uid"];
    let mut operations = vec![json!({ "op": "test", "path": "/metadata/uid", "value": uid })];
    add_operations(changes, live, "", &mut operations);
    // The server compares strings as they are spelt, so these are escaped in its own way.
    let mut text = Value::from(operations).to_string();
    for c in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    text.into_bytes()
}

fn add_operations(changes: &Value, live: &Value, parent: &str, out: &mut Vec<Value>) {
    for (key, change) in changes.as_object().into_iter().flatten() {
        let path = format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"));
        let present = &live[key];
        if change.is_object() && present.is_object() {
            add_operations(change, present, &path, out);
            continue;
        }
        if change.is_object() || change.is_array() || holds_list(present) {
            out.push(json!({ "op": "test", "path": path, "value": present }));
        }
        if !change.is_null() {
            let mut value = Value::Null;
            merge(&mut value, change);
            out.push(json!({ "op": "add", "path": path, "value": value }));
        } else if !present.is_null() {
            out.push(json!({ "op": "remove", "path": path }));
        }
    }
}

/// Whether the server says that a test has failed. It gives no details then.
pub fn is_failed_test(error: &ApiError) -> bool {
    error.says(422, "the server rejected our request")
}
