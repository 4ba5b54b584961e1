//! One pipeline's place in a live host, across all its versions.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tracing::{error, warn};

use super::access::{Access, Holdings};
use super::approach::{Approach, Version};
use super::attempt::Wait;
use super::drain::Drain;
use super::pulling::check_pulled;
use super::running::Running;
use super::seat::Seat;
use super::{Assembled, PipelineSnapshot, Readiness, RunningPipeline, Startup, StopFlag};
use crate::base::diagnostic::Diagnostics;
use crate::base::text;
use crate::cluster::Informers;
use crate::cluster::lease::Tenure;
use crate::config::Registries;
use crate::grant::watch::WatchGrant;
use crate::grant::{Allow, Withdrawn};
use crate::plan::{Definition, Plan, PlannedWatch};
use crate::state::Location;

pub struct PipelineSlot {
    name: String,
    /// The versions that are planned, and wait to start or to replace the one that runs.
    pub approach: Approach,
    running: Option<Running>,
    /// The stop of the version that ran last. Nothing starts before it is over.
    stopping: Option<JoinHandle<bool>>,
    /// Ends the drain of that stop.
    cut_short: StopFlag,
    /// The newest version that was tried, if it could be read.
    pub wanted: Option<Definition>,
    /// Why the newest version was refused.
    pub refusal: Option<Diagnostics>,
    pub is_dropped_in: bool,
    pub readiness: Readiness,
    /// Only a Pipeline object has one.
    pub seat: Option<Seat>,
    /// The refusal that it got when it was last stopped for the memory of all Pipelines on this replica.
    pub crowded_out: Option<Diagnostics>,
}

/// What `allow` takes from `plan`. `implied` stands in for a missing `allow.watch`.
fn withdrawn(plan: &Plan, allow: &Allow, implied: Option<&WatchGrant>) -> Option<Withdrawn> {
    let feeds = Vec::from_iter(plan.caches.iter().flat_map(|cache| &cache.feeds));
    match implied {
        Some(grant) if !plan.reads_within(grant) => Some(Withdrawn::Reading),
        _ => allow.withdrawn_since(&plan.grants, &feeds),
    }
}

/// The command that deletes the state of `pipeline` at `location`. A folder has other pipelines' too.
fn reset_command(pipeline: &str, location: &Location) -> String {
    let place = match location {
        Location::Folder(folder) => {
            format!(
                "--state '{}'",
                folder.to_string_lossy().replace('\'', r"'\''")
            )
        }
        Location::Cluster { namespace, .. } => format!("-c FILE -n {namespace}"),
    };
    format!("informlet state reset {pipeline} {place}")
}

impl PipelineSlot {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            approach: Approach::default(),
            running: None,
            stopping: None,
            cut_short: StopFlag::default(),
            wanted: None,
            refusal: None,
            is_dropped_in: false,
            readiness: Readiness::NotAwaited,
            seat: None,
            crowded_out: None,
        }
    }

    pub fn running(&self) -> Option<&RunningPipeline> {
        self.running.as_ref().map(|running| &running.pipeline)
    }

    /// That of the version that runs, and the newest that is on its way.
    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        let running = self.running().map(|it| &it.plan);
        running.into_iter().chain(self.approach.plan())
    }

    pub fn is_crowded_out(&self) -> bool {
        self.refusal.is_some() && self.refusal == self.crowded_out
    }

    /// The definition of the version that runs, unless that has lost a grant.
    pub fn working_definition(&self) -> Option<&Definition> {
        let running = self
            .running
            .as_ref()
            .filter(|running| !running.lost_grant)?;
        Some(&running.pipeline.plan.definition)
    }

    /// The plan of the newest version, if it has one.
    pub fn current_plan(&self) -> Option<Arc<Plan>> {
        let working = self.working_definition().and(self.running());
        let plan = self.approach.plan().or(working.map(|it| &it.plan));
        plan.filter(|_| self.refusal.is_none()).cloned()
    }

    /// Gives up the versions on their way. Where none runs, the last that could stays, as one that ran would.
    pub fn cancel(&mut self) {
        self.approach.cancel_application();
        if self.running.is_some() {
            self.approach = Approach::default();
        }
    }

    /// Logs that the newest version is refused, unless that is no news.
    pub fn log_refusal(&self, errors: &Diagnostics) {
        if self.refusal.as_ref() == Some(errors) {
            return;
        }
        let outcome = if self.working_definition().is_some() || self.approach.plan().is_some() {
            "the replacement is refused, and the old pipeline keeps running"
        } else {
            "the pipeline is refused"
        };
        error!(
            pipeline = text::message(&self.name),
            error = errors.line(),
            "{outcome}"
        );
    }

    /// Stops each version of which `allow` lacks a grant, whether or not a replacement ever starts.
    /// `implied` stands in for a missing `allow.watch`. Returns whether the running one was stopped.
    pub fn enforce(
        &mut self,
        allow: &Allow,
        implied: Option<&WatchGrant>,
        access: &Access,
    ) -> bool {
        let is_allowed = |plan: &Plan| withdrawn(plan, allow, implied).is_none();
        if self.approach.retain(is_allowed) {
            self.wanted = None;
        }
        let Some(running) = &mut self.running else {
            return false;
        };
        let Some(withdrawn) = withdrawn(&running.pipeline.plan, allow, implied) else {
            return false;
        };
        if !running.lost_grant {
            warn!(
                pipeline = self.name,
                "a grant was withdrawn, so the running instance is stopped"
            );
        }
        running.suspend();
        if withdrawn != Withdrawn::Effect {
            // What it has seen must not be replayed to a plugin that may no longer see it.
            self.restart(None, access);
        }
        true
    }

    /// Stops each version with a plugin that `registries` does not allow, as if it had lost a grant.
    pub fn enforce_registries(&mut self, registries: &Registries) {
        // Even the same definition must be started anew once the old key is back.
        let is_allowed = |plan: &Plan| check_pulled(plan, registries).is_ok();
        let refusal = self
            .approach
            .plan()
            .and_then(|it| check_pulled(it, registries).err());
        if self.approach.retain(is_allowed) {
            self.wanted = None;
            self.refusal = refusal.map(Diagnostics::from).or(self.refusal.take());
        }
        let Some(running) = self.running.as_mut().filter(|it| !it.lost_grant) else {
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
        running.suspend();
        self.wanted = None;
    }

    /// Stops the running version, and goes back to waiting. With no `drain_time` its effects end at once.
    fn restart(&mut self, drain_time: Option<Duration>, access: &Access) {
        let Some(mut running) = self.running.take() else {
            return;
        };
        if running.pipeline.shared.stats().synced {
            self.readiness = Readiness::NotAwaited;
        }
        if drain_time.is_none() {
            running.cut_off();
        }
        self.approach.restart(running.version());
        let stop = running.stop(Drain {
            cut_short: self.cut_short.clone(),
            ..Drain::within(drain_time.unwrap_or_default())
        });
        let progress = access.progress.clone();
        self.stopping = Some(tokio::spawn(async move {
            let has_closed = stop.await;
            progress.notify_one();
            has_closed
        }));
    }

    /// Stops the running version as [`Self::restart`] does, and forgets every other.
    pub fn halt(&mut self, drain_time: Option<Duration>, access: &Access) {
        self.restart(drain_time, access);
        self.approach = Approach::default();
        (self.wanted, self.refusal) = (None, None);
    }

    /// The version whose watches are all listed, if it may start, and what it holds.
    pub fn take_listed(&mut self, informers: &Informers) -> Option<(Version, Holdings)> {
        let plan = self.approach.listing()?;
        if self
            .seat
            .as_ref()
            .is_some_and(|seat| !seat.lets_start(plan))
        {
            return None;
        }
        self.approach.take_listed(informers)
    }

    /// Follows the Lease and the state, and takes the versions on their way as far as they can go.
    pub fn advance(
        &mut self,
        access: &Access,
        informers: &Informers,
        startup: &Startup,
        drain_time: Duration,
    ) {
        if let Some(running) = &self.running {
            let (next, waits) = (self.approach.plan(), self.approach.waits(informers));
            let is_failing = waits.iter().any(|wait| matches!(wait, Wait::Failing(_)));
            let is_newest = next.is_none() && self.refusal.is_none() && !startup.has(&self.name);
            let is_replaced_soon = startup.is_coming(&self.name) || (next.is_some() && !is_failing);
            match running.tenure() {
                _ if running.pipeline.shared.is_superseded() => self.restart(None, access),
                Some(Tenure::Lost) => self.restart(None, access),
                // Its caches go with it, and it waits for new lists.
                _ if running.has_lost_a_right() => self.restart(None, access),
                // A replica where it still has its grants should get it.
                Some(_) if running.lost_grant && !is_replaced_soon => self.restart(None, access),
                Some(Tenure::HandingOn) => self.restart(Some(drain_time), access),
                // Another host runs its next version.
                _ if self.approach.is_taken_elsewhere() => self.restart(Some(drain_time), access),
                _ => running.report(is_newest),
            }
        }
        self.stopping.take_if(|stop| stop.is_finished());
        if self.stopping.is_some() {
            return;
        }
        let replaced = self.running.as_ref();
        let replaced = replaced.map(|it| (&*it.pipeline.plan, &it.holdings));
        let given = self.seat.as_ref().and_then(Seat::hold);
        self.approach.advance(access, replaced, given);
        match (&self.running, &self.seat) {
            (Some(_), _) => {}
            (None, Some(_))
                if startup.is_coming(&self.name) || self.approach.is_busy(informers) => {}
            (None, Some(seat)) => seat.report_idle(self.is_crowded_out()),
            (None, None) => self.approach.report(informers),
        }
    }

    /// Whether something can change of which the supervisor is not notified.
    pub fn needs_polling(&self) -> bool {
        // A state may be taken over, and the other replicas are told what a pipeline with a Lease weighs.
        let holds = |it: &Running| it.holdings.state.is_some() || it.holdings.lease.is_some();
        self.running.as_ref().is_some_and(holds) || self.approach.listing().is_some()
    }

    fn warn_of_state_left_behind(&self, next: &Plan) {
        if let Some(placement) = self.running().map(|old| &old.plan.placement)
            && let Some(old) = &placement.state
            && next.placement.state.is_none()
        {
            let command = reset_command(&self.name, old);
            let is_locked = next.placement.locks_state_of(placement);
            let when = if is_locked {
                " when this host has stopped"
            } else {
                ""
            };
            warn!(
                pipeline = self.name,
                "the state in {old} is left behind, and will be out of date; delete it with `{command}`{when}"
            );
        }
    }

    /// `next` is the version that follows, if any.
    fn warn_of_finalizers_left_behind(&self, next: Option<&Plan>) {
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
        version: Version,
        holdings: Holdings,
        assembled: Assembled,
        informers: &Informers,
        access: &Access,
    ) -> Result<(), Diagnostics> {
        // What a Pipeline object leaves behind is cleared away for it.
        if self.seat.is_none() {
            self.warn_of_state_left_behind(&version.plan);
            self.warn_of_finalizers_left_behind(Some(&version.plan));
        }
        let replaced = self.running.take();
        if let Some(old) = &replaced
            && version
                .plan
                .placement
                .is_held_apart_from(&old.pipeline.plan.placement)
        {
            access.hold_a_little_longer(&old.holdings);
        }
        let cluster = &access.cluster;
        let running = Running::start(version, holdings, assembled, replaced, informers, cluster)?;
        running.report(false);
        self.running = Some(running);
        Ok(())
    }

    pub fn follow_namespaces(&self, informers: &mut Informers) {
        if let Some(running) = &self.running {
            running.subscription.follow_namespaces(informers);
        }
    }

    /// For a pipeline that is no longer in the configuration. Its effects end at once.
    pub fn remove(mut self, access: &Access) {
        if self.seat.is_none() {
            self.warn_of_finalizers_left_behind(None);
        }
        self.restart(None, access);
    }

    /// Drains, and hands the Lease on. Returns whether all that was handled is committed and saved.
    pub async fn stop(self, drain: Drain) -> bool {
        drop((self.approach, self.seat));
        match (self.running, self.stopping) {
            (Some(running), _) => running.stop(drain).await,
            (None, Some(mut stopping)) => {
                tokio::select! {
                    has_closed = &mut stopping => return has_closed.unwrap_or(false),
                    () = drain.cut_short.wait() => self.cut_short.set(),
                }
                stopping.await.unwrap_or(false)
            }
            (None, None) => true,
        }
    }

    /// `planning` says what a version waits for that has no plan yet.
    pub fn snapshot(&self, planning: Option<String>, informers: &Informers) -> PipelineSnapshot {
        let mut waits = self.approach.waits(informers);
        waits.extend(self.seat.as_ref().and_then(Seat::wait));
        let is_listed = waits.is_empty() && self.approach.listing().is_some();
        if is_listed && self.seat.is_some() {
            waits.push(Wait::Busy(
                "the Pipeline is getting its own finalizer".to_owned(),
            ));
        }
        if self.stopping.is_some() {
            waits = vec![Wait::Busy("the last run is stopping".to_owned())];
        }
        let (mut obstacle, mut holder) = (None, None);
        for wait in &waits {
            match wait {
                Wait::Busy(_) => {}
                Wait::HeldBy(host) => holder = Some(host.clone()),
                Wait::Failing(it) => obstacle = Some(it.clone()),
            }
        }
        let failure = obstacle.as_ref().map(|it| it.message.clone());
        let could_take_over = self.approach.has_start() || obstacle.is_none();
        let plan = self.running().map(|it| &it.plan).or(self.approach.plan());
        let definition = plan.map(|plan| &plan.definition).or(self.wanted.as_ref());
        let lacks_lease = match &self.seat {
            Some(seat) => seat.hold().is_none(),
            None => self.approach.is_standby(),
        };
        let is_still = self.running.is_none() && self.stopping.is_none();
        PipelineSnapshot {
            seat: self
                .seat
                .as_ref()
                .and_then(|it| it.snapshot(self.plans(), is_still)),
            plugin: definition
                .map(|it| it.spec.config.plugin.clone())
                .unwrap_or_default(),
            plan: plan.cloned(),
            waits_for: planning.or(failure).or(waits.first().map(Wait::to_string)),
            refusal: self.refusal.as_ref().map(Diagnostics::line),
            running: self.running().cloned(),
            lost_grant: self.running.as_ref().is_some_and(|it| it.lost_grant),
            is_standby: self.running.is_none() && lacks_lease && could_take_over,
            holder,
            obstacle,
            readiness: self.readiness,
        }
    }
}
