//! One object of the scripted server.

use std::sync::Arc;

use serde_json::Value;

use crate::kinds::Kind;

/// An object, serialised once.
pub struct Stored {
    pub key: String,
    pub labels: Value,
    pub uid: Value,
    /// The JSON without `apiVersion` and `kind`, as in a list of a built-in kind.
    pub item: String,
}

impl Stored {
    pub fn new(key: &str, mut object: Value, version: u64) -> Arc<Self> {
        object["metadata"]["resourceVersion"] = version.to_string().into();
        object
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "apiVersion" && key != "kind");
        let metadata = &object["metadata"];
        let (labels, uid) = (metadata["labels"].clone(), metadata["uid"].clone());
        Arc::new(Self {
            key: key.to_owned(),
            labels,
            uid,
            item: object.to_string(),
        })
    }

    /// The JSON with `apiVersion` and `kind`.
    pub fn whole(&self, kind: Kind) -> String {
        format!(
            r#"{{"kind":"{}","apiVersion":"{}",{}"#,
            kind.kind,
            kind.api_version,
            &self.item[1..]
        )
    }
}
