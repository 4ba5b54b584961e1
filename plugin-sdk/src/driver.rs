//! Turns the host's calls into calls of [`Handler`] and [`Filter`]. The Wasm exports and the test
//! harness both go through here, so a test runs the same code as the host does.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::event::{Change, Event};
use crate::{
    Context, Description, Error, Filter, FilterContext, FilterSetup, Grant, Handler, Pipeline,
    Result, Watches, decode,
};

/// The result of an event or a flush. `Ok` holds the delay given to `requeue_after`, if any.
pub(crate) type Outcome = Result<Option<Duration>>;

fn check_none(refusals: &[String]) -> Result<()> {
    match refusals {
        [] => Ok(()),
        _ => Err(Error::reject(refusals.join("; "))),
    }
}

/// The plugin crate's own name, version and description.
#[derive(Debug, Clone, Copy)]
pub struct Package(pub &'static str, pub &'static str, pub &'static str);

/// The answer to `describe` in the world `handler`.
pub fn describe_handler<H: Handler>(package: Package) -> String {
    let mut answer = describe::<H::Config>(package, H::NEEDS);
    let mut description = Description::default();
    H::describe(&mut description);
    if !description.allow.is_null() {
        answer["allow"] = description.allow.take();
    }
    if !description.crds.is_empty() {
        // `describe` cannot fail in any other way. The host shows the message.
        let crds = description
            .definitions()
            .unwrap_or_else(|error| panic!("{error}"));
        answer["crds"] = Value::Array(crds);
    }
    answer.to_string()
}

/// The answer to `describe` in the world `filter`.
pub fn describe_filter<F: Filter>(package: Package) -> String {
    describe::<F::Config>(package, &[]).to_string()
}

fn describe<C: JsonSchema>(Package(name, version, summary): Package, needs: &[Grant<'_>]) -> Value {
    let needs: Vec<String> = needs
        .iter()
        .filter(|grant| grant.is_listed_by_describe())
        .map(|grant| grant.need())
        .collect();
    // Inline, so that a reader of the schema sees each setting's type beside its name.
    let settings = schemars::generate::SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true);
    let mut answer = json!({
        "name": name.strip_prefix("informlet-plugin-").unwrap_or(name),
        "version": version,
        "summary": summary,
        "needs": needs,
    });
    answer["config"] = settings
        .into_generator()
        .into_root_schema_for::<C>()
        .to_value();
    answer
}

/// A plugin and the pipeline that it runs in.
pub(crate) struct Instance<P> {
    pub plugin: P,
    pub pipeline: Pipeline,
}

fn parse_pipeline(context: &str) -> Pipeline {
    serde_json::from_str(context).expect("the host sends a valid context")
}

impl<H: Handler> Instance<H> {
    pub fn init_handler(config: &str, context: &str) -> Result<(Self, Watches)> {
        let mut watches = Watches::new(parse_pipeline(context));
        // The grants that `describe` could not list are asked for here.
        for grant in H::NEEDS
            .iter()
            .filter(|grant| !grant.is_listed_by_describe())
        {
            watches.needs(*grant);
        }
        let plugin = H::init(decode::config(config)?, &mut watches)?;
        check_none(&watches.refusals)?;
        let pipeline = watches.finish();
        Ok((Self { plugin, pipeline }, watches))
    }

    pub fn handle(&mut self, event: &Event, context: &str) -> Outcome {
        if H::IS_RECONCILER && self.pipeline.is_owned(&event.watch) {
            return Ok(None);
        }
        let mut cx = Context::new(Some(event), &self.pipeline, context);
        let handled = Self::dispatch(&mut self.plugin, &mut cx, event);
        // A status that tells of a failure is written too.
        let outcome = handled.and(cx.send_status()).map(|()| cx.requeue);
        outcome.map_err(|error| self.passed_on(error))
    }

    fn passed_on(&self, error: Error) -> Error {
        if self.pipeline.reconciles {
            error.retried_if_from_host()
        } else {
            error
        }
    }

    fn dispatch(plugin: &mut H, cx: &mut Context, event: &Event) -> Result<()> {
        let decode = |json: &String| decode::object::<H::Object>(&event.watch, json);
        match &event.change {
            Change::Added(object) => plugin.added(cx, decode(object)?),
            Change::Updated { object, .. } if H::IS_RECONCILER => plugin.added(cx, decode(object)?),
            Change::Updated { old, object } => {
                let new = decode(object)?;
                match decode(old) {
                    Ok(old) => plugin.updated(cx, old, new),
                    // The old state does not decode, so it was an earlier build of the plugin that
                    // acknowledged it. To this build the object is new.
                    Err(_) => plugin.added(cx, new),
                }
            }
            Change::Deleted { old, object } => {
                let mut last_known = decode(object);
                if last_known.is_err()
                    && let Some(old) = old
                {
                    last_known = decode(old);
                }
                match last_known {
                    Ok(object) => plugin.deleted(cx, object),
                    // Neither state decodes, so the handler never saw the object: nothing to undo.
                    Err(_) => Ok(()),
                }
            }
        }
    }

    /// `outcomes` are those of the batch's events so far, each with its id.
    pub fn end_batch(&mut self, outcomes: &mut [(String, Outcome)], context: &str) {
        if outcomes.is_empty() {
            return;
        }
        let mut cx = Context::new(None, &self.pipeline, context);
        cx.failed_events = Some(BTreeMap::new());
        let of_all = self.plugin.end_batch(&mut cx).err();
        let mut failed = cx.failed_events.unwrap_or_default();
        for (id, outcome) in outcomes.iter_mut().filter(|(_, outcome)| outcome.is_ok()) {
            if let Some(error) = failed.remove(id).or_else(|| of_all.clone()) {
                *outcome = Err(self.passed_on(error));
            }
        }
    }

    pub fn flush(&mut self, context: &str) -> Outcome {
        let mut cx = Context::new(None, &self.pipeline, context);
        self.plugin.flush(&mut cx)?;
        Ok(cx.requeue)
    }
}

impl<F: Filter> Instance<F> {
    pub fn init_filter(config: &str, context: &str) -> Result<(Self, FilterSetup)> {
        let mut setup = FilterSetup {
            fields: None,
            refusals: Vec::new(),
            pipeline: parse_pipeline(context),
        };
        let plugin = F::init(decode::config(config)?, &mut setup)?;
        check_none(&setup.refusals)?;
        let pipeline = std::mem::take(&mut setup.pipeline);
        Ok((Self { plugin, pipeline }, setup))
    }

    pub fn keep(&mut self, watch: &str, key: &str, object: &str) -> Result<bool> {
        let mut cx = FilterContext {
            watch,
            key,
            pipeline: &self.pipeline,
        };
        self.plugin.keep(&mut cx, decode::object(watch, object)?)
    }
}
