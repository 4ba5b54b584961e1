//! Writes to the cluster of `plugin test`.

use std::time::SystemTime;

use super::{Left, Method, Target, Write};
use crate::base::clock::rfc3339;
use crate::base::text;
use crate::effect::Refusal;
use crate::model::mock_cluster::{MockCluster, Refused};
use crate::model::subresource::Request;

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
    let refused = |why| refusal(target, &why);
    match write {
        Write::Apply {
            object,
            recreate,
            may_adopt,
            ..
        } => {
            if *recreate {
                cluster.delete_own(&id, *may_adopt).map_err(refused)?;
            }
            cluster.apply(object.clone(), *may_adopt).map_err(refused)?;
        }
        Write::Create { object } => cluster.create(object.clone()).map_err(refused)?,
        Write::DeleteOwn => cluster.delete_own(&id, false).map_err(refused)?,
        Write::Patch(patch) if exists_with(cluster, patch.uid()) => {
            if let Some(live) = cluster.get(&id) {
                patch.check_lists(target, &patch.seen, live)?;
            }
            let written = match patch.method {
                Method::Merge => cluster.merge_fields(&id, &patch.changes, &patch.hidden_lists),
                Method::Apply => cluster.apply_fields(&id, &patch.changes, false),
                Method::ForcedApply => cluster.apply_fields(&id, &patch.changes, true),
            };
            written.map_err(refused)?;
        }
        Write::Subresource { uid, request } if exists_with(cluster, uid.as_deref()) => {
            cluster.write_subresource(&id, request).map_err(refused)?;
        }
        Write::Delete(deletion) => {
            let live = cluster.watched(&id).ok_or_else(|| target.gone())?;
            deletion.check(target, &live.to_string())?;
            if (deletion.feed(target)).is_some_and(|feed| !feed.selectors.matches(&live)) {
                return Err(target.keeps_changing());
            }
            cluster.delete(&id);
        }
        Write::Finalizer(edit) if exists_with(cluster, edit.uid.as_deref()) => {
            cluster.set_finalizer(&id, &edit.name, edit.is_wanted);
        }
        Write::Finalizer(_)
        | Write::Subresource {
            request: Request::Eviction { .. },
            ..
        } => return Ok(Left::Unchanged),
        Write::Patch(_) | Write::Subresource { .. } => return Err(target.gone()),
    }
    Ok(cluster
        .watched(&id)
        .as_ref()
        .map_or(Left::Nothing, Left::of))
}

fn refusal(target: &Target, why: &Refused) -> Refusal {
    match why {
        Refused::NotOurs => target.not_ours(),
        Refused::Exists => target.exists(),
        Refused::AnotherController(reference) => target.has_another_controller(reference),
        _ => Refusal {
            code: why.code(),
            message: text::message(&why.message(&target.name)),
        },
    }
}
