//! The pipeline's [`Store`]: a log in some storage, which is appended to and now and then written anew.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::{info, warn};

use super::contents::{Contents, Extent, read};
use super::header::Header;
use super::log::Unreadable;
use super::log::{LogBuilder, VERSION};
use super::records::{Writer, encode};
use super::{Cost, Source, Storage};
use crate::base::clock::Clock;
use crate::base::text;
use crate::engine::pipeline::{Saved, Store, StoreError, ToSave, Written};
use crate::engine::queue::{Acknowledged, KeyChange, KeyState, Snapshot, Watch};
use crate::model::secret::{DigestKey, Redaction, Sealing};

/// The log is written anew once its later frames are twice as large as its snapshot, and larger than
/// this. So the bytes written for each change do not grow with the state.
const SMALLEST_REWRITTEN_FRAMES: usize = 256 * 1024;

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
    storage: Arc<Mutex<Box<dyn Storage>>>,
    clock: Clock,
    sealing: Sealing,
    /// Known once the store has been opened.
    source: Option<Source>,
    /// `None` if the stored log cannot be appended to.
    extent: Option<Extent>,
    saved: Option<Saved>,
    /// Set if the state is a tenant's. The storage's limit holds too.
    tenant_limit: Option<usize>,
}

impl StateStore {
    pub fn new(owner: Owner, storage: Box<dyn Storage>, clock: Clock) -> Self {
        let sealing = Sealing {
            key: DigestKey::random(),
            redaction: owner.redaction.clone(),
        };
        Self {
            owner,
            storage: Arc::new(Mutex::new(storage)),
            clock,
            sealing,
            source: None,
            tenant_limit: None,
            extent: None,
            saved: None,
        }
    }

    /// A store over the same open storage, for the pipeline's next version. Its first save writes all.
    pub fn for_owner(&self, owner: Owner) -> Self {
        Self {
            sealing: Sealing {
                key: self.sealing.key,
                redaction: owner.redaction.clone(),
            },
            owner,
            storage: self.storage.clone(),
            clock: self.clock.clone(),
            source: self.source.clone(),
            tenant_limit: self.tenant_limit,
            extent: None,
            saved: None,
        }
    }

    /// With a `limit`, the state is that of a Pipeline object.
    pub fn of_tenant(mut self, limit: Option<usize>) -> Self {
        self.tenant_limit = limit;
        self
    }

    fn header(&self) -> Header {
        let source = self.source.clone().expect("the store has been opened");
        Header::new(source, &self.sealing, &self.owner.watches)
    }

    /// `remedy` is what to try before a reset, which loses the deletes that the state would have shown.
    fn refusal(&self, why: impl std::fmt::Display, remedy: &str) -> StoreError {
        let ways_out = match self.tenant_limit {
            Some(_) => format!(
                "ask the host's administrator to {remedy}, or delete the Pipeline and apply it again to start afresh"
            ),
            None => format!("{remedy}, or start afresh with {}", self.command("reset")),
        };
        StoreError::Other(format!(
            "the state in {} {why}; it is left as it is: {ways_out}",
            self.name(),
        ))
    }

    /// How to run `informlet state VERB` on this state. A folder is named, since the user may never
    /// have typed it.
    fn command(&self, verb: &str) -> String {
        let command = format!("informlet state {verb} {}", self.owner.pipeline);
        let storage = self.storage.lock();
        let Some(folder) = storage.folder().map(Path::to_string_lossy) else {
            return format!(
                "`{command} -n NAMESPACE`, with this run's -c or --state, and its INFORMLET_RELEASE if it has one"
            );
        };
        let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        if folder.chars().all(is_plain) {
            return format!("`{command} --state {folder}`");
        }
        format!("`{command} --state '{}'`", folder.replace('\'', r"'\''"))
    }

    fn name(&self) -> String {
        self.storage.lock().name()
    }

    fn limit(&self) -> Option<usize> {
        let of_storage = self.storage.lock().limit();
        of_storage.into_iter().chain(self.tenant_limit).min()
    }

    fn too_large(&self, limit: usize) -> StoreError {
        let limit = text::size(limit);
        StoreError::TooLarge(match self.tenant_limit {
            Some(_) => format!(
                "its state is over the limit of {limit}, compressed, so nothing is delivered; name fewer `fields`, \
                 narrow the watch with a selector, or say `state: none`. An administrator can raise tenants.limits.state"
            ),
            None => format!(
                "the state in {} is over the limit of {limit}, compressed; name fewer `fields`, or use `state: {{ dir: … }}` on a volume that outlives the Pod",
                self.name()
            ),
        })
    }

    fn check(&self, bytes: &[u8], source: &Source) -> Result<Contents, StoreError> {
        let contents = read(bytes, self.clock.now()).map_err(|why| match why {
            Unreadable::Corrupt(_) => self.refusal(why, "restore it"),
            Unreadable::Newer(_) => self.refusal(why, "upgrade informlet"),
        })?;
        let selections = |watches: &[Watch]| {
            let saved = watches.iter().filter(|it| !it.is_lookup);
            Vec::from_iter(saved.map(|it| it.scope.selection))
        };
        let has_other_watches =
            selections(&contents.snapshot.watches) != selections(&self.owner.watches);
        let is_in_cluster = self.storage.lock().folder().is_none();
        if !is_in_cluster
            && let Some(mismatch) = contents.source().mismatch(source, has_other_watches)
        {
            return Err(self.refusal(&mismatch.why, &mismatch.remedy(&self.command("adopt"))));
        }
        if contents.interrupted_bytes > 0 && !self.owner.only_reads {
            warn!(
                pipeline = self.owner.pipeline,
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
            let cost = self.storage.lock().append(&extent.end.preamble(), &[])?;
            return Ok(Some((extent, cost)));
        }
        let now = self.clock.now();
        let content =
            self.encode(|writer| changes.iter().try_for_each(|it| writer.change(it, now)))?;
        let frame = extent.end.add_frame(content);
        let snapshot = extent.snapshot_bytes;
        let mut longest = snapshot + SMALLEST_REWRITTEN_FRAMES.max(2 * snapshot);
        // Only a snapshot shows whether the state fits, so near the limit one is taken more often.
        if let Some(limit) = self.limit() {
            longest = longest.min((limit / 5 * 4).max(snapshot + limit / 8));
        }
        if extent.end.length > longest {
            return Ok(None);
        }
        let cost = self.storage.lock().append(&extent.end.preamble(), &frame)?;
        Ok(Some((extent, cost)))
    }

    fn encode_keys(&self, keys: impl Iterator<Item = KeyState>) -> Result<Vec<u8>, StoreError> {
        self.encode(|writer| {
            writer.header(&self.header())?;
            for state in keys {
                let change = KeyChange {
                    acknowledged: Acknowledged::New,
                    has_new_memo: state.memo.is_some(),
                    kept: 0..0,
                    last_kept: None,
                    state,
                };
                writer.change(&change, self.clock.now())?;
            }
            Ok(())
        })
    }

    /// The content of a first frame. The states that objects had before count only past twice the limit, or
    /// the very deletes that make room could not be saved.
    fn encode_snapshot(&self, snapshot: Snapshot) -> Result<Vec<u8>, StoreError> {
        let content = self.encode_keys(snapshot.keys.iter().cloned())?;
        let Some(limit) = self.limit().filter(|limit| content.len() > *limit) else {
            return Ok(content);
        };
        let newest = snapshot.keys.into_iter().map(|state| KeyState {
            acknowledged: state.current(),
            steps: Vec::new(),
            ..state
        });
        if content.len() > limit / 4 * 9 || self.encode_keys(newest)?.len() > limit {
            return Err(self.too_large(limit));
        }
        Ok(content)
    }

    fn rewrite(&mut self, snapshot: Snapshot) -> Result<(Extent, Cost), StoreError> {
        let snapshot_keys = snapshot.keys.len();
        let content = self.encode_snapshot(snapshot)?;
        let mut end = LogBuilder::default();
        let snapshot_bytes = content.len();
        let frame = end.add_frame(content);
        let cost = self.storage.lock().replace(&end.preamble(), &frame)?;
        Ok((
            Extent {
                snapshot_bytes,
                snapshot_keys,
                end,
            },
            cost,
        ))
    }

    /// Takes the store for this pipeline alone, unless it only reads, and reads it. It blocks.
    pub fn open(&mut self) -> Result<(), StoreError> {
        self.extent = None;
        let mut source = (self.owner.find_source)()?;
        if !self.owner.only_reads {
            self.storage.lock().lock()?;
        }
        let bytes = self.storage.lock().read()?;
        let contents = bytes.map(|it| self.check(&it, &source)).transpose()?;
        if !self.owner.only_reads {
            self.storage.lock().claim()?;
        }
        if let Some(contents) = &contents {
            source.keep_uid_of(contents.source());
        }
        self.source = Some(source);
        let Some(mut contents) = contents else {
            let (pipeline, state) = (&self.owner.pipeline, self.name());
            info!(pipeline, state, "no state is saved yet");
            return Ok(());
        };
        self.sealing.key = contents.header.sealing().key;
        contents.tighten(&self.sealing);
        // Any other log is written anew by the first save, which leaves nothing of it.
        if contents.version == VERSION
            && contents.header == self.header()
            && contents.interrupted_bytes == 0
        {
            self.extent = Some(contents.extent);
        }
        self.saved = Some(Saved {
            snapshot: contents.snapshot,
            digest_key: self.sealing.key,
        });
        Ok(())
    }

    pub fn has_saved(&self) -> bool {
        self.saved.is_some()
    }

    /// Deletes the log. It blocks.
    pub fn remove(&self) -> Result<(), StoreError> {
        self.storage.lock().remove().map(drop)
    }

    /// What the store held when it was opened.
    pub fn take_saved(&mut self) -> Option<Saved> {
        self.saved.take()
    }
}

impl Store for StateStore {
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
            None => {
                self.sealing.key = queue.digest_key();
                self.rewrite(queue.snapshot())?
            }
        };
        self.extent = Some(extent);
        let likely_bytes = extent.likely_snapshot_bytes(queue.key_count());
        Ok(Written {
            bytes: cost.bytes,
            stored_bytes: extent.end.length,
            fullness: self.limit().map(|limit| likely_bytes as f64 / limit as f64),
            rest: cost.rest,
        })
    }

    fn is_damaged(&mut self, at_once: bool) -> bool {
        let is_damaged = self.extent.is_some() && self.storage.lock().is_damaged(at_once);
        if is_damaged {
            let (pipeline, state) = (&self.owner.pipeline, self.name());
            warn!(
                pipeline,
                state,
                "some of the state was deleted or has gone back in time, so it is written anew"
            );
            self.extent = None;
        }
        is_damaged
    }

    fn next_look(&self) -> Option<Instant> {
        self.storage.lock().next_look()
    }
}
