//! A granted folder: the files that a pipeline owns in it, and committing changes to them.

mod admit;
mod claims;
mod disk;
mod owned;
mod paths;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cap_std::fs::Dir;
pub use claims::Claims;
use owned::Owned;
use parking_lot::Mutex;
pub use paths::relative;
use tracing::info;

use crate::base::paths::resolved;
use crate::engine::pipeline::File;

/// Names that start with this are the host's own, and no plugin may use them.
const RESERVED_PREFIX: &str = ".informlet-";

/// New content by path, relative to the folder. `None` removes the file.
type Changes = BTreeMap<String, Option<File>>;

pub struct Folder {
    pipeline: Arc<str>,
    /// The absolute path as it was granted, which messages show.
    granted: PathBuf,
    /// `granted` with its symlinks resolved.
    root: PathBuf,
    claims: Arc<Claims>,
    /// A copy of the list of owned files that is on disk; `None` until it is first needed.
    owned: Mutex<Option<Owned>>,
    /// Counts the commits that changed a file.
    generation: AtomicU64,
    /// A file turned out to be a mount, which cannot be replaced by a rename.
    wrote_in_place: AtomicBool,
}

/// `path` with its symlinks resolved. It need not exist yet, but it must not be a file.
fn resolved_root(path: &Path) -> Result<PathBuf, String> {
    let root = resolved(path);
    if root.exists() && !root.is_dir() {
        return Err(format!("{} is not a folder", path.display()));
    }
    Ok(root)
}

impl Folder {
    /// Claims the files that the pipeline owned in an earlier run. It writes nothing to disk.
    pub fn new(pipeline: &str, path: &Path, claims: Arc<Claims>) -> Result<Self, String> {
        let root = resolved_root(path)?;
        claims.load(pipeline, &root)?;
        Ok(Self {
            pipeline: pipeline.into(),
            granted: std::path::absolute(path).unwrap_or_else(|_| root.clone()),
            root,
            claims,
            owned: Mutex::default(),
            generation: AtomicU64::new(0),
            wrote_in_place: AtomicBool::new(false),
        })
    }

    /// Fails where [`Folder::new`] would, but claims nothing.
    pub fn check(pipeline: &str, path: &Path) -> Result<(), String> {
        let root = resolved_root(path)?;
        Owned::read(&root, pipeline)?;
        Ok(())
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.granted.join(file)
    }

    /// Gives up the claims that a lost instance made and never committed.
    pub fn reset_claims(&self) {
        let Ok(files) = self.owned_files() else {
            return;
        };
        let committed: BTreeSet<_> = files.iter().map(|file| self.root.join(file)).collect();
        self.claims
            .retain(&self.pipeline, |file| committed.contains(file));
    }

    pub fn owned_files(&self) -> Result<BTreeSet<String>, String> {
        self.with_owned(|owned| Ok(owned.files.clone()))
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
                let owned = Owned::read(&self.root, &self.pipeline)?;
                action(cached.insert(owned))
            }
        }
    }

    /// Makes `next` the list of owned files, on disk and then in `owned`.
    fn save_owned(&self, dir: &Dir, owned: &mut Owned, next: Owned) -> Result<(), String> {
        let name = owned::file_name(&self.pipeline);
        // Even an unchanged list is written again if someone has deleted it.
        if next != *owned || (!next.files.is_empty() && !dir.exists(&name)) {
            let list = File {
                content: next.to_bytes(),
                mode: 0o644,
            };
            self.replace(dir, &name, &list)?;
            *owned = next;
        }
        Ok(())
    }

    /// Applies `changes`, and returns whether any file changed. Each change is taken out once it is
    /// done, so after an error `changes` holds what is left to try again.
    ///
    /// With `has_reload_target`, a change is also recorded as a [pending reload](Self::pending_reload).
    pub fn commit(
        &self,
        changes: &mut BTreeMap<String, Option<File>>,
        has_reload_target: bool,
    ) -> Result<bool, String> {
        let dir = self.open()?;
        self.with_owned(|owned| {
            let mut next = owned.clone();
            let written = changes.iter().filter(|(_, file)| file.is_some());
            next.files.extend(written.map(|(path, _)| path.clone()));
            self.discard_needless(changes, &mut next);

            let changed = !changes.is_empty();
            next.reload_pending = has_reload_target && (next.reload_pending || changed);
            self.save_owned(&dir, owned, next)?;
            if changed {
                self.generation.fetch_add(1, Ordering::Relaxed);
            }

            // Removals go first: they free disk space, and paths that a write may need.
            self.apply_removals(&dir, owned, changes)?;
            self.apply_writes(&dir, changes)?;
            Ok(changed)
        })
    }

    /// Takes out the writes that would change nothing, and the removals of files that are not this
    /// pipeline's. The latter also leave `next`, the list of owned files that is about to be saved.
    fn discard_needless(&self, changes: &mut Changes, next: &mut Owned) {
        changes.retain(|path, file| {
            if let Some(file) = file {
                return !self.is_up_to_date(path, file);
            }
            let real = self.root.join(path);
            let is_ours = next.files.contains(path)
                && !self.claims.is_claimed_by_another(&self.pipeline, &real);
            if !is_ours {
                next.files.remove(path);
                self.claims.give_up(&self.pipeline, &real);
            }
            is_ours
        });
    }

    /// A removal counts as done only when the list of owned files has been saved without it.
    fn apply_removals(
        &self,
        dir: &Dir,
        owned: &mut Owned,
        changes: &mut Changes,
    ) -> Result<(), String> {
        let removals = changes.iter().filter(|(_, file)| file.is_none());
        let paths: Vec<_> = removals.map(|(path, _)| path.clone()).collect();
        let mut next = owned.clone();
        for path in &paths {
            self.remove(dir, path)?;
            next.files.remove(path);
        }
        self.save_owned(dir, owned, next)?;
        for path in &paths {
            changes.remove(path);
            self.claims.give_up(&self.pipeline, &self.root.join(path));
        }
        Ok(())
    }

    fn apply_writes(&self, dir: &Dir, changes: &mut Changes) -> Result<(), String> {
        while let Some(entry) = changes.first_entry() {
            if let Some(file) = entry.get() {
                self.replace(dir, entry.key(), file)?;
            }
            let path = self.path(entry.key());
            info!(pipeline = &*self.pipeline, path = %path.display(), "wrote file");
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
        self.with_owned(|owned| {
            let next = Owned {
                reload_pending: token != self.generation.load(Ordering::Relaxed),
                ..owned.clone()
            };
            self.save_owned(&self.open()?, owned, next)
        })
    }
}
