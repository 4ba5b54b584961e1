//! Server-side apply and delete, of objects that the pipeline itself created.

use std::collections::BTreeSet;

use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Call, NoOptions, Refusal, options};
use crate::source::{ApiError, Cluster, Resource, is_dns_name};
use crate::text;

const LABEL: &str = "informlet.dev/pipeline";

#[derive(Clone, Debug)]
pub struct ApplyGrant {
    pub resource: Resource,
    /// `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
}

pub struct Applier {
    pub grants: Vec<ApplyGrant>,
    pub cluster: Option<Cluster>,
}

/// The object that a plugin names, within its grant.
struct Target {
    /// For messages.
    name: String,
    path: String,
    /// The server's messages may quote its values.
    sensitive: bool,
}

impl Target {
    fn refusal(&self, verb: &str, error: &ApiError) -> Refusal {
        let quiet = self.sensitive && !matches!(error.code(), None | Some(403 | 404));
        let why = if quiet {
            format!("the server answered {}", error.code().unwrap_or_default())
        } else {
            error.to_string()
        };
        let message = format!("cannot {verb} {}: {why}", self.name);
        // A 403 or 404 passes once RBAC or the namespace catches up.
        if matches!(error.code(), Some(400 | 405 | 413 | 415 | 422)) {
            Refusal::rejected(message)
        } else {
            Refusal::unavailable(message)
        }
    }

    /// The UID of the object, if it exists. The proof that it is ours is the server's own record of
    /// who applied its fields: a label would be copied along with the object.
    async fn owned_uid(&self, cluster: &Cluster, manager: &str) -> Result<Option<Value>, Refusal> {
        let mut live: Value = match cluster.get(&self.path).await {
            Err(error) if error.code() == Some(404) => return Ok(None),
            other => other.map_err(|error| self.refusal("get", &error))?,
        };
        let mut managers = live["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        if !managers.any(|entry| entry["manager"] == manager && entry["operation"] == "Apply") {
            return Err(Refusal::conflict(format!(
                "{} exists and was not created by this pipeline, so it is left alone",
                self.name
            )));
        }
        Ok(Some(live["metadata"]["uid"].take()))
    }

    async fn apply(
        &self,
        cluster: &Cluster,
        manager: &str,
        mut object: Value,
    ) -> Result<(), Refusal> {
        match self.owned_uid(cluster, manager).await? {
            Some(uid) => object["metadata"]["uid"] = uid,
            // Ignored by a create, and a conflict if someone else has created it since we looked.
            None => object["metadata"]["resourceVersion"] = "1".into(),
        }
        let path = format!("{}?fieldManager={manager}&force=true", self.path);
        let body = Some((
            "application/apply-patch+yaml",
            object.to_string().into_bytes(),
        ));
        cluster
            .request::<IgnoredAny>(Method::PATCH, &path, body)
            .await
            .map(drop)
            .map_err(|error| self.refusal("apply", &error))
    }

    async fn delete(&self, cluster: &Cluster, manager: &str) -> Result<(), Refusal> {
        let Some(uid) = self.owned_uid(cluster, manager).await? else {
            return Ok(());
        };
        let body = json!({ "preconditions": { "uid": uid }, "propagationPolicy": "Background" })
            .to_string()
            .into_bytes();
        match cluster
            .request::<IgnoredAny>(Method::DELETE, &self.path, Some(("application/json", body)))
            .await
        {
            Err(error) if error.code() != Some(404) => Err(self.refusal("delete", &error)),
            _ => Ok(()),
        }
    }
}

impl Call {
    fn target(&self, object: &Value) -> Result<Target, Refusal> {
        let required = |pointer: &str| {
            let found = object
                .pointer(pointer)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty());
            found.ok_or_else(|| {
                Refusal::invalid(format!(
                    "the object has no `{}`",
                    pointer[1..].replace('/', ".")
                ))
            })
        };
        let (api_version, kind, name) = (
            required("/apiVersion")?,
            required("/kind")?,
            required("/metadata/name")?,
        );
        let namespace = required("/metadata/namespace").ok();
        let mut of_kind = self.effects.apply.grants.iter().filter(|grant| {
            grant.resource.kind == kind && grant.resource.api_version == api_version
        });
        if of_kind.clone().any(|grant| grant.resource.namespaced) {
            required("/metadata/namespace")?;
        }
        let covers = |grant: &&ApplyGrant| {
            grant
                .namespaces
                .as_ref()
                .zip(namespace)
                .is_none_or(|(granted, namespace)| granted.contains(namespace))
        };
        let resource = &of_kind
            .find(covers)
            .ok_or_else(|| {
                let (kind, namespace) = (
                    text::message(kind),
                    text::message(namespace.unwrap_or("\"*\"")),
                );
                self.effects.denial(
                    &format!("apply a {kind} in namespace {namespace}"),
                    &format!("apply: [{{ kind: {kind}, namespaces: [{namespace}] }}]"),
                )
            })?
            .resource;
        let namespace = namespace.filter(|_| resource.namespaced);
        let fits_a_path = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        if !fits_a_path || name.len() > 253 || !namespace.is_none_or(is_dns_name) {
            return Err(Refusal::invalid(format!(
                "the name or namespace of {:?} is not a valid one",
                text::message(name)
            )));
        }
        Ok(Target {
            name: format!(
                "{kind} {}{name}",
                namespace
                    .map(|namespace| format!("{namespace}/"))
                    .unwrap_or_default()
            ),
            path: format!("{}/{name}", resource.path(namespace)),
            sensitive: self.effects.sensitive || resource.is_secret(),
        })
    }

    pub async fn apply(
        &mut self,
        json: &str,
        deletes: bool,
        given: Option<&str>,
    ) -> Result<(), Refusal> {
        options::<NoOptions>(given)?;
        if json.len() > 4 * crate::limits::MIB {
            return Err(Refusal::limit(
                "over the limit of 4 MiB for an applied object",
            ));
        }
        let mut object: Value = serde_json::from_str(json)
            .map_err(|_| Refusal::invalid("the object is not valid JSON"))?;
        let target = self.target(&object)?;
        self.spend_request(json.len())?;
        let (effects, pipeline) = (&self.effects, &self.effects.pipeline.name);
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, value| {
                !value.is_null()
                    && ![
                        "uid",
                        "resourceVersion",
                        "managedFields",
                        "creationTimestamp",
                    ]
                    .contains(&key.as_str())
            });
            let labels = metadata
                .entry("labels")
                .or_insert_with(|| json!({}))
                .as_object_mut();
            labels
                .ok_or_else(|| Refusal::invalid("`metadata.labels` is not an object"))?
                .insert(LABEL.to_owned(), pipeline.as_str().into());
        }
        if self.is_replay {
            return Ok(());
        }

        let Some(cluster) = effects
            .apply
            .cluster
            .as_ref()
            .filter(|_| effects.performs.requests)
        else {
            if deletes {
                effects.shadow.lock().objects.remove(&target.name);
                return effects.preview("delete", &json!({ "target": target.name }));
            }
            let shown = if target.sensitive {
                format!("({} bytes)", json.len()).into()
            } else {
                object.clone()
            };
            effects
                .shadow
                .lock()
                .objects
                .insert(target.name.clone(), object);
            return effects.preview("apply", &json!({ "target": target.name, "object": shown }));
        };
        let manager = format!("informlet-{pipeline}");
        let write = async {
            if deletes {
                target.delete(cluster, &manager).await
            } else {
                target.apply(cluster, &manager, object).await
            }
        };
        let time = crate::limits::REQUEST_TIME;
        let bounded = async {
            tokio::time::timeout(time, write).await.map_err(|_| {
                Refusal::unavailable(format!(
                    "the write of {} timed out after {time:.0?}",
                    target.name
                ))
            })?
        };
        effects.gate.admit(bounded).await
    }
}
