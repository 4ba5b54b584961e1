//! Writing, on the API server, to a subresource of an object that the pipeline watches.

use kube::api::PostParams;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::server::{Body, Failed, Server};
use super::{Left, Target};
use crate::cluster::ApiError;
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::subresource::Request;

/// How often a write that names a resourceVersion is sent while others keep changing the object.
const TRIES: usize = 4;
const MANAGER: &str = "subresources";

/// Whether the server says that the object has another UID than the request names.
fn is_replaced(error: &ApiError) -> bool {
    error.says(409, "UID in ")
}

impl Server {
    pub(super) async fn write_subresource(
        &self,
        target: &Target,
        uid: Option<&str>,
        request: &Request,
    ) -> Result<Left, Failed> {
        match request {
            Request::Eviction { .. } => self.evict(target, uid, request.body()).await?,
            Request::Scale { .. } => self.scale(target, uid, request.body()).await?,
            Request::Approval { .. } | Request::Resize { .. } => {
                return self.patch_subresource(target, uid, request).await;
            }
        }
        // These two do not answer with the object, and a watch must be seen to show it.
        Ok(match self.read(target, uid).await {
            Ok(left) => Left::of(&left),
            Err((refusal, _)) if refusal == target.gone() => Left::Nothing,
            Err(_) => Left::Unchanged,
        })
    }

    fn post_params(&self) -> PostParams {
        PostParams {
            dry_run: self.is_dry_run,
            field_manager: Some(self.manager_of(MANAGER)),
        }
    }

    async fn evict(
        &self,
        target: &Target,
        uid: Option<&str>,
        mut options: Value,
    ) -> Result<(), Failed> {
        options["preconditions"] = json!({ "uid": uid });
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": target.bare_name(), "namespace": target.namespace },
            "deleteOptions": options,
        });
        let (name, body) = (target.bare_name(), eviction.to_string().into_bytes());
        let sent: Result<IgnoredAny, ApiError> = async {
            let (objects, params) = (target.objects(), self.post_params());
            let request = objects.create_subresource("eviction", name, &params, body)?;
            self.cluster.request(request).await
        }
        .await;
        match sent {
            Ok(_) => Ok(()),
            Err(error) if error.code() == Some(404) || is_replaced(&error) => Ok(()),
            // That is about this Pod's budget, and says nothing of the server or of other Pods.
            Err(error) if error.code() == Some(429) || error.says(500, "PodDisruptionBudget") => {
                let mut why = vec![self.describe(target, &error)];
                if !self.withholds_words_on(target) {
                    why.extend(error.causes().iter().map(|it| it.message.clone()));
                }
                let message = format!("cannot evict {}: {}", target.name, why.join(" "));
                Err((Refusal::unavailable(message), Answer::Served))
            }
            Err(error) => Err(self.failed("evict", target, &error)),
        }
    }

    /// The server holds the UID of a whole Scale against the object, and ignores that of a patch.
    async fn scale(&self, target: &Target, uid: Option<&str>, spec: Value) -> Result<(), Failed> {
        let name = target.bare_name();
        let scale = json!({
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": { "name": name, "namespace": target.namespace, "uid": uid },
            "spec": spec,
        });
        let sent: Result<IgnoredAny, ApiError> = async {
            let (params, body) = (self.post_params(), scale.to_string().into_bytes());
            let objects = target.objects();
            let request = objects.replace_subresource("scale", name, &params, body)?;
            self.cluster.request(request).await
        }
        .await;
        match sent {
            Ok(_) => Ok(()),
            Err(error) if is_replaced(&error) => Err((target.gone(), Answer::Served)),
            // A kind with no such subresource gives a 404 too.
            Err(error) if error.code() == Some(404) => {
                self.read(target, uid).await?;
                let message = format!(
                    "{} cannot be scaled; add `subresources.scale` to its CustomResourceDefinition",
                    target.name
                );
                Err((Refusal::rejected(message), Answer::Served))
            }
            Err(error) => Err(self.failed("scale", target, &error)),
        }
    }

    /// Both of these replace a list, so each is made from the object as it is, and sent only to that state.
    async fn patch_subresource(
        &self,
        target: &Target,
        uid: Option<&str>,
        request: &Request,
    ) -> Result<Left, Failed> {
        for _ in 0..TRIES {
            let live = self.read(target, uid).await?;
            let Some(mut changes) = request
                .as_patch(&live)
                .filter(|_| !request.is_met_by(&live))
            else {
                return Ok(Left::Unchanged);
            };
            changes["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            let (name, params) = (request.name(), self.params(&self.manager_of(MANAGER)));
            let sent = self.patch(target, Some(name), params, Body::Merge(&changes));
            match sent.await {
                Ok(left) => return Ok(Left::Object(left)),
                Err(error) if error.code() == Some(409) => {}
                Err(error) => {
                    return Err(self.failed(&format!("write the {name} of"), target, &error));
                }
            }
        }
        Err((target.keeps_changing(), Answer::Served))
    }
}
