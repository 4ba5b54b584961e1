//! What a pipeline needs from the outside: plugins to call, and somewhere to commit.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::queue::{Event, FailureKind, Key};
use crate::model::Object;

/// Why an instance was lost: a trap, a time-out, a limit or a broken contract.
#[derive(Clone, Debug)]
pub struct Trap(pub String);

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Requeue(Duration),
    Failed(FailureKind, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub content: Vec<u8>,
    pub mode: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AddressSet {
    pub addresses: Vec<SocketAddr>,
    pub aliases: Vec<String>,
}

/// Changes to what a pipeline publishes, by path or name. `None` removes.
#[derive(Default)]
pub struct Publication {
    pub files: BTreeMap<String, Option<File>>,
    pub sets: BTreeMap<String, Option<AddressSet>>,
    file_bytes: usize,
}

impl Publication {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.sets.is_empty()
    }

    /// Adds `later`, whose changes win. Returns the size of all the files that were merged in so far.
    pub fn merge(&mut self, later: Publication) -> usize {
        let size = |file: &Option<File>| file.as_ref().map_or(0, |file| file.content.len());
        for (path, file) in later.files {
            self.file_bytes += size(&file);
            if let Some(replaced) = self.files.insert(path, file) {
                self.file_bytes -= size(&replaced);
            }
        }
        self.sets.extend(later.sets);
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
}

pub struct Reply {
    /// One per event.
    pub events: Vec<Outcome>,
    pub flush: Outcome,
    pub staged: Staged,
}

pub trait Handler: Send {
    /// Makes a new instance that knows nothing, in place of any earlier one.
    fn start(&mut self) -> Result<(), Trap>;

    /// With `synced`, the plugin flushes after the events. After a trap there is no instance.
    fn handle(&mut self, events: &[Event], synced: bool) -> Result<Reply, Trap>;

    fn stop(&mut self);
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
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.publication.is_empty() && !self.prune && self.records.is_empty()
    }
}

pub trait Sink: Send {
    /// A new instance starts: nothing that is published counts as written by it.
    fn begin_instance(&mut self);

    /// Commits files, address sets and records, in that order. What is done is taken out of
    /// `commit`, so after an error the same value is passed again.
    fn commit(&mut self, commit: &mut Commit) -> Result<(), String>;
}
