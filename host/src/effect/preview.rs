//! Printing an effect that is not performed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Backends, Refusal, records};
use crate::base::console::Console;
use crate::grant::Grants;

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

#[derive(Clone)]
pub struct Printer {
    pub pipeline: String,
    pub console: Console,
    reword: Option<fn(&str) -> String>,
    /// The pipeline sees Secret values, so what it writes may hold them.
    pub hides_content: bool,
    pub findings: Findings,
}

impl Printer {
    pub fn new(grants: &Grants, backends: &Backends) -> Self {
        Self {
            pipeline: grants.grantee.pipeline.clone(),
            console: backends.console.clone(),
            reword: backends.reword,
            hides_content: backends.is_sensitive(grants),
            findings: backends.findings.clone(),
        }
    }

    /// The line for the record `json`.
    pub fn line(&self, json: &str) -> Result<String, Refusal> {
        let line = records::line(&self.pipeline, json)?;
        Ok(match self.reword {
            Some(reword) => reword(&line),
            None => line,
        })
    }

    /// Prints a record that names the `effect`. `details` is an object with at least one key.
    pub fn print(&self, effect: &str, details: &Value) -> Result<(), Refusal> {
        // Spliced as text, since a JSON map would not keep `effect` in front.
        let details = details.to_string();
        let json = format!(r#"{{"effect":"{effect}",{}"#, &details[1..]);
        self.console
            .print(self.line(&json)?)
            .map_err(Refusal::unavailable)
    }

    /// `content` as JSON or as text, or only its size if it may not be shown.
    pub fn shown(&self, content: &[u8]) -> Value {
        match str::from_utf8(content) {
            Ok(text) if !self.hides_content => {
                serde_json::from_str(text).unwrap_or_else(|_| text.into())
            }
            _ => size_only(content.len()),
        }
    }
}

pub fn size_only(bytes: usize) -> Value {
    format!("({bytes} bytes)").into()
}
