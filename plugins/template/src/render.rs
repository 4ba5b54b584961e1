//! The Jinja environment, and rendering in it.

use std::fmt::Write;
use std::sync::Arc;

use informlet_plugin_shared_settings::check_vars;
use informlet_sdk::Pipeline;
use informlet_sdk::prelude::*;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{AutoEscape, Environment, Output, State, UndefinedBehavior};

use crate::hidden::Hidden;
use crate::lookup::{self, SharedLookups, Unanswered, Variables};
use crate::view::Reads;
use crate::{Config, check, compact, encodings, invalid, methods, missing, patterns};

/// A setting that is a template.
#[derive(Clone, Copy)]
pub enum Part {
    Template,
    /// Only under `each`.
    File,
}

impl Part {
    /// Also what errors call it.
    fn name(self) -> &'static str {
        match self {
            Self::Template => "the template",
            Self::File => "`file`",
        }
    }
}

pub struct Renderer {
    environment: Environment<'static>,
    pub lookups: SharedLookups,
    hidden: Arc<Hidden>,
    /// MiniJinja's detail of an error may quote an object's value, and so a Secret's.
    shows_details: bool,
}

fn environment(lookups: &SharedLookups, hidden: &Arc<Hidden>) -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .keep_trailing_newline(true)
            .build()?,
    );
    // Kubernetes leaves out what is empty, so `pod.status.podIP` must not fail on a new Pod.
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_auto_escape_callback(|_| AutoEscape::Custom("line".into()));
    environment.set_formatter(write_on_one_line);
    environment.set_unknown_method_callback(methods::call);
    environment.add_function("fail", |reason: String| Err::<(), _>(invalid(reason)));
    environment.add_filter("truncate", truncate);
    environment.add_test("sameas", compact::is_same);
    encodings::add_to(&mut environment);
    missing::add_to(&mut environment);
    patterns::add_to(&mut environment);
    lookup::add_to(&mut environment, lookups, hidden);
    Ok(environment)
}

/// MiniJinja's own takes the length only by name.
fn truncate(
    state: &mut State,
    text: &minijinja::Value,
    length: Option<usize>,
    options: Kwargs,
) -> Result<minijinja::Value, minijinja::Error> {
    let mut all = Vec::from_iter(length.map(|length| ("length", length.into())));
    for name in options.args() {
        all.push((name, options.get::<minijinja::Value>(name)?));
    }
    minijinja_contrib::filters::truncate(state, text, Kwargs::from_iter(all))
}

impl Renderer {
    pub fn new(config: &Config, pipeline: &Pipeline) -> Result<Self> {
        let settings = [
            &config.template,
            &config.file,
            &json!(config.vars).to_string(),
        ];
        let hidden = Hidden::new(pipeline, settings.map(String::as_str).join("\n"));
        let lookups =
            SharedLookups::new(Reads::new(pipeline, hidden.roots(), config.each.is_none()));
        let mut environment = environment(&lookups, &hidden)?;
        if let Some(vars) = &config.vars {
            environment.add_global("vars", minijinja::Value::deserialize(vars)?);
            check_vars(vars, &[&config.template, &config.file])?;
        }
        let has_object = config.each.is_some();
        let mut parts = vec![(Part::Template, &config.template)];
        parts.extend(has_object.then_some((Part::File, &config.file)));
        for (part, text) in parts {
            environment
                .add_template_owned(part.name(), text.clone())
                .map_err(|error| describe(&error, part, true))?;
            let template = environment.get_template(part.name())?;
            check::names(&environment, &template, has_object)?;
            check::annotations(&template, pipeline, config.each.as_deref())?;
        }
        Ok(Self {
            environment,
            lookups,
            hidden,
            shows_details: !pipeline.allows(Grant::SecretValues),
        })
    }

    pub fn render(&self, part: Part, object: Option<&minijinja::Value>) -> Result<String> {
        let variables = minijinja::Value::from_object(Variables {
            lookups: self.lookups.clone(),
            object: object.cloned(),
        });
        let template = self.environment.get_template(part.name())?;
        let rendered = self
            .hidden
            .watch_over(|| template.render(variables.clone()));
        if let Some(why) = self.lookups.lock().unanswered.take() {
            return Err(self.describe_unanswered(why, part));
        }
        let rendered =
            rendered.map_err(|fault| Error::reject(format!("{} {fault}", part.name())))?;
        rendered.map_err(|error| describe(&error, part, self.shows_details))
    }

    fn describe_unanswered(&self, why: Unanswered, part: Part) -> Error {
        let message = |what: &str, detail: String| {
            let detail = if self.shows_details {
                format!(": {detail}")
            } else {
                String::new()
            };
            format!("{} looks up {what}{detail}", part.name())
        };
        match why {
            Unanswered::NoWatch(watch) => Error::reject(message(
                "a watch that the pipeline lacks",
                format!("{watch:?}"),
            )),
            Unanswered::Refused(error) if error.is_rejection() => Error::reject(message(
                "something that the host refuses",
                error.to_string(),
            )),
            Unanswered::Refused(error) => Error::retry(message(
                "something that is not known yet",
                error.to_string(),
            )),
        }
    }

    pub fn warn_of_misspelt_paths(&self, cx: &Context) {
        self.lookups
            .lock()
            .reads
            .misspelt
            .warn(cx, self.shows_details);
    }
}

/// An object's text must not add a line to a proxy's configuration, so `{{ }}` writes a control
/// character as its escape. The filter `safe` turns that off.
fn write_on_one_line(
    out: &mut Output,
    state: &mut State,
    value: &minijinja::Value,
) -> Result<(), minijinja::Error> {
    if value.is_undefined() && state.name() == Part::File.name() {
        return Err(invalid("a missing value cannot be part of a path"));
    }
    let text = value.to_string();
    if value.is_safe() || !text.contains(char::is_control) {
        return Ok(out.write_str(&text)?);
    }
    for character in text.chars() {
        if character.is_control() {
            write!(out, "{}", character.escape_default())?;
        } else {
            out.write_char(character)?;
        }
    }
    Ok(())
}

/// Says where a template failed, and how.
fn describe(error: &minijinja::Error, part: Part, with_detail: bool) -> Error {
    let detail = match error.detail() {
        Some(detail) if with_detail => format!(": {detail}"),
        _ => String::new(),
    };
    let line = error.line().unwrap_or(1);
    Error::reject(format!(
        "line {line} of {}: {}{detail}",
        part.name(),
        error.kind()
    ))
}
