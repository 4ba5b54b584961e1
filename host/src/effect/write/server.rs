//! Sending a write to the API server, and what each of its refusals means.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::owner_rights::OwnerRights;
use super::statuses::Statuses;
use super::{Left, Target, Write, applied, body, withheld};
use crate::base::limits::REQUEST_TIME;
use crate::cluster::{ApiError, Cluster};
use crate::effect::findings::Finding;
use crate::effect::{Call, Gate, Printer, Refusal};
use crate::engine::pipeline::Answer;
use crate::engine::pipeline::history::{Sent, SentFor, Status};
use crate::grant::Grants;
use crate::grant::apply::APPLY_VERBS;
use crate::model::{Feed, Resource, TENANT_ACCOUNT};

const CHANGE_FINALIZERS: &str = "change the finalizers of";

pub(super) struct Server {
    pub cluster: Cluster,
    pub pipeline: String,
    /// Its name in its field managers.
    pub label: String,
    /// The kinds that it may apply.
    applied: Vec<Resource>,
    gate: Arc<Gate>,
    /// The server checks each write, and stores none.
    pub is_dry_run: bool,
    /// The Namespaces that a dry run has applied, and that the server may therefore lack.
    pretended_namespaces: Mutex<HashSet<String>>,
    sees_secret_values: bool,
    pub statuses: Statuses,
    pub owner_rights: OwnerRights,
}

/// What a PATCH request holds.
pub(super) enum Body<'a> {
    Merge(&'a Value),
    /// A JSON patch.
    Operations(Vec<u8>),
    Apply(&'a Value),
    ForcedApply(&'a Value),
}

/// Why a write failed, and what that says of the server's health.
pub(super) type Failed = (Refusal, Answer);

/// As a value in a field selector. The name of a Role may have any of these.
fn escaped(name: &str) -> String {
    (name.replace('\\', r"\\").replace(',', r"\,")).replace('=', r"\=")
}

impl Server {
    pub fn new(
        cluster: Cluster,
        grants: &Grants,
        printer: &Printer,
        gate: Arc<Gate>,
        is_dry_run: bool,
    ) -> Self {
        Self {
            owner_rights: OwnerRights::new(cluster.clone(), &printer.pipeline),
            cluster,
            pipeline: printer.pipeline.clone(),
            label: grants.grantee.label(),
            applied: grants.applied_resources().cloned().collect(),
            gate,
            is_dry_run,
            pretended_namespaces: Mutex::default(),
            sees_secret_values: printer.hides_content,
            statuses: Statuses::default(),
        }
    }

    pub async fn send(
        &self,
        call: &mut Call,
        target: &Target,
        write: &Write,
    ) -> Result<Left, Refusal> {
        let grant = write.grant();
        call.check_not_paused(&grant)?;
        let bounded = async { Ok(self.write_in_time(target, write).await) };
        let (result, answer) = match self.gate.run(bounded).await? {
            Ok(left) => (Ok(left), Answer::Served),
            Err((refusal, answer)) => (Err(refusal), answer),
        };
        call.note_answer(&grant, answer);
        let status = result
            .as_ref()
            .map_or_else(|refusal| refusal.code, |_| "ok");
        call.note_sent(SentFor::Call, Sent::new(grant, Status::Word(status)));
        result
    }

    /// In a dry run: what the server has against the write, and why.
    pub async fn rehearse(&self, target: &Target, write: &Write) -> Option<(Finding, Refusal)> {
        match self.write_in_time(target, write).await {
            Ok(_) => {
                if target.resource.is_namespace() && write.object().is_some() {
                    self.pretended_namespaces.lock().insert(target.key.clone());
                }
                None
            }
            Err((refusal, _)) if self.lacks_pretended_namespace(target, &refusal) => None,
            Err((refusal, Answer::Served)) => Some((Finding::Refused, refusal)),
            Err((refusal, _)) => Some((Finding::Unchecked, refusal)),
        }
    }

    fn lacks_pretended_namespace(&self, target: &Target, refusal: &Refusal) -> bool {
        target.namespace.as_ref().is_some_and(|name| {
            self.pretended_namespaces.lock().contains(name)
                && refusal
                    .message
                    .contains(&format!(r#"namespaces "{name}" not found"#))
        })
    }

    async fn write_in_time(&self, target: &Target, write: &Write) -> Result<Left, Failed> {
        // This future is as large as the largest sort of write. Unboxed, each layer above would copy it.
        let written = Box::pin(self.write(target, write));
        let result = tokio::time::timeout(REQUEST_TIME, written).await;
        result.unwrap_or_else(|_| {
            let name = &target.name;
            let message = format!("the write of {name} timed out after {REQUEST_TIME:.0?}");
            Err((Refusal::unavailable(message), Answer::Unavailable))
        })
    }

    async fn write(&self, target: &Target, write: &Write) -> Result<Left, Failed> {
        match write {
            Write::Apply {
                object,
                recreate: true,
                may_adopt,
                ..
            } => self.recreate(target, object, *may_adopt).await,
            Write::Apply {
                object,
                may_adopt,
                presence,
                ..
            } => self.apply(target, object, *may_adopt, presence).await,
            Write::Create { object } => self.create(target, object).await,
            Write::DeleteOwn => self.delete_own(target, &Value::Null, false).await,
            Write::Patch(patch) => self.patch_watched(target, patch).await,
            Write::Subresource { uid, request } => {
                self.write_subresource(target, uid.as_deref(), request)
                    .await
            }
            Write::Delete(deletion) => self.delete_watched(target, deletion).await,
            Write::Finalizer(edit) => {
                let params = self.params(&edit.manager);
                let (objects, name) = (target.objects(), target.bare_name());
                match edit.send(&self.cluster, &objects, name, &params).await {
                    Ok(changed) => Ok(changed.as_ref().map_or(Left::Unchanged, Left::of)),
                    Err(error) => Err(self.failed(CHANGE_FINALIZERS, target, &error)),
                }
            }
        }
    }

    /// For a write by this field manager.
    pub fn params(&self, manager: &str) -> PatchParams {
        PatchParams {
            dry_run: self.is_dry_run,
            ..PatchParams::apply(manager)
        }
    }

    /// The pipeline's field manager for one job, such as `patch`.
    pub fn manager_of(&self, job: &str) -> String {
        format!("{}/{job}", applied::manager(&self.label))
    }

    pub fn is_own_manager(&self, manager: &str) -> bool {
        manager.split('/').next() == Some(applied::manager(&self.label).as_str())
    }

    /// The server refuses a field that the kind lacks. For an apply it does so unasked.
    pub async fn patch(
        &self,
        target: &Target,
        subresource: Option<&str>,
        params: PatchParams,
        body: Body<'_>,
    ) -> Result<Box<RawValue>, ApiError> {
        let (params, kind, bytes) = match body {
            Body::Merge(changes) => {
                let bytes = changes.to_string().into_bytes();
                (params.validation_strict(), Patch::Merge(()), bytes)
            }
            Body::Operations(bytes) => {
                let kind = Patch::Json(Default::default());
                (params.validation_strict(), kind, bytes)
            }
            Body::Apply(object) => (params, Patch::Apply(()), body::encode(object)),
            Body::ForcedApply(object) => (params.force(), Patch::Apply(()), body::encode(object)),
        };
        let (objects, name) = (target.objects(), target.bare_name());
        let request = match subresource {
            Some(subresource) => objects.patch_subresource(subresource, name, &params, &kind)?,
            None => objects.patch(name, &params, &kind)?,
        };
        self.cluster.request(request.map(|_| bytes)).await
    }

    /// A watched object as it is now, if it has this UID.
    pub async fn read(&self, target: &Target, uid: Option<&str>) -> Result<Value, Failed> {
        let live: Option<Value> = self.read_selected(target, None).await?;
        let is_it = |live: &Value| uid.is_none_or(|uid| live["metadata"]["uid"] == uid);
        live.filter(is_it)
            .ok_or_else(|| (target.gone(), Answer::Served))
    }

    /// A watched object as it is now, if the selectors of `feed` still match it. They may read fields that no
    /// cache holds, so the server is the judge of that. It is listed by name, which the role of its watch allows.
    pub async fn read_selected<T: DeserializeOwned>(
        &self,
        target: &Target,
        feed: Option<&Feed>,
    ) -> Result<Option<T>, Failed> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let mut fields = format!("metadata.name={}", escaped(target.bare_name()));
        let mut params = ListParams::default();
        if let Some(Feed { selectors, .. }) = feed {
            if !selectors.field_selector().is_empty() {
                fields = format!("{fields},{}", selectors.field_selector());
            }
            params = params.labels(&selectors.label_selector());
        }
        let params = params.fields(&fields);
        let listed = async { self.cluster.request(target.objects().list(&params)?).await };
        let listed: List<T> = listed
            .await
            .map_err(|error| self.failed("read", target, &error))?;
        Ok(listed.items.into_iter().flatten().next())
    }

    /// Deletes the object if it has this UID. A missing object is fine.
    pub async fn delete(&self, target: &Target, uid: Option<&str>) -> Result<Left, ApiError> {
        let preconditions = Preconditions {
            uid: uid.map(str::to_owned),
            resource_version: None,
        };
        match self.delete_if(target, preconditions).await {
            Err(error) if error.code() == Some(404) => Ok(Left::Nothing),
            deleted => deleted,
        }
    }

    /// Its dependents are collected after it, also those of a kind that orphans them by default, as a Job does.
    pub async fn delete_if(
        &self,
        target: &Target,
        preconditions: Preconditions,
    ) -> Result<Left, ApiError> {
        let mut params = DeleteParams::background().preconditions(preconditions);
        params.dry_run = self.is_dry_run;
        let request = target.objects().delete(target.bare_name(), &params)?;
        let answer: Value = self.cluster.request(request).await?;
        Ok(match answer["metadata"]["deletionTimestamp"] {
            Value::Null => Left::Nothing,
            _ => Left::of(&answer),
        })
    }

    /// Whether the object may hold a Secret value, which the server's own words could quote.
    pub fn withholds_words_on(&self, target: &Target) -> bool {
        self.sees_secret_values || target.resource.is_secret()
    }

    /// All that may be shown of `error`.
    pub fn describe(&self, target: &Target, error: &ApiError) -> String {
        if self.withholds_words_on(target) {
            withheld::describe(error, target)
        } else {
            error.to_string()
        }
    }

    pub fn failed(&self, verb: &str, target: &Target, error: &ApiError) -> Failed {
        let mut why = self.describe(target, error);
        if error.says(403, "RBAC permissions not currently held") {
            why = match self.cluster.tenant() {
                Some(_) => format!(
                    "{TENANT_ACCOUNT} lacks rights that it would give; give it those too, or `bind` on that role ({why})"
                ),
                None => format!(
                    "the host lacks rights that it would give; `informlet rbac` says which rule to add ({why})"
                ),
            };
        }
        let is_applied = self.applied.contains(&target.resource);
        let together: &[&str] = match verb {
            CHANGE_FINALIZERS => &["get", "patch"],
            _ if is_applied => &APPLY_VERBS,
            _ => &[],
        };
        let rule = self.cluster.rule_for(&why, together);
        why += &rule;
        if error.says(500, "expected string, got") {
            why += "; a number must be made text there, in jq with `tostring`";
        }
        let message = format!("cannot {verb} {}: {why}", target.name);
        if withheld::is_outside_schema(error) {
            return (Refusal::rejected(message), Answer::Served);
        }
        let refusal = match error.code() {
            // What a policy refuses may pass with no change to it.
            Some(400 | 405 | 413 | 415 | 422) if withheld::refusing_policy(error).is_none() => {
                Refusal::rejected(message)
            }
            // Even a 403 or 404 passes once RBAC or the namespace catches up.
            _ => Refusal::unavailable(message),
        };
        let answer = match error.code() {
            Some(429 | 503) if !error.retry_after().is_zero() => Answer::Busy {
                until: Instant::now() + error.retry_after(),
            },
            // The client renews its own credentials, so no account is locked by trying again after a 401.
            None | Some(401 | 408 | 429 | 500..) => Answer::Unavailable,
            Some(_) => Answer::Served,
        };
        (refusal, answer)
    }
}
