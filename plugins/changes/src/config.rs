//! The settings, and the parts that are made of them.

use informlet_plugin_shared_jq::{self as jq, Val};
use informlet_sdk::Pipeline;
use informlet_sdk::prelude::*;

use crate::dedupe::Dedupe;
use crate::expression::Expression;
use crate::record::Type;
use crate::webhook::{Format, Webhook};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The changes to report. `synced` adds one record each time the host starts, once the objects that
    /// already existed have been delivered.
    /// Example: `[deleted]`
    #[schemars(length(min = 1))]
    pub types: Vec<Type>,
    /// Leaves out the objects that already exist when the pipeline starts. With a state, that applies only
    /// to its very first start.
    pub skip_initial: bool,
    /// What goes to stdout: the `full` record, or a `summary` without `object` and `old`.
    /// Default: `summary` with a webhook, and `full` without one.
    print: Option<Print>,
    /// The name of a grant under `allow.http`. Each change is sent there in a POST request.
    /// Example: `chat`
    webhook: Option<String>,
    /// A jq expression that makes the request's body from the record. If it has no output, nothing is sent.
    /// Default: the record itself.
    /// Example: `'{text: "\(.name) was \(.type)"}'`
    body: Option<String>,
    /// How the body is written: as `json`, as `ndjson` with a line for each output of `body`, or as `text`,
    /// which sends a string as it is.
    /// Default: `json`.
    format: Format,
    /// Sends up to this many changes in one request, from 1 to 1000. `body` then gets an array of records.
    /// Example: `100`
    #[schemars(range(min = 1, max = 1000))]
    batch: Option<usize>,
    /// Sends only the first of the changes that have the same key within some time.
    /// Example: `{key: .object.reason, for: 10m}`
    dedupe: Option<DedupeConfig>,
    /// Values of your own, which `body` and `dedupe.key` read as `$vars`.
    /// Example: `{cluster: prod}`
    vars: Option<serde_json::Map<String, Value>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Print {
    Summary,
    Full,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DedupeConfig {
    /// A jq expression that makes the key from the record. A key of `null` never counts as a repeat.
    key: String,
    /// How long repeats are left out after a request, such as `10m`.
    r#for: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            types: vec![Type::Added, Type::Updated, Type::Deleted],
            skip_initial: false,
            print: None,
            webhook: None,
            body: None,
            format: Format::Json,
            batch: None,
            dedupe: None,
            vars: None,
        }
    }
}

impl Config {
    /// With a sink, stdout is only a log, which more people read than the objects are meant for.
    pub fn print(&self) -> Print {
        match (self.print, &self.webhook) {
            (Some(print), _) => print,
            (None, Some(_)) => Print::Summary,
            (None, None) => Print::Full,
        }
    }

    fn vars(&self) -> Result<Option<Val>> {
        let Some(vars) = &self.vars else {
            return Ok(None);
        };
        Ok(Some(jq::parse(&serde_json::to_string(vars)?)?))
    }

    pub fn check_vars(&self) -> Result<()> {
        let key = self.dedupe.as_ref().map(|dedupe| dedupe.key.as_str());
        let codes = Vec::from_iter(self.body.as_deref().into_iter().chain(key));
        if let Some(vars) = &self.vars {
            informlet_plugin_shared_settings::check_vars(vars, &codes)?;
        }
        Ok(())
    }

    fn check_nothing_needs_a_webhook(&self) -> Result<()> {
        for (name, is_set) in [
            ("body", self.body.is_some()),
            ("format", self.format != Format::Json),
            ("batch", self.batch.is_some()),
            ("dedupe", self.dedupe.is_some()),
            ("vars", self.vars.is_some()),
        ] {
            if is_set {
                return Err(Error::reject(format!(
                    "`{name}` is for a webhook; set `webhook` too"
                )));
            }
        }
        Ok(())
    }

    pub fn webhook(&self, watches: &mut Watches) -> Result<Option<Webhook>> {
        let Some(grant) = &self.webhook else {
            self.check_nothing_needs_a_webhook()?;
            return Ok(None);
        };
        watches.needs(Grant::Http(grant));
        if let Some(size) = self.batch {
            watches.batch(size);
        }
        let takes_batches = self.batch.is_some();
        let body = match &self.body {
            Some(code) => Some(Expression::compile(
                "body",
                code,
                self.vars()?,
                takes_batches,
                watches.pipeline(),
            )?),
            None if self.format == Format::Text => {
                return Err(Error::reject(
                    "`format: text` needs a `body` that makes the text",
                ));
            }
            None => None,
        };
        Ok(Some(Webhook {
            grant: grant.clone(),
            body,
            format: self.format,
            takes_batches,
        }))
    }

    pub fn dedupe(&self, pipeline: &Pipeline) -> Result<Option<Dedupe>> {
        let Some(DedupeConfig { key, r#for: span }) = &self.dedupe else {
            return Ok(None);
        };
        let key = Expression::compile("dedupe.key", key, self.vars()?, false, pipeline)?;
        let window =
            parse_duration(span).map_err(|it| it.context(format!("dedupe.for: {span:?}")))?;
        Ok(Some(Dedupe::new(key, window)))
    }
}
