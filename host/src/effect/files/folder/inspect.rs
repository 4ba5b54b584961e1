//! Noticing that someone else has edited or deleted what a pipeline published.
//!
//! Only a digest of each file is kept, so it takes the plugin to write one again. A file whose stamp
//! is unchanged costs one `stat`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;

use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::owned::Owned;
use super::stamp::Stamp;
use super::{Folder, list};
use crate::base::limits;
use crate::effect::files::block;
use crate::engine::pipeline::File;

/// What one inspection looks at. So seven reach every file, and none holds up events for long.
const FILES_PER_INSPECTION: usize = limits::FILES_PER_PIPELINE.div_ceil(7);

#[derive(Default)]
pub(super) struct Published {
    files: BTreeMap<String, Expected>,
    /// The next inspection begins after this path.
    inspected_up_to: String,
}

struct Expected {
    /// Of the whole file, or of the lines between the markers of its block.
    digest: u64,
    is_block: bool,
    /// `None` if the mode is not the pipeline's to choose.
    mode: Option<u32>,
    /// What the file had when it was last read and found right.
    stamp: Option<Stamp>,
}

impl Published {
    pub fn forget(&mut self, path: &str) {
        self.files.remove(path);
    }
}

impl Folder {
    /// Notes that `file` is what `path` holds.
    pub(super) fn expect(&self, path: &str, file: &File, owned: &Owned) {
        let (digest, mode) = if file.is_block {
            (xxh3_64(&block::as_lines(&file.content)), None)
        } else {
            // A mount, or a file system with no modes, has not taken the mode that was asked for.
            let found = self.root().join(path).metadata().ok();
            let found = found.filter(|_| !owned.adopted.contains(path));
            (xxh3_64(&file.content), found.map(|it| it.mode()))
        };
        let expected = Expected {
            digest,
            is_block: file.is_block,
            mode,
            stamp: None,
        };
        let mut published = self.published.lock();
        published.files.insert(path.to_owned(), expected);
    }

    /// Whether the list of owned files was deleted. Any commit writes it again.
    pub fn has_lost_list(&self) -> bool {
        let list = self.root().join(list::file_name(self.pipeline()));
        !self.published.lock().files.is_empty() && !list.exists()
    }

    /// Looks at the next files in turn, and returns whether any must be written again.
    pub fn inspect(&self) -> bool {
        let spoiled = self.next_spoiled();
        // The other host of a rolling update may have other settings, and the two must not fight.
        if spoiled.is_empty() || self.has_company() {
            return false;
        }
        for path in spoiled {
            warn!(
                pipeline = self.pipeline(),
                path = %self.path(&path).display(),
                "someone else changed or deleted what this pipeline wrote; mending it"
            );
            // A plugin that does not write it again is not asked a second time.
            self.published.lock().forget(&path);
        }
        true
    }

    fn next_spoiled(&self) -> Vec<String> {
        let published = &mut *self.published.lock();
        let start = Bound::Excluded(std::mem::take(&mut published.inspected_up_to));
        let files = published.files.range_mut((start, Bound::Unbounded));
        let mut spoiled = Vec::new();
        for (count, (path, expected)) in (1..=FILES_PER_INSPECTION).zip(files) {
            if !self.is_as_expected(path, expected) {
                spoiled.push(path.clone());
            }
            if count == FILES_PER_INSPECTION {
                published.inspected_up_to = path.clone();
            }
        }
        spoiled
    }

    fn is_as_expected(&self, path: &str, expected: &mut Expected) -> bool {
        let Ok(metadata) = self.root().join(path).metadata() else {
            return false;
        };
        let stamp = Stamp::of(&metadata);
        if expected.stamp == Some(stamp) {
            return true;
        }
        let Some(file) = self.read(path) else {
            return false;
        };
        let ours = if expected.is_block {
            block::lines_in(&file.content, self.pipeline())
        } else {
            Some(&file.content[..])
        };
        let is_right = ours.map(xxh3_64) == Some(expected.digest)
            && expected.mode.is_none_or(|mode| mode == metadata.mode());
        expected.stamp = (is_right && !stamp.is_fresh()).then_some(stamp);
        is_right
    }
}
