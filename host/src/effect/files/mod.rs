//! The `files` import: files in a granted folder, staged and then replaced atomically.

mod block;
mod check;
mod folder;
mod preview;
mod program;
mod reload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use check::FileCheck;
use folder::Changes;
pub use folder::{Claims, Folder, check_not_kept_for_cluster};
use preview::Preview;
pub use reload::{Consumer, ReloadError, Reloader};
use serde::Deserialize;

use super::{Backends, Call, Gate, NoOptions, Printer, Refusal, parse_options};
use crate::base::limits;
use crate::engine::pipeline::File;
use crate::grant::files::{FilesGrant, missing};
use crate::grant::{Grantee, Grants};

pub struct Files {
    grantee: Grantee,
    /// For a file whose plugin names none.
    default_mode: u32,
    backend: Backend,
    /// Whether what others do to the files is noticed and mended.
    pub(super) are_mended: bool,
    gate: Arc<Gate>,
}

enum Backend {
    Denied,
    Disk(Arc<Folder>),
    Preview(Preview),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WriteOptions {
    mode: Option<u32>,
    block: bool,
    keep: bool,
}

impl Files {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>) -> Self {
        let printer = Printer::new(grants, backends);
        let is_sensitive = backends.is_sensitive(grants);
        // Other users may not read what may hold Secret values.
        let default_mode = if is_sensitive { 0o640 } else { 0o644 };
        let writes = backends.mode.writes_files();
        let backend = match &grants.files {
            None => Backend::Denied,
            Some(FilesGrant::Stdout) if writes => {
                Backend::Preview(Preview::of_whole_files(printer))
            }
            Some(FilesGrant::Stdout) => Backend::Preview(Preview::of_diffs(printer, None)),
            Some(FilesGrant::Folder(path)) => {
                let folder = Arc::new(Folder::new(path, grants, backends));
                if writes {
                    Backend::Disk(folder)
                } else {
                    Backend::Preview(Preview::of_diffs(printer, Some(folder)))
                }
            }
        };
        Self {
            grantee: grants.grantee.clone(),
            default_mode,
            are_mended: matches!(backend, Backend::Disk(_)) && backends.mode.is_live(),
            backend,
            gate: gate.clone(),
        }
    }

    /// The granted folder, whether or not this run writes to it.
    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match &self.backend {
            Backend::Denied => None,
            Backend::Disk(folder) => Some(folder),
            Backend::Preview(preview) => preview.folder.as_ref(),
        }
    }

    fn preview_with_no_folder(&self) -> Option<&Preview> {
        match &self.backend {
            Backend::Preview(preview) if preview.folder.is_none() => Some(preview),
            _ => None,
        }
    }

    fn check_granted(&self) -> Result<(), Refusal> {
        match self.backend {
            Backend::Denied => Err(Refusal::denied(self.grantee.denial(&missing()))),
            _ => Ok(()),
        }
    }

    pub fn write(
        &self,
        call: &mut Call,
        path: &str,
        content: Vec<u8>,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let WriteOptions { mode, block, keep } = parse_options(options)?;
        if keep {
            return self.keep(call, path);
        }
        let is_mode_set = mode.is_some();
        let mode = mode.unwrap_or(self.default_mode);
        if mode > 0o777 {
            return Err(Refusal::invalid(format!(
                "the mode {mode:#o} has more than the permission bits 0777"
            )));
        }
        if block && content.contains(&0) {
            return Err(Refusal::invalid("a block is text, and this has a NUL byte"));
        }
        self.check_granted()?;
        self.gate.time_left()?;
        // This comes first, so that a write over the limit leaves no claim behind.
        call.count_effect(path.len() + content.len())?;
        let path = match self.folder() {
            Some(folder) => {
                folder.admit_write(path, &content, block, &call.staged.publication.files)?
            }
            None => folder::relative(path, &[])?,
        };
        if let Some(preview) = self.preview_with_no_folder() {
            preview.claim(&path)?;
        }
        let content = match &self.backend {
            Backend::Disk(folder) => folder.keep_waiting(content, limits::held_bytes(call.memory)),
            Backend::Denied | Backend::Preview(_) => Box::new(content),
        };
        call.staged.publication.files.insert(
            path,
            Some(File {
                content,
                mode,
                is_mode_set,
                is_block: block,
            }),
        );
        Ok(())
    }

    fn keep(&self, call: &mut Call, path: &str) -> Result<(), Refusal> {
        self.check_granted()?;
        let path = match self.folder() {
            Some(folder) => folder.name_of(path)?,
            None => folder::relative(path, &[])?,
        };
        call.count_effect(path.len())?;
        call.staged.publication.kept.insert(path);
        Ok(())
    }

    pub fn remove(
        &self,
        call: &mut Call,
        path: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        self.check_granted()?;
        let path = match self.folder() {
            Some(folder) => folder.admit_removal(path)?,
            None => folder::relative(path, &[])?,
        };
        call.count_effect(path.len())?;
        if let Some(preview) = self.preview_with_no_folder() {
            preview.release(&path);
        }
        call.staged.publication.files.insert(path, None);
        Ok(())
    }

    /// Claims the files that the pipeline owns, and gives up those that a lost instance claimed and
    /// never committed.
    pub(super) fn drop_uncommitted_claims(&self) {
        if let Some(folder) = self.folder() {
            folder.reset_claims();
        }
        if let Some(preview) = self.preview_with_no_folder() {
            preview.reset_claims();
        }
    }

    /// Every file that the pipeline has written, or has previewed.
    pub(super) fn published(&self) -> Result<BTreeSet<String>, String> {
        let mut paths = match self.folder() {
            Some(folder) => folder.owned_files()?,
            None => BTreeSet::new(),
        };
        paths.extend(self.previewed().into_keys());
        Ok(paths)
    }

    /// Applies `changes`, taking out each that is done, and returns whether any file changed. If the
    /// pipeline `has_reload`, the folder remembers that one is owed.
    pub(super) fn commit(&self, changes: &mut Changes, has_reload: bool) -> Result<bool, String> {
        match &self.backend {
            Backend::Denied => Ok(false),
            Backend::Disk(folder) => folder.commit(changes, has_reload),
            Backend::Preview(preview) => preview.print(std::mem::take(changes)),
        }
    }

    /// The files that the previewed commits would have left.
    pub fn previewed(&self) -> BTreeMap<String, File> {
        match &self.backend {
            Backend::Preview(preview) => preview.files(),
            Backend::Denied | Backend::Disk(_) => BTreeMap::new(),
        }
    }
}
