//! The `objects` import: patches, subresources, deletes and Events, for objects in the pipeline's own view.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::events::Events;
use super::shown::{Outdated, States};
use super::view::watch_index;
use super::write::{self, Deletion, Method, Patch, Target, Write, Writer};
use super::{Call, NoOptions, Refusal, parse_options};
use crate::base::text;
use crate::engine::cache::{Cause, ChangeKind};
use crate::engine::queue::Key;
use crate::grant::objects::{ObjectGrants, check_events, missing_patch};
use crate::grant::{Grantee, Grants, Missing, subresources};
use crate::model::patch::{self, Fault, Path};
use crate::model::subresource::{self, Request};
use crate::model::{FieldPath, Lifecycle, Object};

pub struct Objects {
    grantee: Grantee,
    grants: ObjectGrants,
    writer: Arc<Writer>,
    events: Events,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PatchOptions {
    r#type: PatchType,
    force: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PatchType {
    #[default]
    Merge,
    Apply,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct DeleteOptions {
    must_exist: bool,
}

/// An object of the view that a plugin has named.
struct Found {
    key: Key,
    target: Target,
    /// The newest state that is known.
    object: Arc<Object>,
    in_view: Arc<Object>,
}

impl Found {
    fn tree(&self) -> Value {
        serde_json::from_str(self.object.json()).unwrap_or_default()
    }
}

fn refuse_outdated(call: &mut Call, key: &Key, outdated: Outdated) -> Refusal {
    match outdated {
        Outdated::Read(refusal) => refusal,
        Outdated::Event(refusal) => {
            call.staged.outdated.push(key.clone());
            refusal
        }
    }
}

impl Objects {
    pub(super) fn new(grants: &Grants, writer: Arc<Writer>, events: Events) -> Self {
        Self {
            grantee: grants.grantee.clone(),
            grants: grants.objects.clone(),
            writer,
            events,
        }
    }

    fn denied(&self, missing: &Missing) -> Refusal {
        Refusal::denied(self.grantee.denial(missing))
    }

    /// The view may be ahead of the call's events. If the plugin was shown an object of this key, only
    /// that will do, and not a later one of that name.
    fn find(&self, call: &Call, watch: &str, name: &str) -> Result<Found, Refusal> {
        let view = self.writer.view();
        let watch = watch_index(view, watch)?;
        let resource = &view.watches()[watch].resource;
        let key = Key {
            watch,
            name: name.into(),
        };
        let event = call.events.iter().find(|event| event.key == key);
        let in_view = match event {
            Some(event) if event.cause == Cause::Finalize => Some(event.object.clone()),
            _ => view.get(watch, name),
        };
        let Some(in_view) = in_view else {
            let (kind, name) = (&resource.kind, text::message(name));
            let message = format!("{kind} {name} is not in the pipeline's view");
            return Err(Refusal::gone(message));
        };
        let target = Target::of_key(resource, name)?;
        let shown = [event.map(|it| &it.object), call.first_reads.get(&key)];
        if shown
            .iter()
            .flatten()
            .any(|it| !it.is_same_object(&in_view))
        {
            return Err(target.gone());
        }
        let newest = view.newest(&key).filter(|it| it.is_same_object(&in_view));
        Ok(Found {
            key,
            target,
            object: newest.unwrap_or_else(|| in_view.clone()),
            in_view,
        })
    }

    pub async fn patch(
        &self,
        call: &mut Call,
        watch: &str,
        key: &str,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let PatchOptions { r#type, force } = parse_options(options)?;
        let method = match (r#type, force) {
            (PatchType::Merge, false) => Method::Merge,
            (PatchType::Merge, true) => {
                return Err(Refusal::invalid(
                    "only a patch of the type `apply` takes `force`",
                ));
            }
            (PatchType::Apply, false) => Method::Apply,
            (PatchType::Apply, true) => Method::ForcedApply,
        };
        let changes = write::parse(json, "the patch")?;
        let found = self.find(call, watch, key)?;
        let patch = self.confine(&found, method, |_, _| changes)?;
        self.send(call, &found, patch, json).await
    }

    pub async fn replace_status(
        &self,
        call: &mut Call,
        watch: &str,
        key: &str,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        let status = write::parse(json, "the status")?;
        if !status.is_object() {
            return Err(Refusal::invalid("a status must be a JSON object"));
        }
        let found = self.find(call, watch, key)?;
        let patch = self.confine(&found, Method::Merge, |seen, granted| {
            patch::replacing_status(seen, status, granted)
        })?;
        self.send(call, &found, patch, json).await
    }

    /// Checks a patch against the grant. `changes` makes it from the object and the granted paths.
    fn confine(
        &self,
        found: &Found,
        method: Method,
        changes: impl FnOnce(&Value, &[Path]) -> Value,
    ) -> Result<Patch, Refusal> {
        let (target, seen) = (&found.target, found.tree());
        let namespace = target.namespace.as_deref();
        let granted = self.grants.paths(&target.resource, namespace);
        let mut changes = changes(&seen, &granted);
        if method == Method::Merge {
            patch::ignore_idle_removals(&mut changes, &seen, &granted);
        }
        let changes = patch::confine(changes, &seen, &granted);
        let changes = changes.map_err(|fault| self.refuse_patch(fault, target))?;
        if granted.is_empty() {
            // Even an empty apply is a write, since it removes what earlier ones set.
            let any_path = vec!["PATH".to_owned()];
            return Err(self.refuse_patch(Fault::NotGranted(any_path), target));
        }
        Ok(Patch::new(changes, method, seen, granted))
    }

    /// Unless it would change nothing, or undo a change that the plugin has not been shown.
    async fn send(
        &self,
        call: &mut Call,
        found: &Found,
        mut patch: Patch,
        json: &str,
    ) -> Result<(), Refusal> {
        let (view, Found { key, target, .. }) = (self.writer.view(), found);
        // An apply also removes what only the one before it set.
        let digest = patch.is_apply().then(|| xxh3_128(json.as_bytes()));
        let removes_nothing = digest.is_none() || view.last_applied(key) == digest;
        if call.is_replay || removes_nothing && patch::changes_nothing(&patch.seen, &patch.changes)
        {
            return Ok(());
        }
        let event = call.events.iter().find(|event| event.key == *key);
        let states = States {
            fields: &view.watches()[key.watch].fields,
            of_event: event.map(|event| &*event.object),
            read: call.first_reads.get(key).map(|read| &**read),
            in_view: &found.in_view,
            newest: &found.object,
        };
        patch.hidden_lists = states.hidden_lists(&patch);
        let checked = states.check(target, &patch);
        checked.map_err(|outdated| refuse_outdated(call, key, outdated))?;
        let changes = patch.changes.clone();
        let write = Write::Patch(patch);
        let result = self.writer.perform(call, target, write, json.len()).await;
        if result.is_ok() {
            call.patches.push((key.clone(), changes));
        }
        if digest.is_some() {
            view.note_applied(key, digest.filter(|_| result.is_ok()));
        }
        result
    }

    pub async fn subresource(
        &self,
        call: &mut Call,
        watch: &str,
        key: &str,
        name: &str,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        let request = Request::parse(name, write::parse(json, "the body")?);
        let request = request.map_err(Refusal::invalid)?;
        let found = self.find(call, watch, key)?;
        let (resource, namespace) = (&found.target.resource, found.target.namespace.as_deref());
        if !subresource::fits(name, &resource.api_version, &resource.kind) {
            let message = format!("{} has no subresource `{name}`", text::one(&resource.kind));
            return Err(Refusal::invalid(message));
        }
        let granted = subresources::check(&self.grants.subresources, name, resource, namespace);
        granted.map_err(|missing| self.denied(&missing))?;
        if request.is_met_by(&found.tree()) {
            return Ok(());
        }
        let uid = Lifecycle::of(&found.object).uid;
        let write = Write::Subresource { uid, request };
        self.writer
            .perform(call, &found.target, write, json.len())
            .await
    }

    fn refuse_patch(&self, fault: Fault, target: &Target) -> Refusal {
        match fault {
            Fault::NotAnObject => Refusal::invalid("a patch must be a JSON object"),
            Fault::Directive(key) => Refusal::denied(format!(
                "a patch may not hold the directive {}",
                text::message(&key)
            )),
            Fault::Reserved(keys) => {
                let path = text::message(&FieldPath { keys }.to_string());
                Refusal::denied(format!("no patch may set or remove {path}"))
            }
            Fault::NotGranted(keys) => {
                let namespace = target.namespace.as_deref();
                self.denied(&missing_patch(&target.resource, namespace, keys))
            }
        }
    }

    pub async fn delete(
        &self,
        call: &mut Call,
        watch: &str,
        key: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let DeleteOptions { must_exist } = parse_options(options)?;
        let found = self.find(call, watch, key)?;
        let (resource, namespace) = (&found.target.resource, found.target.namespace.as_deref());
        let granted = self.grants.check_delete(resource, namespace);
        granted.map_err(|missing| self.denied(&missing))?;
        match self.delete_as_shown(call, &found).await {
            Err(refusal) if !must_exist && refusal == found.target.gone() => Ok(()),
            result => result,
        }
    }

    /// Unless it has changed since the plugin was shown it. One that is deleted already is `gone`.
    async fn delete_as_shown(&self, call: &mut Call, found: &Found) -> Result<(), Refusal> {
        let (view, Found { key, target, .. }) = (self.writer.view(), found);
        if Lifecycle::of(&found.object).is_terminating() {
            return Err(target.gone());
        }
        if call.is_replay {
            return Ok(());
        }
        if !view.has_passed_filters(key) {
            return Err(target.keeps_changing());
        }
        let watch = &view.watches()[key.watch];
        // A `deleted` never gives way to a newer state, and the object has come back since.
        let mut events = call.events.iter();
        let event = events.find(|it| it.key == *key && it.kind != ChangeKind::Deleted);
        let states = States {
            fields: &watch.fields,
            of_event: event.map(|event| &*event.object),
            read: call.first_reads.get(key).map(|read| &**read),
            in_view: &found.in_view,
            newest: &found.object,
        };
        let patches = call.patches.iter().filter(|(patched, _)| patched == key);
        let patches = Vec::from_iter(patches.map(|it| &it.1));
        // The answer to a patch may hold someone else's change, which no filter has judged yet.
        let judged = view.last_seen(key);
        let for_filters = States {
            fields: &watch.cached_fields,
            of_event: None,
            read: judged.as_deref(),
            ..states
        };
        let checked = (states.check_unchanged(target, &patches))
            .and_then(|()| for_filters.check_unchanged(target, &patches));
        checked.map_err(|outdated| refuse_outdated(call, key, outdated))?;
        let deletion = Deletion {
            watch: watch.clone(),
            seen: found.object.clone(),
        };
        let write = Write::Delete(Box::new(deletion));
        self.writer.perform(call, target, write, 0).await
    }

    pub async fn event(
        &self,
        call: &mut Call,
        watch: &str,
        key: &str,
        json: &str,
    ) -> Result<(), Refusal> {
        check_events(self.grants.events).map_err(|missing| self.denied(&missing))?;
        let Found { target, object, .. } = self.find(call, watch, key)?;
        let uid = Lifecycle::of(&object).uid;
        self.events.record(call, &target, uid, json).await
    }
}
