//! The import `objects`: writes to the objects in the pipeline's view.

use informlet_model::mock_cluster::{Id, is_terminating};
use informlet_model::patch::{self, Fault, at, holds_list, replaced_lists};
use informlet_model::subresource::{self, Request};
use serde_json::Value;

use super::{answer, parse, refuse, with_grant};
use crate::event::Change;
use crate::testing::RecordedEvent;
use crate::testing::host::Host;
use crate::testing::projection::differs;
use crate::testing::watching::shown;
use crate::{Grant, Result};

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

/// The object as the plugin would be shown it now, if it is still in the cluster.
fn shown_now(host: &Host, watch: &str, id: &Id) -> Option<Value> {
    Some(shown(
        host.watch(watch)?,
        host.cluster.get(id)?,
        &host.pipeline,
    ))
}

fn granted_paths(host: &Host, kind: &str) -> Vec<Vec<String>> {
    if host.patch_paths.is_empty() {
        return vec![Vec::new()];
    }
    let of_kind = host.patch_paths.iter().filter(|(other, _)| other == kind);
    of_kind.map(|(_, path)| path.clone()).collect()
}

fn confine(changes: Value, object: &Value, granted: &[Vec<String>]) -> Result<Value> {
    patch::confine(changes, object, granted).or_else(|fault| match fault {
        Fault::NotAnObject => refuse("invalid", "a patch must be a JSON object"),
        Fault::Directive(key) => refuse("denied", format!("{key} is a directive")),
        Fault::Reserved(path) | Fault::NotGranted(path) => {
            refuse("denied", format!("{} may not be patched", path.join(".")))
        }
    })
}

pub fn patch(watch: &str, key: &str, changes: &str, options: Option<&str>) -> Result<()> {
    let options = parse(options.unwrap_or("{}"));
    with_grant(Grant::Patch, |host| {
        let (id, in_view) = find(host, watch, key)?;
        let live = host
            .cluster
            .get(&id)
            .filter(|it| is_same_object(it, &in_view));
        let (seen, granted) = (live.unwrap_or(&in_view), granted_paths(host, &id.0));
        let (mut changes, is_apply) = (parse(changes), options["type"] == "apply");
        if !is_apply {
            patch::ignore_idle_removals(&mut changes, seen, &granted);
        }
        let changes = confine(changes, seen, &granted)?;
        let Some(live) = live else {
            return refuse("gone", format!("{key} has been deleted or replaced"));
        };
        if host.replaying || (!is_apply && patch::changes_nothing(live, &changes)) {
            return Ok(());
        }

        let before = shown_now(host, watch, &id).unwrap_or_default();
        let mut lists = replaced_lists(&changes, live);
        lists.retain(|path| holds_list(at(live, path)) || holds_list(at(&in_view, path)));
        lists.retain(|path| at(live, path) != at(&changes, path));
        if let Some(path) = lists.iter().find(|it| at(&in_view, it) != at(&before, it)) {
            return refuse(
                "unavailable",
                format!("{} of {key} has changed meanwhile", path.join(".")),
            );
        }
        let earlier_changes = host.cluster.changes.len();
        let written = if is_apply {
            host.cluster
                .apply_fields(&id, &changes, options["force"] == true)
        } else {
            lists.retain(|path| at(live, path) != at(&before, path));
            host.cluster.merge_fields(&id, &changes, &lists)
        };
        host.cluster_writes += usize::from(host.cluster.changes.len() > earlier_changes);
        note_own_status(host, watch, &id, &before);
        answer(&id, written)
    })
}

/// After a write to the object `id`, which was shown as `before`.
fn note_own_status(host: &mut Host, watch: &str, id: &Id, before: &Value) {
    let event = host.event.as_ref();
    if event.is_some_and(|it| it.watch == watch && it.key == id.1)
        && let Some(mut after) = shown_now(host, watch, id)
        && after["status"] != before["status"]
    {
        let watch_key = (watch.to_owned(), id.1.clone());
        host.own_statuses.insert(watch_key, after["status"].take());
    }
}

pub fn replace_status(watch: &str, key: &str, status: &str) -> Result<()> {
    let status = parse(status);
    if !status.is_object() {
        return refuse("invalid", "a status must be a JSON object");
    }
    let changes = with_grant(Grant::Patch, |host| {
        let (id, in_view) = find(host, watch, key)?;
        let object = host.cluster.get(&id).unwrap_or(&in_view);
        Ok(patch::replacing_status(
            object,
            status,
            &granted_paths(host, &id.0),
        ))
    })?;
    patch(watch, key, &changes.to_string(), None)
}

pub fn subresource(watch: &str, key: &str, name: &str, body: &str) -> Result<()> {
    let request = Request::parse(name, parse(body)).or_else(|why| refuse("invalid", why))?;
    with_grant(Grant::Subresources, |host| {
        let (id, in_view) = find(host, watch, key)?;
        let api_version = host.watch(watch).map_or("", |it| &it.api_version);
        if !subresource::fits(name, api_version, &id.0) {
            return refuse("invalid", format!("a {} has no subresource `{name}`", id.0));
        }
        match host
            .cluster
            .get(&id)
            .filter(|it| is_same_object(it, &in_view))
        {
            None if name == "eviction" => Ok(()),
            None => refuse("gone", format!("{key} has been deleted or replaced")),
            Some(live) if host.replaying || request.is_met_by(live) => Ok(()),
            Some(_) => {
                host.cluster_writes += 1;
                answer(&id, host.cluster.write_subresource(&id, &request))
            }
        }
    })
}

pub fn delete_watched(watch: &str, key: &str, options: Option<&str>) -> Result<()> {
    let must_exist = parse(options.unwrap_or("{}"))["mustExist"] == true;
    with_grant(Grant::Delete, |host| {
        let (id, in_view) = find(host, watch, key)?;
        let live = host.cluster.get(&id);
        if !live.is_some_and(|it| is_same_object(it, &in_view) && !is_terminating(it)) {
            return match must_exist {
                true => refuse("gone", format!("{key} has been deleted or replaced")),
                false => Ok(()),
            };
        }
        if host.replaying {
            return Ok(());
        }
        // During a call only the plugin itself changes the cluster, so just its event can be out of date.
        let event = host.event.as_ref();
        if event.is_some_and(|it| {
            (it.watch == watch && it.key == key)
                && !matches!(it.change, Change::Deleted { .. })
                && differs(&parse(it.change.object()), &in_view)
        }) {
            host.is_event_outdated = true;
            return refuse("unavailable", format!("{key} has changed meanwhile"));
        }
        host.cluster.delete(&id);
        host.cluster_writes += 1;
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
