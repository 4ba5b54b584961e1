//! Starting an instance to run it.

use std::sync::Arc;

use super::instance::Instance;
use super::log::PluginLog;
use super::{Budget, Plugin};
use crate::base::clock::Clock;
use crate::base::seeds::Seeds;
use crate::base::text;
use crate::effect::metrics::Metrics;
use crate::engine::pipeline::Trap;

/// All that it takes to start an instance.
#[derive(Clone)]
pub struct Launch {
    pub plugin: Arc<Plugin>,
    pub budget: Budget,
    /// The memory that an instance has after `init`.
    pub first_memory: usize,
    /// The settings that came from `fromEnv`, `fromFile` and `fromSecret`, which its errors and its log must not show.
    pub secrets: Vec<String>,
    /// Only in a simulation. Without them, random numbers are fit for cryptography.
    pub seeds: Option<Seeds>,
    /// The JSON arguments of `init`.
    pub config: String,
    pub init_context: String,
    /// What the `context` of each later call starts from.
    pub context: String,
}

impl Launch {
    pub(super) fn start(
        &self,
        log: &Arc<PluginLog>,
        metrics: &Arc<Metrics>,
        clock: &Clock,
    ) -> Result<Instance, Trap> {
        let seed = self.seeds.as_ref().map(Seeds::take);
        let mut instance = Instance::new(&self.plugin, &self.budget, log, clock, seed)?;
        instance
            .init(&self.config, &self.init_context)?
            .map_err(|why| text::without_secrets(&why, &self.secrets))
            .map_err(|why| Trap(format!("`init` failed: {why}")))?;
        instance.data().metrics = Some(metrics.clone());
        Ok(instance)
    }
}

/// A plugin must answer each item of a batch. `what` names the answers.
pub(super) fn check_count(answered: usize, asked: usize, what: &str) -> Result<(), Trap> {
    if answered != asked {
        return Err(Trap(format!(
            "wrong number of {what}: {answered} for a batch of {asked}"
        )));
    }
    Ok(())
}
