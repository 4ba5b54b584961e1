//! Which of the tenants' Pipelines a question about one object concerns. A host may have hundreds.

use super::keys_meant::keys_meant;
use super::status;
use super::whereabouts::{ABSENT, find};
use crate::engine::queue::Key;
use crate::model::{Tenant, is_dns_name};
use crate::supervisor::{PipelineSnapshot, RunningPipeline, Snapshot};

/// The word before the object's name in `[KIND/][NAMESPACE/]NAME`, if that can be a namespace.
fn namespace_asked(asked: &str) -> Option<&str> {
    let word = asked.rsplit('/').nth(1)?;
    (is_dns_name(word) && !word.contains('.')).then_some(word)
}

/// Whether `pipeline` names a tenant's Pipeline, and `asked` an object outside its namespace.
pub fn is_of_other_namespace(pipeline: &str, asked: &str) -> bool {
    let namespaces = Tenant::namespace_of(pipeline).zip(namespace_asked(asked));
    namespaces.is_some_and(|(own, asked)| own != asked)
}

/// Whether it has the object, or remembers it.
fn knows(running: &RunningPipeline, asked: &str) -> bool {
    let mut watches = running.plan.watches.iter().enumerate();
    watches.any(|(watch, planned)| {
        keys_meant(running, watch, asked).into_iter().any(|name| {
            let history = running.shared.history.lock();
            let is_remembered = history.of_watch(&planned.name).any(|it| it.0 == &*name);
            drop(history);
            is_remembered || find(running, &Key { watch, name }).0 != ABSENT
        })
    })
}

fn watches_namespace(pipeline: &PipelineSnapshot, namespace: &str) -> bool {
    let caches = pipeline.plan.iter().flat_map(|plan| &plan.caches);
    let mut feeds = caches.flat_map(|cache| &cache.feeds);
    feeds.any(|feed| feed.resource.namespaced && feed.covers(Some(namespace)))
}

/// Whether an object that it does not know may still be one that it should have.
fn may_have_missed_objects(pipeline: &PipelineSnapshot) -> bool {
    let running = pipeline.running.as_ref().filter(|_| !pipeline.lost_grant);
    running.is_none_or(|running| {
        let informers = running.informers.all();
        informers
            .iter()
            .any(|it| it.progress.lock().failure.is_some())
    })
}

fn is_concerned(name: &str, pipeline: &PipelineSnapshot, asked: &str) -> bool {
    let Some(own) = Tenant::namespace_of(name) else {
        return true;
    };
    let could_have_it = match namespace_asked(asked) {
        Some(namespace) => namespace == own || watches_namespace(pipeline, namespace),
        None => may_have_missed_objects(pipeline),
    };
    // A standby has not read the Pipeline, which may watch any namespace.
    could_have_it
        || status::referral(pipeline).is_some()
        || pipeline.running.as_ref().is_some_and(|it| knows(it, asked))
}

/// The pipeline named `only`, or else all but those of tenants that have nothing to say of `asked`.
pub(super) fn concerned<'a>(
    snapshot: &'a Snapshot,
    asked: Option<&'a str>,
    only: Option<&'a str>,
) -> impl Iterator<Item = (&'a String, &'a PipelineSnapshot)> {
    let asked = asked.filter(|_| only.is_none());
    let selected = snapshot.select(only);
    selected.filter(move |(name, it)| asked.is_none_or(|asked| is_concerned(name, it, asked)))
}
