//! A granted folder: which paths a plugin may name, and replacing files atomically.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use parking_lot::Mutex;
use tracing::{info, warn};

use super::Refusal;
use super::owned::{self, Owned};
use crate::pipeline::File;
use crate::{limits, text};

/// The start of every name that is the host's own.
const RESERVED: &str = ".informlet-";

/// Which running pipeline has which file, over all folders: grants may overlap.
#[derive(Default)]
pub struct Claims(Mutex<HashMap<Arc<str>, BTreeSet<PathBuf>>>);

impl Claims {
    /// When a pipeline is removed its files stay, and are free for another.
    pub fn release(&self, pipeline: &str) {
        self.0.lock().remove(pipeline);
    }
}

/// `path` with no symlink in the part of it that exists.
pub fn resolved(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)
        .unwrap_or_else(|_| path.to_owned())
        .components()
    {
        match component {
            Component::ParentDir => drop(real.pop()),
            other => real.push(other),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

/// Checks the spelling of a plugin's path, and makes it relative to one of `roots`.
pub fn relative(path: &str, roots: &[&Path]) -> Result<String, Refusal> {
    let shown = || format!("{:?}", text::message(path));
    let inside = roots
        .iter()
        .find_map(|root| Path::new(path).strip_prefix(root).ok())
        .unwrap_or(Path::new(path));
    let mut names = Vec::new();
    for component in inside.components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name) => names.push(name.to_string_lossy()),
            _ => {
                return Err(Refusal::denied(format!(
                    "the path {} leaves the granted folder",
                    shown()
                )));
            }
        }
    }
    if names
        .iter()
        .any(|name| name.to_lowercase().starts_with(RESERVED))
    {
        return Err(Refusal::denied(format!(
            "the path {} is refused: names that start with {RESERVED} are the host's own",
            shown()
        )));
    }
    if names.is_empty()
        || path.len() > 1024
        || names.iter().any(|name| name.len() > 255)
        || path.contains(text::is_unprintable)
    {
        return Err(Refusal::invalid(format!(
            "the path {} is empty, too long, or has a control character",
            shown()
        )));
    }
    Ok(names.join("/"))
}

/// Whether `folder` is one, with nothing in it but folders and files that `may_go`.
fn holds_only(folder: &Path, may_go: &dyn Fn(&Path) -> bool) -> bool {
    let is_fine = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => holds_only(&entry.path(), may_go),
        _ => may_go(&entry.path()),
    };
    folder
        .read_dir()
        .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_fine)))
}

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
    /// Files that the host reads, such as credentials.
    protected: Vec<PathBuf>,
    claims: Arc<Claims>,
    /// As on disk; `None` until it is first needed.
    owned: Mutex<Option<Owned>>,
    /// Counts the commits that changed a file.
    changes: AtomicU64,
    warned_in_place: AtomicBool,
}

impl Folder {
    /// Touches nothing on disk.
    pub fn new(
        pipeline: &str,
        path: &Path,
        protected: &[PathBuf],
        claims: Arc<Claims>,
    ) -> Result<Self, String> {
        let root = resolved(path);
        if root.exists() && !root.is_dir() {
            return Err(format!("{} is not a folder", path.display()));
        }
        let listed = Owned::read(&root.join(owned::file_name(pipeline)))?.files;
        let mut all = claims.0.lock();
        let free = listed
            .iter()
            .map(|file| root.join(file))
            .filter(|file| !all.values().any(|theirs| theirs.contains(file)));
        let free: Vec<_> = free.collect();
        all.entry(pipeline.into()).or_default().extend(free);
        drop(all);
        Ok(Self {
            pipeline: pipeline.into(),
            granted: std::path::absolute(path).unwrap_or_else(|_| root.clone()),
            protected: protected.iter().map(|path| resolved(path)).collect(),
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

    /// Refuses now whatever would fail a commit for good, or touch what is not the pipeline's.
    pub(super) fn admit(
        &self,
        path: &str,
        writes: bool,
        staged: &BTreeMap<String, Option<File>>,
    ) -> Result<String, Refusal> {
        let named = self
            .root
            .join(relative(path, &[&self.granted, &self.root])?);
        let shown = format!("{:?}", text::message(path));
        let real = if named.canonicalize().is_ok_and(|real| real == named) {
            named
        } else {
            resolved(&named)
        };
        let dangles = real
            .ancestors()
            .take_while(|part| *part != self.root)
            .any(Path::is_symlink);
        let Some(inside) = real
            .strip_prefix(&self.root)
            .ok()
            .and_then(Path::to_str)
            .filter(|_| !dangles)
        else {
            return Err(Refusal::denied(format!(
                "the path {shown} leaves the granted folder through a symlink"
            )));
        };
        let inside = relative(inside, &[])?;
        if self.protected.contains(&real) {
            return Err(Refusal::denied(format!(
                "{shown} is a file that the host reads"
            )));
        }

        let mut claims = self.claims.0.lock();
        let overlaps = |files: &BTreeSet<PathBuf>| {
            let below = files
                .range(real.clone()..)
                .take_while(|file| file.starts_with(&real));
            below
                .chain(
                    real.ancestors()
                        .skip(1)
                        .filter_map(|above| files.get(above)),
                )
                .cloned()
                .collect::<Vec<_>>()
        };
        if let Some((other, _)) = claims
            .iter()
            .find(|(other, files)| **other != self.pipeline && !overlaps(files).is_empty())
        {
            return Err(Refusal::conflict(format!(
                "{shown} belongs to the pipeline {other:?}"
            )));
        }
        let ours = claims.entry(self.pipeline.clone()).or_default();
        if !writes {
            let foreign = !ours.contains(&real) && real.exists();
            return if foreign {
                Err(Refusal::denied(format!(
                    "{shown} was not written by this pipeline, so it may not remove it"
                )))
            } else {
                Ok(inside)
            };
        }
        // One of our own files may make way for a folder, or the reverse, if it is removed first.
        let is_going = |file: &Path| {
            file.strip_prefix(&self.root)
                .ok()
                .and_then(Path::to_str)
                .is_some_and(|file| staged.get(file) == Some(&None))
        };
        let may_go = |file: &Path| ours.contains(file) && is_going(file);
        let in_the_way = overlaps(ours)
            .iter()
            .any(|file| *file != real && !is_going(file))
            || real.exists() && !real.is_file() && !holds_only(&real, &may_go)
            || real
                .ancestors()
                .skip(1)
                .any(|above| above.exists() && !above.is_dir() && !may_go(above));
        if in_the_way {
            return Err(Refusal::conflict(format!(
                "{shown} cannot be written: one path would be both a file and a folder"
            )));
        }
        if ours.len() >= limits::FILES_PER_PIPELINE && !ours.contains(&real) {
            return Err(Refusal::limit(format!(
                "over the limit of {} files for one pipeline",
                limits::FILES_PER_PIPELINE
            )));
        }
        ours.insert(real);
        Ok(inside)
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
            .0
            .lock()
            .entry(self.pipeline.clone())
            .or_default()
            .retain(|file| owned.contains(file));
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
            next.files.extend(changes.iter().filter(|(_, file)| file.is_some()).map(|(path, _)| path.clone()));
            changes.retain(|path, file| match file {
                Some(file) => self.read(path).is_none_or(|old| old.content != file.content || old.mode != file.mode && !self.warned_in_place.load(Ordering::Relaxed)),
                None => {
                    let claims = self.claims.0.lock();
                    let taken_over = claims.iter().any(|(other, files)| *other != self.pipeline && files.contains(&self.root.join(path)));
                    if taken_over {
                        next.files.remove(path);
                    }
                    next.files.contains(path)
                }
            });
            let changed = !changes.is_empty();
            next.reload_pending = reloads && (next.reload_pending || changed);
            self.save(&dir, owned, next.clone())?;
            self.changes.fetch_add(u64::from(changed), Ordering::Relaxed);

            // Removals go first: they may make room, or make way.
            let removed: Vec<_> = changes.iter().filter(|(_, file)| file.is_none()).map(|(path, _)| path.clone()).collect();
            for path in &removed {
                self.remove(&dir, path)?;
                next.files.remove(path);
            }
            self.save(&dir, owned, next)?;
            for path in &removed {
                changes.remove(path);
                self.claims.0.lock().entry(self.pipeline.clone()).or_default().remove(&self.root.join(path));
            }
            while let Some(entry) = changes.first_entry() {
                entry.get().iter().try_for_each(|file| self.replace(&dir, entry.key(), file))?;
                info!(pipeline = &*self.pipeline, path = %self.path(entry.key()).display(), "wrote file");
                entry.remove();
            }
            Ok(changed)
        })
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
