//! The line that is printed about an object.

use informlet_sdk::prelude::*;

/// Only a dry run has any but the first.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Deleted,
    /// It would be deleted now.
    Due,
    /// It would be deleted later.
    Scheduled,
    /// It was scheduled, and would now stay.
    Unscheduled,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    r#type: Type,
    api_version: &'a str,
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Time>,
}

impl<'a> Record<'a> {
    pub fn new(r#type: Type, object: &'a Metadata, at: Option<Time>) -> Self {
        Self {
            r#type,
            api_version: &object.api_version,
            kind: &object.kind,
            namespace: object.namespace(),
            name: object.name(),
            uid: object.metadata.uid.as_deref(),
            at,
        }
    }
}
