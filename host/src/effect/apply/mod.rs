//! The `apply` import: server-side apply and delete, of objects that the pipeline itself created.

mod body;
mod server;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use server::Server;
use target::Target;

use super::preview::size_only;
use super::{Backends, Call, Gate, NoOptions, Printer, Refusal, parse_options};
use crate::base::{limits, text};
use crate::grant::apply::ApplyGrant;
use crate::grant::{Grantee, Grants};
use crate::model::secret::STATE_SECRET_TYPE;

const PIPELINE_LABEL: &str = "informlet.dev/pipeline";
const MAX_OBJECT_BYTES: usize = 4 * limits::MIB;
/// The server sets these, so they are left out of an object that was copied from it.
const SERVER_METADATA: [&str; 4] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "creationTimestamp",
];

pub struct Apply {
    grantee: Grantee,
    grant: ApplyGrant,
    sees_secret_values: bool,
    backend: Backend,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ApplyOptions {
    /// The object is deleted first, if the server would accept the new one.
    recreate: bool,
}

enum Backend {
    Server(Server),
    Preview {
        printer: Printer,
        /// What would exist, by kind and key.
        objects: Mutex<BTreeMap<String, Value>>,
    },
}

impl Apply {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>) -> Self {
        let backend = match &backends.cluster {
            Some(cluster) if backends.mode.sends_requests() => Backend::Server(Server::new(
                cluster.clone(),
                &grants.grantee.pipeline,
                gate.clone(),
            )),
            _ => Backend::Preview {
                printer: Printer::new(grants, backends),
                objects: Mutex::default(),
            },
        };
        Self {
            grantee: grants.grantee.clone(),
            grant: grants.apply.clone(),
            sees_secret_values: backends.is_sensitive(grants),
            backend,
        }
    }

    pub async fn apply(
        &self,
        call: &mut Call,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let ApplyOptions { recreate } = parse_options(options)?;
        let (target, object) = self.prepare(call, json)?;
        if call.is_replay {
            return Ok(());
        }
        match &self.backend {
            Backend::Server(server) => {
                if recreate {
                    server.check_creation(call, &target, &object).await?;
                    server.delete(call, &target).await?;
                }
                server.apply(call, &target, object).await
            }
            Backend::Preview { printer, objects } => {
                if recreate {
                    printer.print("delete", &json!({ "target": target.name }))?;
                }
                let shown = if target.is_sensitive {
                    size_only(json.len())
                } else {
                    object.clone()
                };
                objects.lock().insert(target.name.clone(), object);
                printer.print("apply", &json!({ "target": target.name, "object": shown }))
            }
        }
    }

    pub async fn delete(
        &self,
        call: &mut Call,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        let (target, _) = self.prepare(call, json)?;
        if call.is_replay {
            return Ok(());
        }
        match &self.backend {
            Backend::Server(server) => server.delete(call, &target).await,
            Backend::Preview { printer, objects } => {
                objects.lock().remove(&target.name);
                printer.print("delete", &json!({ "target": target.name }))
            }
        }
    }

    /// Checks the plugin's object against the grant and the limits, and marks it as the pipeline's.
    fn prepare(&self, call: &mut Call, json: &str) -> Result<(Target, Value), Refusal> {
        if json.len() > MAX_OBJECT_BYTES {
            let limit = text::size(MAX_OBJECT_BYTES);
            return Err(Refusal::limit(format!(
                "over the limit of {limit} for an applied object"
            )));
        }
        let mut object: Value = serde_json::from_str(json)
            .map_err(|_| Refusal::invalid("the object is not valid JSON"))?;
        let mut target = Target::of(&object, &self.grant, &self.grantee)?;
        if target.is_sensitive && object["type"] == STATE_SECRET_TYPE {
            return Err(Refusal::denied(format!(
                "Secrets of the type {STATE_SECRET_TYPE} are the host's own"
            )));
        }
        target.is_sensitive |= self.sees_secret_values;
        call.count_request(json.len())?;

        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata
                .retain(|key, value| !value.is_null() && !SERVER_METADATA.contains(&key.as_str()));
            let Value::Object(labels) = metadata.entry("labels").or_insert_with(|| json!({}))
            else {
                return Err(Refusal::invalid("`metadata.labels` is not an object"));
            };
            labels.insert(
                PIPELINE_LABEL.to_owned(),
                self.grantee.pipeline.as_str().into(),
            );
        }
        Ok((target, object))
    }

    /// The objects that the previewed applies would have left, by kind and key.
    pub fn previewed(&self) -> BTreeMap<String, Value> {
        match &self.backend {
            Backend::Preview { objects, .. } => objects.lock().clone(),
            Backend::Server(_) => BTreeMap::new(),
        }
    }

    /// Drops the previewed objects of a namespace, as a cluster does when the namespace goes.
    pub fn forget_namespace(&self, namespace: &str) {
        if let Backend::Preview { objects, .. } = &self.backend {
            objects
                .lock()
                .retain(|_, object| object["metadata"]["namespace"] != namespace);
        }
    }
}
