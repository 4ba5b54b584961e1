//! The folders that a pipeline makes for its files, which go when their last file does.

use std::io::ErrorKind;

use cap_std::fs::Dir;

use super::owned::Owned;
use super::{Changes, Folder};

/// The folders above `path`, the innermost first.
fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// Lists the folders that the writes among `changes` are about to make.
pub(super) fn list_new(dir: &Dir, changes: &Changes, next: &mut Owned) {
    for (path, _) in changes.iter().filter(|(_, file)| file.is_some()) {
        let missing = folders_of(path).take_while(|folder| !dir.is_dir(folder));
        next.folders.extend(missing.map(str::to_owned));
    }
}

impl Folder {
    /// Removes those of the pipeline's folders that are empty without the `removed` files.
    pub(super) fn remove_emptied(&self, dir: &Dir, removed: &[String], next: &mut Owned) {
        for path in removed {
            for folder in folders_of(path) {
                if !next.folders.contains(folder) {
                    break;
                }
                let is_gone = match dir.remove_dir(folder) {
                    Ok(()) => true,
                    Err(error) => {
                        matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                    }
                };
                if !is_gone {
                    break;
                }
                next.folders.remove(folder);
                self.note_change(folder.as_ref());
            }
        }
    }
}
