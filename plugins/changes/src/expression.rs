//! A setting that is a jq expression over records.

use informlet_plugin_shared_jq::{self as jq, Val};
use informlet_sdk::Pipeline;
use informlet_sdk::prelude::*;

use crate::reads;
use crate::record::Outgoing;

pub struct Expression {
    /// The name of its setting.
    name: &'static str,
    compiled: jq::Expression,
    vars: Option<Val>,
    /// Its input is an array of records, and not one record.
    takes_batch: bool,
}

impl Expression {
    pub fn compile(
        name: &'static str,
        code: &str,
        vars: Option<Val>,
        takes_batch: bool,
        pipeline: &Pipeline,
    ) -> Result<Self> {
        let given = jq::Given {
            variables: if vars.is_some() { &["$vars"] } else { &[] },
            has_surroundings: false,
        };
        let compiled = jq::Expression::compile_with(code, &given)
            .map_err(|error| Error::reject(error).context(name))?;
        compiled
            .check_regexes()
            .and_then(|()| reads::check(code, vars.clone(), takes_batch, pipeline))
            .map_err(|fault| Error::reject(format!("`{name}` {fault}")))?;
        Ok(Self {
            name,
            compiled,
            vars,
            takes_batch,
        })
    }

    pub fn failure(&self, reason: &str) -> Error {
        Error::reject(reason).context(format!("`{}` failed", self.name))
    }

    /// Its outputs for `records`, which are just one unless it takes a batch.
    pub fn outputs(&self, records: &[Outgoing]) -> Result<impl Iterator<Item = Result<Val>>> {
        let input = jq::parse(&as_json(records, self.takes_batch))?;
        let outputs = (self.compiled).run_with(input, Vec::from_iter(self.vars.clone()), None);
        Ok(outputs.map(move |output| {
            output.map_err(|error| {
                let kinds = records.iter().map(|record| record.kind.as_str());
                self.failure(kinds.fold(&error, jq::safe_error))
            })
        }))
    }

    /// Its one output, if it has any.
    pub fn output(&self, records: &[Outgoing]) -> Result<Option<Val>> {
        let mut outputs = self.outputs(records)?;
        let first = outputs.next().transpose()?;
        match outputs.next().transpose()? {
            Some(_) if self.name == "body" => {
                Err(self
                    .failure("it gave more than one output; for a line each, set `format: ndjson`"))
            }
            Some(_) => Err(self.failure("it gave more than one output")),
            None => Ok(first),
        }
    }
}

/// An array of the records if they are a batch, and else the one record.
pub fn as_json(records: &[Outgoing], is_batch: bool) -> String {
    let texts = Vec::from_iter(records.iter().map(|record| record.json.as_str()));
    if is_batch {
        format!("[{}]", texts.join(","))
    } else {
        texts.concat()
    }
}
