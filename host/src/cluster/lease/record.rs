//! What the replicas read of a Lease, and what they ask of the server.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::text;

/// On each Lease and each Secret of a state. Its value is the name of the group that owns it.
pub const GROUP_LABEL: &str = "informlet.dev/replicas";
/// The annotation of a heartbeat that holds its [`Offer`].
const OFFER: &str = "informlet.dev/pipelines";
/// This many fit into an annotation.
const MOST_OFFERS: usize = 15_000;

/// The duration of a pipeline's Lease that lasts as long as its holder's heartbeat. Release 1.1 knows
/// no heartbeats, and waits for this long.
pub(super) const WITH_HEARTBEAT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The pipelines that a replica can run, by the names of their Leases. One that it does run has the
/// number of objects that it caches.
///
/// It is written at each renewal, and an annotation has 256 KiB. So it holds only a digest of each name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer(BTreeMap<Tag, Option<usize>>);

/// 48 bits of a digest of a Lease's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag([u8; 6]);

impl Tag {
    pub fn of(name: &str) -> Self {
        let [bytes @ .., _, _] = xxh3_64(name.as_bytes()).to_be_bytes();
        Self(bytes)
    }
}

impl Offer {
    /// Past [`MOST_OFFERS`] it adds nothing. Any replica that stands for a Lease may take one that none offers.
    pub(super) fn insert(&mut self, name: &str, objects: Option<usize>) {
        if self.0.len() < MOST_OFFERS {
            self.0.insert(Tag::of(name), objects);
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Option<usize>> {
        self.0.get(&Tag::of(name))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn includes(&self, other: &Self) -> bool {
        other.0.keys().all(|tag| self.0.contains_key(tag))
    }

    /// Those that run, each with its objects.
    pub(super) fn running(&self) -> impl Iterator<Item = (Tag, usize)> {
        let entries = self.0.iter();
        entries.filter_map(|(tag, objects)| Some((*tag, (*objects)?)))
    }

    /// Words of eight characters of base64, each followed by the number of objects if the pipeline runs.
    fn to_text(&self) -> String {
        let mut text = String::new();
        for (tag, objects) in &self.0 {
            BASE64_STANDARD.encode_string(tag.0, &mut text);
            text.extend(objects.map(|count| count.to_string()));
            text.push(' ');
        }
        text
    }

    fn from_text(text: &str) -> Self {
        let entry = |word: &str| {
            let (tag, objects) = word.split_at_checked(8)?;
            let tag = BASE64_STANDARD.decode(tag).ok()?.try_into().ok()?;
            Some((Tag(tag), objects.parse().ok()))
        };
        Self(text.split(' ').filter_map(entry).collect())
    }
}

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
            offer: offer.map(Offer::from_text),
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
            metadata["annotations"] = json!({ OFFER: offer.to_text() });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offer_of_any_size_fits_into_an_annotation_and_reads_back() {
        let name = |number| format!("informlet.pipeline-{number:036}");
        let mut offer = Offer::default();
        for number in 0..2 * MOST_OFFERS {
            offer.insert(&name(number), Some(9_999_999).filter(|_| number != 1));
        }
        let text = offer.to_text();
        assert!(text.len() < 255 * 1024);
        assert_eq!(Offer::from_text(&text), offer);
        assert_eq!(offer.get(&name(0)), Some(&Some(9_999_999)));
        assert_eq!(offer.get(&name(1)), Some(&None));
    }
}
