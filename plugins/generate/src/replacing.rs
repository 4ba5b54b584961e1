//! Deleting a child and making it again, for a change that Kubernetes allows in no other way.
//!
//! That is done only for kinds of which it is known that they hold nothing but what is applied. A
//! PersistentVolumeClaim, a StatefulSet or a custom kind may stand for data, so its error is passed on.

use informlet_sdk::prelude::*;

use crate::child;
use crate::entry::Wanted;

/// For an object that exists. The host keeps it if the server would refuse its replacement too.
pub fn apply_or_replace(cx: &mut Context, wanted: &Wanted) -> Result<()> {
    let error = match cx.apply(&wanted.manifest) {
        Err(error) if error.code() == Some("rejected") => error,
        applied => return applied,
    };
    let is_about = |field: &str| error.to_string().contains(field);
    let may_replace = match (wanted.id.group.as_str(), wanted.id.kind.as_str()) {
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding")
        | ("", "ResourceQuota")
        | ("batch", "Job")
        | ("networking.k8s.io", "IngressClass")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("storage.k8s.io", "StorageClass") => true,
        // These serve traffic, and an update can also fail for a field that someone else has added.
        ("apps", "Deployment" | "DaemonSet") => is_about("spec.selector"),
        ("", "Service") => is_about("spec.clusterIP"),
        ("", "ConfigMap" | "Secret") => !has_keys_of_others(cx, wanted)?,
        _ => false,
    };
    if may_replace {
        cx.recreate(&wanted.manifest)
    } else {
        Err(error)
    }
}

/// Whether a ConfigMap or Secret has a key that the pipeline neither gives now nor gave before.
fn has_keys_of_others(cx: &Context, wanted: &Wanted) -> Result<bool> {
    const SECTIONS: [&str; 3] = ["data", "binaryData", "stringData"];
    let live: Value = cx.get(wanted.watch, &wanted.id.key)?.unwrap_or_default();
    let manager = child::manager(cx.pipeline());
    let mut records = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let record = records.find(|it| it["manager"] == manager);
    let applied = record.map_or(&Value::Null, |it| &it["fieldsV1"]);

    let is_ours = |key: &String| {
        SECTIONS.iter().any(|section| {
            wanted.manifest[section].get(key).is_some()
                || applied[format!("f:{section}")]
                    .get(format!("f:{key}"))
                    .is_some()
        })
    };
    let sections = SECTIONS.iter().filter_map(|it| live[it].as_object());
    Ok(!sections.flat_map(|it| it.keys()).all(is_ours))
}
