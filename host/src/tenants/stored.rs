//! One Pipeline object on the API server. These requests are the host's own.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use kube::api::{Patch, PatchParams};
use kube_runtime::events::{Event, EventType, Recorder, Reporter};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tracing::debug;

use super::Install;
use crate::cluster::{ApiError, Objects};
use crate::config::{Pipeline, PipelineStatus};
use crate::model::Tenant;
use crate::plan::Finalized;

/// On a Pipeline that has put finalizers on other objects, or is about to.
const FINALIZER: &str = "informlet.dev/release";
/// The annotation that says where those are. So they can be released even if the Pipeline can no longer run.
const RECORD: &str = "informlet.dev/finalizers";
const MANAGER: &str = "informlet";
/// The server's limit.
const NOTE_BYTES: usize = 1_024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    generation: i64,
    deletion_timestamp: Option<String>,
    #[serde(default)]
    finalizers: Vec<String>,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "informlet.dev/finalizers")]
    record: Option<String>,
}

/// What a tenant can write is left unparsed here, so that nothing in it makes the object unreadable.
#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

/// A Pipeline as it was last read or written, without its spec.
pub struct Stored {
    pub resource_version: String,
    pub generation: i64,
    pub is_terminating: bool,
    pub status: PipelineStatus,
    /// Where it may have put finalizers. Empty unless it has its own.
    pub finalized: BTreeSet<Finalized>,
    finalizers: Vec<String>,
}

impl Stored {
    fn new(metadata: Metadata, status: Option<&RawValue>) -> Self {
        let status = status.and_then(|it| serde_json::from_str(it.get()).ok());
        let mut stored = Self {
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            is_terminating: metadata.deletion_timestamp.is_some(),
            status: status.unwrap_or_default(),
            finalized: BTreeSet::new(),
            finalizers: metadata.finalizers,
        };
        if let Some(record) = metadata
            .annotations
            .record
            .filter(|_| stored.has_finalizer())
        {
            stored.finalized = serde_json::from_str(&record).unwrap_or_default();
        }
        stored
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|it| it == FINALIZER)
    }
}

pub struct Client<'a> {
    install: &'a Install,
    tenant: &'a Tenant,
    objects: Objects,
}

impl<'a> Client<'a> {
    pub fn new(install: &'a Install, tenant: &'a Tenant) -> Self {
        Self {
            install,
            tenant,
            objects: Objects::new(Pipeline::url_path(&(), Some(&tenant.namespace))),
        }
    }

    /// The object and the JSON of its spec. `None` if it has gone, even if another has its name.
    pub async fn read(&self) -> Result<Option<(Stored, Box<str>)>, ApiError> {
        let cluster = &self.install.cluster;
        let wire = cluster
            .read::<Wire>(&self.objects, &self.tenant.name)
            .await?;
        let wire = wire.filter(|it| it.metadata.uid == self.tenant.uid);
        Ok(wire.map(|it| {
            let spec = it.spec.map_or_else(|| "{}".into(), Box::from);
            (Stored::new(it.metadata, it.status.as_deref()), spec)
        }))
    }

    async fn patch(
        &self,
        subresource: Option<&str>,
        patch: Patch<Value>,
    ) -> Result<Stored, ApiError> {
        let (name, params) = (&self.tenant.name, PatchParams::apply(MANAGER));
        let request = match subresource {
            Some(it) => self.objects.patch_subresource(it, name, &params, &patch)?,
            None => self.objects.patch(name, &params, &patch)?,
        };
        let wire: Wire = self.install.cluster.request(request).await?;
        Ok(Stored::new(wire.metadata, wire.status.as_deref()))
    }

    /// It works whatever else has changed, so even a Pipeline that is edited all the time is told.
    pub async fn write_status(&self, status: &PipelineStatus) -> Result<Stored, ApiError> {
        let operations = json!([
            { "op": "test", "path": "/metadata/uid", "value": self.tenant.uid },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let operations = serde_json::from_value(operations).expect("it is a JSON patch");
        self.patch(Some("status"), Patch::Json(operations)).await
    }

    /// The Pipeline gets its finalizer if `finalized` has anything, and otherwise loses it. This conflicts
    /// unless the object is still as `stored`.
    pub async fn record(
        &self,
        stored: &Stored,
        finalized: &BTreeSet<Finalized>,
    ) -> Result<Stored, ApiError> {
        let mut finalizers = stored.finalizers.clone();
        finalizers.retain(|it| it != FINALIZER);
        let mut record = None;
        if !finalized.is_empty() {
            finalizers.push(FINALIZER.to_owned());
            record = Some(json!(finalized).to_string());
        }
        let metadata = json!({
            "resourceVersion": stored.resource_version,
            "finalizers": finalizers,
            "annotations": { RECORD: record },
        });
        self.patch(None, Patch::Merge(json!({ "metadata": metadata })))
            .await
    }

    /// An Event may be lost, as in a namespace that is being deleted. So it only repeats the status or the log.
    pub async fn publish(&self, type_: EventType, reason: &str, note: &str) {
        let Install {
            cluster, replica, ..
        } = self.install;
        let reporter = Reporter {
            controller: "informlet.dev/host".to_owned(),
            instance: replica.clone(),
        };
        let reference = ObjectReference {
            api_version: Some(Pipeline::api_version(&()).into_owned()),
            kind: Some(Pipeline::kind(&()).into_owned()),
            namespace: Some(self.tenant.namespace.clone()),
            name: Some(self.tenant.name.clone()),
            uid: Some(self.tenant.uid.clone()),
            ..ObjectReference::default()
        };
        let event = Event {
            type_,
            reason: reason.to_owned(),
            note: Some(note[..note.floor_char_boundary(NOTE_BYTES)].to_owned()),
            action: "Run".to_owned(),
            secondary: None,
        };
        // A recorder would count another note under the same reason as a repeat, so none is kept.
        let recorder = Recorder::new(cluster.client(), reporter);
        let published = tokio::time::timeout(cluster.timeout, recorder.publish(&event, &reference));
        if !matches!(published.await, Ok(Ok(()))) {
            debug!(pipeline = %self.tenant, reason, "an Event was not recorded");
        }
    }
}
