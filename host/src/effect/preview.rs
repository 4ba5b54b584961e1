//! Printing an effect that is not performed.

use serde_json::Value;

use super::findings::Findings;
use super::{Backends, Refusal, record_line};
use crate::base::console::Console;
use crate::grant::Grants;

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
        let line = record_line::line(&self.pipeline, json)?;
        Ok(match self.reword {
            Some(reword) => reword(&line),
            None => line,
        })
    }

    /// The line of a record that names the `effect`. `details` is an object with at least one key.
    pub fn effect_line(&self, effect: &str, details: &Value) -> Result<String, Refusal> {
        // Spliced as text, since a JSON map would not keep `effect` in front.
        let details = details.to_string();
        self.line(&format!(r#"{{"effect":"{effect}",{}"#, &details[1..]))
    }

    /// Prints that line at once.
    pub fn print(&self, effect: &str, details: &Value) -> Result<(), Refusal> {
        self.console
            .print(self.effect_line(effect, details)?)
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
