//! What is wrong with a configuration that can run all the same.

use tracing::warn;

use super::diagnostic::Diagnostics;

#[derive(Clone, Default)]
pub struct Remarks {
    /// These are sure to be unmeant. `validate` refuses them, and so does a host that runs a version
    /// with none. Otherwise the host only warns, so that what once started always does.
    pub mistakes: Diagnostics,
    /// These may be meant, and refuse nothing.
    pub warnings: Diagnostics,
}

impl Remarks {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.mistakes.lines().chain(self.warnings.lines())
    }

    pub fn log(&self, pipeline: Option<&str>) {
        for line in self.lines() {
            warn!(pipeline, "{line}");
        }
    }
}
