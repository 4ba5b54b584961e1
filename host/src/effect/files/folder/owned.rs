//! What a pipeline owns in its folder, as its [list](super::list) there says.
//!
//! A file is listed before it is written and until it is removed, so a crash never leaves a file
//! that no pipeline owns.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::RESERVED_PREFIX;

/// Where the objects of a run come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Cluster,
    /// `--from`
    Files,
}

/// Its paths are relative to the folder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owned {
    /// What the folder is kept for. `None` with no list, or with one of version 1.
    pub source: Option<Source>,
    /// A file changed, and the consumer has not been told.
    pub reload_pending: bool,
    pub files: BTreeSet<String>,
    /// Those of `files` that were there before the pipeline first wrote them, and keep their mode.
    pub adopted: BTreeSet<String>,
    /// The folders that the pipeline has made for its files.
    pub folders: BTreeSet<String>,
    /// The files in which it has only a block. They are not among `files`, which may be deleted.
    pub blocks: BTreeSet<String>,
}

/// What stands for a block in the table of claims. It lies below the file, so it clashes with a claim
/// of the whole file, and not with the block of another pipeline.
pub(super) fn block_claim(file: &Path, pipeline: &str) -> PathBuf {
    file.join(format!("{RESERVED_PREFIX}block.{pipeline}"))
}

impl Owned {
    pub fn forget_file(&mut self, path: &str) {
        self.files.remove(path);
        self.adopted.remove(path);
        self.blocks.remove(path);
    }

    /// Its entries in the table of claims, for the folder `root`.
    pub fn claims(&self, root: &Path, pipeline: &str) -> BTreeSet<PathBuf> {
        let of_files = self.files.iter().map(|file| root.join(file));
        let of_block = |file| block_claim(&root.join(file), pipeline);
        of_files.chain(self.blocks.iter().map(of_block)).collect()
    }
}
