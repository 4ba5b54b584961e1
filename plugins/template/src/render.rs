//! The Jinja environment, and rendering in it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use informlet_plugin_shared_settings::check_vars;
use informlet_sdk::Pipeline;
use informlet_sdk::prelude::*;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{AutoEscape, Environment, Output, State, UndefinedBehavior};

use crate::hidden::{Hidden, Place};
use crate::lookup::{self, SharedStore, Variables};
use crate::store::Path;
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
    pub store: SharedStore,
    hidden: Arc<Hidden>,
    roots: BTreeMap<String, Arc<Place>>,
    /// MiniJinja's detail of an error may quote an object's value, and so a Secret's.
    shows_details: bool,
}

fn environment(store: &SharedStore, hidden: &Arc<Hidden>) -> Result<Environment<'static>> {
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
    lookup::add_to(&mut environment, store, hidden);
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
        let store = SharedStore::default();
        let settings = [
            &config.template,
            &config.file,
            &json!(config.vars).to_string(),
        ];
        let hidden = Hidden::new(pipeline, settings.map(String::as_str).join("\n"));
        let mut environment = environment(&store, &hidden)?;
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
            store,
            roots: hidden.roots(),
            hidden,
            shows_details: !pipeline.allows(Grant::SecretValues),
        })
    }

    /// The place of a whole object of `watch`.
    pub fn root_of(&self, watch: &str) -> Option<Arc<Place>> {
        self.roots.get(watch).cloned()
    }

    pub fn render(
        &self,
        cx: &Context,
        part: Part,
        object: Option<&minijinja::Value>,
    ) -> Result<String> {
        let variables = minijinja::Value::from_object(Variables {
            store: self.store.clone(),
            object: object.cloned(),
        });
        let template = self.environment.get_template(part.name())?;
        let rendered = self
            .hidden
            .watch_over(|| template.render(variables.clone()));
        let empty_paths = std::mem::take(&mut self.store.lock().empty_paths);
        self.check_watches(cx, part)?;
        let rendered =
            rendered.map_err(|fault| Error::reject(format!("{} {fault}", part.name())))?;
        self.warn_of_empty_paths(part, empty_paths);
        rendered.map_err(|error| describe(&error, part, self.shows_details))
    }

    /// Fails if the render has named a watch that the pipeline lacks. Its output would only look as if
    /// there were no such objects.
    fn check_watches(&self, cx: &Context, part: Part) -> Result<()> {
        let mut store = self.store.lock();
        for watch in std::mem::take(&mut store.doubtful_watches) {
            if cx.get::<Value>(&watch, "").is_err() {
                let mut message =
                    format!("{} looks up a watch that the pipeline lacks", part.name());
                if self.shows_details {
                    write!(message, ": {watch:?}")?;
                }
                return Err(Error::reject(message));
            }
            store.note_exists(watch);
        }
        Ok(())
    }

    fn warn_of_empty_paths(&self, part: Part, paths: Vec<(String, Path)>) {
        for (watch, path) in paths {
            // The name of a label may come from an object, and so from a Secret's values.
            let shown = if self.shows_details { path.len() } else { 1 };
            log::warn(format!(
                "{} looks up {watch:?} by {:?}, which none of its objects has; is it misspelt?",
                part.name(),
                path[..shown].join(".")
            ));
        }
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
