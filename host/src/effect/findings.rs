//! What is wrong with the writes that a dry run only prints.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

/// Why a write that is only printed did not pass.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Refused,
    /// The server did not say whether it would take the write.
    Unchecked,
}

impl Finding {
    /// The key under which the write's record has the reason.
    pub fn key(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Unchecked => "unchecked",
        }
    }
}

/// The pipelines that have had each finding. Its clones are one value.
#[derive(Clone, Default)]
pub struct Findings(Arc<Mutex<BTreeMap<Finding, BTreeSet<String>>>>);

impl Findings {
    pub(super) fn note(&self, finding: Finding, pipeline: &str) {
        let mut findings = self.0.lock();
        findings
            .entry(finding)
            .or_default()
            .insert(pipeline.to_owned());
    }

    /// Fails if there are any, with a line for each.
    pub fn check(&self) -> Result<(), String> {
        let mut lines = Vec::new();
        for (finding, pipelines) in self.0.lock().iter() {
            let pipelines = Vec::from_iter(pipelines.iter().cloned()).join(", ");
            let (what, advice) = match finding {
                Finding::Refused => ("would be refused", "mend each reason"),
                Finding::Unchecked => ("could not be checked", "try again, and see each reason"),
            };
            lines.push(format!(
                "these pipelines have writes that {what}: {pipelines}; {advice} under the key `{}` of their records",
                finding.key()
            ));
        }
        if lines.is_empty() {
            return Ok(());
        }
        Err(lines.join("\n"))
    }
}
