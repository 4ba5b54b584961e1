//! One pipeline's place in the host: the version that runs, and the one that is on its way.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tracing::error;

use crate::cache::Inbox;
use crate::config::{Diagnostics, Spec};
use crate::effect::Effects;
use crate::pipeline::thread::PipelineThread;
use crate::plan::Plan;
use crate::run::lease::Election;

/// Aborts its task when dropped.
pub struct Task(pub(super) JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Running {
    pub plan: Plan,
    pub thread: PipelineThread,
    pub inbox: Arc<Inbox>,
    pub effects: Arc<Effects>,
    /// A grant was withdrawn: it calls nothing, and queues changes for a replacement.
    pub suspended: bool,
}

/// A version of a pipeline that is on its way.
pub enum Upcoming {
    Preparing {
        task: Task,
        waits_for: Option<String>,
    },
    Listing(Box<Plan>),
}

#[derive(Default)]
pub struct Slot {
    pub running: Option<Running>,
    pub upcoming: Option<Upcoming>,
    /// The newest version that was tried.
    pub wanted: Option<Spec>,
    /// Why that was refused.
    pub refusal: Option<Diagnostics>,
    pub(super) dropped: bool,
    /// Tells an answer about the newest version from one about an earlier one.
    pub(super) version: u64,
    pub election: Option<Election>,
}

impl Slot {
    pub fn listing(&self) -> Option<&Plan> {
        if let Some(Upcoming::Listing(plan)) = &self.upcoming {
            Some(plan)
        } else {
            None
        }
    }

    pub(super) fn refuse(&mut self, name: &str, errors: Diagnostics, starting: bool) {
        // At the start, an error in the -c file ends the run and is printed then.
        if self.refusal.as_ref() != Some(&errors) && (self.dropped || !starting) {
            let keeps_running = self
                .running
                .as_ref()
                .is_some_and(|running| !running.suspended);
            let outcome = if keeps_running {
                "the replacement is refused, and the old pipeline keeps running"
            } else {
                "the pipeline is refused"
            };
            error!(
                pipeline = crate::text::message(name),
                error = errors.line(),
                "{outcome}"
            );
        }
        (self.version, self.upcoming, self.refusal) = (0, None, Some(errors));
    }
}
