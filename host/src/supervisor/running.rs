//! The version of a pipeline that runs in a live host, from its start to its stop.

use std::sync::Arc;

use tracing::info;

use super::access::Holdings;
use super::approach::Version;
use super::doubts::{Doubts, Examiner};
use super::drain::Drain;
use super::fence::Fence;
use super::store::{resume, succeed};
use super::thread::PipelineThread;
use super::{Assembled, RunningPipeline};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::task::AbortOnDrop;
use crate::cluster::lease::{Candidacy, Health, Tenure};
use crate::cluster::{Cluster, Informers, Subscription};
use crate::engine::pipeline::{Pipeline, Reason};

pub struct Running {
    pub pipeline: RunningPipeline,
    /// It calls nothing, and queues changes for its replacement.
    pub lost_grant: bool,
    pub subscription: Subscription,
    candidacy: Option<Arc<Candidacy>>,
    thread: PipelineThread,
    fence: Fence,
    _examiner: AbortOnDrop,
    pub holdings: Holdings,
}

impl Running {
    /// Starts a version whose watches are listed, in place of the one that it has `replaced`.
    pub fn start(
        Version { plan, candidacy }: Version,
        mut holdings: Holdings,
        assembled: Assembled,
        replaced: Option<Self>,
        informers: &Informers,
        cluster: &Cluster,
    ) -> Result<Self, Diagnostics> {
        let Assembled {
            parts,
            gate,
            series,
            reload_error,
            ..
        } = assembled;
        let fence = Fence::new(gate, holdings.lease.as_deref());
        let shared = parts.shared.clone();
        // The pipeline gets the state. What stays here keeps it open for a replacement.
        let opened = holdings.state.take();
        holdings.state = opened.as_ref().map(|state| state.for_version(&plan));
        // The queue of a version that runs is newer than any log, so it is not appended to one.
        let state = match replaced {
            Some(_) => opened.map(|state| state.for_version(&plan)),
            None => opened,
        };
        // No informer runs between these two statements, so each change reaches exactly one version.
        let replaced = replaced.map(|old| {
            drop(old.subscription);
            let moves_state = plan.placement.takes_state_of(&old.pipeline.plan.placement);
            (old.thread, old.fence, old.holdings, moves_state)
        });
        let (listed, subscription) = informers.subscribe(&plan.caches, &shared.inbox);

        let thread = match replaced {
            Some((thread, old_fence, old_holdings, moves_state)) => {
                thread.replace(move |old| {
                    let mut new = succeed(old, parts, listed, state);
                    if let Some(state) = old_holdings.state.as_ref().filter(|_| moves_state) {
                        state.hand_over_to(&mut new);
                    }
                    // The last call has needed them until now.
                    drop((old_fence, old_holdings));
                    info!(pipeline = new.shared().name, "pipeline replaced");
                    new
                });
                thread
            }
            None => {
                info!(pipeline = plan.name(), plugin = %plan.definition.handler, "pipeline started");
                PipelineThread::spawn(plan.name(), move || resume(parts, listed, state))
                    .map_err(|error| Diagnostic::new(format!("cannot start a thread: {error}")))?
            }
        };
        let doubts = Doubts::default();
        let examiner = Examiner::new(plan.clone(), &subscription.informers, cluster);
        let examiner = AbortOnDrop(tokio::spawn(examiner.follow(doubts.clone())));
        let pipeline = RunningPipeline {
            plan,
            doubts,
            shared,
            series,
            reload_error,
            informers: subscription.informers.clone(),
            handle: thread.handle(),
        };
        Ok(Self {
            pipeline,
            lost_grant: false,
            subscription,
            candidacy,
            thread,
            fence,
            _examiner: examiner,
            holdings,
        })
    }

    /// `None` if it may not be started again.
    pub fn version(&self) -> Option<Version> {
        (!self.lost_grant).then(|| Version {
            plan: self.pipeline.plan.clone(),
            candidacy: self.candidacy.clone(),
        })
    }

    /// `None` if it needs no Lease.
    pub fn tenure(&self) -> Option<Tenure> {
        Some(self.holdings.lease.as_ref()?.tenure())
    }

    /// Whether it is a tenant's, and the server now refuses a list or a watch that it had allowed.
    pub fn has_lost_a_right(&self) -> bool {
        self.pipeline.plan.spec().tenant().is_some()
            && self
                .pipeline
                .informers
                .all()
                .iter()
                .any(|it| it.has_lost_its_right())
    }

    /// Tells the other replicas what it weighs. Unless it `is_newest`, they might not be able to start it.
    pub fn report(&self, is_newest: bool) {
        let Some(hold) = &self.holdings.lease else {
            return;
        };
        let RunningPipeline {
            plan,
            shared,
            informers,
            ..
        } = &self.pipeline;
        let informers = informers.all();
        let caches = informers.iter().map(|it| it.progress.lock().cache.len());
        let problems = shared.stats().problems;
        let is_saved = self.holdings.state.is_some()
            && !problems
                .iter()
                .any(|problem| problem.reason == Reason::State);
        let loses_nothing = is_saved || (self.holdings.state.is_none() && plan.calls.reconciles);
        hold.report(Health::Running {
            objects: caches.sum(),
            is_movable: is_newest && loses_nothing,
        });
    }

    /// Ends its effects at once, even in the middle of a call.
    pub fn cut_off(&mut self) {
        self.fence.close();
    }

    pub fn suspend(&mut self) {
        self.cut_off();
        self.lost_grant = true;
        self.pipeline.handle.tell(Pipeline::suspend);
    }

    /// Takes no more changes from now on. The future drains, saves, and lets go of all that it holds. It
    /// tells whether all that was handled is committed and saved.
    pub fn stop(self, drain: Drain) -> impl Future<Output = bool> + Send {
        let Self {
            pipeline,
            thread,
            mut fence,
            holdings,
            ..
        } = self;
        async move {
            let has_closed = drain.run(&pipeline, &thread, || fence.close()).await;
            fence.close();
            drop(holdings);
            has_closed
        }
    }
}
