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
    /// The changes to report. `synced` is one record when the first list has been delivered.
    #[schemars(length(min = 1))]
    pub types: Vec<Type>,
    /// Leaves out the objects that are there when the host starts.
    pub skip_initial: bool,
    /// `summary` prints records without `object` and `old`. That is the default with a webhook.
    print: Option<Print>,
    /// The name of an http grant. Each change is also sent there, by POST.
    webhook: Option<String>,
    /// A jq expression that makes the webhook's body from the record. No output, no request.
    body: Option<String>,
    /// How the body is written: as JSON, a line of JSON for each output, or its string as it is.
    format: Format,
    /// One request for up to this many changes. `body` gets the array of their records.
    #[schemars(range(min = 1, max = 1000))]
    batch: Option<usize>,
    /// One request per key in a span of time.
    dedupe: Option<DedupeConfig>,
    /// `$vars` in the jq expressions.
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
    /// A jq expression that makes the key from the record.
    key: String,
    /// A duration, such as 10m.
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
