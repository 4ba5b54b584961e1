//! Creating, applying and deleting, on the API server, objects that the pipeline created.

use kube::api::PostParams;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tracing::info;

use super::applied::{Applied, manager};
use super::owner_rights::block_controller;
use super::server::{Body, Failed, Server};
use super::{Left, Presence, Target, tree};
use crate::cluster::ApiError;
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::secret::STATE_SECRET_TYPE;

/// How often an object is read and applied while others keep getting in between.
const TRIES: usize = 3;

/// What must be there for an apply to go through.
enum Expected {
    Nothing,
    Object {
        uid: Value,
    },
    /// For an apply that gives the object a controller, so that only one of two can.
    State {
        uid: Value,
        version: Value,
    },
}

impl Expected {
    fn uid(&self) -> Option<&Value> {
        match self {
            Self::Nothing => None,
            Self::Object { uid } | Self::State { uid, .. } => Some(uid),
        }
    }
}

impl Server {
    pub(super) async fn apply(
        &self,
        target: &Target,
        object: &Value,
        may_adopt: bool,
        presence: &Presence,
    ) -> Result<Left, Failed> {
        let mut applied = self
            .apply_if_ours(target, object, may_adopt, presence)
            .await?;
        if !may_adopt || self.is_dry_run {
            return Ok(Left::Object(applied));
        }
        // An empty apply in its name ends a former pipeline's claim, and removes what only it had set.
        let metadata = Applied::of(applied.get());
        let (formers, uid) = (metadata.pipelines_besides(&self.label), metadata.uid);
        for former in formers {
            let nothing = json!({
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "metadata": { "name": target.bare_name(), "uid": uid },
            });
            let released = self.apply_as(&former, target, &nothing).await;
            applied = released.map_err(|error| self.failed("adopt", target, &error))?;
        }
        Ok(Left::Object(applied))
    }

    /// It is an apply, since that is what makes the object the pipeline's own.
    pub(super) async fn create(&self, target: &Target, object: &Value) -> Result<Left, Failed> {
        // A quota can give a 409 too.
        let itself = format!("{} {:?}", target.resource.qualified(), target.bare_name());
        match self.apply_to(target, object, Expected::Nothing).await {
            Ok(created) => Ok(Left::Object(created)),
            Err(error) if error.says(409, &itself) => Err((target.exists(), Answer::Served)),
            Err(error) => Err(self.failed("create", target, &error)),
        }
    }

    async fn apply_if_ours(
        &self,
        target: &Target,
        object: &Value,
        may_adopt: bool,
        presence: &Presence,
    ) -> Result<Box<RawValue>, Failed> {
        let failed = |error| self.failed("apply", target, &error);
        let by_watch = match presence {
            Presence::Unknown => None,
            Presence::Absent => Some(Expected::Nothing),
            Presence::Ours { uid } => Some(Expected::Object { uid: uid.clone() }),
        };
        if let Some(expected) = by_watch {
            match self.apply_to(target, object, expected).await {
                // The watch is behind, or its selectors leave the object out.
                Err(error) if matches!(error.code(), Some(409 | 422)) => {}
                result => return result.map_err(failed),
            }
        }
        let mut tries = 0;
        loop {
            let expected = self.look_if_ours(target, object, may_adopt).await?;
            tries += 1;
            let uid = expected.uid().cloned();
            match (self.apply_to(target, object, expected).await, uid) {
                (Err(error), _) if error.code() == Some(409) && tries < TRIES => {}
                (Err(error), Some(uid)) if error.code() == Some(422) && tries < TRIES => {
                    match self.put_back_lists(target, object, &uid, &error).await {
                        None => return Err(failed(error)),
                        Some(pretended) if self.is_dry_run => return Ok(pretended),
                        Some(_) => {}
                    }
                }
                (result, _) => return result.map_err(failed),
            }
        }
    }

    /// It has a foreground delete of the controller wait for the object, where the cluster allows that.
    async fn apply_to(
        &self,
        target: &Target,
        object: &Value,
        expected: Expected,
    ) -> Result<Box<RawValue>, ApiError> {
        let mut object = object.clone();
        let metadata = &mut object["metadata"];
        match expected {
            // Ignored by a create, and a conflict if the object exists.
            Expected::Nothing => metadata["resourceVersion"] = "1".into(),
            Expected::Object { uid } => metadata["uid"] = uid,
            Expected::State { uid, version } => {
                metadata["uid"] = uid;
                metadata["resourceVersion"] = version;
            }
        }
        block_controller(&mut object);
        self.owner_rights.confine(target, &mut object).await?;
        match self.apply_as(&self.label, target, &object).await {
            Err(error) if error.says(403, "cannot set blockOwnerDeletion") => {}
            applied => return applied,
        }
        self.owner_rights.block_none(target, &mut object);
        self.apply_as(&self.label, target, &object).await
    }

    async fn apply_as(
        &self,
        pipeline: &str,
        target: &Target,
        object: &Value,
    ) -> Result<Box<RawValue>, ApiError> {
        let (params, body) = (self.params(&manager(pipeline)), Body::ForcedApply(object));
        self.patch(target, None, params, body).await
    }

    pub(super) async fn recreate(
        &self,
        target: &Target,
        object: &Value,
        may_adopt: bool,
    ) -> Result<Left, Failed> {
        self.check_creation(target, object).await?;
        let left = self.delete_own(target, object, may_adopt).await?;
        if self.is_dry_run {
            return Ok(left);
        }
        self.apply(target, object, may_adopt, &Presence::Unknown)
            .await
    }

    /// Fails if the server would refuse `object` as a new one. It validates and admits a create before
    /// it looks whether the name is free, so a conflict means that all else is well.
    async fn check_creation(&self, target: &Target, object: &Value) -> Result<(), Failed> {
        match self.try_creation(target, object).await {
            Ok(IgnoredAny) => Ok(()),
            Err(error) if error.code() == Some(409) => Ok(()),
            Err(error) => {
                let (mut refusal, answer) = self.failed("recreate", target, &error);
                refusal.message += "; the old one stays";
                Err((refusal, answer))
            }
        }
    }

    async fn try_creation(&self, target: &Target, object: &Value) -> Result<IgnoredAny, ApiError> {
        let body = object.to_string().into_bytes();
        let params = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let mut request = target.objects().create(&params, body)?;
        // `PostParams` has no `fieldValidation`.
        let url = format!("{}&fieldValidation=Strict", request.uri());
        *request.uri_mut() = url.parse().expect("the query is valid");
        self.cluster.request(request).await
    }

    /// `successor` is the object that is to take its place, or null.
    pub(super) async fn delete_own(
        &self,
        target: &Target,
        successor: &Value,
        may_adopt: bool,
    ) -> Result<Left, Failed> {
        let expected = self.look_if_ours(target, successor, may_adopt).await?;
        let Some(uid) = expected.uid() else {
            return Ok(Left::Nothing);
        };
        let deleted = self.delete(target, uid.as_str()).await;
        let left = deleted.map_err(|error| self.failed("delete", target, &error))?;
        if !self.is_dry_run {
            let (pipeline, object) = (&self.pipeline, &target.name);
            info!(
                pipeline,
                object, "deleted an object that the pipeline had made"
            );
        }
        Ok(left)
    }

    /// Reads what is there, and fails unless `object` may take its place.
    async fn look_if_ours(
        &self,
        target: &Target,
        object: &Value,
        may_adopt: bool,
    ) -> Result<Expected, Failed> {
        let objects = target.objects();
        let live: Box<RawValue> = match self.cluster.read(&objects, target.bare_name()).await {
            Ok(Some(live)) => live,
            Ok(None) => return Ok(Expected::Nothing),
            Err(error) => return Err(self.failed("get", target, &error)),
        };
        if target.resource.is_secret() && tree(&live)["type"] == STATE_SECRET_TYPE {
            let message = format!("{} holds a state, which is the host's own", target.name);
            return Err((Refusal::conflict(message), Answer::Served));
        }
        let applied = Applied::of(live.get());
        if !may_adopt && applied.fields_of(&self.label).is_none() {
            return Err((target.not_ours(), Answer::Served));
        }
        let is_claimed = applied.is_claimed_by(target, object);
        let (uid, version) = (applied.uid, applied.resource_version);
        match is_claimed {
            Ok(true) => Ok(Expected::State { uid, version }),
            Ok(false) => Ok(Expected::Object { uid }),
            Err(refusal) => Err((refusal, Answer::Served)),
        }
    }
}
