//! Keeps a set of objects, the *children*, for each object of a watch, the *source*.
//!
//! The plugin remembers nothing. Each child names its source in an annotation, and the host sends an event
//! again when something that it has read changes. A source's event applies its children, and deletes those that
//! it no longer makes. A child's event deletes it if its source is gone, since a source that went while no host
//! ran has no event.

mod child;
mod entry;
mod family;
mod identity;
mod replacing;
mod source;
mod status;

use informlet_plugin_shared_expressions::{Compiler, Input, Problems, Scope, Vars};
use informlet_sdk::ResolvedWatch;
use informlet_sdk::prelude::*;
use serde_json::Map;
use serde_json::value::RawValue;

use child::Child;
use entry::Entry;
use family::Family;
use source::Source;
use status::Status;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The objects that each object of the first watch gets, as manifests with `${ JQ }` in their strings.
    /// `$if: JQ` leaves one out, and `$each: JQ` repeats it with `$item`.
    /// Example: `[{ apiVersion: v1, kind: ServiceAccount, metadata: { name: "${.metadata.name}" } }]`
    objects: Vec<Map<String, Value>>,
    /// The status of each object of the first watch, written in the same way. It needs the grant `patch`.
    /// Example: `{ observedGeneration: "${.metadata.generation}" }`
    status: Option<Map<String, Value>>,
    /// Values that expressions read as `$vars`.
    /// Example: `{ domain: example.com }`
    vars: Option<Vars>,
}

struct Generate {
    entries: Vec<Entry>,
    status: Option<Status>,
    /// The watch of sources. There is none in the first `init`, whose instance gets no events.
    sources: Option<ResolvedWatch>,
    /// The watches of what this pipeline has applied, one for each kind that it is granted.
    children: Vec<ResolvedWatch>,
}

impl Handler for Generate {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        watches.stateless().reconciles().applied();
        let resolved = watches.pipeline().resolved_watches().iter().cloned();
        let (children, configured): (Vec<_>, Vec<_>) = resolved.partition(|it| it.applied);
        // The first `init` has no watches yet.
        let sources = configured.iter().find(|watch| !watch.lookup);
        if sources.is_none() && !watches.pipeline().resolved_watches().is_empty() {
            return Err(Error::reject(
                "there is no kind to make objects for; add `watch: [{ kind: KIND }]`, with no `lookup`",
            ));
        }

        let mut compiler = Compiler::new(watches.pipeline(), config.vars.as_ref())?;
        if let Some(sources) = sources {
            compiler.only_from(sources);
        }
        let mut entries = Vec::new();
        for (index, manifest) in config.objects.into_iter().enumerate() {
            let setting = format!("objects[{index}]");
            entries.push(Entry::new(setting, manifest.into(), &mut compiler)?);
        }
        let status = config.status.map(|it| Status::new(it, &mut compiler));
        let status = status.transpose()?;
        compiler.finish()?;

        for entry in &entries {
            entry.ask_for_grants(watches);
            if let Some(sources) = sources {
                entry.check_has_namespace(sources, &children)?;
            }
        }
        if let Some(status) = &status {
            status.ask_for_grants(watches, sources);
        }
        Ok(Self {
            entries,
            status,
            sources: sources.cloned(),
            children,
        })
    }

    fn added(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        match &self.sources {
            Some(sources) if sources.name == cx.watch() => {
                self.reconcile(cx, sources, object.get())
            }
            Some(sources) if self.children.iter().any(|it| it.name == cx.watch()) => {
                delete_if_source_is_gone(cx, sources)
            }
            _ => Ok(()),
        }
    }
}

impl Generate {
    fn reconcile(&self, cx: &mut Context, sources: &ResolvedWatch, json: &str) -> Result<()> {
        let source = Source::parse(cx.key(), json)?;
        // A child that had children would have no end of descendants.
        if source.is_terminating() || source.is_child_of(cx.pipeline(), &self.children) {
            return Ok(());
        }
        let scope = Scope::new(cx, json, Input::Object)?;
        let mut problems = Problems::default();

        let mut wanted = Vec::new();
        for entry in &self.entries {
            let built = entry.build(&scope, &source, &self.children);
            wanted.extend(problems.note(built).into_iter().flatten());
        }
        let knows_all_children = problems.is_empty();
        let status = self.status.as_ref().map(|it| it.build(&scope));
        if let Some(delay) = scope.stale_after() {
            cx.requeue_after(delay);
        }

        let mut family = Family::find(cx, &source, sources, &self.children)?;
        for child in &wanted {
            problems.note(family.apply(cx, child));
        }
        if knows_all_children {
            for child in family.left_over() {
                problems.note(child.delete(cx));
            }
        }
        if let Some(status) = status.and_then(|it| problems.note(it)) {
            cx.replace_status(status)?;
        }
        problems.into_result(scope.stale_after().is_some())
    }
}

/// For the event of a child.
fn delete_if_source_is_gone(cx: &mut Context, sources: &ResolvedWatch) -> Result<()> {
    let Some(child) = cx.get::<Child>(cx.watch(), cx.key())? else {
        return Ok(());
    };
    match child.source(cx.pipeline(), &sources.kind) {
        Some(key) if source::is_gone(cx, sources, key)? => child.delete(cx),
        _ => Ok(()),
    }
}

export_handler!(Generate);

#[cfg(test)]
mod tests;
