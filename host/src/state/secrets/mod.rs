//! A state in Secrets.
//!
//! The *head* holds the preamble and the last few bytes of the log, so most saves are one small
//! write. The bytes before those are in the *parts* of one of two *banks*. A new snapshot goes to the
//! other bank, and nothing counts until the head is written.
//!
//! Every write is conditional. A host reads all the Secrets, and then claims the head by writing it.
//! After that an earlier host can commit nothing, and can write no part that this one has written.

mod client;

use std::time::Duration;

use client::{Client, Secret};

use super::log::{LogBuilder, PREAMBLE_BYTES};
use super::{Cost, Limits, Storage};
use crate::base::limits;
use crate::cluster::Cluster;
use crate::engine::pipeline::StoreError;

/// A Secret holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
/// Room for each object twice, so that a full state can still save a change or a delete of each.
const PARTS_PER_BANK: usize = 40;
const SEGMENT_BYTES: usize = 2 * PART_BYTES;
const TAIL_BYTES: usize = 32 * 1024;
const BANKS: [&str; 2] = ["a", "b"];
/// With the Lease's renewals, this keeps a busy pipeline under five writes a second.
const REST_PER_WRITE: Duration = Duration::from_millis(280);
/// Events do not wait for all the rest that a large snapshot would earn.
const LONGEST_REST: Duration = Duration::from_secs(1);

fn head_name(lease: &str) -> String {
    format!("{lease}-state")
}

fn part_name(lease: &str, bank: usize, index: usize) -> String {
    format!("{lease}-state-{}{index}", BANKS[bank])
}

/// Every name that the state of the pipeline with this Lease may use.
fn secret_names(lease: &str) -> Vec<String> {
    let mut names = vec![head_name(lease)];
    for bank in 0..BANKS.len() {
        names.extend((0..PARTS_PER_BANK).map(|index| part_name(lease, bank, index)));
    }
    names
}

/// What is stored, as far as it is needed to write more.
#[derive(Default)]
struct Stored {
    /// Empty if nothing is saved yet.
    preamble: Vec<u8>,
    bank: usize,
    full_parts: usize,
    /// What the part after the full ones holds.
    open_part: Vec<u8>,
    tail: Vec<u8>,
}

pub struct SecretStorage {
    client: Client,
    lease: String,
    /// `None` after a failed write, which may or may not have been applied.
    stored: Option<Stored>,
    /// Of the save that is under way.
    cost: Cost,
}

impl SecretStorage {
    /// Call it inside the async runtime, and its methods outside.
    pub fn new(cluster: Cluster, namespace: &str, lease: &str, group: &str) -> Self {
        Self {
            client: Client::new(cluster, namespace, lease, group),
            lease: lease.to_owned(),
            stored: None,
            cost: Cost::default(),
        }
    }

    /// The content of a bank's parts, one after the other.
    fn read_bank(&mut self, bank: usize) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        for index in 0..PARTS_PER_BANK {
            let Some(part) = self.client.get(&part_name(&self.lease, bank, index))? else {
                break;
            };
            bytes.extend(part.value("bytes"));
        }
        Ok(bytes)
    }

    /// Reads the parts, and joins those that `head` counts with it. The log is not checked.
    fn read_log(&mut self, head: Option<&Secret>) -> Result<Option<Vec<u8>>, StoreError> {
        let value = |key| head.map(|head| head.value(key)).unwrap_or_default();
        let (preamble, tail) = (value("preamble"), value("tail"));
        let named_bank = BANKS
            .iter()
            .position(|bank| bank.as_bytes() == value("bank"));
        let bank = named_bank.unwrap_or(0);
        // The other bank is no part of the log, but writing to it takes its resourceVersions.
        self.read_bank(1 - bank)?;
        let mut parts = self.read_bank(bank)?;

        // A save that was interrupted may have left more in the parts than the head counts.
        let length = LogBuilder::from_preamble(&preamble).map_or(0, |end| end.length);
        parts.truncate(length.saturating_sub(tail.len()));
        let full_parts = parts.len() / PART_BYTES;
        // A head that was only claimed has no bank.
        let is_saved = !preamble.is_empty() || named_bank.is_some();
        let log = is_saved.then(|| [&preamble[..], &parts, &tail].concat());
        self.stored = Some(Stored {
            preamble,
            bank,
            full_parts,
            open_part: parts.split_off(full_parts * PART_BYTES),
            tail,
        });
        Ok(log)
    }

    fn put(&mut self, name: &str, values: &[(&str, &[u8])]) -> Result<(), StoreError> {
        self.cost.bytes += values.iter().map(|(_, value)| value.len()).sum::<usize>();
        self.cost.rest += REST_PER_WRITE;
        self.client.put(name, values)
    }

    fn put_head(&mut self, stored: Stored) -> Result<(), StoreError> {
        let values = [
            ("preamble", &stored.preamble[..]),
            ("bank", BANKS[stored.bank].as_bytes()),
            ("tail", &stored.tail),
        ];
        let is_saved = stored.preamble.len() == PREAMBLE_BYTES;
        self.put(
            &head_name(&self.lease),
            if is_saved { &values } else { &[] },
        )?;
        self.stored = Some(stored);
        Ok(())
    }

    /// Takes what is stored, for a write. After a failed one it is read and claimed again.
    fn begin_write(&mut self) -> Result<Stored, StoreError> {
        self.cost = Cost::default();
        if self.stored.is_none() {
            let head = self.client.get(&head_name(&self.lease))?;
            if head
                .as_ref()
                .is_some_and(|head| !self.client.was_written_by_us(head))
            {
                return Err(StoreError::Superseded(format!(
                    "another host has taken over the state in {}",
                    self.name()
                )));
            }
            self.read_log(head.as_ref())?;
            self.claim()?;
        }
        Ok(self.stored.take().unwrap_or_default())
    }

    /// Adds `frame` to the tail, moves a tail that is too long to the parts, and commits.
    fn write(
        &mut self,
        mut stored: Stored,
        preamble: &[u8],
        frame: &[u8],
    ) -> Result<(), StoreError> {
        stored.preamble = preamble.to_owned();
        stored.tail.extend(frame);
        if stored.tail.len() > TAIL_BYTES {
            let bytes = [
                std::mem::take(&mut stored.open_part),
                std::mem::take(&mut stored.tail),
            ]
            .concat();
            for part in bytes.chunks(PART_BYTES) {
                let name = part_name(&self.lease, stored.bank, stored.full_parts);
                self.put(&name, &[("bytes", part)])?;
                if part.len() == PART_BYTES {
                    stored.full_parts += 1;
                } else {
                    stored.open_part = part.to_owned();
                }
            }
        }
        self.put_head(stored)
    }

    /// Deletes the parts that the head does not count, since they may hold what it no longer does. The
    /// last part goes first, since a bank is read up to its first gap. After a failure the rest stay
    /// until the next start.
    fn delete_spare_parts(&mut self) {
        let Some(stored) = &self.stored else {
            return;
        };
        let mut parts_in_use = [0; BANKS.len()];
        parts_in_use[stored.bank] = stored.full_parts + usize::from(!stored.open_part.is_empty());
        for (bank, in_use) in parts_in_use.into_iter().enumerate() {
            for index in (in_use..PARTS_PER_BANK).rev() {
                let name = part_name(&self.lease, bank, index);
                if self.client.is_known(&name) {
                    self.cost.rest += REST_PER_WRITE;
                    if self.client.delete(&name).is_err() {
                        return;
                    }
                }
            }
        }
    }

    fn finish_write(&self) -> Cost {
        Cost {
            rest: self.cost.rest.min(LONGEST_REST),
            ..self.cost
        }
    }
}

impl Storage for SecretStorage {
    fn name(&self) -> String {
        format!(
            "the Secret {}/{}",
            self.client.namespace,
            head_name(&self.lease)
        )
    }

    fn is_in_cluster(&self) -> bool {
        true
    }

    fn limits(&self) -> Option<Limits> {
        Some(Limits {
            objects: limits::CLUSTER_STATE_BYTES,
            snapshot: PARTS_PER_BANK * PART_BYTES - SEGMENT_BYTES,
            segments: SEGMENT_BYTES,
        })
    }

    fn probe(&mut self) -> Result<(), StoreError> {
        self.client.get(&head_name(&self.lease)).map(drop)
    }

    fn lock(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError> {
        let head = self.client.get(&head_name(&self.lease))?;
        self.read_log(head.as_ref())
    }

    fn claim(&mut self) -> Result<(), StoreError> {
        let stored = self.stored.take().unwrap_or_default();
        self.put_head(stored)?;
        self.delete_spare_parts();
        Ok(())
    }

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        let old_bank = self.begin_write()?.bank;
        let empty = Stored {
            bank: 1 - old_bank,
            ..Stored::default()
        };
        self.write(empty, preamble, frame)?;
        self.delete_spare_parts();
        Ok(self.finish_write())
    }

    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        let stored = self.begin_write()?;
        self.write(stored, preamble, frame)?;
        Ok(self.finish_write())
    }

    fn remove(&mut self) -> Result<bool, StoreError> {
        let mut was_there = false;
        // The head comes first, and without it the parts are no state.
        for name in secret_names(&self.lease) {
            if self.client.get(&name)?.is_some() {
                self.client.delete(&name)?;
                was_there = true;
            }
        }
        Ok(was_there)
    }

    fn unlock(&mut self) {
        self.stored = None;
    }
}
