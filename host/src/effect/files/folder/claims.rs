//! Which pipeline has claimed which file. All folders share one table, since grants may overlap.
//!
//! The thread of the watches calls in here, and a mount may hang. So no lock is held over a call to
//! the file system, and what a load needs from the disk is fetched by errands.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::list;
use crate::base::errands::Errands;
use crate::base::paths::resolved;
use crate::effect::Refusal;
use crate::effect::claimant::{Claimant, dismissed};
use crate::grant::files::keeps;

/// One pipeline's part of the table.
pub(super) struct Holding {
    pub files: BTreeSet<PathBuf>,
    /// As it was granted.
    folder: PathBuf,
    /// The number of the oldest claimant that may still change `files`.
    oldest_claimant: u64,
    has_run: bool,
}

/// By the name of the pipeline.
pub(super) type Holdings = HashMap<Arc<str>, Holding>;

pub(super) fn holding_of<'a>(
    all: &'a mut Holdings,
    claimant: &Claimant,
) -> Result<&'a mut Holding, Refusal> {
    all.get_mut(&claimant.pipeline)
        .filter(|holding| claimant.number >= holding.oldest_claimant)
        .ok_or_else(dismissed)
}

fn enter<'a>(all: &'a mut Holdings, claimant: &Claimant, folder: &Path) -> &'a mut Holding {
    all.entry(claimant.pipeline.clone()).or_insert(Holding {
        files: BTreeSet::new(),
        folder: folder.to_owned(),
        oldest_claimant: claimant.number,
        has_run: false,
    })
}

/// Paths are kept absolute and with symlinks resolved, so that one file has one name.
#[derive(Default)]
pub struct Claims {
    pub(super) by_pipeline: Mutex<Holdings>,
    /// Files that the host reads, such as credentials: each as it was named, and where that leads.
    protected: Mutex<HashMap<PathBuf, PathBuf>>,
    errands: Arc<Errands>,
}

impl Claims {
    /// Follows a pipeline's grant at a load. It loses its claims with its folder, and in a new
    /// folder it gets the files that are listed there as its own.
    pub fn reserve(self: &Arc<Self>, pipeline: &str, folder: Option<&Path>) {
        let mut all = self.by_pipeline.lock();
        if let Some(holding) = all.get(pipeline) {
            if folder == Some(&holding.folder) {
                return;
            }
            if !keeps(folder, Some(&holding.folder)) {
                all.remove(pipeline);
            }
        }
        let Some(folder) = folder else {
            return;
        };
        let claimant = Claimant::new(pipeline);
        enter(&mut all, &claimant, folder);
        drop(all);

        let name = format!("read what {pipeline} owns in {}", folder.display());
        let (claims, folder) = (self.clone(), folder.to_owned());
        self.errands.start(name, move || {
            let root = resolved(&folder);
            // A list that cannot be read refuses its pipeline, when that is planned.
            if let Ok(owned) = list::read(&root, &claimant.pipeline) {
                claims.add_listed(&claimant, owned.claims(&root, &claimant.pipeline));
            }
        });
    }

    /// A file that two pipelines list goes to the one that has run, or else to the first by name,
    /// whichever list is read first.
    fn add_listed(&self, claimant: &Claimant, mut listed: BTreeSet<PathBuf>) {
        let mut all = self.by_pipeline.lock();
        if holding_of(&mut all, claimant).is_err() {
            return;
        }
        for (other, theirs) in all.iter_mut() {
            if theirs.has_run || *other <= claimant.pipeline {
                listed.retain(|file| !theirs.files.contains(file));
            }
        }
        for (other, theirs) in all.iter_mut() {
            if *other == claimant.pipeline {
                theirs.files.extend(listed.iter().cloned());
            } else {
                theirs.files.retain(|file| !listed.contains(file));
            }
        }
    }

    /// Announces a new version of a pipeline, which is granted `folder`.
    pub(super) fn join(&self, pipeline: &str, folder: &Path) -> Claimant {
        let mut all = self.by_pipeline.lock();
        let claimant = Claimant::new(pipeline);
        enter(&mut all, &claimant, folder).folder = folder.to_owned();
        claimant
    }

    /// Before each new instance: makes the pipeline's claims those of its `listed` files that no
    /// other has, and dismisses its earlier versions. It first waits for the other pipelines' lists.
    pub(super) fn reset(&self, claimant: &Claimant, mut listed: BTreeSet<PathBuf>) {
        self.errands.wait();
        let mut all = self.by_pipeline.lock();
        listed.retain(|file| !is_anothers(&all, claimant, file));
        if let Ok(ours) = holding_of(&mut all, claimant) {
            ours.files = listed;
            ours.oldest_claimant = claimant.number;
            ours.has_run = true;
        }
    }

    /// When a pipeline is removed its files stay, and are free for another. None of its versions so
    /// far can claim any again.
    pub fn release(&self, pipeline: &str) {
        self.by_pipeline.lock().remove(pipeline);
    }

    /// Makes these the files that no pipeline may write.
    pub fn protect<'a>(self: &Arc<Self>, files: impl Iterator<Item = &'a PathBuf>) {
        let files: BTreeSet<_> = files.collect();
        let mut protected = self.protected.lock();
        protected.retain(|file, _| files.contains(file));
        for &file in &files {
            protected.entry(file.clone()).or_insert(file.clone());
        }
        drop(protected);

        for file in files {
            let name = format!("follow the links in {}", file.display());
            let (claims, file) = (self.clone(), file.clone());
            self.errands.start(name, move || {
                let real = resolved(&file);
                if let Some(known) = claims.protected.lock().get_mut(&file) {
                    *known = real;
                }
            });
        }
    }

    pub(super) fn is_protected(&self, file: &Path) -> bool {
        self.protected.lock().values().any(|real| real == file)
    }

    fn holding(&self, claimant: &Claimant) -> Option<MappedMutexGuard<'_, Holding>> {
        MutexGuard::try_map(self.by_pipeline.lock(), |all| {
            holding_of(all, claimant).ok()
        })
        .ok()
    }

    pub(super) fn is_dismissed(&self, claimant: &Claimant) -> bool {
        self.holding(claimant).is_none()
    }

    pub(super) fn is_claimed_by(&self, claimant: &Claimant, file: &Path) -> bool {
        self.holding(claimant)
            .is_some_and(|ours| ours.files.contains(file))
    }

    pub(super) fn is_claimed_by_another(&self, claimant: &Claimant, file: &Path) -> bool {
        is_anothers(&self.by_pipeline.lock(), claimant, file)
    }

    pub(super) fn give_up(&self, claimant: &Claimant, file: &Path) {
        if let Some(mut ours) = self.holding(claimant) {
            ours.files.remove(file);
        }
    }
}

fn is_anothers(all: &Holdings, claimant: &Claimant, file: &Path) -> bool {
    all.iter()
        .any(|(other, theirs)| *other != claimant.pipeline && theirs.files.contains(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOLDER: &str = "/out";

    fn files() -> BTreeSet<PathBuf> {
        [PathBuf::from("/out/hosts")].into()
    }

    fn has_the_file(claims: &Claims, claimant: &Claimant) -> bool {
        claims.is_claimed_by(claimant, Path::new("/out/hosts"))
    }

    #[test]
    fn a_file_on_two_lists_goes_to_the_first_by_name_whichever_is_read_first() {
        for order in [[0, 1], [1, 0]] {
            let claims = Claims::default();
            let both = ["a", "b"].map(|name| claims.join(name, FOLDER.as_ref()));
            for index in order {
                claims.add_listed(&both[index], files());
            }
            assert_eq!(both.map(|it| has_the_file(&claims, &it)), [true, false]);
        }
    }

    #[test]
    fn a_list_takes_no_file_from_a_pipeline_that_runs() {
        let claims = Claims::default();
        let both = ["a", "b"].map(|name| claims.join(name, FOLDER.as_ref()));
        claims.reset(&both[1], files());
        claims.add_listed(&both[0], files());
        assert_eq!(both.map(|it| has_the_file(&claims, &it)), [false, true]);
    }

    #[test]
    fn a_released_version_holds_nothing_even_if_its_name_comes_back() {
        let claims = Claims::default();
        let old = claims.join("a", FOLDER.as_ref());
        claims.release("a");
        let new = claims.join("a", FOLDER.as_ref());
        claims.add_listed(&old, files());
        claims.reset(&old, files());
        assert!(claims.is_dismissed(&old) && !has_the_file(&claims, &new));
    }
}
