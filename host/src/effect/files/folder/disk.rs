//! Reading, replacing and removing single files.
//!
//! Files are reached through a [`Dir`], which no path or symlink can lead out of.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

use cap_std::fs::{Dir, OpenOptions, Permissions, PermissionsExt};
use tracing::{info, warn};

use super::Folder;
use super::adoption::{Owner, owner_of};
use super::sync::sync;
use super::temporary::write_temporary;
use crate::engine::pipeline::File;

/// The mode of the folders that the host creates, whatever its umask.
const FOLDER_MODE: u32 = 0o755;

impl Folder {
    /// Opens the folder, and creates it if need be. The handle is not kept between commits, so that
    /// a folder that was deleted comes back.
    pub(super) fn open(&self) -> Result<Dir, String> {
        create_and_open(self.root())
            .map_err(|error| format!("cannot open {}: {error}", self.granted.display()))
    }

    pub fn read(&self, path: &str) -> Option<File> {
        let dir = Dir::open_ambient_dir(self.root(), cap_std::ambient_authority()).ok()?;
        let metadata = dir.metadata(path).ok()?;
        if !metadata.is_file() {
            return None;
        }
        Some(File {
            mode: metadata.permissions().mode() & 0o777,
            is_mode_set: true,
            is_block: false,
            content: dir.read(path).ok()?,
        })
    }

    /// Whether `file` is at `path` already. A mounted file keeps a mode of its own, so modes are
    /// ignored once a mount has been met.
    pub(super) fn is_up_to_date(&self, path: &str, file: &File) -> bool {
        let any_mode = self.wrote_in_place.load(Ordering::Relaxed);
        self.read(path)
            .is_some_and(|old| old.content == file.content && (any_mode || old.mode == file.mode))
    }

    pub(super) fn remove(&self, dir: &Dir, path: &str) -> Result<(), String> {
        match dir.remove_file(path) {
            Ok(()) => {
                info!(pipeline = self.pipeline(), path = %self.path(path).display(), "removed file");
                self.note_change(Path::new(path));
            }
            // There is no such file, which is what was asked for.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory
                ) => {}
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                write_in_place(dir, path, &[]).map_err(|error| self.cannot_write(path, &error))?;
                info!(pipeline = self.pipeline(), path = %self.path(path).display(), "emptied a mounted file, which cannot be removed");
            }
            Err(error) => {
                return Err(format!(
                    "cannot remove {}: {error}",
                    self.path(path).display()
                ));
            }
        }
        Ok(())
    }

    /// Writes `file` so that a reader sees the old content or the new, and never a part.
    pub(super) fn replace(
        &self,
        dir: &Dir,
        path: &str,
        file: &File,
        owner: Option<Owner>,
    ) -> Result<(), String> {
        let parent = Path::new(path).parent().unwrap_or(Path::new(""));
        let temporary = parent.join(self.temporary_name());
        self.note_change(Path::new(path));
        let write = || {
            self.create_folders(dir, parent)?;
            write_temporary(dir, &temporary, file, owner)?;
            if owner.is_some() && owner != owner_of(dir, &temporary) {
                warn!(pipeline = self.pipeline(), path = %self.path(path).display(), "this host may not give the file its former owner; set a mode if its reader now lacks the right");
            }
            self.move_into_place(dir, &temporary, path, file)
        };
        write().map_err(|error| {
            let _ = dir.remove_file(&temporary);
            self.cannot_write(path, &error)
        })
    }

    pub(super) fn cannot_write(&self, path: &str, error: &io::Error) -> String {
        format!("cannot write {}: {error}", self.path(path).display())
    }

    /// Creates `folder` and whichever of its parents are missing.
    pub(super) fn create_folders(&self, dir: &Dir, folder: &Path) -> io::Result<()> {
        let missing: Vec<_> = folder
            .ancestors()
            .filter(|folder| *folder != Path::new("") && !dir.exists(folder))
            .collect();
        for folder in missing.into_iter().rev() {
            match dir.create_dir(folder) {
                Ok(()) => dir.set_permissions(folder, Permissions::from_mode(FOLDER_MODE))?,
                // Another pipeline or host was quicker.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
            self.note_change(folder);
        }
        Ok(())
    }

    pub(super) fn move_into_place(
        &self,
        dir: &Dir,
        temporary: &Path,
        path: &str,
        file: &File,
    ) -> io::Result<()> {
        // `path` may be a folder whose files this commit has just removed.
        remove_empty_folders(dir, Path::new(path));
        let renamed = dir.rename(temporary, dir, path);
        let is_mount = renamed.as_ref().is_err_and(|error| {
            matches!(
                error.kind(),
                ErrorKind::ResourceBusy | ErrorKind::CrossesDevices
            )
        });
        if !is_mount {
            return renamed;
        }
        if !self.wrote_in_place.swap(true, Ordering::Relaxed) {
            warn!(pipeline = self.pipeline(), path = %self.path(path).display(), "the file is a mount, so it is written in place, not atomically");
        }
        dir.remove_file(temporary)?;
        write_in_place(dir, path, &file.content)
    }
}

fn create_and_open(root: &Path) -> io::Result<Dir> {
    let missing: Vec<_> = root
        .ancestors()
        .take_while(|folder| !folder.exists())
        .collect();
    std::fs::create_dir_all(root)?;
    for folder in missing {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(FOLDER_MODE);
        std::fs::set_permissions(folder, permissions)?;
        if let Some(parent) = folder.parent() {
            sync(std::fs::File::open(parent))?;
        }
    }
    Dir::open_ambient_dir(root, cap_std::ambient_authority())
}

fn write_in_place(dir: &Dir, path: &str, content: &[u8]) -> io::Result<()> {
    let mut mounted = dir.open_with(path, OpenOptions::new().write(true))?;
    mounted.write_all(content)?;
    mounted.set_len(content.len() as u64)?;
    mounted.sync_all()
}

/// Removes `folder` and its subfolders, except those that hold a file.
fn remove_empty_folders(dir: &Dir, folder: &Path) {
    if let Ok(entries) = dir.read_dir(folder) {
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                remove_empty_folders(dir, &folder.join(entry.file_name()));
            }
        }
    }
    let _ = dir.remove_dir(folder);
}
