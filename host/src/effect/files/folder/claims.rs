//! Which pipeline has claimed which file. All folders share one table, since grants may overlap.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::owned::Owned;
use crate::base::paths::resolved;

/// The claimed files, by the name of the pipeline.
pub(super) type ClaimedFiles = HashMap<Arc<str>, BTreeSet<PathBuf>>;

/// Paths are kept absolute and with symlinks resolved, so that one file has one name.
#[derive(Default)]
pub struct Claims {
    pub(super) by_pipeline: Mutex<ClaimedFiles>,
    /// Files that the host reads, such as credentials.
    protected: Mutex<BTreeSet<PathBuf>>,
}

impl Claims {
    /// Claims the files that `folder` lists as owned by `pipeline`, unless they are claimed already.
    pub fn load(&self, pipeline: &str, folder: &Path) -> Result<(), String> {
        let root = resolved(folder);
        let listed = Owned::read(&root, pipeline)?.files;
        let mut all = self.by_pipeline.lock();
        let mut free: Vec<_> = listed.iter().map(|file| root.join(file)).collect();
        free.retain(|file| !all.values().any(|theirs| theirs.contains(file)));
        all.entry(pipeline.into()).or_default().extend(free);
        Ok(())
    }

    pub fn knows(&self, pipeline: &str) -> bool {
        self.by_pipeline.lock().contains_key(pipeline)
    }

    /// When a pipeline is removed its files stay, and are free for another.
    pub fn release(&self, pipeline: &str) {
        self.by_pipeline.lock().remove(pipeline);
    }

    /// Makes these the files that no pipeline may write.
    pub fn protect<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) {
        let files = files.map(|file| resolved(file)).collect();
        *self.protected.lock() = files;
    }

    pub fn is_protected(&self, file: &Path) -> bool {
        self.protected.lock().contains(file)
    }

    pub fn is_claimed_by_another(&self, pipeline: &str, file: &Path) -> bool {
        let all = self.by_pipeline.lock();
        all.iter()
            .any(|(other, files)| **other != *pipeline && files.contains(file))
    }

    pub fn give_up(&self, pipeline: &str, file: &Path) {
        if let Some(files) = self.by_pipeline.lock().get_mut(pipeline) {
            files.remove(file);
        }
    }

    pub fn retain(&self, pipeline: &str, keeps: impl FnMut(&PathBuf) -> bool) {
        if let Some(files) = self.by_pipeline.lock().get_mut(pipeline) {
            files.retain(keeps);
        }
    }
}
