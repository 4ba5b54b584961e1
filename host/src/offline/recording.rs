//! The format that `informlet record` writes. `docs/reference/saved-input.md` describes it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::cache::{Cause, Change, ChangeKind};
use crate::model::Resource;

const VERSION: u64 = 1;

/// The first line of a recording.
#[derive(Serialize, Deserialize)]
pub struct Header {
    /// Always `recording`. The key tells a header from a Kubernetes object.
    informlet: String,
    version: u64,
    pub namespace: Option<String>,
    #[serde(default)]
    pub resources: Vec<Resource>,
}

impl Header {
    pub fn new(namespace: &str, resources: Vec<Resource>) -> Self {
        Self {
            informlet: "recording".to_owned(),
            version: VERSION,
            namespace: Some(namespace.to_owned()),
            resources,
        }
    }

    pub fn read(value: Value) -> Result<Self, String> {
        if value["version"] != VERSION {
            return Err(format!(
                "this recording has version {}, and this informlet reads version {VERSION}",
                value["version"]
            ));
        }
        serde_json::from_value(value)
            .map_err(|error| format!("the recording's header is not valid: {error}"))
    }
}

/// The line for a change that came `at` seconds into the recording.
pub fn event_line(change: &Change, at: f64) -> String {
    let kind = match change.kind {
        ChangeKind::Added => "ADDED",
        ChangeKind::Updated => "MODIFIED",
        ChangeKind::Deleted => "DELETED",
    };
    let cause = if change.cause == Cause::Relist {
        r#""cause":"relist","#
    } else {
        ""
    };
    format!(
        "{{\"type\":\"{kind}\",\"at\":{at:.3},{cause}\"object\":{}}}\n",
        change.object.json()
    )
}
