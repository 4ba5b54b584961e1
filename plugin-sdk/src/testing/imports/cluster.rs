//! The imports that write to the cluster: `apply` and `objects`.

use informlet_model::mock_cluster::{Id, NotOurs, PIPELINE_LABEL, id_of, is_terminating};
use informlet_model::patch::{self, Fault};
use serde_json::Value;

use super::{parse, refuse, with_grant};
use crate::testing::RecordedEvent;
use crate::testing::host::Host;
use crate::{Grant, Result};

/// Makes the checks that an apply and a delete share, and then calls `write`, except in a replay.
fn write_own(
    object: &str,
    write: impl FnOnce(&mut Host, Value) -> Result<(), NotOurs>,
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
        if host.replaying {
            return Ok(());
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            let of_server = [
                "uid",
                "resourceVersion",
                "managedFields",
                "creationTimestamp",
            ];
            metadata.retain(|key, _| !of_server.contains(&key.as_str()));
        }
        object["metadata"]["labels"][PIPELINE_LABEL] = host.pipeline.name().into();
        let (kind, key) = id_of(&object);
        write(host, object).or_else(|NotOurs| {
            refuse(
                "conflict",
                format!("this pipeline did not create {kind} {key}"),
            )
        })
    })
}

pub fn apply(object: &str) -> Result<()> {
    write_own(object, |host, object| {
        let mut watches = host.watches.iter();
        let is_owned = watches.any(|it| it.owner.is_some() && object["kind"] == it.kind);
        if !(is_owned && host.cluster.is_as_applied(&object)) {
            host.cluster
                .apply(object, host.pipeline.allows(Grant::Adopt))?;
            host.cluster_writes += 1;
        }
        Ok(())
    })
}

pub fn create(object: &str) -> Result<()> {
    let id = id_of(&parse(object));
    if with_grant(Grant::Apply, |host| {
        Ok(!host.replaying && host.cluster.get(&id).is_some())
    })? {
        return refuse("exists", format!("{} {} exists", id.0, id.1));
    }
    apply(object)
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

/// The object that a plugin has named, as the view has it, or as the event that finalizes it does.
fn find(host: &Host, watch: &str, key: &str) -> Result<(Id, Value)> {
    let Some(kind) = host.watch(watch).map(|it| it.kind.clone()) else {
        return refuse("invalid", format!("no watch is named {watch:?}"));
    };
    let event = host
        .event
        .as_ref()
        .filter(|it| it.watch == watch && it.key == key);
    let delivered = event.map(|event| parse(event.change.object()));
    let in_view = match event {
        Some(event) if event.cause == "finalize" => delivered.clone(),
        _ => host.view.get(&(watch.to_owned(), key.to_owned())).cloned(),
    };
    match in_view {
        Some(object) if delivered.is_none_or(|it| is_same_object(&it, &object)) => {
            Ok(((kind, key.to_owned()), object))
        }
        _ => refuse(
            "gone",
            format!("{kind} {key} is not in the pipeline's view"),
        ),
    }
}

fn is_same_object(one: &Value, other: &Value) -> bool {
    one["metadata"]["uid"] == other["metadata"]["uid"]
}

pub fn patch(watch: &str, key: &str, changes: &str, options: Option<&str>) -> Result<()> {
    let is_apply = options.is_some();
    with_grant(Grant::Patch, |host| {
        let (id, in_view) = find(host, watch, key)?;
        let live = host
            .cluster
            .get(&id)
            .filter(|it| is_same_object(it, &in_view));
        let of_kind = host.patch_paths.iter().filter(|(kind, _)| *kind == id.0);
        let mut granted = Vec::from_iter(of_kind.map(|(_, path)| path.clone()));
        if host.patch_paths.is_empty() {
            granted.push(Vec::new());
        }
        let changes = match patch::confine(parse(changes), live.unwrap_or(&in_view), &granted) {
            Ok(changes) => changes,
            Err(Fault::NotAnObject) => return refuse("invalid", "a patch must be a JSON object"),
            Err(Fault::Directive(key)) => return refuse("denied", format!("{key} is a directive")),
            Err(Fault::Reserved(path) | Fault::NotGranted(path)) => {
                return refuse("denied", format!("{} may not be patched", path.join(".")));
            }
        };
        let Some(live) = live else {
            return refuse("gone", format!("{key} has been deleted or replaced"));
        };
        if host.replaying || (!is_apply && patch::changes_nothing(live, &changes)) {
            return Ok(());
        }
        let earlier_changes = host.cluster.changes.len();
        host.cluster.patch(&id, &changes, is_apply);
        host.cluster_writes += usize::from(host.cluster.changes.len() > earlier_changes);
        Ok(())
    })
}

pub fn replace_status(watch: &str, key: &str, status: &str) -> Result<()> {
    let present = with_grant(Grant::Patch, |host| {
        let (id, _) = find(host, watch, key)?;
        Ok(host.cluster.get(&id).map(|it| it["status"].clone()))
    })?;
    let changes = patch::between(&present.unwrap_or_default(), &parse(status));
    patch(
        watch,
        key,
        &serde_json::json!({ "status": changes }).to_string(),
        None,
    )
}

pub fn subresource(_watch: &str, _key: &str, name: &str, _body: &str) -> Result<()> {
    refuse(
        "invalid",
        format!("the harness has no subresource {name:?}"),
    )
}

pub fn delete_watched(watch: &str, key: &str) -> Result<()> {
    with_grant(Grant::Delete, |host| {
        let (id, in_view) = find(host, watch, key)?;
        let live = host.cluster.get(&id);
        if !host.replaying
            && live.is_some_and(|it| is_same_object(it, &in_view) && !is_terminating(it))
        {
            host.cluster.delete(&id);
            host.cluster_writes += 1;
        }
        Ok(())
    })
}

pub fn event(watch: &str, key: &str, event: &str) -> Result<()> {
    let event: RecordedEvent = serde_json::from_str(event)?;
    with_grant(Grant::Events, |host| {
        let ((kind, key), _) = find(host, watch, key)?;
        if !(1..=128).contains(&event.reason.len()) || event.reason.contains(char::is_control) {
            return refuse("invalid", "an Event's reason is one line of 1 to 128 bytes");
        }
        if !host.replaying {
            host.events.push(RecordedEvent { kind, key, ..event });
        }
        Ok(())
    })
}
