//! A granted folder: the files that a pipeline owns in it, and committing changes to them.

mod admit;
mod adoption;
mod blocks;
mod candidate;
mod claims;
mod disk;
mod foreign;
mod inspect;
mod kept_for;
mod list;
mod owned;
mod paths;
mod presence;
mod sharing;
mod spool;
mod stamp;
mod subfolders;
mod sync;
mod temporary;
mod writers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use cap_std::fs::Dir;
pub use claims::Claims;
use inspect::Published;
pub use kept_for::check_not_kept_for_cluster;
use owned::block_claim;
use owned::{Owned, Source};
use parking_lot::Mutex;
pub use paths::{both_file_and_folder, relative};
use sharing::Sharing;
use spool::Spool;
use tracing::info;

use crate::base::paths::resolved;
use crate::effect::Backends;
use crate::effect::claimant::{Claimant, dismissed};
use crate::engine::pipeline::{File, StagedFile};
use crate::grant::{Grantee, Grants};

/// Names that start with this are the host's own, and no plugin may use them.
const RESERVED_PREFIX: &str = ".informlet-";

/// New content by path, relative to the folder. `None` removes the file.
pub type Changes = BTreeMap<String, Option<StagedFile>>;

pub struct Folder {
    claimant: Claimant,
    grantee: Grantee,
    /// Whether it may replace a file that it did not write.
    may_adopt: bool,
    /// Where this run's objects come from.
    source: Source,
    /// The absolute path as it was granted, which messages show.
    granted: PathBuf,
    root: OnceLock<PathBuf>,
    /// Its files may hold Secret values.
    pub(super) is_sensitive: bool,
    claims: Arc<Claims>,
    /// A copy of the list of owned files that is on disk; `None` until it is first needed.
    owned: Mutex<Option<Owned>>,
    /// Counts the commits that changed a file.
    generation: AtomicU64,
    /// A file turned out to be a mount, which cannot be replaced by a rename.
    wrote_in_place: AtomicBool,
    /// The folders, relative to this one, that have changed since they were last synced.
    unsynced: Mutex<BTreeSet<PathBuf>>,
    published: Mutex<Published>,
    sharing: Mutex<Sharing>,
    spool: Mutex<Spool>,
}

impl Folder {
    /// It touches no disk, since it runs on the thread of the watches.
    pub fn new(path: &Path, grants: &Grants, backends: &Backends) -> Self {
        let claims = backends.file_claims.clone();
        Self {
            claimant: claims.join(&grants.grantee.pipeline, path),
            grantee: grants.grantee.clone(),
            may_adopt: grants.may_adopt_files(),
            source: if backends.mode.reads_files() {
                Source::Files
            } else {
                Source::Cluster
            },
            granted: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            root: OnceLock::new(),
            is_sensitive: backends.is_sensitive(grants),
            claims,
            owned: Mutex::default(),
            generation: AtomicU64::new(0),
            wrote_in_place: AtomicBool::new(false),
            unsynced: Mutex::default(),
            published: Mutex::default(),
            sharing: Mutex::default(),
            spool: Mutex::default(),
        }
    }

    /// Fails if `path` is a file, or has a list of owned files that cannot be read. It need not exist.
    pub fn check(pipeline: &str, path: &Path) -> Result<(), String> {
        let root = resolved(path);
        if root.exists() && !root.is_dir() {
            return Err(format!("{} is not a folder", path.display()));
        }
        list::read(&root, pipeline)?;
        Ok(())
    }

    pub fn pipeline(&self) -> &str {
        &self.claimant.pipeline
    }

    /// The granted path with its symlinks resolved, as they were when it was first needed.
    fn root(&self) -> &Path {
        self.root.get_or_init(|| resolved(&self.granted))
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.granted.join(file)
    }

    /// Before each new instance: claims the files that the pipeline owns, and no others.
    pub fn reset_claims(&self) {
        self.spool.lock().start_over();
        // A list that cannot be read fails the first commit, which says why.
        let listed = self.with_owned(|owned| Ok(owned.claims(self.root(), self.pipeline())));
        self.claims
            .reset(&self.claimant, listed.unwrap_or_default());
    }

    /// The files that the pipeline has written, whole or a block of.
    pub fn owned_files(&self) -> Result<BTreeSet<String>, String> {
        self.with_owned(|owned| Ok(&owned.files | &owned.blocks))
    }

    pub fn has_block_in(&self, path: &str) -> bool {
        self.with_owned(|owned| Ok(owned.blocks.contains(path))) == Ok(true)
    }

    /// Runs `action` with the list of owned files locked. The list is read on first use, and not in
    /// `new`, because the pipeline that this one replaces may commit in between.
    fn with_owned<T>(
        &self,
        action: impl FnOnce(&mut Owned) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut cached = self.owned.lock();
        match &mut *cached {
            Some(owned) => action(owned),
            None => {
                let owned = list::read(self.root(), self.pipeline())?;
                action(cached.insert(owned))
            }
        }
    }

    /// Makes `next` the list of owned files, on disk and then in `owned`.
    ///
    /// All earlier changes are synced before it, and the list itself before any later one. So after
    /// a loss of power too, every file that exists is listed.
    fn save_owned(&self, dir: &Dir, owned: &mut Owned, next: Owned) -> Result<(), String> {
        self.sync_changes(dir)?;
        if next != *owned {
            let list = File {
                content: list::to_bytes(&next),
                mode: 0o644,
                is_mode_set: true,
                is_block: false,
            };
            self.replace(dir, &list::file_name(self.pipeline()), &list, None)?;
            *owned = next;
        }
        self.sync_changes(dir)
    }

    /// Applies `changes`, and returns whether any file changed. Each change is taken out once it is
    /// done, so after an error `changes` holds what is left to try again.
    ///
    /// With `has_reload_target`, a change is also recorded as a [pending reload](Self::pending_reload).
    pub fn commit(&self, changes: &mut Changes, has_reload_target: bool) -> Result<bool, String> {
        self.spool.lock().start_over();
        let dir = self.open()?;
        self.with_owned(|owned| {
            let (mut next, list_has_grown) = self.catch_up(&dir, owned);
            self.look_for_other_hosts(&dir, &next, list_has_grown);
            self.list_writes(&dir, changes, &mut next);
            self.keep_modes(&dir, changes, &next);
            self.discard_unchanged_blocks(&dir, changes, &next)?;
            self.discard_needless(changes, &mut next);
            subfolders::list_new(&dir, changes, &mut next);

            let changed = !changes.is_empty();
            next.source = Some(self.source);
            next.reload_pending = has_reload_target && (next.reload_pending || changed);
            self.save_owned(&dir, owned, next)?;
            if changed {
                self.generation.fetch_add(1, Ordering::Relaxed);
            }

            // Removals go first: they free disk space, and paths that a write may need.
            let removed = self.apply_removals(&dir, owned, changes)?;
            self.apply_writes(&dir, owned, changes)?;
            // Folders go last, so that one stays in place while its only file gets a new name.
            if !removed.is_empty() {
                let mut next = owned.clone();
                self.remove_emptied(&dir, &removed, &mut next);
                self.save_owned(&dir, owned, next)?;
            }
            self.sync_changes(&dir)?;
            Ok(changed)
        })
    }

    /// It fails on broken markers, before any file of the commit is touched.
    fn discard_unchanged_blocks(
        &self,
        dir: &Dir,
        changes: &mut Changes,
        owned: &Owned,
    ) -> Result<(), String> {
        let mut unchanged = Vec::new();
        for (path, file) in changes.iter() {
            let Some(block) = file.as_ref().filter(|file| file.is_block) else {
                continue;
            };
            let block = block.read()?;
            if self.is_up_to_date(path, &self.with_block(dir, path, &block)?) {
                self.expect(path, &block, owned);
                unchanged.push(path.clone());
            }
        }
        for path in &unchanged {
            changes.remove(path);
        }
        Ok(())
    }

    /// Takes out the writes that would change nothing, and the removals of files that are not this
    /// pipeline's. The latter also leave `next`, the list of owned files that is about to be saved.
    fn discard_needless(&self, changes: &mut Changes, next: &mut Owned) {
        changes.retain(|path, file| {
            if let Some(file) = file {
                // Content that cannot be read fails its write, which says why.
                if !file.is_block
                    && let Ok(file) = file.read()
                    && self.is_up_to_date(path, &file)
                {
                    self.expect(path, &file, next);
                    return false;
                }
                return true;
            }
            self.published.lock().forget(path);
            if next.blocks.contains(path) {
                return true;
            }
            let real = self.root().join(path);
            let is_ours = next.files.contains(path)
                && !self.claims.is_claimed_by_another(&self.claimant, &real);
            if !is_ours {
                next.forget_file(path);
                self.give_up_claims(path);
            }
            is_ours
        });
    }

    /// A removal counts as done only when the list of owned files has been saved without it.
    /// Returns the paths of the files.
    fn apply_removals(
        &self,
        dir: &Dir,
        owned: &mut Owned,
        changes: &mut Changes,
    ) -> Result<Vec<String>, String> {
        let removals = changes.iter().filter(|(_, file)| file.is_none());
        let paths: Vec<_> = removals.map(|(path, _)| path.clone()).collect();
        let mut next = owned.clone();
        for path in &paths {
            if owned.blocks.contains(path) {
                self.put_block(dir, path, None)?;
                info!(pipeline = self.pipeline(), path = %self.path(path).display(), "removed block");
            } else {
                self.remove(dir, path)?;
            }
            next.forget_file(path);
        }
        self.save_owned(dir, owned, next)?;
        for path in &paths {
            changes.remove(path);
            self.give_up_claims(path);
        }
        Ok(paths)
    }

    fn give_up_claims(&self, path: &str) {
        let real = self.root().join(path);
        self.claims.give_up(&self.claimant, &real);
        self.claims
            .give_up(&self.claimant, &block_claim(&real, self.pipeline()));
    }

    fn apply_writes(&self, dir: &Dir, owned: &Owned, changes: &mut Changes) -> Result<(), String> {
        while let Some(entry) = changes.first_entry() {
            // A long commit may outlast its pipeline, whose files may be another's by then.
            if self.claims.is_dismissed(&self.claimant) {
                return Err(dismissed().message);
            }
            if let Some(file) = entry.get() {
                let (path, file) = (entry.key(), file.read()?);
                if file.is_block {
                    self.put_block(dir, path, Some(&file))?;
                } else {
                    self.replace(dir, path, &file, self.owner_to_keep(dir, path, owned))?;
                }
                self.expect(path, &file, owned);
            }
            let path = self.path(entry.key());
            info!(pipeline = self.pipeline(), path = %path.display(), "wrote file");
            entry.remove();
        }
        Ok(())
    }

    /// If a file has changed since the last reload, a token to pass to [`Folder::reloaded`].
    pub fn pending_reload(&self) -> Option<u64> {
        let token = self.with_owned(|owned| {
            let generation = self.generation.load(Ordering::Relaxed);
            Ok(owned.reload_pending.then_some(generation))
        });
        token.ok().flatten()
    }

    /// Records a reload. Another stays pending if a file has changed since `token` was given.
    pub fn reloaded(&self, token: u64) -> Result<(), String> {
        let dir = self.open()?;
        self.with_owned(|owned| {
            let is_pending = token != self.generation.load(Ordering::Relaxed);
            if !is_pending && list::mark_reloaded(&dir, self.pipeline()).is_ok() {
                owned.reload_pending = false;
                return Ok(());
            }
            let (mut next, _) = self.catch_up(&dir, owned);
            next.reload_pending = is_pending;
            self.save_owned(&dir, owned, next)
        })
    }
}
