//! What a pipeline needs from the outside: plugins to call, somewhere to commit, and a store.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ToSave;
use crate::base::meter::Charge;
use crate::engine::queue::{Event, FailureKind, Key, Snapshot};
use crate::model::Object;
use crate::model::secret::DigestKey;

/// Why an instance was lost: a trap, a time-out, a limit or a broken contract.
#[derive(Clone, Debug)]
pub struct Trap(pub String);

/// Why a handler's instance was lost in a call.
#[derive(Clone, Debug)]
pub enum CallError {
    Trap(Trap),
    OutOfMemory {
        message: String,
        /// How much of its memory, from 0 to 1, it had used before the call.
        share_before: f64,
    },
}

/// A grant under which requests are sent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantName {
    Http(String),
    Nats(String),
    Apply,
    Patch,
    Subresources,
    Delete,
    Finalize,
}

impl std::fmt::Display for GrantName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Http(name) => write!(f, "http.{name}"),
            Self::Nats(name) => write!(f, "nats.{name}"),
            Self::Apply => f.write_str("apply"),
            Self::Patch => f.write_str("patch"),
            Self::Subresources => f.write_str("subresources"),
            Self::Delete => f.write_str("delete"),
            Self::Finalize => f.write_str("finalize"),
        }
    }
}

/// What a request says of the other end's health.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// Any answer but those below, be it a refusal.
    Served,
    /// No answer, a 408, a 429 or a 5xx.
    Unavailable,
    /// A 401, or a login that NATS refuses.
    Unauthorized,
    /// Over HTTP, a 403 or a 404, which a proxy also gives for an end that it has lost. Over NATS, a subject
    /// that no stream takes or that is forbidden.
    Refused,
    /// Over HTTP, a 404 or a 410 to a DELETE.
    Absent,
    /// A `Retry-After`, or a full stream.
    Busy { until: Instant },
    /// The grant was paused.
    NotSent,
    /// It was the call's first request, and the grant is not on the call's route. The call has sent nothing.
    Diverted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Requeue(Duration),
    Failed(FailureKind, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct File<Content = Vec<u8>> {
    pub content: Content,
    pub mode: u32,
    /// The plugin named the mode. If not, an adopted file keeps its own.
    pub is_mode_set: bool,
    /// `content` is only a marked block in the file, whose other lines are someone else's.
    pub is_block: bool,
}

/// The content of a file that waits for its commit, in memory or elsewhere.
pub trait Waiting: Send {
    fn size(&self) -> usize;

    fn read(&self) -> Result<Vec<u8>, String>;
}

impl Waiting for Vec<u8> {
    fn size(&self) -> usize {
        self.len()
    }

    fn read(&self) -> Result<Vec<u8>, String> {
        Ok(self.clone())
    }
}

pub type StagedFile = File<Box<dyn Waiting>>;

impl StagedFile {
    pub fn read(&self) -> Result<File, String> {
        Ok(File {
            content: self.content.read()?,
            mode: self.mode,
            is_mode_set: self.is_mode_set,
            is_block: self.is_block,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct AddressSet {
    pub addresses: Vec<SocketAddr>,
    pub aliases: Vec<String>,
}

/// Changes to what a pipeline publishes, by path or name. `None` removes.
#[derive(Default)]
pub struct Publication {
    pub files: BTreeMap<String, Option<StagedFile>>,
    pub sets: BTreeMap<String, Option<AddressSet>>,
    /// Files that stay as they are, and count as written by this instance.
    pub kept: BTreeSet<String>,
    file_bytes: usize,
}

impl Publication {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.sets.is_empty() && self.kept.is_empty()
    }

    /// Adds `later`, whose changes win. Returns the size of all the files that were merged in so far.
    pub fn merge(&mut self, later: Publication) -> usize {
        let size = |file: &Option<StagedFile>| file.as_ref().map_or(0, |it| it.content.size());
        for (path, file) in later.files {
            self.file_bytes += size(&file);
            if let Some(replaced) = self.files.insert(path, file) {
                self.file_bytes -= size(&replaced);
            }
        }
        self.sets.extend(later.sets);
        self.kept.extend(later.kept);
        self.file_bytes
    }
}

pub struct Record {
    /// The index of its event in the batch; `None` for the flush.
    pub event: Option<usize>,
    /// The whole line, newline included.
    pub line: String,
}

/// What one call staged.
#[derive(Default)]
pub struct Staged {
    pub publication: Publication,
    pub records: Vec<Record>,
    pub enqueued: Vec<Key>,
    /// Each counts only if its key's event works. An empty one removes the key's.
    pub memos: BTreeMap<Key, String>,
    /// The keys whose event was too old to write from. If that fails, it gives way to the newest state.
    pub outdated: Vec<Key>,
    /// For each grant that answers event by event, what it said of each, in the order of the batch. For that
    /// event this counts in place of the call's answer.
    pub answers_by_event: BTreeMap<GrantName, Vec<Option<Answer>>>,
    /// For all of this.
    pub charge: Charge,
}

pub struct Reply {
    /// One per event.
    pub events: Vec<Outcome>,
    pub flush: Outcome,
    pub staged: Staged,
    /// For each grant that the call used, what became of its last request.
    pub answers: Vec<(GrantName, Answer)>,
}

pub trait Handler: Send {
    /// Makes a new instance that knows nothing, in place of any earlier one.
    fn start(&mut self) -> Result<(), Trap>;

    /// With `synced`, the plugin flushes after the events. No request is sent under a grant that is
    /// `paused`. After an error there is no instance.
    fn handle(
        &mut self,
        events: &[Event],
        synced: bool,
        paused: Vec<GrantName>,
    ) -> Result<Reply, CallError>;

    /// Whether the grant's credentials differ from those of its last request.
    fn has_new_credentials(&self, grant: &GrantName) -> bool;

    fn stop(&mut self);
}

/// An object on which a pipeline of this name has put its finalizer.
pub struct Held {
    pub object: Arc<Object>,
    /// The watch's selectors match it.
    pub is_selected: bool,
    /// It is for other hosts than this one's replicas to finalize.
    pub is_of_other_hosts: bool,
}

pub trait Finalizers: Send + Sync {
    /// Adds or removes the finalizer, as the event's duty says. The reply has its one outcome.
    fn write(&self, event: &Event, paused: Vec<GrantName>) -> Reply;

    /// Asks the server for the objects that have the watch's finalizer, whatever its selectors. An
    /// error is a message for the operator.
    fn find_held(&self, watch: usize) -> Result<Vec<Held>, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Keep,
    Drop,
    Error(String),
}

pub trait Filter: Send {
    /// One verdict per object, each given with the index of its watch. After a trap, the next call
    /// gets a new instance.
    fn keep(&mut self, objects: &[(usize, Arc<Object>)]) -> Result<Vec<Verdict>, Trap>;
}

#[derive(Default)]
pub struct Commit {
    pub publication: Publication,
    /// Also remove what the current instance has not written.
    pub prune: bool,
    /// Lines for stdout.
    pub records: Vec<u8>,
    /// Set by the sink if it left out a file that the instance was told it could write.
    pub is_incomplete: bool,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.publication.is_empty() && !self.prune && self.records.is_empty()
    }
}

pub trait Sink: Send {
    /// A new instance starts: nothing that is published counts as written by it.
    fn begin_instance(&mut self);

    /// Whether `publication` is fit to be committed. An error is a message for the operator.
    fn check(&mut self, _publication: &Publication) -> Result<(), String> {
        Ok(())
    }

    /// Commits files, address sets and records, in that order. What is done is taken out of
    /// `commit`, so after an error the same value is passed again.
    fn commit(&mut self, commit: &mut Commit) -> Result<(), String>;

    /// When to call [`Sink::inspect`] next, if ever.
    fn inspection_due(&self) -> Option<Instant> {
        None
    }

    /// Returns whether someone else has changed what is published.
    fn inspect(&mut self, _now: Instant) -> bool {
        false
    }
}

/// What a store held.
pub struct Saved {
    pub snapshot: Snapshot,
    /// The key that its Secrets are sealed with.
    pub digest_key: DigestKey,
}

/// What one save did.
pub struct Written {
    pub bytes: usize,
    /// The size of the whole state.
    pub stored_bytes: usize,
    /// The share of its limit that it takes, if it has one.
    pub fullness: Option<f64>,
    /// How long the store would like to be left alone.
    pub rest: Duration,
}

/// Each holds a message for the operator.
#[derive(Clone, Debug, PartialEq)]
pub enum StoreError {
    /// Another host has opened the store since this one did.
    Superseded(String),
    TooLarge(String),
    Other(String),
}

impl std::fmt::Display for StoreError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Superseded(message) | Self::TooLarge(message) | Self::Other(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for StoreError {}

/// Keeps a pipeline's queue from one run to the next. It is open, and this pipeline's alone.
pub trait Store: Send {
    /// Makes the store equal to the queue, durably and in one step. After an error, it must next take
    /// a whole snapshot.
    fn save(&mut self, queue: &ToSave<'_>) -> Result<Written, StoreError>;

    /// Whether some of it has gone, so that it must be saved anew. Unless it is asked `at_once`, it may put
    /// off a look that costs a request.
    fn is_damaged(&mut self, at_once: bool) -> bool;

    /// Until when it puts off that look. `None` if it looks whenever it is asked.
    fn next_look(&self) -> Option<Instant> {
        None
    }
}
