//! `--from`: checks the input against the pipelines, replays it, and says what was left undone.

use serde_json::Value;
use tracing::warn;

use super::coverage;
use super::digests::check_no_digest_as_value;
use super::input::Input;
use super::replay::Replay;
use crate::base::clock::Clock;
use crate::base::text;
use crate::effect::files::Consumer;
use crate::effect::{Backends, Effects};
use crate::plan::{NamedField, Plan};
use crate::state::Location;
use crate::supervisor::{RunFailure, StopFlag, check_none_failed};

/// Blocks until all of `input` is handled, or `stop` is set. Call it from a blocking task
/// of the async runtime.
pub fn run(
    plans: &[Plan],
    backends: &Backends,
    input: &Input,
    stop: &StopFlag,
) -> anyhow::Result<()> {
    for plan in plans {
        coverage::check(plan, input)?;
        check_use_of_state(plan, input)?;
        check_no_digest_as_value(plan, input, backends.mode)?;
        warn_of_absent_fields(plan, input);
    }
    let mut replay = Replay::new(plans, backends, Clock::Real, input.initial())?;
    replay.play(input, || !stop.is_set());
    for informer in replay
        .informers
        .all
        .iter()
        .filter(|informer| !informer.has_matched && !informer.feed.optional)
    {
        let feed = &informer.feed;
        warn!(watch = %feed, kind = feed.resource.kind, "the watch matches nothing in the input");
    }

    let mut failed = replay.finish();
    if backends.mode.sends_requests() {
        for (plan, effects) in plans.iter().zip(&replay.effects) {
            if let Err(error) = reload(plan, effects) {
                warn!(pipeline = plan.name(), error, "reload failed");
                failed.insert(plan.name().to_owned());
            }
        }
    }
    check_none_failed(failed)?;
    if replay
        .informers
        .all
        .iter()
        .any(|informer| informer.has_skipped)
    {
        anyhow::bail!(RunFailure("some objects were skipped".to_owned()));
    }
    Ok(())
}

fn warn_of_absent_fields(plan: &Plan, input: &Input) {
    let is_of_kind = |field: &NamedField, object: &Value| {
        let mut requests = field.watches.iter().map(|watch| &plan.caches[*watch]);
        // The feeds of a request differ only in their namespaces.
        requests.any(|it| it.feeds.first().is_some_and(|feed| feed.is_of_kind(object)))
    };
    // Each field that has not been found, and whether there was an object that could have had it.
    let mut absent = Vec::from_iter(plan.named_fields.iter().map(|field| (field, false)));
    let mut objects = input.initial().chain(input.events().map(|it| it.object));
    while !absent.is_empty()
        && let Some(object) = objects.next()
    {
        absent.retain_mut(|(field, was_looked_for)| {
            let could_have_it = is_of_kind(field, &object);
            *was_looked_for |= could_have_it;
            !(could_have_it && field.path.is_in(&object))
        });
    }
    for (field, _) in absent.iter().filter(|(_, was_looked_for)| *was_looked_for) {
        let (kinds, path) = (plan.kinds_of(field), text::message(&field.path.to_string()));
        warn!(
            pipeline = plan.name(),
            "no {kinds} in the input has the field {path}, which `fields` names"
        );
    }
}

fn check_use_of_state(plan: &Plan, input: &Input) -> anyhow::Result<()> {
    if !matches!(plan.placement.state, Some(Location::Folder(_))) {
        return Ok(());
    }
    let pipeline = plan.name();
    if !input.has_list {
        anyhow::bail!(
            "the input has no list to compare with the state of pipeline {pipeline:?}, so all that it holds would look deleted\n\
             help: give the output of `kubectl get -o json` or `informlet record`, and not only watch events"
        );
    }
    Ok(())
}

fn reload(plan: &Plan, effects: &Effects) -> Result<(), String> {
    let folder = effects.files.folder();
    let Some(consumer) = folder.and_then(|folder| Consumer::of(plan.spec(), folder)) else {
        return Ok(());
    };
    let reloaded = consumer.reload_if_owed();
    let runtime = tokio::runtime::Handle::current();
    runtime
        .block_on(reloaded)
        .map_err(|failure| failure.message)
}
