//! How a run that ends tells whether it worked.

use std::collections::BTreeSet;

use tracing::error;

use crate::engine::pipeline::Pipeline;

/// A failure while running, as opposed to one in what the user gave: exit status 1, not 2.
#[derive(Debug)]
pub struct RunFailure(pub String);

impl std::error::Error for RunFailure {}

impl std::fmt::Display for RunFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Saves the state of a pipeline whose run has ended, and returns whether it left nothing undone. Its
/// problem, if it has one, is logged.
pub fn succeeded(pipeline: &mut Pipeline) -> bool {
    let problem = pipeline.problems().into_iter().next();
    let is_saved = pipeline.save_now();
    let shared = pipeline.shared();
    if let Some(problem) = problem {
        error!(pipeline = shared.name, "{}", problem.message);
        return false;
    }
    is_saved && shared.stats().dead_letters == 0
}

/// `failed` has the names of the pipelines that did not succeed.
pub fn check_none_failed(failed: BTreeSet<String>) -> Result<(), RunFailure> {
    if failed.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(failed).join(", ");
    Err(RunFailure(format!("these pipelines had failures: {names}")))
}
