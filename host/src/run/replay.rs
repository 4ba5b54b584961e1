//! `--from`, `demo` and `plugin test`: objects from a file through the real caches, queues and plugins.
//!
//! One thread does it all, in a fixed order, so the same input gives the same output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::Value;
use tracing::warn;

use super::{succeeded, verdict};
use crate::cache::{Cache, Cause};
use crate::clock::Clock;
use crate::config::Diagnostics;
use crate::effect::{self, Effects, Files};
use crate::pipeline::{Next, Pipeline, State};
use crate::plan::{Plan, Services};
use crate::projection::{Fields, Projector};
use crate::source::Feed;
use crate::source::input::Input;
use crate::text;

/// Stands in for an informer.
struct Source {
    feed: Feed,
    cache: Cache,
    projector: Projector,
    matched: bool,
}

impl Source {
    /// Does what a server would on a watch with this feed's selectors.
    fn offer(&mut self, object: &Value, deleted: bool) -> bool {
        if !self.feed.is_of_kind(object) {
            return true;
        }
        let matches = self.feed.matches(object);
        self.matched |= matches;
        let Ok(projected) = self.projector.project(object.to_string().as_bytes()) else {
            return false;
        };
        if deleted || !matches {
            self.cache
                .delete(&projected.key, Some(projected).filter(|_| matches));
        } else if let Err(oddity) = self.cache.put(projected) {
            warn!(watch = %self.feed, key = text::message(&projected.key), error = %oddity, "skipped an object");
            return false;
        }
        true
    }
}

pub struct Replay {
    sources: Vec<Source>,
    pipelines: Vec<Pipeline>,
    pub effects: Vec<Arc<Effects>>,
    clock: Clock,
    skipped: usize,
}

impl Replay {
    pub fn new(
        plans: &[Plan],
        services: &Services,
        initial: &[Arc<Value>],
    ) -> Result<Self, Diagnostics> {
        let mut fields: BTreeMap<&Feed, Fields> = BTreeMap::new();
        for watch in plans.iter().flat_map(|plan| &plan.watches) {
            for feed in &watch.feeds {
                let union = fields.entry(feed).or_insert_with(Fields::identity);
                *union = union.union(&watch.cached);
            }
        }
        let source = |(feed, fields): (&Feed, Fields)| {
            let projector = Projector::new(
                &feed.resource.api_version,
                &feed.resource.kind,
                Arc::new(fields),
            )
            .redacting(feed.redacted);
            Source {
                feed: feed.clone(),
                cache: Cache::default(),
                projector,
                matched: false,
            }
        };
        let sources = fields.into_iter().map(source).collect();
        let mut replay = Self {
            sources,
            pipelines: Vec::new(),
            effects: Vec::new(),
            clock: services.clock.clone(),
            skipped: 0,
        };
        replay.list(initial.iter().map(|object| &**object));

        for plan in plans {
            let assembled = services.assemble(plan, Arc::default())?;
            let listed = plan.watches.iter().enumerate().map(|(index, watch)| {
                let sources = replay
                    .sources
                    .iter_mut()
                    .filter(|source| watch.feeds.contains(&source.feed));
                sources
                    .flat_map(|source| source.cache.subscribe(&assembled.parts.inbox, index))
                    .collect()
            });
            let listed = listed.collect();
            replay
                .pipelines
                .push(Pipeline::new(assembled.parts, listed));
            replay.effects.push(assembled.effects);
        }
        Ok(replay)
    }

    /// Lists: whatever is not among `objects` is deleted.
    pub fn list<'a>(&mut self, objects: impl Iterator<Item = &'a Value> + Clone) {
        for source in &mut self.sources {
            source.cache.begin_list();
            self.skipped += objects
                .clone()
                .filter(|object| !source.offer(object, false))
                .count();
            source.cache.finish_list();
            source.cache.publish();
        }
    }

    pub fn event(&mut self, object: &Value, deleted: bool, cause: Cause) {
        for source in &mut self.sources {
            self.skipped += usize::from(!source.offer(object, deleted));
            source.cache.publish_as(Some(cause));
        }
    }

    /// Gives each pipeline a new instance, as after a trap.
    pub fn restart(&mut self) {
        for pipeline in &mut self.pipelines {
            pipeline.pause(State::Standby);
            pipeline.lead();
        }
    }

    /// Steps each pipeline until it has nothing due before `until`. Returns false if `go_on` did.
    pub fn settle(&mut self, until: Option<Instant>, mut go_on: impl FnMut() -> bool) -> bool {
        for pipeline in &mut self.pipelines {
            loop {
                match pipeline.step() {
                    _ if !go_on() => return false,
                    Next::Now => {}
                    Next::At(at) if until.is_none_or(|until| at <= until) => {
                        self.clock.wait_until(at)
                    }
                    Next::At(_) | Next::Idle => break,
                }
            }
        }
        until
            .into_iter()
            .for_each(|until| self.clock.wait_until(until));
        true
    }

    /// The pipelines that left something undone.
    pub fn failed(&self) -> Vec<String> {
        self.pipelines
            .iter()
            .filter(|pipeline| !succeeded(pipeline))
            .map(|pipeline| pipeline.shared().name.clone())
            .collect()
    }

    pub fn warn_of_unmatched(&self) {
        for source in self.sources.iter().filter(|source| !source.matched) {
            warn!(watch = %source.feed, kind = source.feed.resource.kind, "the watch matches nothing in the input");
        }
    }
}

/// Blocks until all of `input` is handled, or `stop` is set.
pub fn run(
    plans: &[Plan],
    services: &Services,
    input: &Input,
    stop: &AtomicBool,
) -> anyhow::Result<()> {
    let mut replay = Replay::new(plans, services, &input.initial)?;
    let go_on = || !stop.load(Ordering::Relaxed);
    let mut events = input.events.iter();
    while replay.settle(None, go_on)
        && let Some(event) = events.next()
    {
        replay.event(&event.object, event.deleted, event.cause);
    }
    replay.warn_of_unmatched();

    let mut failed = replay.failed();
    for (plan, effects) in plans
        .iter()
        .zip(&replay.effects)
        .filter(|_| services.performs.requests)
    {
        if let (Some(target), Files::Folder(folder)) = (&plan.spec().reload, &effects.files)
            && let Err(error) =
                services
                    .runtime
                    .block_on(effect::settle_reload(&plan.spec().name, target, folder))
        {
            warn!(pipeline = plan.spec().name, error, "reload failed");
            failed.push(plan.spec().name.clone());
        }
    }
    verdict(failed)?;
    anyhow::ensure!(
        replay.skipped == 0,
        super::RunFailure("some objects were skipped".to_owned())
    );
    Ok(())
}
