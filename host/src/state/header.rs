//! The first record of a state. The order of the fields and variants here is the stored format.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ClusterMarks, Source};
use crate::engine::queue::{Scope, Watch};
use crate::model::secret::{DigestKey, Redaction, Sealing};
use crate::model::{Fields, Resource};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub source: Source,
    digest_key: [u8; 32],
    plain_annotations: BTreeSet<String>,
    pub watches: Vec<SavedWatch>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedWatch {
    name: String,
    api_version: String,
    kind: String,
    plural: String,
    namespaced: bool,
    fields: Vec<Vec<String>>,
    selection: u64,
    filters: u64,
}

#[derive(Serialize, Deserialize)]
pub struct HeaderOfVersion1 {
    source: SourceOfVersion1,
    digest_key: [u8; 32],
    watches: Vec<SavedWatch>,
}

#[derive(Serialize, Deserialize)]
enum SourceOfVersion1 {
    Files,
    Cluster {
        address: String,
        authorities: Vec<[u8; 32]>,
    },
}

impl Header {
    /// A state knows nothing of lookup watches.
    pub fn new(source: Source, sealing: &Sealing, watches: &[Watch]) -> Self {
        let saved = |watch: &Watch| SavedWatch {
            name: watch.name.clone(),
            api_version: watch.resource.api_version.clone(),
            kind: watch.resource.kind.clone(),
            plural: watch.resource.plural.clone(),
            namespaced: watch.resource.namespaced,
            fields: watch.fields.to_keys(),
            selection: watch.scope.selection,
            filters: watch.scope.filters,
        };
        Self {
            source,
            digest_key: sealing.key.0,
            plain_annotations: sealing.redaction.plain_annotations.clone(),
            watches: watches
                .iter()
                .filter(|it| !it.is_lookup)
                .map(saved)
                .collect(),
        }
    }

    pub fn sealing(&self) -> Sealing {
        Sealing {
            key: DigestKey(self.digest_key),
            redaction: Redaction::except(&self.plain_annotations),
        }
    }
}

impl From<HeaderOfVersion1> for Header {
    fn from(old: HeaderOfVersion1) -> Self {
        let source = match old.source {
            SourceOfVersion1::Files => Source::Files,
            SourceOfVersion1::Cluster {
                address,
                authorities,
            } => Source::Cluster(ClusterMarks {
                address,
                authorities,
                uid: None,
                namespace: None,
            }),
        };
        Self {
            source,
            digest_key: old.digest_key,
            plain_annotations: BTreeSet::new(),
            watches: old.watches,
        }
    }
}

impl SavedWatch {
    pub fn to_watch(&self) -> Option<Watch> {
        let resource = Resource {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            plural: self.plural.clone(),
            namespaced: self.namespaced,
        };
        let fields = Arc::new(Fields::from_keys(&self.fields)?);
        Some(Watch {
            scope: Scope {
                selection: self.selection,
                filters: self.filters,
            },
            ..Watch::new(&self.name, resource, fields)
        })
    }
}
