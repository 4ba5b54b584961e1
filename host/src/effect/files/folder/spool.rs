//! Where the content of files waits for its commit, once there is much of it.
//!
//! A first sync stages every file before it publishes one, and the cache holds their text already.
//! So past a threshold, content goes to a file in the granted folder that has no name.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use cap_std::fs::{OpenOptions, OpenOptionsExt};
use tracing::debug;

use super::Folder;
use crate::base::limits::MIB;
use crate::engine::pipeline::Waiting;

/// How much content is staged in memory before the spool takes the rest.
const IN_MEMORY_BYTES: usize = 4 * MIB;

/// Each content starts at a block of its own, so that its space can be given back alone.
const BLOCK_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Spool {
    /// What has been staged since the last commit, whether or not it has been replaced since.
    staged_bytes: usize,
    /// It is closed, and so gone, with the last content in it.
    file: Weak<std::fs::File>,
    end: usize,
}

struct Spooled {
    file: Arc<std::fs::File>,
    start: usize,
    size: usize,
}

impl Waiting for Spooled {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self) -> Result<Vec<u8>, String> {
        let mut content = vec![0; self.size];
        self.file
            .read_exact_at(&mut content, self.start as u64)
            .map_err(|error| format!("cannot read a staged file back: {error}"))?;
        Ok(content)
    }
}

/// Otherwise a commit would need room for all its files twice.
#[cfg(target_os = "linux")]
impl Drop for Spooled {
    fn drop(&mut self) {
        use rustix::fs::{FallocateFlags, fallocate};
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let size = self.size.next_multiple_of(BLOCK_BYTES);
        // A file system that has no holes frees all of it when the file is closed.
        let _ = fallocate(&self.file, hole, self.start as u64, size as u64);
    }
}

impl Spool {
    /// At a commit, and before a new instance.
    pub fn start_over(&mut self) {
        self.staged_bytes = 0;
    }
}

impl Folder {
    /// Keeps `content` until its commit. The spool grows to `largest_spool` at most.
    pub fn keep_waiting(&self, content: Vec<u8>, largest_spool: usize) -> Box<dyn Waiting> {
        let mut spool = self.spool.lock();
        let staged_before = spool.staged_bytes;
        spool.staged_bytes = staged_before.saturating_add(content.len());
        if spool.file.strong_count() == 0 {
            spool.end = 0;
        }
        if staged_before < IN_MEMORY_BYTES || spool.end + content.len() > largest_spool {
            return Box::new(content);
        }
        match self.append(&mut spool, &content) {
            Ok(spooled) => Box::new(spooled),
            // If the folder takes no file at all, the commit says so.
            Err(error) => {
                debug!(pipeline = self.pipeline(), %error, "a staged file stays in memory");
                Box::new(content)
            }
        }
    }

    fn append(&self, spool: &mut Spool, content: &[u8]) -> io::Result<Spooled> {
        let file = match spool.file.upgrade() {
            Some(file) => file,
            None => {
                let file = Arc::new(self.nameless_file()?);
                spool.file = Arc::downgrade(&file);
                file
            }
        };
        let (start, size) = (spool.end, content.len());
        spool.end += size.next_multiple_of(BLOCK_BYTES);
        // It is made first, so that a write that fails half way gives its space back too.
        let spooled = Spooled { file, start, size };
        spooled.file.write_all_at(content, start as u64)?;
        Ok(spooled)
    }

    fn nameless_file(&self) -> io::Result<std::fs::File> {
        let dir = self.open().map_err(io::Error::other)?;
        let name = self.temporary_name();
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true).mode(0o600);
        let file = dir.open_with(&name, &options)?;
        dir.remove_file(&name)?;
        Ok(file.into_std())
    }
}
