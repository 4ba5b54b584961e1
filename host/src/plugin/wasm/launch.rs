//! Starting an instance: to ask it what it wants, or to run it.

use std::sync::Arc;

use super::filter::Keep;
use super::handler::Handle;
use super::instance::Instance;
use super::log::PluginLog;
use super::{Budget, Plugin, World};
use crate::base::clock::Clock;
use crate::base::{limits, text};
use crate::effect::metrics::Series;
use crate::engine::pipeline::Trap;

/// An instance that is only asked what it is and what it wants. It has no effects at all.
pub struct Probe(Instance);

fn check_size(answer: String) -> Result<String, Trap> {
    if answer.len() > limits::ANSWER_BYTES {
        let limit = text::size(limits::ANSWER_BYTES);
        return Err(Trap(format!("its answer is over the limit of {limit}")));
    }
    Ok(answer)
}

impl Probe {
    pub fn new(plugin: &Arc<Plugin>, budget: Budget) -> Result<Self, Trap> {
        let mut instance = Instance::new(plugin, budget, &PluginLog::muted(), &Clock::Real)?;
        // Looking the export up checks its type, so a mismatch is found at load.
        match plugin.world {
            World::Handler => {
                let _: Handle = instance.export("handle")?;
            }
            World::Filter => {
                let _: Keep = instance.export("keep")?;
            }
        }
        Ok(Self(instance))
    }

    pub fn describe(&mut self) -> Result<String, Trap> {
        check_size(self.0.describe()?)
    }

    /// The inner error is the plugin's own refusal of its settings.
    pub fn init(&mut self, config: &str, context: &str) -> Result<Result<String, String>, Trap> {
        match self.0.init(config, context)? {
            Ok(answer) => Ok(Ok(check_size(answer)?)),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}

/// All that it takes to start an instance.
#[derive(Clone)]
pub struct Launch {
    pub plugin: Arc<Plugin>,
    pub budget: Budget,
    /// The settings that came from `fromEnv` and `fromFile`, which its errors must not show.
    pub secrets: Vec<String>,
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
        series: &Arc<Series>,
        clock: &Clock,
    ) -> Result<Instance, Trap> {
        let mut instance = Instance::new(&self.plugin, self.budget, log, clock)?;
        instance
            .init(&self.config, &self.init_context)?
            .map_err(|why| Trap(format!("`init` failed: {why}")))?;
        instance.data().series = Some(series.clone());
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
