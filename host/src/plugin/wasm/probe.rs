//! Asking a plugin what it is and what it wants.

use std::sync::Arc;

use super::filter::Keep;
use super::handler::Handle;
use super::instance::Instance;
use super::log::PluginLog;
use super::{Budget, Plugin, World};
use crate::base::clock::Clock;
use crate::base::{limits, text};
use crate::engine::pipeline::Trap;

/// An instance that is only asked what it is and what it wants. It has no effects at all.
pub struct Probe(Instance);

fn check_size(answer: String, most_bytes: usize) -> Result<String, Trap> {
    if answer.len() > most_bytes {
        let limit = text::size(most_bytes);
        return Err(Trap(format!("its answer is over the limit of {limit}")));
    }
    Ok(answer)
}

impl Probe {
    pub fn new(plugin: &Arc<Plugin>, budget: &Budget) -> Result<Self, Trap> {
        let mut instance = Instance::new(plugin, budget, &PluginLog::muted(), &Clock::Real, None)?;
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

    /// What its memories have grown to.
    pub fn memory(&self) -> usize {
        self.0.memory()
    }

    pub fn describe(&mut self) -> Result<String, Trap> {
        check_size(self.0.describe()?, limits::DESCRIPTION_BYTES)
    }

    /// The inner error is the plugin's own refusal of its settings.
    pub fn init(&mut self, config: &str, context: &str) -> Result<Result<String, String>, Trap> {
        match self.0.init(config, context)? {
            Ok(answer) => Ok(Ok(check_size(answer, limits::ANSWER_BYTES)?)),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}
