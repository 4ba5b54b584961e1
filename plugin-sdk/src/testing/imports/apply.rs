//! The import `apply`: writes to the objects that the pipeline makes.

use informlet_model::mock_cluster::{PIPELINE_LABEL, Refused, id_of};
use serde_json::Value;

use super::{answer, parse, refuse, with_grant};
use crate::testing::host::Host;
use crate::{Grant, Result};

/// The harness has no discovery. These are the kinds in no namespace that a plugin is likely to make.
const CLUSTER_SCOPED: [&str; 10] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];
const SET_BY_SERVER: [&str; 4] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "creationTimestamp",
];

/// Makes the checks that all these writes share, and then calls `write`, except in a replay.
fn write_own(
    object: &str,
    write: impl FnOnce(&mut Host, Value) -> Result<(), Refused>,
) -> Result<()> {
    let mut object = parse(object);
    with_grant(Grant::Apply, |host| {
        let is_identified = object["apiVersion"].is_string()
            && object["kind"].is_string()
            && object["metadata"]["name"].is_string();
        if !is_identified {
            let message = "an object needs `apiVersion`, `kind` and `metadata.name`";
            return refuse("invalid", message);
        }
        check_owners(host, &object)?;
        if host.replaying {
            return Ok(());
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| !SET_BY_SERVER.contains(&key.as_str()));
        }
        object["metadata"]["labels"][PIPELINE_LABEL] = host.pipeline.name().into();
        answer(&id_of(&object), write(host, object))
    })
}

/// Kubernetes honours an owner that is in a namespace only for an object in the same one.
fn check_owners(host: &Host, object: &Value) -> Result<()> {
    let owners = object["metadata"]["ownerReferences"].as_array();
    let is_cluster_scoped = CLUSTER_SCOPED.iter().any(|kind| object["kind"] == *kind);
    for reference in owners.into_iter().flatten() {
        let of_kind = host
            .cluster
            .ids()
            .filter(|(kind, _)| reference["kind"] == *kind);
        let mut candidates = of_kind.filter_map(|id| host.cluster.get(id));
        if let Some(owner) = candidates.find(|it| it["metadata"]["uid"] == reference["uid"])
            && let Some(namespace) = owner["metadata"]["namespace"].as_str()
            && (is_cluster_scoped || object["metadata"]["namespace"] != namespace)
        {
            let (kind, key) = id_of(owner);
            return refuse(
                "invalid",
                format!("{kind} {key} can own only objects in its namespace"),
            );
        }
    }
    Ok(())
}

pub fn apply(object: &str) -> Result<()> {
    write_own(object, |host, object| {
        let mut watches = host.watches.iter();
        let is_owned =
            watches.any(|it| (it.owner.is_some() || it.applied) && object["kind"] == it.kind);
        if !(is_owned && host.cluster.is_as_applied(&object)) {
            host.cluster
                .apply(object, host.pipeline.allows(Grant::Adopt))?;
            host.cluster_writes += 1;
        }
        Ok(())
    })
}

pub fn create(object: &str) -> Result<()> {
    // A replay makes nothing, so the plugin is never told that it has.
    let mut made = Err(Refused::Exists);
    write_own(object, |host, object| {
        made = host.cluster.create(object);
        host.cluster_writes += usize::from(made.is_ok());
        Ok(())
    })?;
    answer(&id_of(&parse(object)), made)
}

pub fn recreate(object: &str) -> Result<()> {
    write_own(object, |host, object| {
        let may_adopt = host.pipeline.allows(Grant::Adopt);
        host.cluster.delete_own(&id_of(&object), may_adopt)?;
        host.cluster_writes += 2;
        host.cluster.apply(object, may_adopt)
    })
}

pub fn delete(object: &str) -> Result<()> {
    write_own(object, |host, object| {
        host.cluster.delete_own(&id_of(&object), false)?;
        host.cluster_writes += 1;
        Ok(())
    })
}
