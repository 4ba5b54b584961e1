//! The request for some records: its body, in one of three formats.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use informlet_plugin_shared_expressions::{Compiler, Expression, Input, Scope, Val};
use informlet_sdk::prelude::*;

use super::route::Destination;
use crate::record::Outgoing;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Ndjson,
    Text,
}

impl Format {
    fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Ndjson => "application/x-ndjson",
            Self::Text => "text/plain; charset=utf-8",
        }
    }
}

pub struct Body {
    expression: Option<Expression>,
    pub format: Format,
    takes_batches: bool,
}

/// The same for the same records. For one record it is that record's id.
fn idempotency_key(records: &[Outgoing]) -> String {
    if let [record] = records {
        return record.id.clone();
    }
    let mut hasher = DefaultHasher::new();
    for record in records {
        record.id.hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

fn input(takes_batches: bool) -> Input {
    if takes_batches {
        Input::Records
    } else {
        Input::Record
    }
}

fn failure(reason: &str) -> Error {
    Error::reject(reason).context("`body` failed")
}

impl Body {
    pub fn compile(
        compiler: &mut Compiler,
        code: Option<&str>,
        format: Format,
        takes_batches: bool,
    ) -> Result<Self> {
        if code.is_none() && format == Format::Text {
            return Err(Error::reject(
                "`format: text` needs a `body` that makes the text",
            ));
        }
        let compile = |code| compiler.expression("body", code, input(takes_batches));
        Ok(Self {
            expression: code.map(compile).transpose()?,
            format,
            takes_batches,
        })
    }

    /// `None` if `body` has no output for `records`, which are just one unless it takes batches.
    pub fn request(
        &self,
        cx: &Context,
        destination: &Destination,
        records: &[Outgoing],
    ) -> Result<Option<Request>> {
        let content = match &self.expression {
            None if destination.is_delete() => None,
            None => Some(self.of_records(records)),
            Some(expression) => {
                let scope = Scope::new(cx, &self.as_json(records), input(self.takes_batches))?;
                match &expression.outputs(&scope)?[..] {
                    [] => return Ok(None),
                    [Val::Null] if destination.is_delete() => None,
                    outputs => Some(self.of_outputs(outputs)?),
                }
            }
        };
        let mut request = destination.request();
        if let Some(content) = content {
            request = request
                .header("content-type", self.format.content_type())
                .body(content);
        }
        let key = idempotency_key(records);
        if !key.is_empty() {
            request = request.header("idempotency-key", key);
        }
        Ok(Some(request))
    }

    fn as_json(&self, records: &[Outgoing]) -> String {
        let texts = Vec::from_iter(records.iter().map(|record| record.json.as_str()));
        if self.takes_batches {
            format!("[{}]", texts.join(","))
        } else {
            texts.concat()
        }
    }

    fn of_records(&self, records: &[Outgoing]) -> String {
        if self.format == Format::Ndjson {
            let line = |record: &Outgoing| format!("{}\n", record.json);
            records.iter().map(line).collect()
        } else {
            self.as_json(records)
        }
    }

    fn of_outputs(&self, outputs: &[Val]) -> Result<String> {
        match (self.format, outputs) {
            (Format::Ndjson, _) => {
                let mut lines = String::new();
                for output in outputs {
                    // Even a string is written as JSON, so no text in it can begin a line.
                    writeln!(lines, "{output}")?;
                }
                Ok(lines)
            }
            (Format::Json, [output]) => Ok(output.to_string()),
            (Format::Text, [output]) => match output.as_str() {
                Some(text) => Ok(text.to_owned()),
                None => Err(failure("`format: text` needs a string")),
            },
            _ => Err(failure(
                "it gave more than one output; for a line each, set `format: ndjson`",
            )),
        }
    }
}
