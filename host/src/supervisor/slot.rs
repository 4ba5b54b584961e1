//! One pipeline's place in a live host, across all its versions.

use std::sync::Arc;

use tracing::{error, info, warn};

use super::doubts::{Doubts, Examiner};
use super::drain::Drain;
use super::leadership::Leadership;
use super::live_watches::LiveWatches;
use super::pulling::check_pulled;
use super::thread::PipelineThread;
use super::{Assembled, PipelineSnapshot, Readiness, RunningPipeline};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::task::AbortOnDrop;
use crate::base::text;
use crate::cluster::{Cluster, Informers, Subscription};
use crate::config::Registries;
use crate::engine::Role;
use crate::engine::pipeline::Pipeline;
use crate::grant::watch::WatchGrant;
use crate::grant::{Allow, Withdrawn};
use crate::plan::{Definition, Plan, PlannedWatch};

struct Running {
    pipeline: RunningPipeline,
    thread: PipelineThread,
    subscription: Subscription,
    lost_grant: bool,
    _examiner: AbortOnDrop,
}

pub struct PipelineSlot {
    name: String,
    running: Option<Running>,
    /// The newest version that was tried, if it could be read.
    pub wanted: Option<Definition>,
    /// Why the newest version was refused.
    pub refusal: Option<Diagnostics>,
    pub is_dropped_in: bool,
    pub readiness: Readiness,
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
            readiness: Readiness::NotAwaited,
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

    /// The plan that runs, if it is that of the newest version.
    pub fn current_plan(&self) -> Option<Arc<Plan>> {
        let is_current = self.working_definition().is_some() && self.refusal.is_none();
        Some(self.running().filter(|_| is_current)?.plan.clone())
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
    /// ever starts. `implied` stands in for a missing `allow.watch`. Returns whether it did.
    pub fn enforce(&mut self, allow: &Allow, implied: Option<&WatchGrant>) -> bool {
        let Some(running) = &self.running else {
            return false;
        };
        let plan = &running.pipeline.plan;
        let feeds = Vec::from_iter(plan.caches.iter().flat_map(|cache| &cache.feeds));
        let withdrawn = match implied {
            Some(grant) if !plan.reads_within(grant) => Some(Withdrawn::Reading),
            _ => allow.withdrawn_since(&plan.grants, &feeds),
        };
        let Some(withdrawn) = withdrawn else {
            return false;
        };
        if !running.lost_grant {
            warn!(
                pipeline = self.name,
                "a grant was withdrawn, so the running instance is stopped"
            );
        }
        self.cut_off();
        if withdrawn == Withdrawn::Effect {
            self.suspend();
        } else {
            // What it has seen must not be replayed to a plugin that may no longer see it.
            self.running = None;
        }
        true
    }

    /// Stops the running version if `registries` does not allow one of its plugins, as if it had lost
    /// a grant.
    pub fn enforce_registries(&mut self, registries: &Registries) {
        let Some(running) = self.running.as_ref().filter(|it| !it.lost_grant) else {
            return;
        };
        let Err(error) = check_pulled(&running.pipeline.plan, registries) else {
            return;
        };
        warn!(
            pipeline = self.name,
            error = Diagnostics::from(error).line(),
            "its plugin is no longer allowed, so the running instance is stopped"
        );
        self.cut_off();
        self.suspend();
        // Even the same definition must be started anew once the old key is back.
        self.wanted = None;
    }

    /// The running version calls nothing more, and queues changes for its replacement.
    fn suspend(&mut self) {
        if let Some(running) = &mut self.running {
            running.lost_grant = true;
            running.pipeline.handle.tell(Pipeline::suspend);
        }
    }

    /// Ends the effects of the running version at once, even in the middle of a call.
    pub fn cut_off(&self) {
        if let Some(leadership) = &self.leadership {
            leadership.stop_steering();
        }
        if let Some(running) = self.running() {
            running.gate.close();
        }
    }

    /// Hands the Lease on if no version can deliver, so that a replica where one can will.
    pub fn resign_if_stopped(&mut self) {
        if self.working_definition().is_some() || self.leadership.take().is_none() {
            return;
        }
        if let Some(running) = self.running() {
            running
                .handle
                .tell(|pipeline| pipeline.set_role(Role::Standby));
        }
    }

    fn warn_of_state_left_behind(&self, next: &Plan) {
        let old = self
            .running()
            .and_then(|old| old.plan.placement.state.as_ref());
        if let Some(old) = old.filter(|old| Some(*old) != next.placement.state.as_ref()) {
            warn!(
                pipeline = self.name,
                "the state in {old} is left behind, and will be out of date; delete it"
            );
        }
    }

    /// `next` is the version that follows, if any.
    pub fn warn_of_finalizers_left_behind(&self, next: Option<&Plan>) {
        let old_watches = self.running().into_iter().flat_map(|old| &old.plan.watches);
        for old in old_watches {
            let is_same = |new: &PlannedWatch| {
                new.resource.is(&old.resource) && new.finalizer == old.finalizer
            };
            if let Some(name) = &old.finalizer
                && !next.is_some_and(|next| next.watches.iter().any(is_same))
            {
                warn!(
                    pipeline = self.name,
                    "the finalizer {name} stays on each {}, which then cannot be deleted; \
                     run `informlet release` with the old configuration",
                    old.resource.kind
                );
            }
        }
    }

    /// Starts a version whose watches are listed, in place of the one that runs.
    pub fn start(
        &mut self,
        plan: Arc<Plan>,
        assembled: Assembled,
        informers: &Informers,
        cluster: &Cluster,
    ) -> Result<(), Diagnostics> {
        let Assembled {
            mut parts,
            gate,
            series,
            reload_error,
            ..
        } = assembled;
        let role = match &self.leadership {
            Some(leadership) => leadership.admit(&gate),
            None => Role::Active,
        };
        let shared = parts.shared.clone();
        self.warn_of_state_left_behind(&plan);
        self.warn_of_finalizers_left_behind(Some(&plan));
        // No informer runs between these two statements, so each change reaches exactly one version.
        let old_thread = self.running.take().map(|old| {
            drop(old.subscription);
            old.thread
        });
        let (listed, subscription) = informers.subscribe(&plan.caches, &shared.inbox);
        parts.watches = Some(Box::new(LiveWatches::of(&subscription)));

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
        let doubts = Doubts::default();
        let examiner = Examiner::new(plan.clone(), &subscription.informers, cluster.clone());
        let examiner = AbortOnDrop(tokio::spawn(examiner.follow(doubts.clone())));
        let pipeline = RunningPipeline {
            plan,
            doubts,
            shared,
            series,
            reload_error,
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
            _examiner: examiner,
        });
        Ok(())
    }

    pub fn follow_namespaces(&self, informers: &mut Informers) {
        if let Some(running) = &self.running {
            running.subscription.follow_namespaces(informers);
        }
    }

    /// Drains, and hands the Lease on. Returns whether all that was handled is committed and saved.
    pub async fn stop(mut self, drain: &Drain) -> bool {
        let mut has_closed = true;
        if let Some(Running {
            pipeline,
            thread,
            subscription,
            ..
        }) = self.running.take()
        {
            if let Some(leadership) = &self.leadership {
                leadership.note_stopping();
            }
            drop(subscription);
            let cut_off_effects = || {
                if let Some(leadership) = &self.leadership {
                    leadership.stop_steering();
                }
                pipeline.gate.close();
            };
            has_closed = drain.run(&pipeline, &thread, cut_off_effects).await;
            cut_off_effects();
        }
        if let Some(leadership) = self.leadership {
            leadership.resign().await;
        }
        has_closed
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
            readiness: self.readiness,
            lease: self.leadership.as_ref().map(Leadership::health),
        }
    }
}
