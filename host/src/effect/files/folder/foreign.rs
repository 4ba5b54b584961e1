//! A file that the pipeline did not write, and may not replace.

use super::owned::Owned;
use super::{Changes, Folder};
use crate::engine::pipeline::Waiting;

impl Folder {
    /// Whether writing `content` as the whole file `path` would destroy what someone else wrote.
    pub(super) fn is_foreign(&self, path: &str, content: &dyn Waiting) -> bool {
        if self.may_adopt {
            return false;
        }
        let is_ours = |owned: &mut Owned| Ok(owned.files.contains(path));
        // A list that cannot be read fails the commit, which says why.
        if self.with_owned(is_ours) != Ok(false) {
            return false;
        }
        let Ok(found) = self.root().join(path).symlink_metadata() else {
            return false;
        };
        // A folder that holds a file is never replaced.
        if found.is_dir() || (found.is_file() && found.len() == 0) {
            return false;
        }
        let has_same_bytes = found.len() == content.size() as u64
            && self.read(path).map(|old| old.content) == Some(content.read().unwrap_or_default());
        let is_only_our_block = || self.has_block_in(path) && !self.shares_file(path);
        !has_same_bytes && !is_only_our_block() && !self.is_listed_by_another_host(path)
    }

    /// Takes out of `changes` each write to a path where someone has put a file since the write was
    /// admitted. Returns whether there was any.
    pub fn withhold_foreign(&self, changes: &mut Changes) -> bool {
        let before = changes.len();
        changes.retain(|path, file| match file {
            Some(file) if !file.is_block => !self.is_foreign(path, &*file.content),
            _ => true,
        });
        changes.len() < before
    }

    /// For a dry run, which saves no list: from here on the file counts as the pipeline's own.
    pub fn pretend_written(&self, path: &str) -> Result<(), String> {
        self.with_owned(|owned| {
            owned.files.insert(path.to_owned());
            Ok(())
        })
    }
}
