//! Syncing folders, without which a rename or a removal may not outlast a loss of power.
//!
//! Changes only note their folder. A commit syncs each noted folder once, where order matters.

use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;
use tracing::debug;

use super::Folder;

impl Folder {
    /// Notes that `path` was made, replaced or removed.
    pub(super) fn note_change(&self, path: &Path) {
        let folder = path.parent().unwrap_or(Path::new(""));
        self.unsynced.lock().insert(folder.to_owned());
    }

    /// Syncs the folders that have changed. After an error the rest stay noted.
    pub(super) fn sync_changes(&self, dir: &Dir) -> Result<(), String> {
        let mut unsynced = self.unsynced.lock();
        while let Some(folder) = unsynced.first() {
            let shown = self.granted.join(folder);
            let opened = dir.open(Path::new(".").join(folder));
            sync(opened.map(|folder| folder.into_std()))
                .map_err(|error| format!("cannot sync {}: {error}", shown.display()))?;
            debug!(pipeline = self.pipeline(), path = %shown.display(), "synced folder");
            unsynced.pop_first();
        }
        Ok(())
    }
}

/// It is no error if the folder has gone, may not be read, or is on a file system that syncs no folders.
pub(super) fn sync(folder: io::Result<std::fs::File>) -> io::Result<()> {
    let Err(error) = folder.and_then(|folder| folder.sync_all()) else {
        return Ok(());
    };
    match error.kind() {
        ErrorKind::NotFound
        | ErrorKind::NotADirectory
        | ErrorKind::PermissionDenied
        | ErrorKind::InvalidInput
        | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    }
}
