//! A state in a folder: `PIPELINE.state`, and beside it `PIPELINE.lock`.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Cost, Storage};
use crate::base::{machine, paths, text};
use crate::engine::pipeline::StoreError;

pub struct FolderStorage {
    folder: PathBuf,
    pipeline: String,
    lock: Option<File>,
}

/// Opens a file for writing. A new one is private.
fn open_private(path: &Path, truncate: bool) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(truncate);
    options.mode(0o600).open(path)
}

/// What a lock's file says of this process, for whoever finds it locked.
fn own_name() -> String {
    let machine = machine::name().unwrap_or("this machine".to_owned());
    format!("process {} on {machine}", std::process::id())
}

impl FolderStorage {
    pub fn new(folder: &Path, pipeline: &str) -> Self {
        Self {
            folder: folder.to_owned(),
            pipeline: pipeline.to_owned(),
            lock: None,
        }
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.pipeline))
    }

    fn failed(&self, verb: &str, error: &io::Error) -> StoreError {
        StoreError::Other(format!(
            "cannot {verb} the state in {}: {error}",
            self.name()
        ))
    }

    /// A lock on a file that someone has deleted keeps no one out.
    fn is_locked(&self) -> bool {
        let is_in_place = |lock: &File| lock.metadata().is_ok_and(|file| file.nlink() > 0);
        self.lock.as_ref().is_some_and(is_in_place)
    }

    fn holder(&self) -> String {
        match fs::read_to_string(self.path("lock")) {
            Ok(name) if !name.is_empty() => text::message(&name),
            _ => "another host".to_owned(),
        }
    }

    fn write_anew(&self, preamble: &[u8], frame: &[u8]) -> io::Result<()> {
        let mut file = open_private(&self.path("new"), true)?;
        file.write_all(preamble)?;
        file.write_all(frame)?;
        file.sync_all()?;
        fs::rename(self.path("new"), self.path("state"))?;
        File::open(&self.folder)?.sync_all()
    }

    /// The preamble goes second, so it never promises a frame that a loss of power could take away.
    fn write_at_end(&self, preamble: &[u8], frame: &[u8]) -> io::Result<()> {
        let file = File::options().write(true).open(self.path("state"))?;
        file.write_all_at(frame, file.metadata()?.len())?;
        file.sync_data()?;
        file.write_all_at(preamble, 0)
    }
}

impl Storage for FolderStorage {
    fn name(&self) -> String {
        self.path("state").display().to_string()
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.folder)
    }

    fn limit(&self) -> Option<usize> {
        None
    }

    fn lock(&mut self) -> Result<(), StoreError> {
        if self.is_locked() {
            return Ok(());
        }
        let created = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder);
        let lock = created.and_then(|()| open_private(&self.path("lock"), false));
        let lock = lock.map_err(|error| self.failed("lock", &error))?;
        match lock.try_lock() {
            Ok(()) => {
                // The lock works without it, as on a full disk.
                let _ = lock
                    .set_len(0)
                    .and_then(|()| lock.write_all_at(own_name().as_bytes(), 0));
                self.lock = Some(lock);
                Ok(())
            }
            Err(TryLockError::WouldBlock) if self.holder() == own_name() => {
                Err(StoreError::Other(format!(
                    "the state in {} is still locked by an earlier version of the pipeline",
                    self.name()
                )))
            }
            Err(TryLockError::WouldBlock) => Err(StoreError::Superseded(format!(
                "the state in {} is locked: {} is using it",
                self.name(),
                self.holder()
            ))),
            Err(TryLockError::Error(error)) => Err(self.failed("lock", &error)),
        }
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError> {
        match fs::read(self.path("state")) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed("read", &error)),
        }
    }

    /// The lock has done that. What is left is to make a state private that was copied here.
    fn claim(&mut self) -> Result<(), StoreError> {
        // Some network file systems have one mode for all files, which cannot be changed.
        let _ = File::open(self.path("state")).and_then(|file| paths::make_private(&file));
        Ok(())
    }

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        self.lock()?;
        if let Err(error) = self.write_anew(preamble, frame) {
            // On a full disk, the part that was written should not keep it full.
            let _ = fs::remove_file(self.path("new"));
            return Err(self.failed("write", &error));
        }
        Ok(Cost::of_bytes(preamble.len() + frame.len()))
    }

    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        self.lock()?;
        self.write_at_end(preamble, frame)
            .map_err(|error| self.failed("write", &error))?;
        Ok(Cost::of_bytes(preamble.len() + frame.len()))
    }

    fn is_damaged(&mut self, _at_once: bool) -> bool {
        !self.is_locked() || self.path("state").try_exists().is_ok_and(|exists| !exists)
    }

    fn remove(&mut self) -> Result<bool, StoreError> {
        if !self.path("state").exists() {
            return Ok(false);
        }
        self.lock()?;
        fs::remove_file(self.path("state")).map_err(|error| self.failed("remove", &error))?;
        Ok(true)
    }
}
