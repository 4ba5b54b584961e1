//! The pipeline's [`Store`]: a log in some storage, which is appended to and now and then written anew.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use tracing::{info, warn};

use super::log::{Log, LogBuilder, VERSION};
use super::records::{Header, Reader, Writer};
use super::{Cost, Source, Storage};
use crate::base::clock::Clock;
use crate::base::{limits, text};
use crate::engine::RunMode;
use crate::engine::pipeline::{Saved, Store, StoreError, ToSave, Written};
use crate::engine::queue::{KeyChange, KeyState, Snapshot, Watch};
use crate::model::secret::DigestKey;

/// The log is written anew once its segments are larger than its snapshot, and than this. So the
/// bytes written for each change do not grow with the state.
const SMALLEST_REWRITTEN_SEGMENTS: usize = 256 * 1024;

/// Why bytes are refused as a state. It reads as the end of a sentence about that state.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Corrupt(String),
    /// With its version.
    Newer(u64),
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Corrupt(how) => write!(f, "is corrupt: {how}"),
            Self::Newer(version) => write!(
                f,
                "has version {version}, from a newer informlet; this one reads version {VERSION}"
            ),
        }
    }
}

/// All that a log holds.
pub struct Contents {
    pub snapshot: Snapshot,
    header: Header,
    extent: Extent,
    interrupted_bytes: usize,
}

#[derive(Clone, Copy)]
struct Extent {
    snapshot_bytes: usize,
    end: LogBuilder,
}

impl Contents {
    pub fn source(&self) -> &Source {
        &self.header.source
    }
}

/// Reads a log. Its steps count as queued at `now`.
pub fn read(bytes: &[u8], now: Instant) -> Result<Contents, Unreadable> {
    let log = Log::read(bytes)?;
    let senseless = || Unreadable::Corrupt("its checksums match, but not its records".to_owned());
    let mut reader = Reader::new(now);
    for frame in &log.frames {
        reader.read_frame(frame).ok_or_else(senseless)?;
    }
    let (header, snapshot) = reader.finish().ok_or_else(senseless)?;
    Ok(Contents {
        snapshot,
        header,
        extent: Extent {
            snapshot_bytes: log.frames[0].len(),
            end: log.end,
        },
        interrupted_bytes: log.interrupted_bytes,
    })
}

pub struct StateStore {
    pipeline: String,
    watches: Arc<[Watch]>,
    source: Source,
    storage: Box<dyn Storage>,
    mode: RunMode,
    clock: Clock,
    digest_key: DigestKey,
    /// `None` if the stored log cannot be appended to.
    extent: Option<Extent>,
}

impl StateStore {
    pub fn new(
        pipeline: &str,
        watches: Arc<[Watch]>,
        source: Source,
        storage: Box<dyn Storage>,
        mode: RunMode,
        clock: Clock,
    ) -> Self {
        Self {
            pipeline: pipeline.to_owned(),
            watches,
            source,
            storage,
            mode,
            clock,
            digest_key: DigestKey::random(),
            extent: None,
        }
    }

    fn header(&self) -> Header {
        Header::new(self.source.clone(), self.digest_key, &self.watches)
    }

    /// `remedy` is what to try before a reset, which loses the deletes that the state would have shown.
    fn refusal(&self, why: impl std::fmt::Display, remedy: &str) -> StoreError {
        StoreError::Other(format!(
            "the state in {} {why}; it is left as it is: {remedy}, or start afresh with `informlet state reset {}` and this run's -c or --state",
            self.storage.name(),
            self.pipeline
        ))
    }

    fn check(&self, bytes: &[u8]) -> Result<Contents, StoreError> {
        let contents = read(bytes, self.clock.now()).map_err(|why| match why {
            Unreadable::Corrupt(_) => self.refusal(why, "restore it"),
            Unreadable::Newer(_) => self.refusal(why, "upgrade informlet"),
        })?;
        let (theirs, ours) = (contents.source(), &self.source);
        if !theirs.is_same_as(ours) && !self.storage.is_in_cluster() {
            let why = format!(
                "belongs to another cluster or input: it is of {theirs}, and this run reads {ours}"
            );
            return Err(self.refusal(why, "check the kubeconfig"));
        }
        if contents.interrupted_bytes > 0 && self.mode.saves_state() {
            warn!(
                pipeline = self.pipeline,
                bytes = contents.interrupted_bytes,
                "the state ends in a torn write, which is dropped: no event had relied on it"
            );
        }
        Ok(contents)
    }

    fn encode(
        &self,
        write: impl FnOnce(&mut Writer<'_>) -> io::Result<()>,
    ) -> Result<Vec<u8>, StoreError> {
        let encoded = Writer::new(&self.watches, self.digest_key).and_then(|mut writer| {
            write(&mut writer)?;
            writer.finish()
        });
        encoded.map_err(|error| StoreError::Other(format!("cannot encode the state: {error}")))
    }

    /// `None` if the log would grow too long, and must be written anew.
    fn append(
        &mut self,
        mut extent: Extent,
        changes: &[KeyChange],
    ) -> Result<Option<(Extent, Cost)>, StoreError> {
        if changes.is_empty() {
            // Writing the preamble again shows that the log is still there, and still ours.
            let cost = self.storage.append(&extent.end.preamble(), &[])?;
            return Ok(Some((extent, cost)));
        }
        let content = self.encode(|writer| {
            changes
                .iter()
                .try_for_each(|change| writer.key(&change.state, change.kept_steps))
        })?;
        let frame = extent.end.add_frame(&content);
        let longest =
            extent.snapshot_bytes + extent.snapshot_bytes.max(SMALLEST_REWRITTEN_SEGMENTS);
        let capacity = self.storage.limits().map_or(usize::MAX, |limits| {
            limits.objects.max(extent.snapshot_bytes) + limits.segments
        });
        if extent.end.length > longest.min(capacity) {
            return Ok(None);
        }
        let cost = self.storage.append(&extent.end.preamble(), &frame)?;
        Ok(Some((extent, cost)))
    }

    /// Whether `snapshot`, which takes `bytes`, is within the storage's limits. The states that objects
    /// had before do not count at first, or the very deletes that make room could not be saved.
    fn fits(&self, snapshot: &Snapshot, bytes: usize) -> Result<bool, StoreError> {
        let Some(limits) = self.storage.limits().filter(|it| bytes > it.objects) else {
            return Ok(true);
        };
        let newest_states = self.encode(|writer| {
            for state in &snapshot.keys {
                let newest = KeyState {
                    key: state.key.clone(),
                    acknowledged: state.current(),
                    steps: Vec::new(),
                    ..*state
                };
                writer.key(&newest, 0)?;
            }
            Ok(())
        })?;
        Ok(newest_states.len() <= limits.objects && bytes <= limits.snapshot)
    }

    fn rewrite(&mut self, snapshot: Snapshot) -> Result<(Extent, Cost), StoreError> {
        let content = self.encode(|writer| {
            writer.header(&self.header())?;
            snapshot
                .keys
                .iter()
                .try_for_each(|state| writer.key(state, 0))
        })?;
        if !self.fits(&snapshot, content.len())? {
            return Err(StoreError::TooLarge(format!(
                "the state in {} is over the limit of {}, compressed; name fewer `fields`, or use `state: {{ dir: … }}`",
                self.storage.name(),
                text::size(limits::CLUSTER_STATE_BYTES)
            )));
        }
        let mut end = LogBuilder::default();
        let frame = end.add_frame(&content);
        let cost = self.storage.replace(&end.preamble(), &frame)?;
        let snapshot_bytes = content.len();
        Ok((
            Extent {
                snapshot_bytes,
                end,
            },
            cost,
        ))
    }
}

impl Store for StateStore {
    fn probe(&mut self) -> Result<(), StoreError> {
        self.storage.probe()
    }

    fn open(&mut self) -> Result<Option<Saved>, StoreError> {
        self.extent = None;
        if self.mode.saves_state() {
            self.storage.lock()?;
        }
        let contents = self
            .storage
            .read()?
            .map(|bytes| self.check(&bytes))
            .transpose()?;
        if self.mode.saves_state() {
            self.storage.claim()?;
        }
        let Some(contents) = contents else {
            let (pipeline, state) = (&self.pipeline, self.storage.name());
            info!(pipeline, state, "no state is saved yet");
            return Ok(None);
        };
        self.digest_key = DigestKey(contents.header.digest_key);
        if contents.header == self.header() && contents.interrupted_bytes == 0 {
            self.extent = Some(contents.extent);
        }
        Ok(Some(Saved {
            snapshot: contents.snapshot,
            digest_key: self.digest_key,
        }))
    }

    fn save(&mut self, queue: &ToSave<'_>) -> Result<Written, StoreError> {
        let mut appended = None;
        // It is put back only after a write that worked.
        if let Some(extent) = self.extent.take()
            && let Some(changes) = queue.changes()
        {
            appended = self.append(extent, &changes)?;
        }
        let (extent, cost) = match appended {
            Some(appended) => appended,
            None => self.rewrite(queue.snapshot())?,
        };
        self.extent = Some(extent);
        Ok(Written {
            bytes: cost.bytes,
            stored_bytes: extent.end.length,
            rest: cost.rest,
        })
    }

    fn close(&mut self) {
        self.storage.unlock();
    }
}
