//! The simulator behind `plugin test`: the real Wasm, cache and queue against a made-up cluster, on
//! a fake clock.

mod chance;
mod cluster;
mod history;
mod outputs;
mod plan;
mod rest;
mod stubs;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use chance::Luck;
use cluster::SimulatedCluster;
pub use history::History;
use history::Step;
pub use outputs::diff;
use outputs::{Outputs, Purpose};
use serde_json::Value;
use stubs::Stubs;

use super::input::Input;
use crate::config::OnePipeline;
use crate::model::mock_cluster::{Id, Stamps};
use crate::plan::{Plan, Planner};

pub struct Simulator {
    plan: Plan,
    stamps: Stamps,
    times: Times,
    stubs: Option<Arc<Stubs>>,
}

pub struct Times {
    /// The date at which the fake clock starts.
    pub start: SystemTime,
    /// How far the clock moves on after the last event, so that timers fire.
    pub final_wait: Duration,
}

/// What a plugin did over one history.
pub struct Played {
    /// Its records, and the previews of its effects.
    pub printed: String,
    pub outputs: Outputs,
    /// Why an event failed for good, or the pipeline did.
    pub failure: Option<String>,
    /// The objects that the plugin made, and the history then edited or deleted.
    edited: BTreeSet<Id>,
    /// The UID in the cluster of each initial object, and then of each event's.
    uids: Vec<Value>,
}

/// A history after which the plugin leaves something else than a fresh run on the same objects.
pub struct Counterexample {
    /// The seed of the history that it was shrunk from. `None` is the input as it is.
    pub seed: Option<u64>,
    pub history: History,
    pub difference: String,
}

pub enum Shaken {
    Differs(Counterexample),
    /// A restart has replaced a random value, as this difference shows.
    DrawsAgain(String),
    AllAgree,
    /// The plugin left no files, address sets, objects or gauges in any history.
    NothingToCompare,
}

impl Simulator {
    /// Tells `input` of the plugin's custom kinds. Blocks while it compiles.
    pub fn new(
        pipeline: &OnePipeline,
        input: &mut Input,
        stubs: Option<&Path>,
        planner: &Planner,
        times: Times,
    ) -> anyhow::Result<Self> {
        let (plan, stamps) = plan::for_test(pipeline, input, planner)?;
        let stubs = stubs.map(|path| Stubs::read(path, &plan.grants));
        Ok(Self {
            stubs: stubs.transpose()?.map(Arc::new),
            plan,
            stamps,
            times,
        })
    }

    pub fn play_as_given(&self, input: &Input) -> anyhow::Result<Played> {
        self.play_for(Purpose::Show, &History::as_given(input), Luck::SHOWN)
    }

    fn play(&self, history: &History, luck: Luck) -> anyhow::Result<Played> {
        self.play_for(Purpose::Compare, history, luck)
    }

    fn play_for(&self, purpose: Purpose, history: &History, luck: Luck) -> anyhow::Result<Played> {
        let play = || {
            let mut cluster = SimulatedCluster::start(self, &history.initial, purpose, luck)?;
            for step in &history.steps {
                cluster.play(step)?;
            }
            cluster.finish(self.times.final_wait)
        };
        let played = play();
        if let Some(stubs) = &self.stubs {
            stubs.check_all_answered()?;
        }
        played
    }

    /// Plays the input as it is, and then a shaken history for each seed. Each object has the UID that it
    /// had when `shown`. The edits of the plugin's own objects are left out, since they make sense only
    /// after it has made those.
    pub fn shake(
        &self,
        input: &Input,
        shown: &Played,
        seeds: impl Iterator<Item = u64>,
    ) -> anyhow::Result<Shaken> {
        let as_given = History::as_given(input).with_uids(&shown.uids);
        let as_given = as_given.without_events_of(&shown.edited);
        if let Some(difference) = self.change_at_restart(&as_given.fresh_run())? {
            return Ok(Shaken::DrawsAgain(difference));
        }
        let watches = self
            .plan
            .watches
            .iter()
            .filter(|it| it.owner.is_some() || it.applied);
        let owned_kinds = Vec::from_iter(watches.map(|it| it.resource.kind.as_str()));
        let shaken = seeds.map(|seed| (Some(seed), as_given.shaken(seed, &owned_kinds)));
        let mut verdict = Shaken::NothingToCompare;
        for (seed, history) in std::iter::once((None, as_given.clone())).chain(shaken) {
            let played = self
                .play(&history, Luck::USUAL)
                .with_context(|| format!("in the history from {}", origin_of(seed)))?;
            if self.compare_with_fresh_run(&history, &played)?.is_some() {
                let history =
                    history.shrink(|smaller| matches!(self.difference(smaller), Ok(Some(_))));
                let difference = self.difference(&history)?.unwrap_or_default();
                return Ok(Shaken::Differs(Counterexample {
                    seed,
                    history,
                    difference,
                }));
            }
            if !played.outputs.is_empty() {
                verdict = Shaken::AllAgree;
            }
        }
        Ok(verdict)
    }

    /// Random values may differ between histories, so this is what catches one that is not made once.
    fn change_at_restart(&self, fresh_run: &History) -> anyhow::Result<Option<String>> {
        let fresh = self.play(fresh_run, Luck::USUAL)?.outputs;
        if fresh == self.play(fresh_run, Luck::OTHER_NUMBERS)?.outputs {
            return Ok(None);
        }
        let restarted = History {
            steps: vec![Step::Restart, Step::Resync],
            ..fresh_run.clone()
        };
        let restarted = self.play(&restarted, Luck::USUAL)?.outputs;
        let other = self.play(fresh_run, Luck::OTHER_TIME)?.outputs;
        Ok(restarted.difference(&fresh, &other, "after a restart"))
    }

    fn difference(&self, history: &History) -> anyhow::Result<Option<String>> {
        self.compare_with_fresh_run(history, &self.play(history, Luck::USUAL)?)
    }

    /// How what `history` left differs from what a fresh run on its final objects leaves.
    fn compare_with_fresh_run(
        &self,
        history: &History,
        played: &Played,
    ) -> anyhow::Result<Option<String>> {
        let fresh_run = history.fresh_run();
        let fresh = self.play(&fresh_run, Luck::USUAL)?;
        if let (Some(why), None) = (&played.failure, &fresh.failure) {
            return Ok(Some(format!(
                "an event of it fails for good, and none of a fresh run does: {why}\n"
            )));
        }
        if played.outputs == fresh.outputs {
            return Ok(None);
        }
        let other = self.play(&fresh_run, Luck::ALL_OTHER)?.outputs;
        let played = &played.outputs;
        Ok(played.difference(&fresh.outputs, &other, "after this history"))
    }
}

/// How to get the history of this seed again.
pub fn origin_of(seed: Option<u64>) -> String {
    match seed {
        Some(seed) => format!("--seed {seed}"),
        None => "the input as it is".to_owned(),
    }
}
