//! Which paths a plugin may name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, access};

use super::{Folder, RESERVED};
use crate::effect::Refusal;
use crate::pipeline::File;
use crate::{limits, text};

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

impl Folder {
    /// Refuses now whatever would fail a commit for good, or touch what is not the pipeline's.
    pub(in crate::effect) fn admit(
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
        if self.claims.is_protected(&real) {
            return Err(Refusal::denied(format!(
                "{shown} is a file that the host reads"
            )));
        }

        let mut folders = real
            .ancestors()
            .skip(1)
            .take_while(|above| *above != self.root);
        if let Some(folder) = folders.find(|above| writes && above.is_dir())
            && let Err(error) = access(folder, Access::WRITE_OK | Access::EXEC_OK)
        {
            return Err(Refusal::denied(format!(
                "the folder of {shown} cannot be written: {error}"
            )));
        }

        let mut claims = self.claims.by_pipeline.lock();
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
}
