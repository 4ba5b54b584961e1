//! The pipeline's [`Store`]: a log in some storage, which is appended to and now and then written anew.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use tracing::{info, warn};

use super::header::Header;
use super::log::{Log, LogBuilder, PREAMBLE_BYTES, VERSION};
use super::records::{Reader, Writer};
use super::{Cost, Source, Storage};
use crate::base::clock::Clock;
use crate::base::{limits, text};
use crate::engine::pipeline::{Saved, Store, StoreError, ToSave, Written};
use crate::engine::queue::{KeyChange, KeyState, Snapshot, Watch};
use crate::model::secret::{DigestKey, Redaction, Sealing};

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
                "has version {version}, from a newer informlet; this one reads up to version {VERSION}"
            ),
        }
    }
}

/// All that a log holds.
pub struct Contents {
    pub snapshot: Snapshot,
    pub version: u64,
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
    let (header, version, snapshot) = reader.finish().ok_or_else(senseless)?;
    Ok(Contents {
        snapshot,
        version,
        header,
        extent: Extent {
            snapshot_bytes: log.frames[0].len(),
            end: log.end,
        },
        interrupted_bytes: log.interrupted_bytes,
    })
}

/// The content of one frame.
fn encode(
    watches: &[Watch],
    sealing: &Sealing,
    write: impl FnOnce(&mut Writer<'_>) -> io::Result<()>,
) -> Result<Vec<u8>, StoreError> {
    let encoded = Writer::new(watches, sealing).and_then(|mut writer| {
        write(&mut writer)?;
        writer.finish()
    });
    encoded.map_err(|error| StoreError::Other(format!("cannot encode the state: {error}")))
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
    let frames = [kept, &end.add_frame(&content)].concat();
    storage.replace(&end.preamble(), &frames)?;
    Ok(Some(contents.header.source))
}

/// Tells where a run's objects come from. It may block.
pub type FindSource = Box<dyn Fn() -> Result<Source, StoreError> + Send>;

/// The pipeline that a store serves.
pub struct Owner {
    pub pipeline: String,
    pub watches: Arc<[Watch]>,
    /// What the state may not hold of a Secret.
    pub redaction: Redaction,
    pub find_source: FindSource,
    /// It never saves, and leaves the store to other hosts.
    pub only_reads: bool,
}

pub struct StateStore {
    owner: Owner,
    storage: Box<dyn Storage>,
    clock: Clock,
    sealing: Sealing,
    /// Known once the store has been opened.
    source: Option<Source>,
    /// `None` if the stored log cannot be appended to.
    extent: Option<Extent>,
}

impl StateStore {
    pub fn new(owner: Owner, storage: Box<dyn Storage>, clock: Clock) -> Self {
        let sealing = Sealing {
            key: DigestKey::random(),
            redaction: owner.redaction.clone(),
        };
        Self {
            owner,
            storage,
            clock,
            sealing,
            source: None,
            extent: None,
        }
    }

    fn header(&self) -> Header {
        let source = self.source.clone().expect("the store has been opened");
        Header::new(source, &self.sealing, &self.owner.watches)
    }

    /// `remedy` is what to try before a reset, which loses the deletes that the state would have shown.
    fn refusal(&self, why: impl std::fmt::Display, remedy: &str) -> StoreError {
        StoreError::Other(format!(
            "the state in {} {why}; it is left as it is: {remedy}, or start afresh with `informlet state reset {}` and this run's -c or --state",
            self.storage.name(),
            self.owner.pipeline
        ))
    }

    /// Refuses a state whose objects came from somewhere else than `ours`.
    fn check_source(&self, saved: &Contents, ours: &Source) -> Result<(), StoreError> {
        let theirs = saved.source();
        let sources = format!("it is of {theirs}, and this run reads {ours}");
        let (theirs, ours) = match (theirs, ours) {
            _ if self.storage.is_in_cluster() => return Ok(()),
            (Source::Files, Source::Files) => return Ok(()),
            (Source::Cluster(theirs), Source::Cluster(ours)) => (theirs, ours),
            (Source::Files, Source::Cluster(_)) | (Source::Cluster(_), Source::Files) => {
                let why = format!("belongs to another cluster or input: {sources}");
                return Err(self.refusal(why, "give each its own folder"));
            }
        };
        let adopt = format!(
            "keep the state with `informlet state adopt {}`",
            self.owner.pipeline
        );
        if let Some(difference) = theirs.difference(ours) {
            let why = format!("belongs to another cluster, since {difference}: {sources}");
            let remedy = format!(
                "check the kubeconfig; if it is the same cluster, as after a new CA, {adopt}"
            );
            return Err(self.refusal(why, &remedy));
        }
        // A switch of context is no edit of the pipeline, and must not delete what the watches leave.
        let selections =
            |watches: &[Watch]| Vec::from_iter(watches.iter().map(|it| it.scope.selection));
        if let (Some(theirs), Some(ours)) = (&theirs.namespace, &ours.namespace)
            && theirs != ours
            && selections(&saved.snapshot.watches) != selections(&self.owner.watches)
        {
            let why = format!(
                "was saved when the current namespace was {theirs}, and now that is {ours}"
            );
            let remedy = format!(
                "check the kubeconfig; if the objects in {theirs} are to count as deleted, {adopt}"
            );
            return Err(self.refusal(why, &remedy));
        }
        Ok(())
    }

    fn check(&self, bytes: &[u8], source: &Source) -> Result<Contents, StoreError> {
        let contents = read(bytes, self.clock.now()).map_err(|why| match why {
            Unreadable::Corrupt(_) => self.refusal(why, "restore it"),
            Unreadable::Newer(_) => self.refusal(why, "upgrade informlet"),
        })?;
        self.check_source(&contents, source)?;
        if contents.interrupted_bytes > 0 && !self.owner.only_reads {
            warn!(
                pipeline = self.owner.pipeline,
                bytes = contents.interrupted_bytes,
                "the state ends in a torn write, which is dropped: no event had relied on it"
            );
        }
        Ok(contents)
    }

    /// Seals the annotations that `snapshot` was saved with and that the pipeline is not granted.
    fn tighten(&self, snapshot: &mut Snapshot) {
        for state in &mut snapshot.keys {
            let watch = &snapshot.watches[state.key.watch];
            if !watch.resource.is_secret() {
                continue;
            }
            let pending = state.steps.iter_mut().map(|step| &mut step.object);
            for object in state.acknowledged.iter_mut().chain(pending) {
                if let Some(sealed) = self.sealing.tightened(object, &watch.fields) {
                    *object = Arc::new(sealed);
                }
            }
        }
    }

    fn encode(
        &self,
        write: impl FnOnce(&mut Writer<'_>) -> io::Result<()>,
    ) -> Result<Vec<u8>, StoreError> {
        encode(&self.owner.watches, &self.sealing, write)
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

    fn only_reads(&self) -> bool {
        self.owner.only_reads
    }

    fn open(&mut self) -> Result<Option<Saved>, StoreError> {
        self.extent = None;
        let mut source = (self.owner.find_source)()?;
        if !self.owner.only_reads {
            self.storage.lock()?;
        }
        let bytes = self.storage.read()?;
        let contents = bytes.map(|it| self.check(&it, &source)).transpose()?;
        if !self.owner.only_reads {
            self.storage.claim()?;
        }
        if let Some(contents) = &contents {
            source.keep_uid_of(contents.source());
        }
        self.source = Some(source);
        let Some(mut contents) = contents else {
            let (pipeline, state) = (&self.owner.pipeline, self.storage.name());
            info!(pipeline, state, "no state is saved yet");
            return Ok(None);
        };
        self.sealing.key = contents.header.sealing().key;
        self.tighten(&mut contents.snapshot);
        // Any other log is written anew by the first save, which leaves nothing of it.
        if contents.version == VERSION
            && contents.header == self.header()
            && contents.interrupted_bytes == 0
        {
            self.extent = Some(contents.extent);
        }
        Ok(Some(Saved {
            snapshot: contents.snapshot,
            digest_key: self.sealing.key,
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
