//! Writes to the cluster of `plugin test`.

use std::time::SystemTime;

use super::{Left, Target, Write};
use crate::base::clock::rfc3339;
use crate::effect::Refusal;
use crate::model::mock_cluster::{MockCluster, NotOurs};

pub(super) fn perform(
    cluster: &mut MockCluster,
    target: &Target,
    write: &Write,
    now: SystemTime,
) -> Result<Left, Refusal> {
    cluster.now = rfc3339(now, 0);
    let id = (target.resource.kind.clone(), target.key.clone());
    let exists_with = |cluster: &MockCluster, uid: Option<&str>| {
        let object = cluster.get(&id);
        object.is_some_and(|object| object["metadata"]["uid"].as_str() == uid)
    };
    let not_ours = |NotOurs| target.not_ours();
    match write {
        Write::Apply {
            object,
            recreate,
            may_adopt,
            ..
        } => {
            if *recreate {
                cluster.delete_own(&id, *may_adopt).map_err(not_ours)?;
            }
            cluster
                .apply(object.clone(), *may_adopt)
                .map_err(not_ours)?;
        }
        Write::Create { .. } if cluster.get(&id).is_some() => return Err(target.exists()),
        Write::Create { object } => cluster.apply(object.clone(), false).map_err(not_ours)?,
        Write::Subresource { uid, request } if exists_with(cluster, uid.as_deref()) => {
            match cluster.get(&id).and_then(|object| request.as_patch(object)) {
                Some(changes) => cluster.patch(&id, &changes, false),
                None => cluster.delete(&id),
            }
        }
        Write::Subresource { .. } => return Err(target.gone()),
        Write::DeleteOwn => cluster.delete_own(&id, false).map_err(not_ours)?,
        Write::Patch(patch) if exists_with(cluster, patch.uid()) => {
            cluster.patch(&id, &patch.changes, patch.is_apply());
        }
        Write::Patch(_) => return Err(target.gone()),
        Write::Delete { uid } if exists_with(cluster, uid.as_deref()) => cluster.delete(&id),
        Write::Finalizer(edit) if exists_with(cluster, edit.uid.as_deref()) => {
            cluster.set_finalizer(&id, &edit.name, edit.is_wanted);
        }
        Write::Delete { .. } | Write::Finalizer(_) => return Ok(Left::Unchanged),
    }
    Ok(cluster
        .watched(&id)
        .as_ref()
        .map_or(Left::Nothing, Left::of))
}
