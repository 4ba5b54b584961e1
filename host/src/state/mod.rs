//! A pipeline's saved state: its format, and the two places that can hold it.
//!
//! A state is a log of frames. The first is a snapshot of the queue, and each later one has the keys
//! that changed. `docs/reference/state.md` describes the bytes.

mod contents;
mod folder;
mod header;
mod identify;
mod log;
mod records;
mod secrets;
mod source;
mod store;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use contents::{Contents, adopt, read};
pub use folder::FolderStorage;
pub use identify::{all_marks, configured_marks};
pub use log::{LogBuilder, Unreadable};
pub use secrets::SecretStorage;
pub use source::{ClusterMarks, Source};
pub use store::{FindSource, Owner, StateStore};

use crate::engine::pipeline::StoreError;

/// Where one pipeline's state is.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Folder(PathBuf),
    /// In Secrets that are named after the pipeline's Lease, and lie beside it.
    Cluster {
        namespace: String,
        lease: String,
    },
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => write!(f, "the folder {}", folder.display()),
            Self::Cluster { namespace, lease } => {
                write!(f, "the Secrets {namespace}/{lease}-state*")
            }
        }
    }
}

/// What one write took.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub bytes: usize,
    /// How long the next write should wait.
    pub rest: Duration,
}

impl Cost {
    fn of_bytes(bytes: usize) -> Self {
        Self {
            bytes,
            rest: Duration::ZERO,
        }
    }
}

/// Holds the bytes of one log. Each write takes effect whole or not at all, and is durable when it
/// returns. After a failed write, the next is a [`Storage::replace`].
pub trait Storage: Send {
    /// Where it is, for messages.
    fn name(&self) -> String;

    /// `None` if it lies in the cluster whose objects it holds, and so cannot be another's.
    fn folder(&self) -> Option<&Path>;

    /// The most bytes that the newest states of all objects may take.
    fn limit(&self) -> Option<usize>;

    /// Keeps other hosts out, where that can be done without a write.
    fn lock(&mut self) -> Result<(), StoreError>;

    /// The log, or `None` if there is none.
    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError>;

    /// Makes this host the only one that can write to what it has just read.
    fn claim(&mut self) -> Result<(), StoreError>;

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError>;

    /// `preamble` takes the place of the one before, which is as long.
    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError>;

    /// Whether some of the log has gone since it was written. Unless it is asked `at_once`, it may put off
    /// a look that costs a request.
    fn is_damaged(&mut self, at_once: bool) -> bool;

    /// Until when it puts off that look. `None` if it looks whenever it is asked.
    fn next_look(&self) -> Option<Instant> {
        None
    }

    /// Deletes the log, whatever is in it. Returns whether there was one.
    fn remove(&mut self) -> Result<bool, StoreError>;
}
