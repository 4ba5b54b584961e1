//! Applying and deleting on the API server.

use std::sync::Arc;

use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Target;
use crate::base::limits::REQUEST_TIME;
use crate::cluster::{ApiError, Cluster};
use crate::effect::{Gate, Refusal};

pub struct Server {
    cluster: Cluster,
    field_manager: String,
    gate: Arc<Gate>,
}

fn refusal(verb: &str, target: &Target, error: &ApiError) -> Refusal {
    let why = match error.code() {
        // Any other message of the server may quote the object's values.
        Some(code) if target.is_sensitive && !matches!(code, 403 | 404) => {
            format!("the server answered {code}")
        }
        _ => error.to_string(),
    };
    let message = format!("cannot {verb} {}: {why}", target.name);
    match error.code() {
        Some(400 | 405 | 413 | 415 | 422) => Refusal::rejected(message),
        // Even a 403 or 404 passes once RBAC or the namespace catches up.
        _ => Refusal::unavailable(message),
    }
}

impl Server {
    pub fn new(cluster: Cluster, pipeline: &str, gate: Arc<Gate>) -> Self {
        Self {
            cluster,
            field_manager: format!("informlet-{pipeline}"),
            gate,
        }
    }

    pub async fn apply(&self, target: &Target, mut object: Value) -> Result<(), Refusal> {
        let write = async {
            match self.uid_if_ours(target).await? {
                Some(uid) => object["metadata"]["uid"] = uid,
                // Ignored by a create, and a conflict if someone else has created it since we looked.
                None => object["metadata"]["resourceVersion"] = "1".into(),
            }
            let path = format!(
                "{}?fieldManager={}&force=true",
                target.path, self.field_manager
            );
            let content = (
                "application/apply-patch+yaml",
                object.to_string().into_bytes(),
            );
            match self
                .cluster
                .request(Method::PATCH, &path, Some(content))
                .await
            {
                Ok(IgnoredAny) => Ok(()),
                Err(error) => Err(refusal("apply", target, &error)),
            }
        };
        self.within_time(target, write).await
    }

    pub async fn delete(&self, target: &Target) -> Result<(), Refusal> {
        let write = async {
            let Some(uid) = self.uid_if_ours(target).await? else {
                return Ok(());
            };
            let options =
                json!({ "preconditions": { "uid": uid }, "propagationPolicy": "Background" });
            let content = ("application/json", options.to_string().into_bytes());
            match self
                .cluster
                .request(Method::DELETE, &target.path, Some(content))
                .await
            {
                Ok(IgnoredAny) => Ok(()),
                Err(error) if error.code() == Some(404) => Ok(()),
                Err(error) => Err(refusal("delete", target, &error)),
            }
        };
        self.within_time(target, write).await
    }

    /// Runs `write` until the time for one request is up, or the gate closes.
    async fn within_time(
        &self,
        target: &Target,
        write: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<(), Refusal> {
        let bounded = async {
            tokio::time::timeout(REQUEST_TIME, write)
                .await
                .map_err(|_| {
                    let name = &target.name;
                    Refusal::unavailable(format!(
                        "the write of {name} timed out after {REQUEST_TIME:.0?}"
                    ))
                })?
        };
        self.gate.run(bounded).await
    }

    /// The UID of the object, if it exists. The proof that it is ours is the server's own record of
    /// who applied its fields: a label would be copied along with the object.
    async fn uid_if_ours(&self, target: &Target) -> Result<Option<Value>, Refusal> {
        let mut live: Value = match self.cluster.get(&target.path).await {
            Ok(live) => live,
            Err(error) if error.code() == Some(404) => return Ok(None),
            Err(error) => return Err(refusal("get", target, &error)),
        };
        let mut managers = live["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        if !managers
            .any(|entry| entry["manager"] == self.field_manager && entry["operation"] == "Apply")
        {
            return Err(Refusal::conflict(format!(
                "{} exists and was not created by this pipeline, so it is left alone",
                target.name
            )));
        }
        Ok(Some(live["metadata"]["uid"].take()))
    }
}
