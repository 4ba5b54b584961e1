//! The settings, and the parts that are made of them.

use informlet_plugin_shared_expressions::{Compiler, Input, Vars};
use informlet_sdk::prelude::*;

use crate::alarm::Alarm;
use crate::dedupe::Dedupe;
use crate::outbox::Outbox;
use crate::record::Type;
use crate::webhook::{Body, Format, Route, Webhook};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The changes to report. `synced` adds one record each time the host starts, once the objects that
    /// already existed have been delivered. `due` is reported whenever `at` is set.
    /// Default: `[added, updated, deleted]`, or `[due]` with `at`.
    /// Example: `[deleted]`
    #[schemars(length(min = 1))]
    types: Option<Vec<Type>>,
    /// A jq expression that reads the object, and gives a time in seconds since 1970. When that time comes,
    /// the object is reported once, in a record of the type `due`. No output, or `null`, means never.
    /// Example: `'select(.status.phase == "Pending") | .metadata.creationTimestamp | timestamp + 600'`
    at: Option<String>,
    /// Leaves out the objects that already exist when the pipeline starts. With a state, that applies only
    /// to its very first start. With `at`, it leaves out the times that have already come by then.
    pub skip_initial: bool,
    /// What goes to stdout: the `full` record, or a `summary` without `object` and `old`.
    /// Default: `summary` with a webhook, and `full` without one.
    print: Option<Print>,
    /// The name of a grant under `allow.http`. Each change is sent there. With `${…}`, which reads the record,
    /// each change can have another, and `null` sends it nowhere.
    /// Example: `chat`
    webhook: Option<String>,
    /// The request's method: `POST`, `PUT`, `PATCH` or `DELETE`. It may have `${…}`.
    /// Default: `POST`.
    /// Example: `'${if .type == "deleted" then "DELETE" else "PUT" end}'`
    method: Option<String>,
    /// What is added to the grant's URL. The value of each `${…}` is escaped, and stays one segment of the
    /// path, or one value of the query.
    /// Example: `"services/${.namespace}/${.name}"`
    path: Option<String>,
    /// A jq expression that makes the request's body from the record. If it has no output, nothing is sent.
    /// Default: the record itself, and no body for a `DELETE`.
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
    /// Values of your own, which each expression can read as `$vars`.
    /// Example: `{cluster: prod}`
    pub vars: Option<Vars>,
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

impl Config {
    /// Whether changes of this type get a record.
    pub fn reports(&self, r#type: Type) -> bool {
        match &self.types {
            Some(types) => types.contains(&r#type),
            None => {
                self.at.is_none() && matches!(r#type, Type::Added | Type::Updated | Type::Deleted)
            }
        }
    }

    /// `None` if there is no `at`.
    pub fn alarm(&self, compiler: &mut Compiler) -> Result<Option<Alarm>> {
        match &self.at {
            Some(code) => Ok(Some(Alarm::new(compiler.expression(
                "at",
                code,
                Input::Object,
            )?))),
            None if self.reports(Type::Due) => Err(Error::reject(
                "`types` has `due`, and nothing says when an object is due; set `at` too",
            )),
            None => Ok(None),
        }
    }

    /// With a sink, stdout is only a log, which more people read than the objects are meant for.
    pub fn print(&self) -> Print {
        match (self.print, &self.webhook) {
            (Some(print), _) => print,
            (None, Some(_)) => Print::Summary,
            (None, None) => Print::Full,
        }
    }

    fn check_nothing_needs_a_webhook(&self) -> Result<()> {
        for (name, is_set) in [
            ("method", self.method.is_some()),
            ("path", self.path.is_some()),
            ("body", self.body.is_some()),
            ("format", self.format != Format::Json),
            ("batch", self.batch.is_some()),
            ("dedupe", self.dedupe.is_some()),
            ("vars", self.vars.is_some() && self.at.is_none()),
        ] {
            if is_set {
                return Err(Error::reject(format!(
                    "`{name}` is for a webhook; set `webhook` too"
                )));
            }
        }
        Ok(())
    }

    /// `None` if the records are only printed.
    pub fn outbox(&self, compiler: &mut Compiler) -> Result<Option<Outbox>> {
        let Some(webhook) = &self.webhook else {
            self.check_nothing_needs_a_webhook()?;
            return Ok(None);
        };
        let (method, path) = (self.method.as_deref(), self.path.as_deref());
        let route = Route::compile(compiler, webhook, method, path)?;
        let takes_batches = self.batch.is_some();
        let body = Body::compile(compiler, self.body.as_deref(), self.format, takes_batches)?;
        let dedupe = self.dedupe(compiler)?;
        let sink = Webhook::new(route, body, self.reports(Type::Deleted));
        if sink.has_entries() && dedupe.is_some() {
            return Err(Error::reject(
                "`dedupe` cannot go with a computed `method`, since it would leave out a PUT or a DELETE that the catalog needs",
            ));
        }
        Ok(Some(Outbox::new(sink, dedupe, self.batch)))
    }

    fn dedupe(&self, compiler: &mut Compiler) -> Result<Option<Dedupe>> {
        let Some(DedupeConfig { key, r#for: span }) = &self.dedupe else {
            return Ok(None);
        };
        let key = compiler.expression("dedupe.key", key, Input::Record)?;
        let window =
            parse_duration(span).map_err(|it| it.context(format!("dedupe.for: {span:?}")))?;
        Ok(Some(Dedupe::new(key, window)))
    }
}
