//! The simulator behind `plugin test`: the real Wasm, cache and queue against a made-up cluster, on
//! a fake clock.

mod cluster;
mod history;
mod outputs;
mod plan;

use std::time::Duration;

use cluster::SimulatedCluster;
pub use history::History;
use outputs::Outputs;
pub use outputs::diff;

use super::input::Input;
use crate::config::OnePipeline;
use crate::plan::{Plan, Planner};

pub struct Simulator {
    plan: Plan,
    /// How far the clock moves on after the last event, so that timers fire.
    final_wait: Duration,
}

/// What a plugin did over one history.
pub struct Played {
    /// Its records, and the previews of its effects.
    pub printed: String,
    pub outputs: Outputs,
    /// An event failed for good, or the pipeline did.
    pub failed: bool,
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
    /// The plugin left no files, address sets or objects in any history.
    NothingToCompare,
}

impl Simulator {
    /// Blocks while it compiles.
    pub fn new(
        pipeline: &OnePipeline,
        input: &Input,
        planner: &Planner,
        final_wait: Duration,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            plan: plan::with_every_grant(pipeline, input, planner)?,
            final_wait,
        })
    }

    pub fn play(&self, history: &History) -> anyhow::Result<Played> {
        let mut cluster = SimulatedCluster::start(&self.plan, &history.initial)?;
        for step in &history.steps {
            cluster.play(step)?;
        }
        cluster.finish(self.final_wait)
    }

    /// Plays the input as it is, and then a shaken history for each seed.
    pub fn shake(&self, input: &Input, seeds: impl Iterator<Item = u64>) -> anyhow::Result<Shaken> {
        let mut verdict = Shaken::NothingToCompare;
        let as_given = (None, History::as_given(input));
        let shaken = seeds.map(|seed| (Some(seed), History::shaken(input, seed)));
        for (seed, history) in std::iter::once(as_given).chain(shaken) {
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
