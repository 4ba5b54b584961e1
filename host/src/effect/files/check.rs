//! `check`: a command that must accept each changed file before any is published.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_128;

use super::folder::{Changes, Folder};
use super::program::{self, Discretion};
use crate::config::Program;
use crate::effect::{Backends, Gate, Printer};
use crate::engine::pipeline::File;
use crate::grant::Grants;

pub struct FileCheck {
    program: Program,
    folder: Arc<Folder>,
    discretion: Discretion,
    gate: Arc<Gate>,
    runtime: Handle,
    /// Set in a dry run, which runs no program.
    preview: Option<Printer>,
    /// While another file fails: a digest of each that has passed, which need not be checked again.
    passed: HashMap<String, u128>,
}

impl FileCheck {
    /// Call it inside the async runtime.
    pub fn new(
        program: &Program,
        folder: &Arc<Folder>,
        grants: &Grants,
        secret_settings: &[String],
        backends: &Backends,
        gate: &Arc<Gate>,
    ) -> Self {
        let only_previews = !backends.mode.writes_files();
        Self {
            program: program.clone(),
            folder: folder.clone(),
            discretion: Discretion::new(folder, secret_settings),
            gate: gate.clone(),
            runtime: Handle::current(),
            preview: only_previews.then(|| Printer::new(grants, backends)),
            passed: HashMap::new(),
        }
    }

    /// Stops at the first file that fails.
    pub(in crate::effect) fn check(&mut self, changes: &Changes) -> Result<(), String> {
        for (path, file) in changes {
            let Some(file) = file else { continue };
            let file = &file.read()?;
            let digest = xxh3_128(&file.content);
            if self.passed.get(path) != Some(&digest) {
                self.check_one(path, file)?;
                self.passed.insert(path.clone(), digest);
            }
        }
        self.passed = HashMap::new();
        Ok(())
    }

    fn check_one(&self, path: &str, file: &File) -> Result<(), String> {
        if let Some(printer) = &self.preview {
            let details = json!({ "program": self.program.path.to_string_lossy(), "file": path });
            return printer
                .print("check", &details)
                .map_err(|refusal| refusal.message);
        }
        let Some(candidate) = self.folder.candidate(path, file)? else {
            return Ok(());
        };
        let run =
            async { Ok(program::run(&self.program, &candidate.path, &self.discretion).await) };
        let ended = self.runtime.block_on(self.gate.run(run));
        ended.map_err(|refusal| refusal.message)?.map_err(|error| {
            let shown = self.folder.path(path).display().to_string();
            let error = error.replace(&*candidate.path.to_string_lossy(), &shown);
            format!("the new {shown} is refused: {error}")
        })
    }
}
