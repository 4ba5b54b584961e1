//! Renders a Jinja template over all of the pipeline's objects.

mod check;
mod json;

use std::collections::BTreeMap;
use std::fmt::Write;

use informlet_sdk::prelude::*;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Output, State, UndefinedBehavior};

const TEMPLATE_NAME: &str = "template";
/// The one variable that a template is given.
const OBJECTS: &str = "objects";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The file to write, in the granted folder.
    file: String,
    /// Jinja text. `objects` is every object of the pipeline's watches, sorted by key.
    template: String,
}

struct Template {
    file: String,
    environment: Environment<'static>,
    /// By key, then watch. Each is decoded once, not at every render.
    objects: BTreeMap<(String, String), minijinja::Value>,
    /// Whether the next flush must write the file.
    changed: bool,
}

impl Handler for Template {
    type Config = Config;
    type Object = minijinja::Value;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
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
        environment.add_filter("tojson", json::tojson);
        environment
            .add_template_owned(TEMPLATE_NAME, config.template)
            .map_err(|error| template_error(&error, true))?;
        for mistake in check::mistakes(&environment, &environment.get_template(TEMPLATE_NAME)?) {
            watches.mistake(mistake);
        }
        Ok(Self {
            file: config.file,
            environment,
            objects: BTreeMap::new(),
            changed: true,
        })
    }

    fn added(&mut self, cx: &mut Context, object: minijinja::Value) -> Result<()> {
        let id = (cx.key().to_owned(), cx.watch().to_owned());
        self.objects.insert(id, object);
        self.changed = true;
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: minijinja::Value) -> Result<()> {
        let id = (cx.key().to_owned(), cx.watch().to_owned());
        if self.objects.remove(&id).is_some() {
            self.changed = true;
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if self.changed {
            let objects: minijinja::Value = self.objects.values().cloned().collect();
            let variables = minijinja::Value::from_pairs([(OBJECTS, objects)]);
            let may_quote_values = !cx.pipeline().allows(Grant::SecretValues);
            let template = self.environment.get_template(TEMPLATE_NAME)?;
            let text = template
                .render(variables)
                .map_err(|error| template_error(&error, may_quote_values))?;
            cx.write_file(&self.file, text)?;
            self.changed = false;
        }
        Ok(())
    }
}

/// An object's text must not add a line to a proxy's configuration, so `{{ }}` writes a control
/// character as its escape. The filter `safe` turns that off.
fn write_on_one_line(
    out: &mut Output,
    _: &mut State,
    value: &minijinja::Value,
) -> Result<(), minijinja::Error> {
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

/// Says where the template failed, and how. minijinja's detail may quote an object's value, so
/// `with_detail` must be false if that could be a Secret's.
fn template_error(error: &minijinja::Error, with_detail: bool) -> Error {
    let detail = match error.detail() {
        Some(detail) if with_detail => format!(": {detail}"),
        _ => String::new(),
    };
    Error::reject(format!(
        "line {} of the template: {}{detail}",
        error.line().unwrap_or(1),
        error.kind()
    ))
}

export_handler!(Template);

#[cfg(test)]
mod tests;
