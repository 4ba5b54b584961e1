//! Putting back a list of the pipeline's own object, where no apply can.
//!
//! An apply merges a list by its items' keys. If someone changes a key, such as a Service's port, their item
//! stays beside ours. Where the two cannot both be there, the server refuses every apply.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::server::{Body, Server};
use super::{Target, tree};
use crate::cluster::ApiError;
use crate::model::patch::merge;

/// A merge patch with each list of `object` in which `error` finds a fault. It is null if there is none.
fn faulty_lists(object: &Value, error: &ApiError) -> Value {
    let mut changes = Value::Null;
    for cause in error.causes() {
        let Some((path, _)) = cause.field.split_once('[') else {
            continue;
        };
        let list = path.split('.').fold(object, |it, key| &it[key]);
        // Finalizers and owners are never ours alone.
        if list.is_array() && !path.starts_with("metadata") {
            let nested = |inner: Value, key: &str| json!({ key: inner });
            merge(&mut changes, &path.rsplit('.').fold(list.clone(), nested));
        }
    }
    changes
}

impl Server {
    /// Replaces the lists for which the server has refused an apply of `object`, and returns the result.
    /// `None` if that is no help, as when the fault is in `object` itself.
    pub(super) async fn put_back_lists(
        &self,
        target: &Target,
        object: &Value,
        uid: &Value,
        error: &ApiError,
    ) -> Option<Box<RawValue>> {
        let mut changes = faulty_lists(object, error);
        if changes.is_null() {
            return None;
        }
        changes["metadata"]["uid"] = uid.clone();
        let manager = self.manager_of("lists");
        let patched = self.patch(target, None, self.params(&manager), Body::Merge(&changes));
        let patched = patched.await.ok()?;
        if !self.is_dry_run {
            self.forget_manager(target, &tree(&patched), &manager).await;
        }
        Some(patched)
    }

    /// While it holds the items, an apply could not remove them. If this fails, that is all the harm.
    async fn forget_manager(&self, target: &Target, live: &Value, manager: &str) {
        let mut records = live["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        let Some(index) = records.position(|record| record["manager"] == manager) else {
            return;
        };
        let path = format!("/metadata/managedFields/{index}");
        let operations = json!([
            { "op": "test", "path": format!("{path}/manager"), "value": manager },
            { "op": "remove", "path": path },
        ]);
        let body = Body::Operations(operations.to_string().into_bytes());
        let _ = self.patch(target, None, self.params(manager), body).await;
    }
}
