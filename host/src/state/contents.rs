//! A whole log, as it was read.

use std::sync::Arc;
use std::time::Instant;

use super::header::Header;
use super::log::{Log, LogBuilder, PREAMBLE_BYTES, Unreadable};
use super::records::{Reader, encode};
use super::{Source, Storage};
use crate::engine::pipeline::StoreError;
use crate::engine::queue::Snapshot;
use crate::model::secret::Sealing;

/// All that a log holds.
pub struct Contents {
    pub snapshot: Snapshot,
    pub version: u64,
    pub(super) header: Header,
    pub(super) extent: Extent,
    pub(super) interrupted_bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) snapshot_bytes: usize,
    pub(super) snapshot_keys: usize,
    pub(super) end: LogBuilder,
}

impl Extent {
    /// About how large a snapshot would be now that there are so many `keys`.
    pub(super) fn likely_snapshot_bytes(&self, keys: usize) -> usize {
        let scaled = self.snapshot_bytes.saturating_mul(keys) / self.snapshot_keys.max(1);
        scaled.min(self.end.length)
    }
}

impl Contents {
    pub fn source(&self) -> &Source {
        &self.header.source
    }

    /// Seals the annotations that were saved as they are, and that `sealing` does not except.
    pub(super) fn tighten(&mut self, sealing: &Sealing) {
        for state in &mut self.snapshot.keys {
            let watch = &self.snapshot.watches[state.key.watch];
            if !watch.resource.is_secret() {
                continue;
            }
            let pending = state.steps.iter_mut().map(|step| &mut step.object);
            for object in state.acknowledged.iter_mut().chain(pending) {
                if let Some(sealed) = sealing.tightened(object, &watch.fields) {
                    *object = Arc::new(sealed);
                }
            }
        }
    }
}

/// Reads a log. Its steps count as queued at `now`.
pub fn read(bytes: &[u8], now: Instant) -> Result<Contents, Unreadable> {
    let log = Log::read(bytes)?;
    let senseless = || Unreadable::Corrupt("its checksums match, but not its records".to_owned());
    let mut reader = Reader::new(now);
    let mut snapshot_keys = None;
    for frame in &log.frames {
        reader.read_frame(frame).ok_or_else(senseless)?;
        snapshot_keys.get_or_insert(reader.key_count());
    }
    let (header, version, snapshot) = reader.finish().ok_or_else(senseless)?;
    Ok(Contents {
        snapshot,
        version,
        header,
        extent: Extent {
            snapshot_bytes: log.frames[0].len(),
            snapshot_keys: snapshot_keys.unwrap_or_default(),
            end: log.end,
        },
        interrupted_bytes: log.interrupted_bytes,
    })
}

/// Makes the state in `storage` one of `source`, and keeps all that it holds. Returns the source that
/// it had, or `None` if nothing is saved.
pub fn adopt(storage: &mut dyn Storage, source: Source) -> Result<Option<Source>, StoreError> {
    storage.lock()?;
    let Some(bytes) = storage.read()? else {
        return Ok(None);
    };
    let contents = read(&bytes, Instant::now())
        .map_err(|why| StoreError::Other(format!("the state in {} {why}", storage.name())))?;
    let content = encode(&[], &contents.header.sealing(), |it| it.source(source))?;
    let mut end = contents.extent.end;
    let kept = &bytes[PREAMBLE_BYTES..][..end.length];
    let frames = [kept, &end.add_frame(content)].concat();
    storage.replace(&end.preamble(), &frames)?;
    Ok(Some(contents.header.source))
}
