//! `runOn: leader`: the one place where a Lease decides whether a pipeline is active or a standby.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{info, warn};

use super::RunningPipeline;
use crate::base::clock::Clock;
use crate::cluster::Cluster;
use crate::cluster::lease::{
    Candidate, ClusterLease, Election, LeaseStatus, LeaseTimes, Participant, Progress,
};
use crate::effect::Gate;
use crate::engine::Role;
use crate::engine::pipeline::{FinishedUntil, Pipeline};

/// A pipeline's candidacy, which outlasts its replacements. Dropping it hands the Lease on.
pub struct Leadership {
    steering: Steering,
    /// `None` once it has resigned.
    election: Option<Election>,
}

/// Passes each round of the election on to the version of the pipeline that runs now.
#[derive(Clone)]
struct Steering(Arc<Mutex<SteeringState>>);

struct SteeringState {
    pipeline: String,
    lease: String,
    leads_until: Option<Instant>,
    has_reached_lease: bool,
    problem: Option<String>,
    /// The version that runs, or that ran last.
    running: Option<RunningPipeline>,
    /// Whether the election opens and closes that version's gate.
    steers: bool,
    /// Whether that version still gets every change.
    is_subscribed: bool,
    finished: FinishedUntil,
    /// When the first version got its list. It knows of no change before that.
    listed_at: Option<Instant>,
    has_warned_of_older_work: bool,
}

/// How a pipeline's election is going, for its status.
#[derive(Clone)]
pub struct LeaseHealth(Steering);

impl LeaseHealth {
    /// Whether any round has worked.
    pub fn has_reached_lease(&self) -> bool {
        self.0.lock().has_reached_lease
    }

    /// Why the last round failed, if it did.
    pub fn problem(&self) -> Option<String> {
        self.0.lock().problem.clone()
    }
}

fn role(leads_until: Option<Instant>) -> Role {
    match leads_until {
        Some(_) => Role::Active,
        None => Role::Standby,
    }
}

/// A leader's effects stop at the end of its term, even if its thread is stuck in a call.
pub fn limit_effects(gate: &Gate, leads_until: Option<Instant>) {
    match leads_until {
        Some(end) => gate.close_at(end),
        None => gate.close(),
    }
}

/// Brings a pipeline in line with what a round of its election found.
pub fn follow_lease(pipeline: &mut Pipeline, status: &LeaseStatus) {
    if let Some(finished_until) = status.leader_finished_until {
        pipeline.follow_leader(finished_until);
    }
    pipeline.set_role(role(status.leads_until));
}

impl Leadership {
    /// The first round comes after `first_delay`.
    pub fn campaign(
        pipeline: &str,
        cluster: Cluster,
        namespace: &str,
        lease: String,
        times: LeaseTimes,
        first_delay: Duration,
    ) -> Self {
        let hostname = std::env::var("HOSTNAME").unwrap_or_else(|_| "informlet".to_owned());
        let identity = format!("{hostname}-{:08x}", fastrand::u32(..));
        let store = ClusterLease::new(cluster, namespace, &lease);
        let candidate = Candidate::new(store, lease.clone(), identity, times, Clock::Real);
        let steering = Steering(Arc::new(Mutex::new(SteeringState {
            pipeline: pipeline.to_owned(),
            lease,
            leads_until: None,
            has_reached_lease: false,
            problem: None,
            running: None,
            steers: false,
            is_subscribed: false,
            finished: FinishedUntil::default(),
            listed_at: None,
            has_warned_of_older_work: false,
        })));
        Self {
            election: Some(Election::start(candidate, first_delay, steering.clone())),
            steering,
        }
    }

    /// Limits the `gate` of a version that is about to start, and returns the role that it starts in.
    pub fn admit(&self, gate: &Gate) -> Role {
        let leads_until = self.steering.lock().leads_until;
        limit_effects(gate, leads_until);
        role(leads_until)
    }

    /// From now on the election steers this version.
    pub fn attach(&self, running: RunningPipeline) {
        let mut state = self.steering.lock();
        state.running = Some(running);
        state.steers = true;
        state.is_subscribed = true;
        state.listed_at.get_or_insert_with(Instant::now);
    }

    /// Call it before the pipeline stops getting changes, or the Lease would claim that those are
    /// finished. The Lease is still renewed, so that the pipeline can drain.
    pub fn note_stopping(&self) {
        self.steering.lock().is_subscribed = false;
    }

    /// As [`Leadership::note_stopping`], and the election no longer opens the pipeline's gate.
    pub fn stop_steering(&self) {
        self.note_stopping();
        self.steering.lock().steers = false;
    }

    pub fn health(&self) -> LeaseHealth {
        LeaseHealth(self.steering.clone())
    }

    pub async fn resign(mut self) {
        if let Some(election) = self.election.take() {
            election.resign().await;
        }
    }
}

impl Drop for Leadership {
    /// A round may still be in flight, and must not steer a pipeline that no longer needs a Lease.
    fn drop(&mut self) {
        self.stop_steering();
    }
}

impl Steering {
    fn lock(&self) -> parking_lot::MutexGuard<'_, SteeringState> {
        self.0.lock()
    }
}

impl SteeringState {
    /// The version that runs, if nothing but a standby could finish its work.
    fn without_state(&self) -> Option<&RunningPipeline> {
        self.running
            .as_ref()
            .filter(|running| running.plan.placement.state.is_none())
    }

    fn finished_until(&mut self) -> Option<Instant> {
        let running = self.running.as_ref().filter(|_| self.is_subscribed)?;
        if !running.informers.lacking().is_empty() {
            return None;
        }
        // A watch that has been silent may be missing changes since it last heard anything.
        let informers = running.informers.all();
        let cached_until = informers
            .iter()
            .filter_map(|informer| informer.progress.lock().complete_at)
            .min()?;
        self.finished.advance(&running.shared, cached_until)
    }

    fn warn_of_older_work(&mut self, unfinished_since: Instant) {
        let is_older = self
            .listed_at
            .is_some_and(|listed_at| unfinished_since < listed_at);
        if is_older && !self.has_warned_of_older_work {
            self.has_warned_of_older_work = true;
            warn!(
                pipeline = self.pipeline,
                "this standby is younger than the leader's unfinished work, so a delete in that work is lost at a takeover; set `state`"
            );
        }
    }
}

impl Participant for Steering {
    fn progress(&mut self) -> Progress {
        let state = &mut *self.lock();
        Progress {
            finished_until: state.finished_until(),
            oldest_unfinished: state
                .without_state()
                .and_then(|running| running.shared.oldest_unfinished()),
        }
    }

    fn round_ended(&mut self, status: &LeaseStatus) {
        let state = &mut *self.lock();
        if let Some(since) = status.leader_unfinished_since {
            state.warn_of_older_work(since);
        }
        let (pipeline, lease) = (&state.pipeline, &state.lease);
        match &status.error {
            Some(error) => {
                warn!(pipeline, lease, error, "cannot get or renew the Lease");
                state.problem = Some(format!("cannot get or renew the Lease {lease}: {error}"));
            }
            None => {
                state.problem = None;
                state.has_reached_lease = true;
            }
        }

        let role_changed = role(status.leads_until) != role(state.leads_until);
        state.leads_until = status.leads_until;
        if role_changed {
            let news = if status.leads_until.is_some() {
                "leading"
            } else {
                "standing by"
            };
            info!(pipeline, "{news}");
        }
        let Some(running) = state.running.as_ref().filter(|_| state.steers) else {
            return;
        };
        limit_effects(&running.gate, status.leads_until);
        if role_changed || status.leader_finished_until.is_some() {
            let status = status.clone();
            running
                .handle
                .tell(move |pipeline| follow_lease(pipeline, &status));
        }
    }
}
