//! The data that a workload uses, in a form that fits a memo.
//!
//! One digest of it all would not do. An object that goes, or that comes for the first time, is no change, but
//! one that comes back with other data is. So each object also has a short *tag*, which it keeps while it is
//! absent. The more objects there are, the shorter the tags, and the digest of all finds what a tag misses.
//!
//! Saved memos hold these digests. To change what goes into them would restart every workload.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::mark::Mark;
use crate::uses::{Source, Use, Uses};

/// The bytes that all tags share. Objects past this number have none.
const ROOM_FOR_TAGS: usize = 500;
const LONGEST_TAG: usize = 10;
const TAG_DIGITS: &[u8; 64] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+/";
/// Fills the tag of an object that has never been there.
const UNSEEN: &str = ".";

/// A ConfigMap, or a Secret with digests for its values.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    metadata: ObjectMeta,
    data: Option<BTreeMap<String, String>>,
    binary_data: Option<BTreeMap<String, String>>,
}

/// What a workload's objects hold now.
pub struct Reading {
    uses: u64,
    /// In the order of the uses. `None` for an object that is absent.
    objects: Vec<Option<Found>>,
}

struct Found {
    digest: u64,
    version: u64,
    mark: Mark,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Baseline {
    /// A digest of which keys of which objects are used.
    uses: u64,
    /// A digest of which of those objects are there.
    present: u64,
    /// A digest of the used data of them all.
    data: u64,
    tags: String,
}

fn digest(value: impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(&value).expect("its maps have text for keys"))
}

fn digest_of_uses(uses: &Uses) -> u64 {
    digest(Vec::from_iter(uses))
}

impl Data {
    fn digest(&self, used: &Use) -> u64 {
        let text = self.data.iter().flatten();
        let text = text.filter(|(key, _)| used.files.has(key) || used.variables.has(key));
        // The kubelet makes no variable of binary data.
        let binary = self.binary_data.iter().flatten();
        let binary = binary.filter(|(key, _)| used.files.has(key));
        digest(BTreeMap::from_iter(text.chain(binary)))
    }
}

impl Reading {
    /// `event` stands in for the resourceVersion of an object from a file that has none.
    pub fn take(
        uses: &Uses,
        event: &str,
        get: impl Fn(&Source) -> Result<Option<Data>>,
    ) -> Result<Self> {
        let mut objects = Vec::new();
        for (source, used) in uses {
            objects.push(get(source)?.map(|data| {
                let version = data.metadata.resource_version.as_deref().unwrap_or(event);
                Found {
                    digest: data.digest(used),
                    version: version.parse().unwrap_or_default(),
                    mark: Mark::new(source, version),
                }
            }));
        }
        let uses = digest_of_uses(uses);
        Ok(Self { uses, objects })
    }
}

impl Found {
    fn tag(&self, length: usize) -> String {
        let digit = |place| TAG_DIGITS[(self.digest >> (6 * place)) as usize % 64];
        (0..length).map(digit).map(char::from).collect()
    }
}

impl Baseline {
    pub fn is_of(&self, uses: &Uses) -> bool {
        self.uses == digest_of_uses(uses)
    }

    /// Becomes what was read, and names the newest change, if there is one. A reading of other uses is a
    /// new start, and no change.
    pub fn follow(&mut self, reading: &Reading) -> Option<Mark> {
        let Reading { uses, objects } = reading;
        if self.uses != *uses {
            *self = Self::default();
        }
        let length = (ROOM_FOR_TAGS / objects.len().max(1)).clamp(1, LONGEST_TAG);
        let unseen = UNSEEN.repeat(length);
        let (mut tags, mut changed) = (String::new(), Vec::new());
        for object in objects.iter().take(ROOM_FOR_TAGS) {
            let before = self.tags.get(tags.len()..tags.len() + length);
            let before = before.unwrap_or(&unseen);
            let tag = object.as_ref().map(|found| found.tag(length));
            let tag = tag.as_deref().unwrap_or(before);
            if before != unseen && tag != before {
                changed.extend(object);
            }
            tags += tag;
        }

        let present = digest(Vec::from_iter(objects.iter().map(Option::is_some)));
        let data = digest(Vec::from_iter(objects.iter().flatten().map(|it| it.digest)));
        if changed.is_empty() && present == self.present && data != self.data {
            changed.extend(objects.iter().flatten());
        }
        *self = Self {
            uses: *uses,
            present,
            data,
            tags,
        };
        let newest = changed.into_iter().max_by_key(|found| found.version);
        newest.map(|found| found.mark.clone())
    }
}
