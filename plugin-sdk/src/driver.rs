//! Turns the host's calls into calls of [`Handler`] and [`Filter`]. The Wasm exports and the test
//! harness both go through here, so a test runs the same code as the host does.

use std::time::Duration;

use schemars::JsonSchema;
use serde_json::json;

use crate::{
    Context, Filter, FilterContext, FilterSetup, Grant, Handler, Pipeline, Result, Watches, decode,
};

#[derive(Debug)]
pub(crate) struct Event {
    pub watch: String,
    pub key: String,
    pub id: String,
    pub cause: String,
    pub attempt: u32,
    pub change: Change,
}

#[derive(Debug)]
pub(crate) enum Change {
    Added(String),
    Updated { old: String, object: String },
    Deleted { old: Option<String>, object: String },
}

/// Success, with the timer if one was set.
pub(crate) type Outcome = Result<Option<Duration>>;

/// The plugin crate's own name, version and description.
#[derive(Debug, Clone, Copy)]
pub struct Package(pub &'static str, pub &'static str, pub &'static str);

/// The answer to `describe` in the world `handler`.
pub fn describe_handler<H: Handler>(package: Package) -> String {
    describe::<H::Config>(package, H::NEEDS)
}

/// The answer to `describe` in the world `filter`.
pub fn describe_filter<F: Filter>(package: Package) -> String {
    describe::<F::Config>(package, &[])
}

fn describe<C: JsonSchema>(
    Package(name, version, summary): Package,
    needs: &[Grant<'_>],
) -> String {
    let needs: Vec<String> = needs
        .iter()
        .filter(|grant| grant.is_allow_key())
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
    answer.to_string()
}

/// A plugin and the pipeline that it runs in.
pub(crate) struct Instance<P> {
    pub plugin: P,
    pipeline: Pipeline,
    /// The text that `pipeline` was read from. It comes with each call and seldom changes.
    context: String,
}

impl<P> Instance<P> {
    fn refresh(&mut self, context: &str) {
        if self.context != context {
            self.pipeline = read_pipeline(context);
            context.clone_into(&mut self.context);
        }
    }
}

fn read_pipeline(context: &str) -> Pipeline {
    serde_json::from_str(context).expect("the host sends a valid context")
}

impl<H: Handler> Instance<H> {
    pub fn init_handler(config: &str, context: &str) -> Result<(Self, Watches)> {
        let mut watches = Watches::new(read_pipeline(context));
        for grant in H::NEEDS.iter().filter(|grant| !grant.is_allow_key()) {
            watches.needs(*grant);
        }
        let plugin = H::init(decode::config(config)?, &mut watches)?;
        let pipeline = std::mem::take(&mut watches.pipeline);
        Ok((
            Self {
                plugin,
                pipeline,
                context: context.to_owned(),
            },
            watches,
        ))
    }

    pub fn handle(&mut self, event: &Event, context: &str) -> Outcome {
        self.refresh(context);
        let mut cx = Context::new(Some(event), &self.pipeline);
        let decode = |json: &String| decode::object::<H::Object>(&event.watch, json);
        match &event.change {
            Change::Added(object) => self.plugin.added(&mut cx, decode(object)?)?,
            Change::Updated { old, object } => {
                let new = decode(object)?;
                match decode(old) {
                    Ok(old) => self.plugin.updated(&mut cx, old, new)?,
                    // An earlier build of the plugin acknowledged it; this one has never seen it.
                    Err(_) => self.plugin.added(&mut cx, new)?,
                }
            }
            // If neither state decodes, the handler never saw the object and has nothing to undo.
            Change::Deleted { old, object } => {
                if let Some(last) = std::iter::once(object)
                    .chain(old)
                    .find_map(|json| decode(json).ok())
                {
                    self.plugin.deleted(&mut cx, last)?;
                }
            }
        }
        Ok(cx.requeue)
    }

    pub fn flush(&mut self, context: &str) -> Outcome {
        self.refresh(context);
        let mut cx = Context::new(None, &self.pipeline);
        self.plugin.flush(&mut cx)?;
        Ok(cx.requeue)
    }
}

impl<F: Filter> Instance<F> {
    pub fn init_filter(config: &str, context: &str) -> Result<(Self, FilterSetup)> {
        let mut setup = FilterSetup {
            fields: None,
            pipeline: read_pipeline(context),
        };
        let plugin = F::init(decode::config(config)?, &mut setup)?;
        let pipeline = std::mem::take(&mut setup.pipeline);
        Ok((
            Self {
                plugin,
                pipeline,
                context: context.to_owned(),
            },
            setup,
        ))
    }

    pub fn keep(&mut self, watch: &str, key: &str, object: &str, context: &str) -> Result<bool> {
        self.refresh(context);
        let mut cx = FilterContext {
            watch,
            key,
            pipeline: &self.pipeline,
        };
        self.plugin.keep(&mut cx, decode::object(watch, object)?)
    }
}
