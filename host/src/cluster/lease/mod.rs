//! Electing one of several replicas with a Lease.
//!
//! No two clocks are compared. A Lease has expired when a replica has seen it unchanged for its
//! duration, and the leader counts from before it sent its last renewal, so it always stops first.
//!
//! The leader also notes in the Lease how far it has got, so that a standby knows what it may forget.

mod candidate;
mod store;

use std::time::Duration;

pub use candidate::{Candidate, LeaseStatus, Progress};
pub use store::{ClusterLease, LeaseStore};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

#[derive(Clone, Copy, Debug)]
pub struct LeaseTimes {
    /// How long a Lease must stay unchanged before another replica may take it.
    pub duration: Duration,
    /// How long after the start of a renewal the leader may still act. It is less than `duration`.
    pub term: Duration,
    /// The longest pause between two rounds.
    pub interval: Duration,
    /// How much later a change may reach one replica than another.
    pub skew: Duration,
    /// How much longer a replica waits that has seen no renewal. It may have started after changes
    /// that the leader did not finish, so a standby that holds them must win.
    pub newcomer_delay: Duration,
}

impl LeaseTimes {
    /// The other times are in proportion: for 15 s, the term is 10 s and the interval 2 s.
    pub fn with_duration(duration: Duration) -> Self {
        let fifteenth = duration / 15;
        Self {
            duration,
            term: fifteenth * 10,
            interval: fifteenth * 2,
            skew: fifteenth * 5,
            newcomer_delay: fifteenth * 4,
        }
    }
}

/// Whatever the election is held for.
pub trait Participant: Send + 'static {
    /// Asked of the leader.
    fn progress(&mut self) -> Progress;

    fn round_ended(&mut self, status: &LeaseStatus);
}

/// Runs a candidate's rounds in the background. Dropping it hands the Lease on.
pub struct Election {
    keep_running: oneshot::Sender<()>,
    task: JoinHandle<()>,
    times: LeaseTimes,
}

impl Election {
    pub fn start(
        candidate: Candidate<ClusterLease>,
        first_delay: Duration,
        participant: impl Participant,
    ) -> Self {
        let (keep_running, dropped) = oneshot::channel();
        Self {
            keep_running,
            times: candidate.times(),
            task: tokio::spawn(run(candidate, first_delay, participant, dropped)),
        }
    }

    /// Waits a short time for the Lease to be handed on, so that no one must wait for it to expire.
    pub async fn resign(self) {
        drop(self.keep_running);
        let _ = tokio::time::timeout(self.times.duration - self.times.term, self.task).await;
    }
}

async fn run(
    mut candidate: Candidate<ClusterLease>,
    mut delay: Duration,
    mut participant: impl Participant,
    mut dropped: oneshot::Receiver<()>,
) {
    loop {
        tokio::select! {
            biased;
            _ = &mut dropped => break,
            () = tokio::time::sleep(delay) => {}
        }
        let limit = candidate.time_for_round();
        let round = candidate.round(|| participant.progress());
        let status = match tokio::time::timeout(limit, round).await {
            Ok(status) => status,
            Err(_) => candidate.round_failed("timed out".to_owned()),
        };
        participant.round_ended(&status);
        // Random pauses let different survivors win a dead replica's Leases.
        delay = candidate
            .times()
            .interval
            .mul_f64(0.5 + fastrand::f64() / 2.0);
    }
    candidate.resign(participant.progress()).await;
}
