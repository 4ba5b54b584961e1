//! Refusing an apply that would replace the siblings of a granted path too.

use serde_json::{Value, json};

use super::conditional::Delivery;
use super::server::{Body, Failed};
use super::tree;
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::FieldPath;

/// Whether `path` lies in a map that a schema may declare atomic, so that an apply replaces it whole.
fn may_have_atomic_parent(path: &[String]) -> bool {
    path.len() > 1 && path[0] != "metadata"
}

/// The parent of `path` that an apply has taken whole, going by the `fieldsV1` that it left.
fn atomic_parent<'a>(path: &'a [String], mut fields: &Value) -> Option<&'a [String]> {
    for depth in 1..path.len() {
        fields = fields.get(format!("f:{}", path[depth - 1]))?;
        if *fields == json!({}) {
            return Some(&path[..depth]);
        }
    }
    None
}

/// Only the server's schema knows how far an apply reaches, so it is asked for a dry run.
pub(super) async fn check(delivery: &Delivery<'_>) -> Result<(), Failed> {
    let Delivery {
        server,
        target,
        patch,
        subresource,
    } = *delivery;
    if !patch.is_apply() || !patch.granted.iter().any(|it| may_have_atomic_parent(it)) {
        return Ok(());
    }
    let (manager, object) = (delivery.manager(), delivery.body(&Value::Null));
    let params = server.params(&manager).dry_run();
    let tried = server.patch(target, subresource, params, Body::ForcedApply(&object));
    let tried = tree(&tried.await.map_err(|error| delivery.failed(&error))?);
    let entries = tried["metadata"]["managedFields"].as_array().into_iter();
    let is_ours = |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply";
    let is_granted = |path: &[String]| patch.granted.iter().any(|it| path.starts_with(it));
    for entry in entries.flatten().filter(is_ours) {
        let paths = patch.granted.iter();
        let mut parents = paths.filter_map(|path| atomic_parent(path, &entry["fieldsV1"]));
        if let Some(parent) = parents.find(|parent| !is_granted(parent)) {
            let keys = parent.to_vec();
            let message = format!(
                "an apply would replace all of {} in {}, and only a part is granted; use a merge patch",
                FieldPath { keys },
                target.name
            );
            return Err((Refusal::denied(message), Answer::Served));
        }
    }
    Ok(())
}
