//! A file that was there before the pipeline first wrote it, and that it may replace. Its consumer may
//! depend on its mode and owner, so it keeps them.

use std::path::Path;

use cap_std::fs::{Dir, MetadataExt};
use tracing::warn;

use super::owned::Owned;
use super::{Changes, Folder};
use crate::engine::pipeline::{File, StagedFile};

/// The most that anyone but its owner may do with a file that can hold Secret values: the group reads.
const WIDEST_SENSITIVE_MODE: u32 = 0o740;

/// A user and a group, by their ids.
pub type Owner = (u32, u32);

pub fn owner_of(dir: &Dir, path: &Path) -> Option<Owner> {
    let metadata = dir.metadata(path).ok()?;
    Some((metadata.uid(), metadata.gid()))
}

impl Folder {
    /// Lists the files that `changes` write, and notes those that are someone else's so far.
    pub(super) fn list_writes(&self, dir: &Dir, changes: &Changes, next: &mut Owned) {
        for (path, file) in changes {
            let Some(file) = file else { continue };
            if file.is_block {
                self.list_block(path, file, next);
                continue;
            }
            next.blocks.remove(path);
            let is_adoption = next.files.insert(path.clone()) && dir.is_file(path);
            // Once its mode has been set, the file has nothing of its former self to keep.
            if file.is_mode_set {
                next.adopted.remove(path);
            } else if is_adoption {
                next.adopted.insert(path.clone());
            }
            if !is_adoption {
                continue;
            }
            let outcome = if file.is_mode_set {
                "it gets the mode that is set"
            } else if self.is_sensitive {
                "it may hold Secret values, so it gets this host's user, its group may at most read it, and others may not"
            } else {
                "it keeps its mode, and its owner if this host may set that"
            };
            warn!(
                pipeline = self.pipeline(),
                path = %self.path(path).display(),
                "adopting a file that this pipeline did not write; {outcome}"
            );
        }
    }

    /// A file that the pipeline once wrote whole may have been edited since. So its lines stay, unless
    /// they are just those of the block.
    fn list_block(&self, path: &str, block: &StagedFile, next: &mut Owned) {
        if next.files.contains(path) {
            next.forget_file(path);
            let differs = |old: File| block.content.read() != Ok(old.content);
            if self.read(path).is_some_and(differs) {
                warn!(
                    pipeline = self.pipeline(),
                    path = %self.path(path).display(),
                    "this pipeline wrote the whole file, and now keeps a block in it; delete its old lines outside the block"
                );
            }
        }
        next.blocks.insert(path.to_owned());
    }

    /// Gives each write to an adopted file the mode that the file has.
    pub(super) fn keep_modes(&self, dir: &Dir, changes: &mut Changes, owned: &Owned) {
        for (path, file) in changes {
            if let Some(file) = file
                && owned.adopted.contains(path)
                && let Ok(metadata) = dir.metadata(path)
            {
                file.mode = self.mode_to_keep(metadata.mode());
            }
        }
    }

    pub(super) fn mode_to_keep(&self, mode: u32) -> u32 {
        if self.is_sensitive {
            mode & WIDEST_SENSITIVE_MODE
        } else {
            mode & 0o777
        }
    }

    /// The owner that a file keeps when it is written again.
    pub(super) fn owner_to_keep(&self, dir: &Dir, path: &str, owned: &Owned) -> Option<Owner> {
        if self.is_sensitive || !owned.adopted.contains(path) {
            return None;
        }
        owner_of(dir, path.as_ref())
    }
}
