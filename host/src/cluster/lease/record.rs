//! What the replicas read of a Lease, and what they ask of the server.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::text;

/// On each Lease and each Secret of a state. Its value is the name of the group that owns it.
pub const GROUP_LABEL: &str = "informlet.dev/replicas";
/// The annotation of a heartbeat that holds its [`Offer`].
const OFFER: &str = "informlet.dev/pipelines";

/// The duration of a pipeline's Lease that lasts as long as its holder's heartbeat. Release 1.1 knows
/// no heartbeats, and waits for this long.
pub(super) const WITH_HEARTBEAT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The pipelines that a replica can run, by the names of their Leases. One that it does run has the
/// number of objects that it caches.
pub type Offer = BTreeMap<String, Option<usize>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lease {
    pub name: String,
    /// Its resourceVersion. `None` if it is not stored.
    pub version: Option<String>,
    /// Empty if a pipeline is free, or a heartbeat has been ended.
    pub holder: String,
    pub duration: Duration,
    /// How often it has been taken.
    pub transitions: u64,
    /// Only a heartbeat has one.
    pub offer: Option<Offer>,
}

#[derive(Clone, Debug)]
pub enum Request {
    Read(String),
    /// Conflicts unless the stored Lease still has this version, or is still missing.
    Write(Lease),
    /// As conditional as a write.
    Delete(Lease),
}

#[derive(Clone, Debug)]
pub enum Answer {
    /// What is stored now.
    Stored(Lease),
    Missing,
    Conflict,
    /// A write may or may not have been applied, and may yet be.
    Failed(String),
}

impl Request {
    pub fn name(&self) -> &str {
        match self {
            Self::Read(name) => name,
            Self::Write(lease) | Self::Delete(lease) => &lease.name,
        }
    }
}

impl Lease {
    pub(super) fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// Whether its holder renews this very Lease, as release 1.1 does with a pipeline's.
    pub(super) fn is_renewed(&self) -> bool {
        self.duration < WITH_HEARTBEAT
    }

    /// The name of its holder's Pod or machine.
    pub(super) fn host(&self) -> String {
        let parts = self.holder.rsplit_once('-');
        text::message(parts.map_or(&self.holder, |(host, _)| host))
    }

    /// `None` if `object` is not a stored object.
    pub(super) fn from_json(object: &Value) -> Option<Self> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let seconds = spec["leaseDurationSeconds"].as_u64().unwrap_or_default();
        let offer = metadata["annotations"][OFFER].as_str();
        Some(Self {
            name: metadata["name"].as_str()?.to_owned(),
            version: Some(metadata["resourceVersion"].as_str()?.to_owned()),
            holder: spec["holderIdentity"].as_str().unwrap_or("").to_owned(),
            duration: Duration::from_secs(seconds).min(WITH_HEARTBEAT),
            transitions: spec["leaseTransitions"].as_u64().unwrap_or_default(),
            offer: offer.map(|json| serde_json::from_str(json).unwrap_or_default()),
        })
    }

    /// Serves as a new object and as a merge patch. No replica reads the time in it, which is for
    /// people, and makes each write a change.
    pub(super) fn to_json(&self, group: &str) -> Value {
        let mut metadata = json!({ "name": self.name, "labels": { GROUP_LABEL: group } });
        if let Some(version) = &self.version {
            metadata["resourceVersion"] = json!(version);
        }
        if let Some(offer) = &self.offer {
            metadata["annotations"] = json!({ OFFER: json!(offer).to_string() });
        }
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": metadata,
            "spec": {
                "holderIdentity": self.holder,
                "leaseDurationSeconds": self.duration.as_secs().max(1),
                "leaseTransitions": self.transitions,
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        })
    }
}
