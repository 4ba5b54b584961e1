//! One pipeline's place in a live host, across all its versions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{error, info, warn};

use super::leadership::Leadership;
use super::thread::PipelineThread;
use super::{Assembled, PipelineSnapshot, RunningPipeline};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::text;
use crate::cluster::{Informers, Subscription};
use crate::engine::Role;
use crate::engine::pipeline::Pipeline;
use crate::grant::{Allow, Withdrawn};
use crate::plan::{Definition, Plan};

/// How long a stopping pipeline goes on delivering.
const DRAIN_TIME: Duration = Duration::from_secs(2);
/// How long its last call may then take.
const LAST_CALL_TIME: Duration = Duration::from_secs(10);

struct Running {
    pipeline: RunningPipeline,
    thread: PipelineThread,
    subscription: Subscription,
    lost_grant: bool,
}

pub struct PipelineSlot {
    name: String,
    running: Option<Running>,
    /// The newest version that was tried, if it could be read.
    pub wanted: Option<Definition>,
    /// Why the newest version was refused.
    pub refusal: Option<Diagnostics>,
    pub is_dropped_in: bool,
    pub leadership: Option<Leadership>,
}

impl PipelineSlot {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            running: None,
            wanted: None,
            refusal: None,
            is_dropped_in: false,
            leadership: None,
        }
    }

    pub fn running(&self) -> Option<&RunningPipeline> {
        self.running.as_ref().map(|running| &running.pipeline)
    }

    /// The definition of the version that runs, unless that has lost a grant.
    pub fn working_definition(&self) -> Option<&Definition> {
        let running = self
            .running
            .as_ref()
            .filter(|running| !running.lost_grant)?;
        Some(&running.pipeline.plan.definition)
    }

    /// Logs that the newest version is refused, unless that is no news.
    pub fn log_refusal(&self, errors: &Diagnostics) {
        if self.refusal.as_ref() == Some(errors) {
            return;
        }
        let outcome = match self.working_definition() {
            Some(_) => "the replacement is refused, and the old pipeline keeps running",
            None => "the pipeline is refused",
        };
        error!(
            pipeline = text::message(&self.name),
            error = errors.line(),
            "{outcome}"
        );
    }

    /// Stops the running version if `allow` lacks one of its grants, whether or not a replacement
    /// ever starts. Returns whether it did.
    pub fn enforce(&mut self, allow: &Allow) -> bool {
        let Some(running) = &self.running else {
            return false;
        };
        let granted = &running.pipeline.plan.spec().config.allow;
        let Some(withdrawn) = allow.withdrawn_since(granted) else {
            return false;
        };
        if !running.lost_grant {
            warn!(
                pipeline = self.name,
                "a grant was withdrawn, so the running instance is stopped"
            );
        }
        self.cut_off();
        if withdrawn == Withdrawn::Effect
            && let Some(running) = &mut self.running
        {
            running.lost_grant = true;
            running.pipeline.handle.tell(Pipeline::suspend);
        } else {
            // What it has seen must not be replayed to a plugin that may no longer see it.
            self.running = None;
        }
        true
    }

    /// Ends the effects of the running version at once, even in the middle of a call.
    pub fn cut_off(&self) {
        if let Some(leadership) = &self.leadership {
            leadership.detach();
        }
        if let Some(running) = self.running() {
            running.gate.close();
        }
    }

    /// Starts a version whose watches are listed, in place of the one that runs.
    pub fn start(
        &mut self,
        plan: Arc<Plan>,
        assembled: Assembled,
        informers: &Informers,
    ) -> Result<(), Diagnostics> {
        let Assembled {
            parts,
            gate,
            series,
            ..
        } = assembled;
        let role = match &self.leadership {
            Some(leadership) => leadership.admit(&gate),
            None => Role::Active,
        };
        let shared = parts.shared.clone();
        // No informer runs between these two statements, so each change reaches exactly one version.
        let old_thread = self.running.take().map(|old| {
            drop(old.subscription);
            old.thread
        });
        let (listed, subscription) = informers.subscribe(&plan.caches, &shared.inbox);

        let thread = match old_thread {
            Some(thread) => {
                thread.replace(move |old| {
                    let mut new = old.replace(parts, listed);
                    new.set_role(role);
                    info!(pipeline = new.shared().name, "pipeline replaced");
                    new
                });
                thread
            }
            None => {
                info!(pipeline = self.name, plugin = %plan.definition.handler, "pipeline started");
                let build = move || {
                    let mut pipeline = Pipeline::new(parts, listed);
                    pipeline.set_role(role);
                    pipeline
                };
                PipelineThread::spawn(&self.name, build)
                    .map_err(|error| Diagnostic::new(format!("cannot start a thread: {error}")))?
            }
        };
        let pipeline = RunningPipeline {
            plan,
            shared,
            series,
            informers: subscription.informers.clone(),
            handle: thread.handle(),
            gate,
        };
        if let Some(leadership) = &self.leadership {
            leadership.attach(pipeline.clone());
        }
        self.running = Some(Running {
            pipeline,
            thread,
            subscription,
            lost_grant: false,
        });
        Ok(())
    }

    /// Delivers for a short while, and hands the Lease on. Returns whether all that was handled is
    /// committed.
    pub async fn stop(self) -> bool {
        let mut is_committed = true;
        if let Some(running) = self.running {
            if let Some(leadership) = &self.leadership {
                leadership.detach();
            }
            drop(running.subscription);
            let finished = running.thread.finish(Instant::now() + DRAIN_TIME);
            let answer = tokio::time::timeout(DRAIN_TIME + LAST_CALL_TIME, finished).await;
            is_committed = matches!(answer, Ok(Ok(true)));
            running.pipeline.gate.close();
        }
        if let Some(leadership) = self.leadership {
            leadership.resign().await;
        }
        is_committed
    }

    pub fn snapshot(&self, waits_for: Option<String>) -> PipelineSnapshot {
        let definition = self.running().map(|running| &running.plan.definition);
        let definition = definition.or(self.wanted.as_ref());
        PipelineSnapshot {
            plugin: definition
                .map(|it| it.spec.config.plugin.clone())
                .unwrap_or_default(),
            waits_for,
            refusal: self.refusal.as_ref().map(Diagnostics::line),
            running: self.running().cloned(),
            lost_grant: self
                .running
                .as_ref()
                .is_some_and(|running| running.lost_grant),
            lease: self.leadership.as_ref().map(Leadership::health),
        }
    }
}
