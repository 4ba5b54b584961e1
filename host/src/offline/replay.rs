//! `--from`, `demo` and `plugin test`: objects from a file through the real caches, queues and plugins.
//!
//! One thread does it all, in a fixed order, so the same input gives the same output.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use tracing::error;

use super::informers::FileInformers;
use super::input::Input;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostics;
use crate::effect::metrics::Series;
use crate::effect::{Backends, Effects};
use crate::engine::pipeline::{Next, Pipeline};
use crate::model::{Feed, Fields};
use crate::plan::Plan;
use crate::supervisor::{StateKeeper, assemble, resume, succeeded};

pub struct Replay {
    pub informers: FileInformers,
    pipelines: Vec<Pipeline>,
    /// The names of those that do not run, since their states cannot be opened.
    unopened: BTreeSet<String>,
    /// For each plan.
    pub effects: Vec<Arc<Effects>>,
    pub series: Vec<Arc<Series>>,
    clock: Clock,
}

impl Replay {
    /// Lists `initial`, and builds the pipelines. Nothing is delivered before [`Replay::settle`].
    pub fn new(
        plans: &[Plan],
        backends: &Backends,
        clock: Clock,
        initial: impl IntoIterator<Item = Arc<Value>>,
    ) -> Result<Self, Diagnostics> {
        let mut fields: BTreeMap<&Feed, Fields> = BTreeMap::new();
        for request in plans.iter().flat_map(|plan| &plan.caches) {
            for feed in &request.feeds {
                let union = fields.entry(feed).or_insert_with(Fields::identity);
                *union = union.union(&request.fields);
            }
            if let Some(namespaces) = &request.namespaces {
                fields.entry(namespaces).or_insert_with(Fields::identity);
            }
        }
        let mut replay = Self {
            informers: FileInformers::new(fields),
            pipelines: Vec::new(),
            unopened: BTreeSet::new(),
            effects: Vec::new(),
            series: Vec::new(),
            clock,
        };
        replay.informers.list(initial);
        for plan in plans {
            replay.add_pipeline(plan, backends)?;
        }
        Ok(replay)
    }

    fn add_pipeline(&mut self, plan: &Plan, backends: &Backends) -> Result<(), Diagnostics> {
        let assembled = assemble(plan, backends, self.clock.clone(), Arc::default())?;
        let inbox = &assembled.parts.shared.inbox;
        let mut listed = vec![Vec::new(); plan.caches.len()];
        for informer in &mut self.informers.all {
            for (watch, request) in plan.caches.iter().enumerate() {
                if request.feeds.contains(&informer.feed) {
                    listed[watch].extend(informer.cache.subscribe(inbox, watch));
                }
            }
        }
        for informer in &mut self.informers.all {
            for (watch, request) in plan.caches.iter().enumerate() {
                if request.namespaces.as_ref() == Some(&informer.feed) {
                    informer.cache.select_for(inbox, watch, &mut listed[watch]);
                }
            }
        }
        let keeper = StateKeeper::new(plan, backends.mode, None);
        match keeper.map(|keeper| keeper.open(None, None)).transpose() {
            Ok(state) => self.pipelines.push(resume(assembled.parts, listed, state)),
            Err(why) => {
                error!(pipeline = plan.name(), "{why}");
                self.unopened.insert(plan.name().to_owned());
            }
        }
        self.effects.push(assembled.effects);
        self.series.push(assembled.series);
        Ok(())
    }

    /// Steps each pipeline until it has nothing left to do. `go_on` is asked after each step.
    pub fn settle(&mut self, mut go_on: impl FnMut() -> bool) {
        for pipeline in &mut self.pipelines {
            loop {
                let next = pipeline.step();
                if !go_on() {
                    return;
                }
                match next {
                    Next::Now => {}
                    Next::At(at) => self.clock.wait_until(at),
                    Next::Idle => break,
                }
            }
        }
    }

    /// Settles the first list, and then each event of `input` in turn.
    pub fn play(&mut self, input: &Input, go_on: impl Fn() -> bool) {
        self.settle(&go_on);
        for event in input.events().take_while(|_| go_on()) {
            self.informers.apply(&event);
            self.settle(&go_on);
        }
    }

    /// The first pipeline, for a simulation, which has no other.
    pub fn first(&mut self) -> &mut Pipeline {
        &mut self.pipelines[0]
    }

    /// Saves the pipelines' states, and returns the names of those that left something undone.
    pub fn finish(&mut self) -> BTreeSet<String> {
        let mut failed = self.unopened.clone();
        for pipeline in &mut self.pipelines {
            if !succeeded(pipeline) {
                failed.insert(pipeline.shared().name.clone());
            }
        }
        failed
    }
}
