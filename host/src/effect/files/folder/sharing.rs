//! A folder that another host writes the same pipeline into, as in a rolling update.
//!
//! Neither waits for the other: the old host is stopped only once the new one is ready. Each has
//! temporary files of its own, and keeps the other's entries on the list of owned files.

use std::collections::BTreeSet;
use std::path::Path;

use cap_std::fs::Dir;
use tracing::warn;

use super::owned::Owned;
use super::presence::Presence;
use super::stamp::Stamp;
use super::{Folder, RESERVED_PREFIX, list};

#[derive(Default)]
pub struct Sharing {
    presence: Option<Presence>,
    has_warned: bool,
    /// What crashes left has been cleared, and no other host has been seen since.
    is_swept: bool,
    /// The files on the stored list, as it was when a write last met a file that is not ours.
    listed: Option<(Stamp, BTreeSet<String>)>,
}

impl Folder {
    /// No pipeline's name has a `~`, so this matches the temporary files of no other.
    fn temporary_prefix(&self) -> String {
        format!("{RESERVED_PREFIX}new.{}~", self.pipeline())
    }

    /// A name that no other writer uses.
    pub(super) fn temporary_name(&self) -> String {
        format!("{}{:016x}~", self.temporary_prefix(), fastrand::u64(..))
    }

    /// Makes `owned` what is on disk now. Returns the list to go on with, and whether someone else
    /// has added to it. Our files stay on it while they exist, even if the list was deleted.
    pub(super) fn catch_up(&self, dir: &Dir, owned: &mut Owned) -> (Owned, bool) {
        let mut next = owned.clone();
        let bytes = dir.read(list::file_name(self.pipeline()));
        if bytes.is_ok_and(|bytes| bytes == list::to_bytes(owned)) {
            return (next, false);
        }
        // A list that cannot be read counts as deleted.
        *owned = list::read(self.root(), self.pipeline()).unwrap_or_default();
        let has_grown = !owned.files.is_subset(&next.files);
        next.files
            .retain(|file| owned.files.contains(file) || dir.exists(file));
        next.files.extend(owned.files.iter().cloned());
        next.adopted.extend(owned.adopted.iter().cloned());
        next.adopted.retain(|file| next.files.contains(file));
        next.blocks.extend(owned.blocks.iter().cloned());
        next.folders.extend(owned.folders.iter().cloned());
        (next, has_grown)
    }

    /// Whether the stored list has `path`, which another host may have added since our last commit.
    pub(super) fn is_listed_by_another_host(&self, path: &str) -> bool {
        let stored = self.root().join(list::file_name(self.pipeline()));
        let Ok(stamp) = stored.metadata().map(|it| Stamp::of(&it)) else {
            return false;
        };
        let mut sharing = self.sharing.lock();
        sharing.listed.take_if(|(seen, _)| *seen != stamp);
        let (_, files) = sharing.listed.get_or_insert_with(|| {
            let owned = list::read(self.root(), self.pipeline()).unwrap_or_default();
            (stamp, owned.files)
        });
        files.contains(path)
    }

    /// Whether another host on this machine runs the pipeline into the folder.
    pub(super) fn has_company(&self) -> bool {
        let dir = Dir::open_ambient_dir(self.root(), cap_std::ambient_authority());
        let presence = dir.map(|dir| Presence::show(&dir, self.pipeline()));
        presence.is_ok_and(|shown| shown.is_some_and(|it| it.has_company))
    }

    /// Before each commit. `list_has_grown` gives away a host whose lock does not show: one on
    /// another machine.
    pub(super) fn look_for_other_hosts(&self, dir: &Dir, owned: &Owned, list_has_grown: bool) {
        let mut sharing = self.sharing.lock();
        // It is shown anew each time, since the folder may have been deleted and made again.
        sharing.presence = Presence::show(dir, self.pipeline());
        let has_company = sharing.presence.as_ref().is_some_and(|it| it.has_company);
        if (has_company || list_has_grown) && !sharing.has_warned {
            sharing.has_warned = true;
            warn!(
                pipeline = self.pipeline(),
                path = %self.granted.display(),
                "another host runs this pipeline into the same folder; unless it is about to stop, give each a folder of its own"
            );
        }
        if !has_company && !sharing.is_swept {
            self.sweep(dir, owned);
        }
        sharing.is_swept = !has_company;
    }

    /// Removes the temporary files that crashes left. A file is listed before it is written, so they
    /// all lie beside the list or a listed file. One that cannot be removed does no harm.
    fn sweep(&self, dir: &Dir, owned: &Owned) {
        let prefix = self.temporary_prefix();
        let parents = owned
            .files
            .union(&owned.blocks)
            .filter_map(|file| Path::new(file).parent());
        let folders: BTreeSet<_> = parents.chain([Path::new("")]).collect();
        for folder in folders {
            let Ok(entries) = dir.read_dir(Path::new(".").join(folder)) else {
                continue;
            };
            for entry in entries.flatten() {
                if entry.file_name().to_string_lossy().starts_with(&prefix) {
                    let _ = entry.remove_file();
                }
            }
        }
    }
}
