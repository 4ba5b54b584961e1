//! Renders a Jinja template: one file over all of the pipeline's objects, or one for each object.

mod check;
mod compact;
mod each;
mod encodings;
mod hidden;
mod lookup;
mod methods;
mod missing;
mod misspelt;
mod patterns;
mod render;
mod view;

use compact::Compact;
use each::Each;
use informlet_plugin_shared_settings::file_options;
use informlet_sdk::prelude::*;
use render::{Part, Renderer};

const FILES_PER_CALL: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The file to write, in the folder of `allow.dir`. With `each`, this is a template too.
    /// Example: `haproxy.cfg`
    file: String,
    /// The Jinja template. In it, `objects` is the list of all watched objects.
    /// Example: `{fromFile: ./haproxy.cfg.j2}`
    template: String,
    /// Writes one file for each object of this watch, which is named after its kind. The templates get that
    /// object as `object`.
    /// Example: `Service`
    each: Option<String>,
    /// Values of your own, which the templates read as `vars`.
    /// Example: `{port: 8080}`
    vars: Option<serde_json::Map<String, Value>>,
    /// The files' permissions, in octal and in quotes.
    /// Default: `"0644"`, or `"0640"` with the grant `secrets: values`.
    mode: Option<String>,
    /// Writes only a marked block in the file, and leaves its other lines alone.
    #[serde(default)]
    block: bool,
}

struct Template {
    renderer: Renderer,
    options: FileOptions,
    files: Files,
}

enum Files {
    /// Its path.
    One(String),
    Each(Each),
}

/// The error of a filter or a function that was given something it cannot use.
fn invalid(detail: impl Into<std::borrow::Cow<'static, str>>) -> minijinja::Error {
    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, detail)
}

impl Handler for Template {
    type Config = Config;
    type Object = Compact;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let renderer = Renderer::new(&config, watches.pipeline())?;
        let options = file_options(config.mode.as_deref(), config.block)?;
        let files = match config.each {
            Some(_) if !config.file.contains('{') => {
                return Err(Error::reject(format!(
                    "file: with `each`, all objects would have the file {:?}; put {{{{ object.metadata.name }}}} in it",
                    config.file
                )));
            }
            Some(watch) => {
                let mut resolved = watches.pipeline().resolved_watches().iter();
                if resolved.any(|it| it.name == watch && it.lookup) {
                    return Err(Error::reject(format!(
                        "each: the watch {watch} has `lookup: true`, so it gives no events to write files for; remove that from it"
                    )));
                }
                // Large calls, so that the files which one change alters are published together.
                watches.expects(&watch).reconciles().batch(FILES_PER_CALL);
                Files::Each(Each::new(watch, &config.file))
            }
            None => Files::One(config.file),
        };
        Ok(Self {
            renderer,
            options,
            files,
        })
    }

    fn added(&mut self, cx: &mut Context, object: Compact) -> Result<()> {
        self.put(cx, Some(object))
    }

    fn deleted(&mut self, cx: &mut Context, _: Compact) -> Result<()> {
        self.put(cx, None)
    }

    fn end_batch(&mut self, _: &mut Context) -> Result<()> {
        self.renderer.lookups.lock().reads.end_call();
        if let Files::Each(each) = &mut self.files {
            each.end_call();
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        let written = match &self.files {
            Files::One(path) => (self.renderer.render(Part::Template, None))
                .and_then(|text| cx.write_file_with(path, text, &self.options)),
            Files::Each(_) => Ok(()),
        };
        self.renderer.lookups.lock().reads.end_call();
        self.renderer.warn_of_misspelt_paths(cx);
        written
    }
}

impl Template {
    /// Takes the state of the event's object, which is `None` if it has gone.
    fn put(&mut self, cx: &mut Context, object: Option<Compact>) -> Result<()> {
        let object = self.renderer.lookups.lock().reads.begin_event(cx, object);
        match &mut self.files {
            Files::Each(each) if each.watch == cx.watch() => {
                each.put(cx, &self.renderer, &self.options, object)
            }
            _ => Ok(()),
        }
    }
}

export_handler!(Template);

#[cfg(test)]
mod tests;
