//! Printing an effect that is not performed.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Backends, Refusal, records};
use crate::base::console::Console;
use crate::grant::Grants;

/// The pipelines of a dry run that had a write which would be refused. Its clones are one value.
#[derive(Clone, Default)]
pub struct RefusedWrites(Arc<Mutex<BTreeSet<String>>>);

impl RefusedWrites {
    pub(super) fn note(&self, pipeline: &str) {
        self.0.lock().insert(pipeline.to_owned());
    }

    pub fn pipelines(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }
}

#[derive(Clone)]
pub struct Printer {
    pub pipeline: String,
    pub console: Console,
    reword: Option<fn(&str) -> String>,
    /// The pipeline sees Secret values, so what it writes may hold them.
    pub hides_content: bool,
    pub refused_writes: RefusedWrites,
}

impl Printer {
    pub fn new(grants: &Grants, backends: &Backends) -> Self {
        Self {
            pipeline: grants.grantee.pipeline.clone(),
            console: backends.console.clone(),
            reword: backends.reword,
            hides_content: backends.is_sensitive(grants),
            refused_writes: backends.refused_writes.clone(),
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
