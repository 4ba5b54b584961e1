//! Applying and deleting, on the API server, objects that the pipeline created.

use kube::api::{Patch, PostParams};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::server::{Failed, Server};
use super::{Left, Presence, Target, body, tree};
use crate::cluster::ApiError;
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::is_label_word;
use crate::model::secret::STATE_SECRET_TYPE;

/// On an object of a watch with an `owner`: a digest of what the pipeline last applied.
pub const APPLIED_ANNOTATION: &str = "informlet.dev/applied";
const MANAGER_PREFIX: &str = "informlet-";

fn manager(pipeline: &str) -> String {
    format!("{MANAGER_PREFIX}{pipeline}")
}

/// What an object's metadata says of who has applied it. The rest of the object is not parsed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied<'a> {
    pub uid: Value,
    pub annotations: Value,
    #[serde(borrow)]
    managed_fields: Vec<Managed<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed<'a> {
    manager: String,
    operation: String,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

impl<'a> Applied<'a> {
    /// Metadata of a shape that no server accepts counts as empty.
    pub fn of(object: &'a str) -> Self {
        #[derive(Deserialize)]
        struct Whole<'a> {
            #[serde(borrow)]
            metadata: Applied<'a>,
        }
        serde_json::from_str(object).map_or_else(|_| Self::default(), |it: Whole<'_>| it.metadata)
    }

    fn applies(&self) -> impl Iterator<Item = &Managed<'a>> {
        let entries = self.managed_fields.iter();
        entries.filter(|entry| entry.operation == "Apply")
    }

    /// The server's record of the fields that `pipeline` applied. That is the proof that the object is
    /// the pipeline's: a label would be copied along with it.
    pub fn fields_of(&self, pipeline: &str) -> Option<Value> {
        let manager = manager(pipeline);
        let entry = self.applies().find(|entry| entry.manager == manager)?;
        Some(entry.fields_v1.map(tree).unwrap_or_default())
    }

    /// The other pipelines that have applied the object.
    fn pipelines_besides(&self, pipeline: &str) -> Vec<String> {
        let managers = self.applies().map(|entry| &entry.manager);
        let names = managers.filter_map(|manager| manager.strip_prefix(MANAGER_PREFIX));
        let others = names.filter(|name| is_label_word(name) && *name != pipeline);
        others.map(str::to_owned).collect()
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
        let (formers, uid) = (metadata.pipelines_besides(&self.pipeline), metadata.uid);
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

    async fn apply_if_ours(
        &self,
        target: &Target,
        object: &Value,
        may_adopt: bool,
        presence: &Presence,
    ) -> Result<Box<RawValue>, Failed> {
        let failed = |error| self.failed("apply", target, &error);
        if !matches!(presence, Presence::Unknown) {
            let uid = match presence {
                Presence::Ours { uid } => Some(uid.clone()),
                _ => None,
            };
            match self.apply_to(target, object, uid).await {
                // The watch is behind, or its selectors leave the object out.
                Err(error) if matches!(error.code(), Some(409 | 422)) => {}
                result => return result.map_err(failed),
            }
        }
        let uid = self.uid_if_ours(target, may_adopt).await?;
        self.apply_to(target, object, uid).await.map_err(failed)
    }

    /// Changes the object with this UID, or with none creates one.
    async fn apply_to(
        &self,
        target: &Target,
        object: &Value,
        uid: Option<Value>,
    ) -> Result<Box<RawValue>, ApiError> {
        let mut object = object.clone();
        match uid {
            Some(uid) => object["metadata"]["uid"] = uid,
            // Ignored by a create, and a conflict if the object exists.
            None => object["metadata"]["resourceVersion"] = "1".into(),
        }
        self.apply_as(&self.pipeline, target, &object).await
    }

    async fn apply_as(
        &self,
        pipeline: &str,
        target: &Target,
        object: &Value,
    ) -> Result<Box<RawValue>, ApiError> {
        let params = self.params(&manager(pipeline)).force();
        let objects = target.objects();
        let request = objects.patch(target.bare_name(), &params, &Patch::Apply(()))?;
        let request = request.map(|_| body::encode(object));
        self.cluster.request(request).await
    }

    pub(super) async fn recreate(
        &self,
        target: &Target,
        object: &Value,
        may_adopt: bool,
    ) -> Result<Left, Failed> {
        self.check_creation(target, object).await?;
        let left = self.delete_own(target, may_adopt).await?;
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

    pub(super) async fn delete_own(
        &self,
        target: &Target,
        may_adopt: bool,
    ) -> Result<Left, Failed> {
        let Some(uid) = self.uid_if_ours(target, may_adopt).await? else {
            return Ok(Left::Nothing);
        };
        let deleted = self.delete(target, uid.as_str()).await;
        deleted.map_err(|error| self.failed("delete", target, &error))
    }

    /// The UID of the object, if it exists.
    async fn uid_if_ours(&self, target: &Target, may_adopt: bool) -> Result<Option<Value>, Failed> {
        let objects = target.objects();
        let live: Box<RawValue> = match self.cluster.read(&objects, target.bare_name()).await {
            Ok(Some(live)) => live,
            Ok(None) => return Ok(None),
            Err(error) => return Err(self.failed("get", target, &error)),
        };
        if target.resource.is_secret() && tree(&live)["type"] == STATE_SECRET_TYPE {
            let message = format!("{} holds a state, which is the host's own", target.name);
            return Err((Refusal::conflict(message), Answer::Served));
        }
        let applied = Applied::of(live.get());
        if !may_adopt && applied.fields_of(&self.pipeline).is_none() {
            return Err((target.not_ours(), Answer::Served));
        }
        Ok(Some(applied.uid))
    }
}
