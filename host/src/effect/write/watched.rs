//! Patching, on the API server, an object that the pipeline watches.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kube::api::{self, ListParams};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::server::{Failed, Server};
use super::{Left, Patch, Target, body, tree};
use crate::base::text;
use crate::cluster::{ApiError, has_status_subresource};
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::patch::{Fault, changes_nothing, confine};
use crate::model::{FieldPath, Resource, builtin};

/// For how long the server's word on a kind's subresource is taken. A custom kind may change.
const SUBRESOURCE_TIME: Duration = Duration::from_secs(60);
/// How often a patch that names a resourceVersion is sent while others keep changing the object.
const TRIES: usize = 4;

/// What goes to one URL of a patch: the object's, or that of its status.
struct Part {
    subresource: Option<&'static str>,
    body: Value,
}

impl Part {
    fn new(
        target: &Target,
        patch: &Patch,
        subresource: Option<&'static str>,
        mut body: Value,
    ) -> Result<Self, Failed> {
        match patch.uid() {
            Some(uid) => body["metadata"]["uid"] = uid.into(),
            // An apply without one could create the object.
            None if patch.is_apply => {
                let name = &target.name;
                let message = format!("{name} has no UID in the input, which an apply needs");
                return Err((Refusal::invalid(message), Answer::Served));
            }
            None => {}
        }
        if patch.is_apply {
            body["apiVersion"] = target.resource.api_version.as_str().into();
            body["kind"] = target.resource.kind.as_str().into();
            body["metadata"]["name"] = target.bare_name().into();
        }
        Ok(Self { subresource, body })
    }
}

/// Fails if the patch would do more to `live` than to the state that it was checked against.
fn check_live(target: &Target, patch: &Patch, live: &Value) -> Result<(), Failed> {
    if let Err(Fault::NotGranted(keys)) = confine(patch.changes.clone(), live, &patch.granted) {
        let (path, name) = (text::message(&FieldPath { keys }.to_string()), &target.name);
        let message =
            format!("the patch would replace all of {path} in {name}, and only a part is granted");
        return Err((Refusal::denied(message), Answer::Served));
    }
    let checked = patch.check_lists(target, live);
    checked.map_err(|refusal| (refusal, Answer::Served))
}

/// Whether the patch passes through a parent that it may not replace, and that could be a list or a
/// scalar. The server knows the types of `metadata` and of built-in kinds, and refuses a map there.
fn depends_on_shape(target: &Target, patch: &Patch) -> bool {
    let mut tops = patch
        .changes
        .as_object()
        .into_iter()
        .flat_map(|it| it.keys());
    let is_granted_whole = |top: &String| {
        patch
            .granted
            .iter()
            .any(|path| std::slice::from_ref(top).starts_with(path))
    };
    !builtin::has_group(&target.resource.api_version)
        && tops.any(|top| top != "metadata" && !is_granted_whole(top))
}

fn forget_observed_generations(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.remove("observedGeneration");
            members.values_mut().for_each(forget_observed_generations);
        }
        Value::Array(items) => items.iter_mut().for_each(forget_observed_generations),
        _ => {}
    }
}

/// Whether the patch would change nothing but an `observedGeneration` in the status. With no
/// subresource, writing that raises the generation, and the plugin would write again for ever.
fn only_follows_generation(patch: &Patch) -> bool {
    let (mut seen, mut changes) = (patch.seen.clone(), patch.changes.clone());
    forget_observed_generations(&mut seen["status"]);
    forget_observed_generations(&mut changes["status"]);
    changes != patch.changes && changes_nothing(&seen, &changes)
}

/// Whether the server says that the object with the patch's UID no longer exists.
fn is_gone(error: &ApiError) -> bool {
    let ApiError::Status { code, message, .. } = error else {
        return false;
    };
    match code {
        404 => true,
        409 => message.to_lowercase().contains("uid"),
        422 => message.contains("metadata.uid: Invalid value"),
        _ => false,
    }
}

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

impl Server {
    /// It differs from that of `apply`, so that a patch never passes for having created an object.
    ///
    /// An apply removes what its manager applied before. So each set of granted paths has a manager of
    /// its own, which cannot remove what was applied under a wider grant.
    fn patch_manager(&self, patch: &Patch) -> String {
        let manager = format!("informlet-{}/patch", self.pipeline);
        if !patch.is_apply {
            return manager;
        }
        let paths = json!(BTreeSet::from_iter(&patch.granted)).to_string();
        format!("{manager}-{:016x}", xxh3_64(paths.as_bytes()))
    }

    pub(super) async fn patch(&self, target: &Target, patch: &Patch) -> Result<Left, Failed> {
        let mut rest = patch.changes.clone();
        let mut status = None;
        if rest.get("status").is_some() {
            let has_subresource = self.has_status_subresource(&target.resource).await;
            if has_subresource.map_err(|error| self.failed("patch", target, &error))? {
                status = rest.as_object_mut().and_then(|it| it.remove("status"));
            } else if only_follows_generation(patch) {
                self.warn_of_missing_subresource(target);
                return Ok(Left::Unchanged);
            }
        }
        let Some(status) = status else {
            return self
                .patch_object(target, patch, rest)
                .await
                .map(Left::Object);
        };
        let mut version = patch.seen["metadata"]["resourceVersion"].clone();
        if rest != json!({}) {
            let mut patched = tree(&self.patch_object(target, patch, rest).await?);
            check_live(target, patch, &patched)?;
            version = patched["metadata"]["resourceVersion"].take();
        }
        let patched = self.patch_status(target, patch, status, version).await;
        patched.map(Left::Object)
    }

    fn warn_of_missing_subresource(&self, target: &Target) {
        self.subresource_warning.call_once(|| {
            warn!(
                pipeline = self.pipeline,
                kind = target.resource.kind,
                "the kind has no status subresource, so `observedGeneration` cannot be kept current; \
                 add `subresources: {{ status: {{}} }}` to its CustomResourceDefinition"
            );
        });
    }

    async fn patch_object(
        &self,
        target: &Target,
        patch: &Patch,
        changes: Value,
    ) -> Result<Box<RawValue>, Failed> {
        let part = Part::new(target, patch, None, changes)?;
        self.check_reach(target, patch, &part).await?;
        if depends_on_shape(target, patch) {
            let version = patch.seen["metadata"]["resourceVersion"].clone();
            return self.send_checked(target, patch, part, version).await;
        }
        let patched = self.send_part(target, patch, &part, self.is_dry_run).await;
        patched.map_err(|error| self.patch_failed(target, &error))
    }

    /// The subresource of a custom kind ignores the UID in a patch. So this one names a
    /// resourceVersion that the object with that UID has had.
    async fn patch_status(
        &self,
        target: &Target,
        patch: &Patch,
        status: Value,
        version: Value,
    ) -> Result<Box<RawValue>, Failed> {
        let part = Part::new(target, patch, Some("status"), json!({ "status": status }))?;
        self.check_reach(target, patch, &part).await?;
        self.send_checked(target, patch, part, version).await
    }

    /// Sends `part` only to a state that has been checked: that of `version`, or else one that is read.
    async fn send_checked(
        &self,
        target: &Target,
        patch: &Patch,
        mut part: Part,
        mut version: Value,
    ) -> Result<Box<RawValue>, Failed> {
        for _ in 0..TRIES {
            if version.is_null() {
                let mut live = self.read(target, patch).await?;
                check_live(target, patch, &live)?;
                version = live["metadata"]["resourceVersion"].take();
            }
            part.body["metadata"]["resourceVersion"] = version.take();
            match self.send_part(target, patch, &part, self.is_dry_run).await {
                Err(error) if error.code() == Some(409) => {}
                patched => return patched.map_err(|error| self.patch_failed(target, &error)),
            }
        }
        let message = format!("{} has changed meanwhile", target.name);
        Err((Refusal::unavailable(message), Answer::Served))
    }

    /// The patch's object as it is now. It is listed by name, which the role of its watch allows.
    async fn read(&self, target: &Target, patch: &Patch) -> Result<Value, Failed> {
        let selector = format!("metadata.name={}", target.bare_name());
        let listed = async {
            let params = ListParams::default().fields(&selector);
            self.cluster.request(target.objects().list(&params)?).await
        };
        let listed: Value = listed
            .await
            .map_err(|error| self.failed("read", target, &error))?;
        let live = &listed["items"][0];
        if live.is_null()
            || patch
                .uid()
                .is_some_and(|uid| live["metadata"]["uid"] != uid)
        {
            return Err((target.gone(), Answer::Served));
        }
        Ok(live.clone())
    }

    fn patch_failed(&self, target: &Target, error: &ApiError) -> Failed {
        if is_gone(error) {
            return (target.gone(), Answer::Served);
        }
        self.failed("patch", target, error)
    }

    async fn has_status_subresource(&self, resource: &Resource) -> Result<bool, ApiError> {
        let mut known = self.has_status.lock().await;
        if let Some((has_it, since)) = known.get(resource)
            && since.elapsed() < SUBRESOURCE_TIME
        {
            return Ok(*has_it);
        }
        let has_it = has_status_subresource(&self.cluster, resource).await?;
        known.insert(resource.clone(), (has_it, Instant::now()));
        Ok(has_it)
    }

    /// Refuses an apply that would replace the siblings of a granted path too. Only the server's
    /// schema knows that, so it is asked for a dry run.
    async fn check_reach(&self, target: &Target, patch: &Patch, part: &Part) -> Result<(), Failed> {
        if !patch.is_apply || !patch.granted.iter().any(|it| may_have_atomic_parent(it)) {
            return Ok(());
        }
        let manager = self.patch_manager(patch);
        let tried = self.send_part(target, patch, part, true).await;
        let tried = tree(&tried.map_err(|error| self.patch_failed(target, &error))?);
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

    async fn send_part(
        &self,
        target: &Target,
        patch: &Patch,
        part: &Part,
        is_dry_run: bool,
    ) -> Result<Box<RawValue>, ApiError> {
        let mut params = self.params(&self.patch_manager(patch)).validation_strict();
        params.dry_run = is_dry_run;
        params.force = patch.is_apply;
        let (kind, body) = if patch.is_apply {
            (api::Patch::Apply(()), body::encode(&part.body))
        } else {
            (api::Patch::Merge(()), part.body.to_string().into_bytes())
        };
        let (objects, name) = (target.objects(), target.bare_name());
        let request = match part.subresource {
            Some(subresource) => objects.patch_subresource(subresource, name, &params, &kind)?,
            None => objects.patch(name, &params, &kind)?,
        };
        self.cluster.request(request.map(|_| body)).await
    }
}
