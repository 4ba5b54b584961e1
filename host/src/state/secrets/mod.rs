//! A state in Secrets. Nothing counts until the head is written.
//!
//! Every write is conditional. A host reads all the Secrets, and then claims the head by writing it.
//! After that an earlier host can commit nothing, and can write no Secret that this one has written.

mod client;
mod layout;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use client::{Client, Secret};
use layout::{BANKS, Layout, Names};

use super::log::{LogBuilder, PREAMBLE_BYTES};
use super::{Cost, Storage};
use crate::base::limits;
use crate::base::pace::Pace;
use crate::cluster::Cluster;
use crate::engine::pipeline::StoreError;

/// With the replica's heartbeat, this keeps a busy pipeline under five writes a second.
const REST_PER_WRITE: Duration = Duration::from_millis(280);
/// Events do not wait for all the rest that a large snapshot would earn.
const LONGEST_REST: Duration = Duration::from_secs(1);

pub struct SecretStorage {
    client: Client,
    names: Names,
    /// `None` after a failed write, which may or may not have been applied.
    layout: Option<Layout>,
    /// Of the save that is under way.
    cost: Cost,
    /// A host's states take turns at being checked, so that its requests do not grow with them.
    checks: Arc<Pace>,
    next_check: Option<Instant>,
}

impl SecretStorage {
    /// Call it inside the async runtime, and its methods outside.
    pub fn new(cluster: Cluster, namespace: &str, lease: &str, group: &str) -> Self {
        let names = Names::after(lease);
        Self {
            client: Client::new(cluster, namespace, lease, group, names.clone()),
            names,
            layout: None,
            cost: Cost::default(),
            checks: Arc::new(Pace::new(Duration::ZERO)),
            next_check: None,
        }
    }

    /// It looks whether its Secrets are still there at each turn that it gets of `checks`.
    pub fn checked_at(self, checks: Arc<Pace>) -> Self {
        Self { checks, ..self }
    }

    /// Reads the Secrets. Returns the head, and the log if one is saved. That is not checked.
    fn read_all(&mut self) -> Result<(Option<Secret>, Option<Vec<u8>>), StoreError> {
        let mut listed = self.client.list()?;
        // Those of release 1.1 have no label, and so are asked for by name.
        let mut take = |name: String| match listed.remove(&name) {
            Some(secret) => Ok(Some(secret)),
            None => self.client.get(&name),
        };
        let head = take(self.names.head.clone())?;
        let value = |key| head.as_ref().map(|it| it.value(key)).unwrap_or_default();
        let named_bank = BANKS.iter().position(|it| it.as_bytes() == value("bank"));
        let mut layout = Layout {
            preamble: value("preamble"),
            bank: named_bank.unwrap_or(0),
            tail: value("tail"),
            ..Layout::default()
        };
        let segments = String::from_utf8_lossy(&value("segments")).parse();
        while layout.segments.len() < *segments.as_ref().unwrap_or(&0)
            && let Some(segment) = take(self.names.segment(layout.segments.len()))?
        {
            layout.segments.push(segment.value("bytes"));
        }

        // A save that was interrupted may have left more in the parts than the head counts.
        let end = [&layout.segments.concat()[..], &layout.tail].concat();
        let length = LogBuilder::from_preamble(&layout.preamble).map_or(0, |end| end.length);
        let counted = length.saturating_sub(end.len());
        let mut log = layout.preamble.clone();
        for bank in 0..BANKS.len() {
            for index in 0.. {
                let Some(part) = take(self.names.part(bank, index))? else {
                    break;
                };
                if bank == layout.bank && layout.bytes_in_parts < counted {
                    let mut bytes = part.value("bytes");
                    bytes.truncate(counted - layout.bytes_in_parts);
                    layout.parts += 1;
                    layout.bytes_in_parts += bytes.len();
                    log.extend(bytes);
                }
            }
        }
        log.extend(end);
        // A head that was only claimed has no bank.
        let is_saved = !layout.preamble.is_empty() || named_bank.is_some();
        self.layout = Some(layout);
        Ok((head, is_saved.then_some(log)))
    }

    fn put(&mut self, name: &str, values: &[(&str, &[u8])]) -> Result<(), StoreError> {
        self.cost.bytes += values.iter().map(|(_, value)| value.len()).sum::<usize>();
        self.cost.rest += REST_PER_WRITE;
        self.client.put(name, values)
    }

    fn put_head(&mut self, layout: Layout) -> Result<(), StoreError> {
        let segments = layout.segments.len().to_string();
        let values = [
            ("preamble", &layout.preamble[..]),
            ("bank", BANKS[layout.bank].as_bytes()),
            ("segments", segments.as_bytes()),
            ("tail", &layout.tail),
        ];
        let is_saved = layout.preamble.len() == PREAMBLE_BYTES;
        let head = self.names.head.clone();
        self.put(&head, if is_saved { &values } else { &[] })?;
        self.layout = Some(layout);
        Ok(())
    }

    /// Takes what is stored, for a write. After a failed one it is read and claimed again.
    fn begin_write(&mut self) -> Result<Layout, StoreError> {
        self.cost = Cost::default();
        if self.layout.is_none() {
            match self.read_all()? {
                (Some(head), _) if self.client.was_written_by_us(&head) => self.claim()?,
                (Some(_), _) => {
                    self.layout = None;
                    let name = self.name();
                    let message = format!("another host has taken over the state in {name}");
                    return Err(StoreError::Superseded(message));
                }
                // An empty head would have what is left pass for no state, if the write then failed.
                (None, _) => {}
            }
        }
        Ok(self.layout.take().unwrap_or_default())
    }

    fn write(
        &mut self,
        mut layout: Layout,
        preamble: &[u8],
        frame: &[u8],
    ) -> Result<(), StoreError> {
        layout.preamble = preamble.to_owned();
        for (name, bytes) in layout.add(frame, &self.names) {
            self.put(&name, &[("bytes", &bytes)])?;
        }
        self.put_head(layout)
    }

    /// Deletes the Secrets that the head does not count, since they may hold what it no longer does.
    /// After a failure the rest stay until the next start.
    fn delete_spare(&mut self) {
        let Some(layout) = &self.layout else {
            return;
        };
        let in_use = layout.names(&self.names);
        for name in self.client.known().iter().rev() {
            if !in_use.contains(name) {
                self.cost.rest += REST_PER_WRITE;
                if self.client.delete(name).is_err() {
                    return;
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
        format!("the Secret {}/{}", self.client.namespace, self.names.head)
    }

    fn folder(&self) -> Option<&Path> {
        None
    }

    /// The variable is for the tests, which would otherwise have to fill etcd with that much.
    fn limit(&self) -> Option<usize> {
        let lowered = std::env::var("INFORMLET_TEST_STATE_BYTES").ok();
        let lowered = lowered.and_then(|bytes| bytes.parse().ok());
        lowered
            .into_iter()
            .chain([limits::CLUSTER_STATE_BYTES])
            .min()
    }

    fn lock(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError> {
        let (head, log) = self.read_all()?;
        // What is left of a state whose head was deleted must not pass for no state.
        let lacks_head = head.is_none() && !self.client.known().is_empty();
        Ok(log.or(lacks_head.then(Vec::new)))
    }

    fn claim(&mut self) -> Result<(), StoreError> {
        let layout = self.layout.take().unwrap_or_default();
        self.put_head(layout)?;
        self.delete_spare();
        Ok(())
    }

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        let empty = Layout {
            bank: 1 - self.begin_write()?.bank,
            ..Layout::default()
        };
        self.write(empty, preamble, frame)?;
        self.delete_spare();
        Ok(self.finish_write())
    }

    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        let layout = self.begin_write()?;
        self.write(layout, preamble, frame)?;
        Ok(self.finish_write())
    }

    fn is_damaged(&mut self, at_once: bool) -> bool {
        let turn = *self
            .next_check
            .get_or_insert_with(|| self.checks.take_turn());
        let Some(layout) = self
            .layout
            .as_ref()
            .filter(|_| at_once || turn <= Instant::now())
        else {
            return false;
        };
        self.next_check = None;
        let is_damaged = self
            .client
            .has_lost_any(&layout.names(&self.names), at_once);
        if is_damaged {
            self.layout = None;
        }
        is_damaged
    }

    fn next_look(&self) -> Option<Instant> {
        self.next_check
    }

    fn remove(&mut self) -> Result<bool, StoreError> {
        self.read_all()?;
        // The head comes first, and without it the others are no state.
        let known = self.client.known();
        for name in &known {
            self.client.delete(name)?;
        }
        Ok(!known.is_empty())
    }
}
