//! The simulator behind `plugin test`: the real Wasm, cache and queue against a made-up cluster, on
//! a fake clock.

mod cluster;
mod history;
mod outputs;
mod plan;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use cluster::{OnPluginsObject, SimulatedCluster};
pub use history::History;
use outputs::Outputs;
pub use outputs::diff;

use super::input::Input;
use crate::config::OnePipeline;
use crate::model::mock_cluster::{Id, Stamps};
use crate::plan::{Plan, Planner};

pub struct Simulator {
    plan: Plan,
    stamps: Stamps,
    times: Times,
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
    /// An event failed for good, or the pipeline did.
    pub failed: bool,
    /// The objects that the plugin made, and the history then edited or deleted.
    pub edited: BTreeSet<Id>,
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
    AllAgree,
    /// The plugin left no files, address sets, objects or gauges in any history.
    NothingToCompare,
}

impl Simulator {
    /// Blocks while it compiles.
    pub fn new(
        pipeline: &OnePipeline,
        input: &Input,
        planner: &Planner,
        times: Times,
    ) -> anyhow::Result<Self> {
        let (plan, stamps) = plan::with_every_grant(pipeline, input, planner)?;
        Ok(Self {
            plan,
            stamps,
            times,
        })
    }

    pub fn play_as_given(&self, input: &Input) -> anyhow::Result<Played> {
        let history = History::as_given(input, &BTreeSet::new());
        self.play_with(&history, OnPluginsObject::Edit)
    }

    /// Its outputs are fit to compare with those of another history.
    fn play(&self, history: &History) -> anyhow::Result<Played> {
        let mut played = self.play_with(history, OnPluginsObject::Replace)?;
        played.outputs = played.outputs.without_history();
        Ok(played)
    }

    fn play_with(&self, history: &History, meaning: OnPluginsObject) -> anyhow::Result<Played> {
        let mut cluster = SimulatedCluster::start(self, &history.initial, meaning)?;
        for step in &history.steps {
            cluster.play(step)?;
        }
        cluster.finish(self.times.final_wait)
    }

    /// Plays the input as it is, and then a shaken history for each seed. The events of the `edited`
    /// objects are left out, since they make sense only after the plugin has made those.
    pub fn shake(
        &self,
        input: &Input,
        edited: &BTreeSet<Id>,
        seeds: impl Iterator<Item = u64>,
    ) -> anyhow::Result<Shaken> {
        let mut verdict = Shaken::NothingToCompare;
        let as_given = History::as_given(input, edited);
        let shaken = seeds.map(|seed| (Some(seed), as_given.shaken(seed)));
        for (seed, history) in std::iter::once((None, as_given.clone())).chain(shaken) {
            let played = self.play(&history)?;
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
            if played.outputs != Outputs::default() {
                verdict = Shaken::AllAgree;
            }
        }
        Ok(verdict)
    }

    fn difference(&self, history: &History) -> anyhow::Result<Option<String>> {
        self.compare_with_fresh_run(history, &self.play(history)?)
    }

    /// How what `history` left differs from what a fresh run on its final objects leaves.
    fn compare_with_fresh_run(
        &self,
        history: &History,
        played: &Played,
    ) -> anyhow::Result<Option<String>> {
        let fresh = self.play(&History {
            initial: history.outcome(),
            steps: Vec::new(),
        })?;
        if played.failed && !fresh.failed {
            let difference = "an event of it fails for good, and none of a fresh run does\n";
            return Ok(Some(difference.to_owned()));
        }
        if played.outputs == fresh.outputs {
            return Ok(None);
        }
        let (fresh, played) = (fresh.outputs.to_string(), played.outputs.to_string());
        Ok(Some(diff(
            &fresh,
            &played,
            "a fresh run",
            "after this history",
        )))
    }
}
