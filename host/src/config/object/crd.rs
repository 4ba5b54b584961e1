//! The kind Pipeline, and its CustomResourceDefinition.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::schema;
use crate::base::limits::OBJECT_NAME_CHARS;

/// A Pipeline's `spec` as it is stored. It may be anything, since the installed definition may be that of
/// another release. [`PipelineEntry::of_object`](crate::config::PipelineEntry::of_object) checks it.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[allow(clippy::duplicated_attributes, reason = "columns have the same types")]
#[kube(
    group = "informlet.dev",
    version = "v1alpha1",
    kind = "Pipeline",
    namespaced,
    status = "PipelineStatus",
    schema = "disabled",
    doc = "A team's pipeline, as an object in its namespace.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Objects", type_ = "integer", json_path = ".status.objects"),
    printcolumn(
        name = "Dead letters",
        type_ = "integer",
        json_path = ".status.deadLetters"
    ),
    printcolumn(name = "Replica", type_ = "string", json_path = ".status.replica"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(transparent)]
pub struct PipelineSpec {
    pub keys: Value,
}

/// What the host last said of the Pipeline.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PipelineStatus {
    /// The one condition, `Ready`. If it is `False`, its message says why.
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many objects the pipeline has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<usize>,
    /// How many events have failed for good, and are set aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<usize>,
    /// The replica of the host that runs the pipeline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    /// The digest of the plugin that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// What looks wrong, but does not stop the pipeline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The install of informlet that wrote this status, as NAMESPACE/RELEASE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// k8s-openapi is built without schemas.
fn conditions(_: &mut SchemaGenerator) -> Schema {
    let text = |description: &str| json!({ "type": "string", "description": description });
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": text("`Ready`."),
                "status": text("`True`, `False` or `Unknown`."),
                "reason": text("Why it has that status, in one word."),
                "message": text("Why it has that status, and what to do."),
                "lastTransitionTime": text("When the status last changed."),
                "observedGeneration": {
                    "type": "integer",
                    "description": "The `metadata.generation` that the condition is about.",
                },
            },
        },
    })
}

pub fn pipeline_crd() -> Value {
    let mut crd = serde_json::to_value(Pipeline::crd()).expect("it is plain data");
    crd["spec"]["versions"][0]["schema"] = json!({
        "openAPIV3Schema": {
            "description": "A plugin that informlet runs for a team, with the rights of the ServiceAccount informlet-tenant of this namespace.",
            "type": "object",
            "required": ["spec"],
            "properties": {
                "metadata": {
                    "type": "object",
                    "properties": { "name": { "type": "string", "maxLength": OBJECT_NAME_CHARS } },
                },
                "spec": schema::of_spec(),
                "status": schema::with_every_key(schemars::schema_for!(PipelineStatus).as_value()),
            },
        },
    });
    crd
}
