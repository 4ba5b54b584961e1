//! Writing a block into a file that others edit too, and that take no lock to do so.
//!
//! The file is read only when no one is writing it: again right before it is replaced, and once more
//! after that, through a handle to the old one. So an edit is not lost for coming in the middle.

use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, MetadataExt, OpenOptions};

use super::Folder;
use super::adoption::{Owner, owner_of};
use super::temporary::write_temporary;
use super::writers::is_open_for_writing;
use crate::effect::files::block::{has_marker, with_block};
use crate::engine::pipeline::File;

/// How long a writer of the old file gets to finish with it, even if the kernel does not tell of one.
const GRACE: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// How long to wait for a file that keeps changing, or for another pipeline's block to be written.
const PATIENCE: Duration = Duration::from_secs(2);

/// A file as it was found. One that is missing has no handle, and is empty.
struct Found {
    handle: Option<cap_std::fs::File>,
    content: Vec<u8>,
}

impl Found {
    fn read(dir: &Dir, path: &str) -> io::Result<Self> {
        let mut handle = match dir.open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other?),
        };
        let content = handle.as_mut().map(read_at_rest).transpose()?;
        Ok(Self {
            handle,
            content: content.unwrap_or_default(),
        })
    }
}

/// Reads a file when no one has it open for writing. A writer may have emptied it first.
fn read_at_rest(handle: &mut cap_std::fs::File) -> io::Result<Vec<u8>> {
    let started = Instant::now();
    while is_open_for_writing(handle) {
        if started.elapsed() > PATIENCE {
            return Err(io::Error::other(
                "another program keeps it open for writing",
            ));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    let mut content = Vec::new();
    handle.rewind()?;
    handle.read_to_end(&mut content)?;
    Ok(content)
}

/// Keeps other pipelines and hosts from writing their blocks in `folder`, until it is dropped.
fn lock(dir: &Dir, folder: &Path) -> io::Result<std::fs::File> {
    let handle = dir.open(Path::new(".").join(folder))?.into_std();
    let started = Instant::now();
    // On a file system that cannot lock, their writes are dealt with like anyone's edits.
    while let Err(std::fs::TryLockError::WouldBlock) = handle.try_lock() {
        if started.elapsed() > PATIENCE {
            return Err(io::Error::other("someone else keeps its folder locked"));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(handle)
}

impl Folder {
    /// The whole file that `block` would make of what is at `path`. `None` takes the block out.
    fn around_block(
        &self,
        dir: &Dir,
        path: &str,
        old: &[u8],
        block: Option<&File>,
    ) -> io::Result<File> {
        let content = block.map(|block| &block.content[..]);
        let mode = match (block, dir.metadata(path)) {
            (Some(block), _) if block.is_mode_set => block.mode,
            (_, Ok(metadata)) => self.mode_to_keep(metadata.mode()),
            (_, Err(_)) => block.map_or(0o644, |block| block.mode),
        };
        Ok(File {
            content: with_block(old, self.pipeline(), content).map_err(io::Error::other)?,
            mode,
            is_mode_set: true,
            is_block: false,
        })
    }

    /// The whole file that `block` would make of what is at `path` now.
    pub(super) fn with_block(&self, dir: &Dir, path: &str, block: &File) -> Result<File, String> {
        let whole = Found::read(dir, path)
            .and_then(|found| self.around_block(dir, path, &found.content, Some(block)));
        whole.map_err(|error| self.cannot_write(path, &error))
    }

    /// Whether the pipeline has kept a block at `path`, and the file has other lines too.
    pub(super) fn shares_file(&self, path: &str) -> bool {
        let is_only_block = |file: File| {
            with_block(&file.content, self.pipeline(), None).is_ok_and(|rest| rest.is_empty())
        };
        self.has_block_in(path) && !self.read(path).is_none_or(is_only_block)
    }

    /// Writes the pipeline's block, or for `None` takes it out.
    pub(super) fn put_block(
        &self,
        dir: &Dir,
        path: &str,
        block: Option<&File>,
    ) -> Result<(), String> {
        if block.is_none() && !dir.is_file(path) {
            return Ok(());
        }
        let parent = Path::new(path).parent().unwrap_or(Path::new(""));
        let temporary = parent.join(self.temporary_name());
        self.note_change(Path::new(path));
        let write = || {
            self.create_folders(dir, parent)?;
            let _turn = lock(dir, parent)?;
            let owner = owner_of(dir, path.as_ref()).filter(|_| !self.is_sensitive);
            let old = self.swap_in(dir, &temporary, path, block, owner)?;
            self.rescue_late_edit(dir, path, old, block, owner)
        };
        write().map_err(|error| {
            let _ = dir.remove_file(&temporary);
            self.cannot_write(path, &error)
        })
    }

    /// Replaces the file, and returns it as it was last read.
    fn swap_in(
        &self,
        dir: &Dir,
        temporary: &Path,
        path: &str,
        block: Option<&File>,
        owner: Option<Owner>,
    ) -> io::Result<Found> {
        let mut old = Found::read(dir, path)?;
        let mut new = self.around_block(dir, path, &old.content, block)?;
        let written = write_temporary(dir, temporary, &new, owner)?.into_std();
        let started = Instant::now();
        // These rounds sync nothing, so that they are far shorter than the time between two edits.
        loop {
            let earlier = std::mem::replace(&mut old, Found::read(dir, path)?);
            if earlier.content == old.content {
                break;
            }
            if started.elapsed() > PATIENCE {
                return Err(io::Error::other("someone else keeps changing it"));
            }
            new = self.around_block(dir, path, &old.content, block)?;
            written.write_all_at(&new.content, 0)?;
            written.set_len(new.content.len() as u64)?;
        }
        self.move_into_place(dir, temporary, path, &new)?;
        written.sync_all()?;
        Ok(old)
    }

    /// Carries over what someone wrote to the `old` file after it was last read.
    fn rescue_late_edit(
        &self,
        dir: &Dir,
        path: &str,
        old: Found,
        block: Option<&File>,
        owner: Option<Owner>,
    ) -> io::Result<()> {
        let Some(mut handle) = old.handle else {
            return Ok(());
        };
        let was_written_in_place = handle.metadata()?.ino() == dir.metadata(path)?.ino();
        if was_written_in_place {
            return Ok(());
        }
        std::thread::sleep(GRACE);
        let edited = read_at_rest(&mut handle)?;
        match edited.strip_prefix(&old.content[..]) {
            Some([]) => Ok(()),
            Some(added) if !has_marker(added) => dir
                .open_with(path, OpenOptions::new().append(true))?
                .write_all(added),
            _ => {
                let new = self.around_block(dir, path, &edited, block)?;
                self.replace(dir, path, &new, owner)
                    .map_err(io::Error::other)
            }
        }
    }
}
