//! The forms in which a list or a watch can ask for its objects.

use serde::{Deserialize, Serialize};

pub(super) const JSON: &str = "application/json";
pub(super) const METADATA_IN_JSON: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Json,
    Protobuf,
    /// Only `metadata`, in protobuf. A server has this form of any kind.
    Metadata,
}

impl Encoding {
    /// The `Accept` header of a list. A server that lacks the form answers in JSON.
    pub(super) fn accept_for_list(self) -> &'static str {
        match self {
            Self::Json => JSON,
            Self::Protobuf => "application/vnd.kubernetes.protobuf,application/json",
            Self::Metadata => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
        }
    }

    pub(super) fn accept_for_watch(self) -> &'static str {
        match self {
            Self::Json | Self::Protobuf => self.accept_for_list(),
            Self::Metadata => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
        }
    }
}
