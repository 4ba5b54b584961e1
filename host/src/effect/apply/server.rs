//! Applying and deleting on the API server.

use std::sync::Arc;

use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Target, body};
use crate::base::limits::REQUEST_TIME;
use crate::cluster::{ApiError, Cluster};
use crate::effect::{Call, Gate, Refusal};
use crate::engine::pipeline::{Answer, GrantName};

pub struct Server {
    cluster: Cluster,
    field_manager: String,
    gate: Arc<Gate>,
}

/// Why a write failed, and what that says of the server's health.
type Failed = (Refusal, Answer);

/// The server answers 500 to an apply with an unknown field or a wrong type, although no retry helps.
fn is_outside_schema(error: &ApiError) -> bool {
    matches!(error, ApiError::Status { code: 500, message, .. }
        if message.starts_with("failed to create typed patch object"))
}

fn refusal(verb: &str, target: &Target, error: &ApiError) -> Failed {
    let why = match error.code() {
        _ if target.is_sensitive && is_outside_schema(error) => {
            "it has a field that its kind lacks, or a value of the wrong type".to_owned()
        }
        // Any other message of the server may quote the object's values.
        Some(code) if target.is_sensitive && !matches!(code, 403 | 404) => {
            format!("the server answered {code}")
        }
        _ => error.to_string(),
    };
    let message = format!("cannot {verb} {}: {why}", target.name);
    if is_outside_schema(error) {
        return (Refusal::rejected(message), Answer::Served);
    }
    let refusal = match error.code() {
        Some(400 | 405 | 413 | 415 | 422) => Refusal::rejected(message),
        // Even a 403 or 404 passes once RBAC or the namespace catches up.
        _ => Refusal::unavailable(message),
    };
    let answer = match error.code() {
        // The client renews its own credentials, and no account is locked by trying again.
        None | Some(401) => Answer::Unavailable,
        Some(code) => Answer::of_status(code),
    };
    (refusal, answer)
}

impl Server {
    pub fn new(cluster: Cluster, pipeline: &str, gate: Arc<Gate>) -> Self {
        Self {
            cluster,
            field_manager: format!("informlet-{pipeline}"),
            gate,
        }
    }

    pub async fn apply(
        &self,
        call: &mut Call,
        target: &Target,
        mut object: Value,
    ) -> Result<(), Refusal> {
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
            let content = ("application/apply-patch+yaml", body::encode(&object));
            match self
                .cluster
                .request(Method::PATCH, &path, Some(content))
                .await
            {
                Ok(IgnoredAny) => Ok(()),
                Err(error) => Err(refusal("apply", target, &error)),
            }
        };
        self.send(call, target, write).await
    }

    /// Fails if the server would refuse `object` as a new one. It validates and admits a create before
    /// it looks whether the name is free, so a conflict means that all else is well.
    pub async fn check_creation(
        &self,
        call: &mut Call,
        target: &Target,
        object: &Value,
    ) -> Result<(), Refusal> {
        let dry_run = async {
            let path = format!(
                "{}?dryRun=All&fieldValidation=Strict",
                target.collection_path
            );
            let content = ("application/json", object.to_string().into_bytes());
            match self
                .cluster
                .request(Method::POST, &path, Some(content))
                .await
            {
                Ok(IgnoredAny) => Ok(()),
                Err(error) if error.code() == Some(409) => Ok(()),
                Err(error) => {
                    let (mut refusal, answer) = refusal("recreate", target, &error);
                    refusal.message += "; the old one stays";
                    Err((refusal, answer))
                }
            }
        };
        self.send(call, target, dry_run).await
    }

    pub async fn delete(&self, call: &mut Call, target: &Target) -> Result<(), Refusal> {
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
        self.send(call, target, write).await
    }

    /// Runs `write` until the time for one request is up, or the gate closes.
    async fn send(
        &self,
        call: &mut Call,
        target: &Target,
        write: impl Future<Output = Result<(), Failed>>,
    ) -> Result<(), Refusal> {
        call.check_not_paused(&GrantName::Apply)?;
        let bounded = async { Ok(tokio::time::timeout(REQUEST_TIME, write).await) };
        let (result, answer) = match self.gate.run(bounded).await? {
            Ok(Ok(())) => (Ok(()), Answer::Served),
            Ok(Err((refusal, answer))) => (Err(refusal), answer),
            Err(_) => {
                let message = format!(
                    "the write of {} timed out after {REQUEST_TIME:.0?}",
                    target.name
                );
                (Err(Refusal::unavailable(message)), Answer::Unavailable)
            }
        };
        call.note_answer(&GrantName::Apply, answer);
        result
    }

    /// The UID of the object, if it exists. The proof that it is ours is the server's own record of
    /// who applied its fields: a label would be copied along with the object.
    async fn uid_if_ours(&self, target: &Target) -> Result<Option<Value>, Failed> {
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
            let message = format!(
                "{} exists and was not created by this pipeline, so it is left alone",
                target.name
            );
            return Err((Refusal::conflict(message), Answer::Served));
        }
        Ok(Some(live["metadata"]["uid"].take()))
    }
}
