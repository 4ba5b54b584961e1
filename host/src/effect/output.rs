//! Commits a pipeline's files, address sets and records, or prints what it would commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::{Effects, Files, Folder, Reloader};
use crate::pipeline::{AddressSet, Commit, File, Sink};
use crate::text;

pub struct Output {
    effects: Arc<Effects>,
    reloader: Option<Reloader>,
    /// What the current instance has written, until the prune that needs to know.
    kept_files: Option<BTreeSet<String>>,
    kept_sets: Option<BTreeSet<String>>,
}

/// Notes what `changes` writes, and with `stale` also has it remove whatever was never noted.
fn prune<T>(
    changes: &mut BTreeMap<String, Option<T>>,
    kept: &mut Option<BTreeSet<String>>,
    stale: Option<BTreeSet<String>>,
) {
    let Some(names) = kept else { return };
    names.extend(changes.keys().cloned());
    if let Some(stale) = stale {
        changes.extend(stale.difference(names).map(|name| (name.clone(), None)));
        *kept = None;
    }
}

impl Output {
    pub fn new(effects: Arc<Effects>, reloader: Option<Reloader>) -> Self {
        Self {
            effects,
            reloader,
            kept_files: None,
            kept_sets: None,
        }
    }

    fn folder(&self) -> Option<&Folder> {
        if let Files::Folder(folder) = &self.effects.files {
            Some(folder)
        } else {
            None
        }
    }

    /// Returns whether a file changed.
    fn commit_files(
        &mut self,
        changes: &mut BTreeMap<String, Option<File>>,
        prunes: bool,
    ) -> Result<bool, String> {
        let mut published = None;
        if prunes {
            let on_disk = self.folder().map(Folder::owned_files).transpose()?;
            published = Some(
                self.effects
                    .shadow
                    .lock()
                    .files
                    .keys()
                    .cloned()
                    .chain(on_disk.into_iter().flatten())
                    .collect(),
            );
        }
        prune(changes, &mut self.kept_files, published);
        match self.folder() {
            _ if changes.is_empty() && !prunes => Ok(false),
            Some(folder) if self.effects.performs.files => {
                folder.commit(changes, self.reloader.is_some())
            }
            _ => self.print_files(std::mem::take(changes)),
        }
    }

    fn print_files(&self, changes: BTreeMap<String, Option<File>>) -> Result<bool, String> {
        let mut out = String::new();
        let mut shadow = self.effects.shadow.lock();
        let alone = shadow
            .files
            .keys()
            .chain(changes.keys())
            .collect::<BTreeSet<_>>()
            .len()
            == 1;
        let mut changed = false;
        for (path, new) in changes {
            let old = shadow
                .files
                .get(&path)
                .cloned()
                .unwrap_or_else(|| self.folder()?.read(&path));
            if old != new {
                changed = true;
                out += &match self.folder() {
                    Some(folder) => self.diff(
                        &folder.path(&path).display().to_string(),
                        old.as_ref(),
                        new.as_ref(),
                    ),
                    None if !self.effects.performs.files => {
                        self.diff(&path, old.as_ref(), new.as_ref())
                    }
                    None => listing(&path, new.as_ref(), alone),
                };
            }
            shadow.files.insert(path, new);
        }
        self.effects
            .console
            .write(&mut text::block(&out).into_owned().into_bytes())?;
        Ok(changed)
    }

    fn diff(&self, path: &str, old: Option<&File>, new: Option<&File>) -> String {
        fn content(file: Option<&File>) -> &[u8] {
            file.map_or(&[], |file| &file.content)
        }
        let name = |file: Option<&File>| if file.is_some() { path } else { "/dev/null" };
        // An earlier run may have had the grant for Secret values.
        let hidden = self.effects.sensitive || old.is_some_and(|old| old.mode & 0o004 == 0);
        let body = match (str::from_utf8(content(old)), str::from_utf8(content(new))) {
            (Ok(old), Ok(new)) if !hidden && old != new => similar::TextDiff::configure()
                .timeout(std::time::Duration::from_secs(1))
                .diff_lines(old, new)
                .unified_diff()
                .to_string(),
            _ => format!(
                "{} bytes, was {} bytes\n",
                content(new).len(),
                content(old).len()
            ),
        };
        format!("--- {}\n+++ {}\n{body}", name(old), name(new))
    }

    fn commit_sets(
        &mut self,
        changes: &mut BTreeMap<String, Option<AddressSet>>,
        prunes: bool,
    ) -> Result<(), String> {
        let Effects {
            xds: Some(registry),
            pipeline,
            ..
        } = &*self.effects
        else {
            return Ok(());
        };
        prune(
            changes,
            &mut self.kept_sets,
            prunes.then(|| registry.published(&pipeline.name)),
        );
        if changes.is_empty() && !prunes {
            return Ok(());
        }
        let changes = std::mem::take(changes);
        if !registry.is_served() {
            for (name, set) in &changes {
                let mut shadow = self.effects.shadow.lock();
                let old = match set {
                    Some(set) => shadow.sets.insert(name.clone(), set.clone()),
                    None => shadow.sets.remove(name),
                };
                if old != *set && registry.is_previewed() {
                    let addresses = set.as_ref().map(|set| &set.addresses);
                    self.effects
                        .preview("xds", &json!({ "name": name, "addresses": addresses }))
                        .map_err(|refusal| refusal.message)?;
                }
            }
        }
        registry.commit(&pipeline.name, changes);
        Ok(())
    }
}

/// A lone file is printed bare, so that it can be redirected.
fn listing(path: &str, file: Option<&File>, alone: bool) -> String {
    let Some(file) = file else {
        return format!("==> {path} (removed) <==\n");
    };
    let content = str::from_utf8(&file.content).map_or_else(
        |_| format!("({} bytes that are not text)", file.content.len()),
        str::to_owned,
    );
    let header = if alone {
        String::new()
    } else {
        format!("==> {path} <==\n")
    };
    format!(
        "{header}{content}{}",
        if content.ends_with('\n') || content.is_empty() {
            ""
        } else {
            "\n"
        }
    )
}

impl Sink for Output {
    fn begin_instance(&mut self) {
        (self.kept_files, self.kept_sets) = (Some(BTreeSet::new()), Some(BTreeSet::new()));
        self.folder().into_iter().for_each(Folder::reset_claims);
        self.effects
            .xds
            .iter()
            .for_each(|registry| registry.reset_claims(&self.effects.pipeline.name));
    }

    fn commit(&mut self, commit: &mut Commit) -> Result<(), String> {
        self.effects.gate.time_left()?;
        let changed = self.commit_files(&mut commit.publication.files, commit.prune)?;
        if let Some(reloader) = &self.reloader {
            reloader.committed(&self.effects, changed)?;
        }
        self.commit_sets(&mut commit.publication.sets, commit.prune)?;
        commit.prune = false;
        self.effects.console.write(&mut commit.records)
    }
}
