//! Commits a pipeline's files, address sets and records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::files::{FileCheck, Reloader};
use super::{Effects, Gate};
use crate::base::console::is_stdout_closed;
use crate::base::meter::Meter;
use crate::engine::pipeline::{Commit, Publication, Sink};

const INSPECTION_INTERVAL: Duration = Duration::from_secs(2);
/// It is longer after a mend, so that a program that keeps changing a file cannot keep the plugin busy.
const INTERVAL_AFTER_MEND: Duration = Duration::from_secs(8);

pub struct Output {
    effects: Arc<Effects>,
    gate: Arc<Gate>,
    checker: Option<FileCheck>,
    reloader: Option<Reloader>,
    /// What is acknowledged is saved, and would not come again in the next run.
    has_state: bool,
    /// That of a tenant's Pipeline.
    meter: Option<Arc<Meter>>,
    written_files: Written,
    written_sets: Written,
    inspection_due: Option<Instant>,
}

/// The names that the current instance has written. They are needed only until its one prune, and
/// are `None` after it.
#[derive(Default)]
struct Written(Option<BTreeSet<String>>);

impl Written {
    fn begin() -> Self {
        Self(Some(BTreeSet::new()))
    }

    fn note<'a>(&mut self, written: impl Iterator<Item = &'a String>) {
        if let Some(names) = &mut self.0 {
            names.extend(written.cloned());
        }
    }

    /// Adds to `changes` the removal of all that is `published` and that the instance did not write.
    fn prune<T>(
        &mut self,
        published: &BTreeSet<String>,
        changes: &mut BTreeMap<String, Option<T>>,
    ) {
        if let Some(names) = self.0.take() {
            for stale in published.difference(&names) {
                changes.insert(stale.clone(), None);
            }
        }
    }
}

impl Output {
    pub fn new(
        effects: Arc<Effects>,
        gate: Arc<Gate>,
        checker: Option<FileCheck>,
        reloader: Option<Reloader>,
        has_state: bool,
        meter: Option<Arc<Meter>>,
    ) -> Self {
        Self {
            inspection_due: effects.files.are_mended.then(Instant::now),
            effects,
            gate,
            checker,
            reloader,
            has_state,
            meter,
            written_files: Written::default(),
            written_sets: Written::default(),
        }
    }

    fn commit_files(&mut self, commit: &mut Commit) -> Result<(), String> {
        let files = &self.effects.files;
        let changes = &mut commit.publication.files;
        let kept = std::mem::take(&mut commit.publication.kept);
        self.written_files.note(changes.keys().chain(&kept));
        if let Some(folder) = files.folder() {
            commit.is_incomplete |= folder.withhold_foreign(changes);
        }
        if commit.prune {
            self.written_files.prune(&files.published()?, changes);
        }
        let mut any_changed = false;
        if commit.prune || !changes.is_empty() {
            any_changed = files.commit(changes, self.reloader.is_some())?;
        }
        match &self.reloader {
            Some(reloader) => reloader.after_commit(any_changed),
            None => Ok(()),
        }
    }

    fn commit_sets(&mut self, commit: &mut Commit) -> Result<(), String> {
        let sets = &self.effects.xds;
        let changes = &mut commit.publication.sets;
        self.written_sets.note(changes.keys());
        if commit.prune {
            self.written_sets.prune(&sets.published(), changes);
        }
        // Even an empty first commit tells the xDS server that the pipeline has synced.
        if commit.prune || !changes.is_empty() {
            sets.commit(std::mem::take(changes))
                .map_err(|refusal| refusal.message)?;
        }
        Ok(())
    }
}

impl Sink for Output {
    fn begin_instance(&mut self) {
        self.written_files = Written::begin();
        self.written_sets = Written::begin();
        self.effects.files.drop_uncommitted_claims();
        self.effects.xds.drop_uncommitted_claims();
    }

    fn check(&mut self, publication: &Publication) -> Result<(), String> {
        match &mut self.checker {
            Some(checker) => checker.check(&publication.files),
            None => Ok(()),
        }
    }

    fn commit(&mut self, commit: &mut Commit) -> Result<(), String> {
        self.gate.time_left().map_err(|refusal| refusal.message)?;
        self.commit_files(commit)?;
        self.commit_sets(commit)?;
        commit.prune = false;
        let (records, lines) = (&self.effects.records, &mut commit.records);
        match &self.meter {
            Some(meter) => records.commit_slowly(lines, meter, &self.gate)?,
            None => records.commit(lines)?,
        }
        if self.has_state && is_stdout_closed() {
            return Err("stdout is closed, so the records are left for the next run".to_owned());
        }
        Ok(())
    }

    fn inspection_due(&self) -> Option<Instant> {
        self.inspection_due
    }

    fn inspect(&mut self, now: Instant) -> bool {
        self.inspection_due = Some(now + INSPECTION_INTERVAL);
        let is_open = self.gate.time_left().is_ok();
        let Some(folder) = self.effects.files.folder().filter(|_| is_open) else {
            return false;
        };
        if folder.has_lost_list()
            && let Err(error) = folder.commit(&mut BTreeMap::new(), self.reloader.is_some())
        {
            warn!(
                pipeline = folder.pipeline(),
                error, "the list of owned files is gone"
            );
        }
        let is_spoiled = folder.inspect();
        if is_spoiled {
            self.inspection_due = Some(now + INTERVAL_AFTER_MEND);
        }
        is_spoiled
    }
}
