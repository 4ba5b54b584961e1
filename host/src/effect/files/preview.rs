//! Printing files instead of writing them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::block::with_block;
use super::{Folder, folder};
use crate::base::text;
use crate::effect::{Printer, Refusal};
use crate::engine::pipeline::{File, StagedFile};

/// Past this, a diff is still right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

enum Style {
    Diffs,
    WholeFiles,
}

pub struct Preview {
    printer: Printer,
    style: Style,
    /// The first diff of each file is against what this folder holds.
    pub folder: Option<Arc<Folder>>,
    /// Each file as it was last printed. `None` is one that would have been removed.
    printed: Mutex<BTreeMap<String, Option<File>>>,
    /// With no folder: the files that there would be once all that is staged is committed.
    claimed: Mutex<BTreeSet<String>>,
}

impl Preview {
    pub fn of_diffs(printer: Printer, folder: Option<Arc<Folder>>) -> Self {
        Self {
            printer,
            style: Style::Diffs,
            folder,
            printed: Mutex::default(),
            claimed: Mutex::default(),
        }
    }

    pub fn of_whole_files(printer: Printer) -> Self {
        Self {
            style: Style::WholeFiles,
            ..Self::of_diffs(printer, None)
        }
    }

    pub fn files(&self) -> BTreeMap<String, File> {
        let printed = self.printed.lock();
        let existing = printed
            .iter()
            .filter_map(|(path, file)| Some((path.clone(), file.clone()?)));
        existing.collect()
    }

    /// Refuses what no folder could hold. Whole files are printed in place of one, so any path will do.
    pub fn claim(&self, path: &str) -> Result<(), Refusal> {
        let mut claimed = self.claimed.lock();
        let as_folder = format!("{path}/");
        let first_below = claimed.range(as_folder.clone()..).next();
        let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
        let clashes = first_below.is_some_and(|other| other.starts_with(&as_folder))
            || parents.any(|parent| claimed.contains(parent));
        if clashes && matches!(self.style, Style::Diffs) {
            return Err(folder::both_file_and_folder(path));
        }
        claimed.insert(path.to_owned());
        Ok(())
    }

    pub fn release(&self, path: &str) {
        self.claimed.lock().remove(path);
    }

    pub fn reset_claims(&self) {
        *self.claimed.lock() = self.files().into_keys().collect();
    }

    /// Prints the files that differ from before, and returns whether there were any.
    pub fn print(&self, changes: folder::Changes) -> Result<bool, String> {
        let mut printed = self.printed.lock();
        let all_paths: BTreeSet<_> = printed.keys().chain(changes.keys()).collect();
        let is_only_file = all_paths.len() == 1;
        let mut out = String::new();
        let mut any_changed = false;
        for (path, new) in changes {
            let old = match printed.remove(&path) {
                Some(old) => old,
                None => self.folder.as_ref().and_then(|folder| folder.read(&path)),
            };
            let new = new.as_ref().map(StagedFile::read).transpose()?;
            let new = self.as_whole_file(&path, old.as_ref(), new)?;
            if differs(old.as_ref(), new.as_ref()) {
                any_changed = true;
                out += &match self.style {
                    Style::Diffs => self.diff(&path, old.as_ref(), new.as_ref()),
                    Style::WholeFiles => whole_file(&path, new.as_ref(), is_only_file),
                };
            }
            match (&new, &self.folder) {
                (None, _) => self.release(&path),
                (Some(new), Some(folder)) if !new.is_block => folder.pretend_written(&path)?,
                (Some(_), _) => {}
            }
            printed.insert(path, new);
        }
        self.printer.console.print(text::block(&out).into_owned())?;
        Ok(any_changed)
    }

    /// What a change leaves at `path`, where it may write or remove only a block in `old`.
    fn as_whole_file(
        &self,
        path: &str,
        old: Option<&File>,
        new: Option<File>,
    ) -> Result<Option<File>, String> {
        let has_block = |old: &&File| {
            old.is_block || self.folder.as_ref().is_some_and(|it| it.has_block_in(path))
        };
        let (mut whole, block) = match (new, old.filter(has_block)) {
            (Some(new), _) if new.is_block => (new.clone(), Some(new.content)),
            (None, Some(old)) => (old.clone(), None),
            (new, _) => return Ok(new),
        };
        let around = old.map_or(&[][..], |old| &old.content);
        whole.content = with_block(around, &self.printer.pipeline, block.as_deref())
            .map_err(|why| format!("cannot write {path}: {why}"))?;
        Ok(Some(whole))
    }

    fn diff(&self, path: &str, old: Option<&File>, new: Option<&File>) -> String {
        let path = match &self.folder {
            Some(folder) => folder.path(path).display().to_string(),
            None => path.to_owned(),
        };
        // A file that others may not read can hold Secret values from an earlier run with that grant.
        let is_private = old.is_some_and(|old| old.mode & 0o004 == 0);
        let may_show = !self.printer.hides_content && !is_private;
        let (old_name, old) = diff_side(&path, old);
        let (new_name, new) = diff_side(&path, new);
        let body = match (str::from_utf8(old), str::from_utf8(new)) {
            (Ok(old), Ok(new)) if may_show && old != new => similar::TextDiff::configure()
                .timeout(DIFF_TIME)
                .diff_lines(old, new)
                .unified_diff()
                .to_string(),
            _ => format!("{} bytes, was {} bytes\n", new.len(), old.len()),
        };
        format!("--- {old_name}\n+++ {new_name}\n{body}")
    }
}

/// A mode that is not set is no difference, since an adopted file keeps its own.
fn differs(old: Option<&File>, new: Option<&File>) -> bool {
    match (old, new) {
        (Some(old), Some(new)) => {
            old.content != new.content || (new.is_mode_set && old.mode != new.mode)
        }
        _ => old.is_some() != new.is_some(),
    }
}

/// The name and the content of one side of a diff.
fn diff_side<'a>(path: &'a str, file: Option<&'a File>) -> (&'a str, &'a [u8]) {
    match file {
        Some(file) => (path, &file.content),
        None => ("/dev/null", &[]),
    }
}

/// A pipeline's only file is printed with no heading, so that it can be redirected.
fn whole_file(path: &str, file: Option<&File>, is_only_file: bool) -> String {
    let Some(file) = file else {
        return format!("==> {path} (removed) <==\n");
    };
    let mut content = match str::from_utf8(&file.content) {
        Ok(text) => text.to_owned(),
        Err(_) => format!("({} bytes that are not text)", file.content.len()),
    };
    if !content.is_empty() && !content.ends_with('\n') {
        content.push('\n');
    }
    if is_only_file {
        content
    } else {
        format!("==> {path} <==\n{content}")
    }
}
