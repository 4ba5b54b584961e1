//! Whether a plugin may write or remove a path.
//!
//! Whatever would fail every commit, or touch a file that is not the pipeline's, is refused while
//! the plugin's call still runs, so that the plugin hears of it and other files are not held up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::claims::{Holdings, holding_of};
use super::owned::block_claim;
use super::paths::{both_file_and_folder, quoted, relative};
use super::{Changes, Folder};
use crate::base::limits;
use crate::base::paths::resolved;
use crate::effect::Refusal;
use crate::engine::pipeline::Waiting;
use crate::grant::files::how_to_adopt;

/// A plugin's path that has been found to lie inside the folder.
struct Target {
    /// Absolute, with symlinks resolved.
    real: PathBuf,
    /// `real`, relative to the folder.
    inside: String,
    /// As the plugin wrote it, for errors.
    shown: String,
}

impl Folder {
    /// Claims `path`, or only a block in it, for the pipeline, and returns it relative to the folder. `staged` holds the
    /// changes that wait for the next commit, where `None` is a removal.
    pub fn admit_write(
        &self,
        path: &str,
        content: &dyn Waiting,
        is_block: bool,
        staged: &Changes,
    ) -> Result<String, Refusal> {
        let target = self.locate(path)?;
        self.check_writable(&target)?;
        if !is_block && self.shares_file(&target.inside) {
            return Err(Refusal::conflict(format!(
                "this pipeline keeps a block in {}, and writing the whole file would wipe its other lines; \
                 set `block: true` again, or delete the file",
                target.shown
            )));
        }
        let is_obstructed = self.is_obstructed_on_disk(&target.real, staged);
        let is_foreign = !is_block && self.is_foreign(&target.inside, content);
        let of_block = block_claim(&target.real, self.pipeline());
        let (claim, former_claim) = if is_block {
            (&of_block, &target.real)
        } else {
            (&target.real, &of_block)
        };

        // Nothing below may touch the disk, since all pipelines share this lock.
        let mut claims = self.claims.by_pipeline.lock();
        self.check_no_other_claim(&claims, claim, &target)?;
        let ours = &mut holding_of(&mut claims, &self.claimant)?.files;
        let clashes_with_a_claim = overlapping(ours, &target.real).any(|file| {
            file != target.real && file != of_block && !self.removal_is_staged(file, staged)
        });
        if is_obstructed || clashes_with_a_claim {
            return Err(both_file_and_folder(path));
        }
        if is_foreign {
            return Err(Refusal::denied(format!(
                "{} was not written by this pipeline, so it is left as it is; move it away, \
                 or to have it overwritten {}",
                quoted(&self.path(&target.inside).to_string_lossy()),
                how_to_adopt(&self.grantee)
            )));
        }
        if ours.len() >= limits::FILES_PER_PIPELINE && !ours.contains(claim) {
            return Err(Refusal::limit(format!(
                "over the limit of {} files for one pipeline",
                limits::FILES_PER_PIPELINE
            )));
        }
        ours.remove(former_claim);
        ours.insert(claim.clone());
        Ok(target.inside)
    }

    /// Checks that the pipeline may remove `path`, and returns it relative to the folder.
    pub fn admit_removal(&self, path: &str) -> Result<String, Refusal> {
        let target = self.locate(path)?;
        let of_block = block_claim(&target.real, self.pipeline());
        if self.claims.is_claimed_by(&self.claimant, &of_block) {
            return Ok(target.inside);
        }

        self.check_no_other_claim(&self.claims.by_pipeline.lock(), &target.real, &target)?;
        if !self.claims.is_claimed_by(&self.claimant, &target.real) && target.real.exists() {
            return Err(Refusal::denied(format!(
                "{} was not written by this pipeline, so it may not remove it",
                target.shown
            )));
        }
        Ok(target.inside)
    }

    /// `path` as the list of owned files would have it.
    pub fn name_of(&self, path: &str) -> Result<String, Refusal> {
        Ok(self.locate(path)?.inside)
    }

    /// Follows the symlinks in `path`. It must end inside the folder, and not at a protected file.
    fn locate(&self, path: &str) -> Result<Target, Refusal> {
        let named = self
            .root()
            .join(relative(path, &[&self.granted, self.root()])?);
        let shown = quoted(path);
        // Most paths exist and have no symlink, which one call proves; `resolved` makes one per name.
        let real = if named.canonicalize().is_ok_and(|real| real == named) {
            named
        } else {
            resolved(&named)
        };
        // A symlink that is still there could not be followed, so it might lead anywhere.
        let has_dangling_symlink = real
            .ancestors()
            .take_while(|part| *part != self.root())
            .any(Path::is_symlink);
        let inside = match self.strip_root(&real) {
            // The symlinks may have led to a name that the plugin could not have written itself.
            Some(inside) if !has_dangling_symlink => relative(inside, &[])?,
            _ => {
                return Err(Refusal::denied(format!(
                    "the path {shown} leaves the granted folder through a symlink"
                )));
            }
        };
        if self.claims.is_protected(&real) {
            return Err(Refusal::denied(format!(
                "{shown} is a file that the host reads"
            )));
        }
        Ok(Target {
            real,
            inside,
            shown,
        })
    }

    fn strip_root<'a>(&self, real: &'a Path) -> Option<&'a str> {
        real.strip_prefix(self.root()).ok()?.to_str()
    }

    /// Checks the permissions of the deepest existing subfolder on the way to `target`.
    fn check_writable(&self, target: &Target) -> Result<(), Refusal> {
        let subfolder = parents(&target.real)
            .take_while(|parent| *parent != self.root())
            .find(|parent| parent.is_dir());
        let Some(subfolder) = subfolder else {
            return Ok(());
        };
        access(subfolder, Access::WRITE_OK | Access::EXEC_OK).map_err(|error| {
            Refusal::denied(format!(
                "the folder of {} cannot be written: {error}",
                target.shown
            ))
        })
    }

    fn check_no_other_claim(
        &self,
        claims: &Holdings,
        claim: &Path,
        target: &Target,
    ) -> Result<(), Refusal> {
        for (other, theirs) in claims {
            if *other != self.claimant.pipeline
                && overlapping(&theirs.files, claim).next().is_some()
            {
                return Err(Refusal::conflict(format!(
                    "{} belongs to the pipeline {other:?}",
                    target.shown
                )));
            }
        }
        Ok(())
    }

    /// Whether writing `real` needs a file where a folder is, or the reverse. A file of this
    /// pipeline is no obstacle once its removal is staged, since a commit removes before it writes.
    fn is_obstructed_on_disk(&self, real: &Path, staged: &Changes) -> bool {
        let will_be_removed = |file: &Path| {
            self.removal_is_staged(file, staged) && self.claims.is_claimed_by(&self.claimant, file)
        };
        let is_not_a_file = real.exists() && !real.is_file();
        if is_not_a_file && !will_be_empty(real, &will_be_removed) {
            return true;
        }
        parents(real).any(|parent| parent.exists() && !parent.is_dir() && !will_be_removed(parent))
    }

    fn removal_is_staged(&self, file: &Path, staged: &Changes) -> bool {
        self.strip_root(file)
            .is_some_and(|file| matches!(staged.get(file), Some(None)))
    }
}

/// The folders above `path`, nearest first.
fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1)
}

/// Those of `files` that are `path` itself, lie below it, or are one of its parents.
fn overlapping<'a>(files: &'a BTreeSet<PathBuf>, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    let at_or_below = files
        .range(path.to_owned()..)
        .take_while(move |file| file.starts_with(path));
    let above = parents(path).filter_map(move |parent| files.get(parent));
    at_or_below.chain(above).map(PathBuf::as_path)
}

/// Whether `folder` is a folder, and all files in it and in its subfolders will be removed.
fn will_be_empty(folder: &Path, will_be_removed: &dyn Fn(&Path) -> bool) -> bool {
    let Ok(mut entries) = folder.read_dir() else {
        return false;
    };
    let will_go = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => will_be_empty(&entry.path(), will_be_removed),
        _ => will_be_removed(&entry.path()),
    };
    entries.all(|entry| entry.is_ok_and(will_go))
}
