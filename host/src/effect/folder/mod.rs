//! A granted folder, and replacing its files atomically.

mod claims;
mod paths;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
pub use claims::Claims;
use parking_lot::Mutex;
pub use paths::{relative, resolved};
use tracing::{info, warn};

use super::owned::{self, Owned};
use crate::pipeline::File;

/// The start of every name that is the host's own.
const RESERVED: &str = ".informlet-";

/// Removes a tree of folders, as far as it is empty.
fn remove_empty(dir: &Dir, folder: &Path) {
    for entry in dir.read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_empty(dir, &folder.join(entry.file_name()));
        }
    }
    let _ = dir.remove_dir(folder);
}

pub struct Folder {
    pipeline: Arc<str>,
    /// As it was granted, and with symlinks resolved.
    granted: PathBuf,
    root: PathBuf,
    claims: Arc<Claims>,
    /// As on disk; `None` until it is first needed.
    owned: Mutex<Option<Owned>>,
    /// Counts the commits that changed a file.
    changes: AtomicU64,
    warned_in_place: AtomicBool,
}

impl Folder {
    /// Touches nothing on disk.
    pub fn new(pipeline: &str, path: &Path, claims: Arc<Claims>) -> Result<Self, String> {
        let root = resolved(path);
        if root.exists() && !root.is_dir() {
            return Err(format!("{} is not a folder", path.display()));
        }
        claims.load(pipeline, &root)?;
        Ok(Self {
            pipeline: pipeline.into(),
            granted: std::path::absolute(path).unwrap_or_else(|_| root.clone()),
            root,
            claims,
            owned: Mutex::default(),
            changes: AtomicU64::new(0),
            warned_in_place: AtomicBool::new(false),
        })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.granted.join(file)
    }

    /// Gives up the claims that a lost instance made and never committed.
    pub(super) fn reset_claims(&self) {
        let Ok(owned) = self.with_owned(|owned| {
            Ok(owned
                .files
                .iter()
                .map(|file| self.root.join(file))
                .collect::<BTreeSet<_>>())
        }) else {
            return;
        };
        self.claims
            .retain(&self.pipeline, |file| owned.contains(file));
    }

    /// Reads the list when it is first needed, which is after any predecessor's last commit.
    fn with_owned<T>(
        &self,
        action: impl FnOnce(&mut Owned) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut owned = self.owned.lock();
        match &mut *owned {
            Some(owned) => action(owned),
            None => action(owned.insert(Owned::read(
                &self.root.join(owned::file_name(&self.pipeline)),
            )?)),
        }
    }

    pub(super) fn owned_files(&self) -> Result<BTreeSet<String>, String> {
        self.with_owned(|owned| Ok(owned.files.clone()))
    }

    pub(super) fn read(&self, file: &str) -> Option<File> {
        let dir = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority()).ok()?;
        let mode = dir
            .metadata(file)
            .ok()
            .filter(|metadata| metadata.is_file())?
            .permissions()
            .mode()
            & 0o777;
        Some(File {
            mode,
            content: dir.read(file).ok()?,
        })
    }

    /// Opened anew each time, so that a folder that was deleted comes back.
    fn open(&self) -> Result<Dir, String> {
        let missing: Vec<_> = self
            .root
            .ancestors()
            .take_while(|folder| !folder.exists())
            .collect();
        let open = || {
            std::fs::create_dir_all(&self.root)?;
            missing.iter().try_for_each(|folder| {
                std::fs::set_permissions(
                    folder,
                    std::os::unix::fs::PermissionsExt::from_mode(0o755),
                )
            })?;
            Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
        };
        open().map_err(|error| format!("cannot open {}: {error}", self.granted.display()))
    }

    fn save(&self, dir: &Dir, owned: &mut Owned, next: Owned) -> Result<(), String> {
        let name = owned::file_name(&self.pipeline);
        if next != *owned || !next.files.is_empty() && !dir.exists(&name) {
            self.replace(
                dir,
                &name,
                &File {
                    content: next.to_bytes(),
                    mode: 0o644,
                },
            )?;
            *owned = next;
        }
        Ok(())
    }

    /// Applies `changes`, taking out each that is done. Returns whether any file changed.
    pub(super) fn commit(
        &self,
        changes: &mut BTreeMap<String, Option<File>>,
        reloads: bool,
    ) -> Result<bool, String> {
        let dir = self.open()?;
        self.with_owned(|owned| {
            let mut next = owned.clone();
            let written = changes.iter().filter(|(_, file)| file.is_some());
            next.files.extend(written.map(|(path, _)| path.clone()));
            changes.retain(|path, file| match file {
                Some(file) => !self.has(path, file),
                None => {
                    let real = self.root.join(path);
                    if !next.files.contains(path) || self.claims.is_anothers(&self.pipeline, &real)
                    {
                        next.files.remove(path);
                        self.claims.give_up(&self.pipeline, &real);
                    }
                    next.files.contains(path)
                }
            });
            let changed = !changes.is_empty();
            next.reload_pending = reloads && (next.reload_pending || changed);
            self.save(&dir, owned, next.clone())?;
            self.changes.fetch_add(changed.into(), Ordering::Relaxed);

            // Removals go first: they may make room, or make way.
            let removed = changes.iter().filter(|(_, file)| file.is_none());
            let removed: Vec<_> = removed.map(|(path, _)| path.clone()).collect();
            for path in &removed {
                self.remove(&dir, path)?;
                next.files.remove(path);
            }
            self.save(&dir, owned, next)?;
            for path in &removed {
                changes.remove(path);
                self.claims.give_up(&self.pipeline, &self.root.join(path));
            }
            while let Some(entry) = changes.first_entry() {
                if let Some(file) = entry.get() {
                    self.replace(&dir, entry.key(), file)?;
                }
                let path = self.path(entry.key());
                info!(pipeline = &*self.pipeline, path = %path.display(), "wrote file");
                entry.remove();
            }
            Ok(changed)
        })
    }

    /// Whether `file` is at `path` already. A mounted file keeps a mode of its own.
    fn has(&self, path: &str, file: &File) -> bool {
        let any_mode = self.warned_in_place.load(Ordering::Relaxed);
        self.read(path)
            .is_some_and(|old| old.content == file.content && (any_mode || old.mode == file.mode))
    }

    fn remove(&self, dir: &Dir, path: &str) -> Result<(), String> {
        match dir.remove_file(path) {
            Ok(()) => {
                info!(pipeline = &*self.pipeline, path = %self.path(path).display(), "removed file")
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory
                ) => {}
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                warn!(pipeline = &*self.pipeline, path = %self.path(path).display(), "a mounted file cannot be removed, so it stays");
            }
            Err(error) => {
                return Err(format!(
                    "cannot remove {}: {error}",
                    self.path(path).display()
                ));
            }
        }
        Ok(())
    }

    /// A reader sees the old content or the new, whole.
    fn replace(&self, dir: &Dir, path: &str, file: &File) -> Result<(), String> {
        let parent = Path::new(path).parent().unwrap_or(Path::new(""));
        // One name, so that what a crash leaves is swept up by the next write.
        let temporary = parent.join(format!("{RESERVED}new.{}~", self.pipeline));
        let write = || -> io::Result<()> {
            let missing: Vec<_> = parent
                .ancestors()
                .filter(|folder| *folder != Path::new("") && !dir.exists(folder))
                .collect();
            for folder in missing.into_iter().rev() {
                dir.create_dir(folder)?;
                dir.set_permissions(folder, Permissions::from_mode(0o755))?;
            }
            let _ = dir.remove_file(&temporary);
            let mut new = dir.open_with(
                &temporary,
                OpenOptions::new().write(true).create_new(true).mode(0o600),
            )?;
            new.write_all(&file.content)?;
            new.set_permissions(Permissions::from_mode(file.mode))?;
            new.sync_all()?;
            // A folder of ours that is empty now makes way.
            remove_empty(dir, Path::new(path));
            match dir.rename(&temporary, dir, path) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ResourceBusy | ErrorKind::CrossesDevices
                    ) =>
                {
                    if !self.warned_in_place.swap(true, Ordering::Relaxed) {
                        warn!(pipeline = &*self.pipeline, path = %self.path(path).display(), "the file is a mount, so it is written in place, not atomically");
                    }
                    dir.remove_file(&temporary)?;
                    let mut mounted = dir.open_with(path, OpenOptions::new().write(true))?;
                    mounted.write_all(&file.content)?;
                    mounted.set_len(file.content.len() as u64)?;
                    mounted.sync_all()
                }
                renamed => renamed,
            }
        };
        write().map_err(|error| {
            let _ = dir.remove_file(&temporary);
            format!("cannot write {}: {error}", self.path(path).display())
        })
    }

    /// If a reload is owed, a token for [`Folder::reloaded`].
    pub(super) fn pending_reload(&self) -> Option<u64> {
        self.with_owned(|owned| {
            Ok(owned
                .reload_pending
                .then(|| self.changes.load(Ordering::Relaxed)))
        })
        .ok()
        .flatten()
    }

    /// Nothing is owed any more, unless a file changed since `token` was given.
    pub(super) fn reloaded(&self, token: u64) -> Result<(), String> {
        self.with_owned(|owned| {
            let next = Owned {
                reload_pending: token != self.changes.load(Ordering::Relaxed),
                ..owned.clone()
            };
            self.save(&self.open()?, owned, next)
        })
    }
}
