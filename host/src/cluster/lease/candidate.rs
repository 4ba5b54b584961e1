//! One replica's part in an election, a round at a time. It reads all time from its `Clock`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{LeaseStore, LeaseTimes};
use crate::base::clock::Clock;
use crate::base::limits;
use crate::cluster::ApiError;

/// An annotation with an age in seconds: the leader has finished every change that is older.
const UNFINISHED_SECONDS: &str = "informlet.dev/unfinished-seconds";
/// An annotation with the age in seconds of the oldest change that the leader holds. It stays on a
/// Lease that is handed on with such changes left.
const BACKLOG_SECONDS: &str = "informlet.dev/backlog-seconds";

/// How far a leader has got.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// A moment before which it has finished every change, if it knows one. A watch that is silent
    /// holds this back, although there may be nothing to do.
    pub finished_until: Option<Instant>,
    /// When the oldest change arrived that it has not finished, and that only a standby could.
    pub oldest_unfinished: Option<Instant>,
}

/// What one round found.
#[derive(Clone, Debug, Default)]
pub struct LeaseStatus {
    /// Until when this replica may act. `None` unless it leads.
    pub leads_until: Option<Instant>,
    /// News from another leader: it has finished every change from before this moment.
    pub leader_finished_until: Option<Instant>,
    /// News from another leader: it holds, or has left, a change that arrived by this moment.
    pub leader_unfinished_since: Option<Instant>,
    /// Why the round failed, if it did.
    pub error: Option<String>,
}

/// The Lease as it was last read or written.
struct Observed {
    lease: Value,
    /// Since when this replica has seen its `spec` unchanged.
    since: Instant,
}

pub struct Candidate<S> {
    store: S,
    name: String,
    identity: String,
    times: LeaseTimes,
    clock: Clock,
    leads_until: Option<Instant>,
    observed: Option<Observed>,
    /// When the last read that was answered began.
    last_read_began: Option<Instant>,
    /// It has neither led nor seen a leader renew.
    is_newcomer: bool,
    /// What the leader has reported, until a round's status passes it on.
    leader_finished_until: Option<Instant>,
    leader_unfinished_since: Option<Instant>,
}

fn noted_age(lease: &Value, annotation: &str) -> Option<Duration> {
    let seconds = lease["metadata"]["annotations"][annotation].as_str()?;
    Some(Duration::from_secs(seconds.parse::<u32>().ok()?.into()))
}

/// Empty if the Lease was handed on.
fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

/// How long its holder says that the Lease lasts.
fn stated_duration(lease: &Value) -> Duration {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_u64();
    Duration::from_secs(seconds.unwrap_or_default()).min(limits::LONGEST_WAIT)
}

impl<S: LeaseStore> Candidate<S> {
    /// `name` is the Lease's, and `identity` this replica's.
    pub fn new(store: S, name: String, identity: String, times: LeaseTimes, clock: Clock) -> Self {
        Self {
            store,
            name,
            identity,
            times,
            clock,
            leads_until: None,
            observed: None,
            last_read_began: None,
            is_newcomer: true,
            leader_finished_until: None,
            leader_unfinished_since: None,
        }
    }

    pub fn times(&self) -> LeaseTimes {
        self.times
    }

    /// How long a round may take. A leader must know its outcome by the end of its term.
    pub fn time_for_round(&self) -> Duration {
        match self.leads_until {
            Some(end) => end.saturating_duration_since(self.clock.now()),
            None => self.times.term,
        }
    }

    /// Reads the Lease, and takes or renews it if it may. `progress` is asked before a write.
    pub async fn round(&mut self, progress: impl FnOnce() -> Progress) -> LeaseStatus {
        let began = self.clock.now();
        match self.acquire_or_renew(began, progress).await {
            Ok(leads) => {
                self.leads_until = leads.then(|| began + self.times.term);
                self.status(None)
            }
            Err(error) => self.round_failed(error.to_string()),
        }
    }

    /// A leader stays one after a failure only while its term leaves time for another round.
    pub fn round_failed(&mut self, error: String) -> LeaseStatus {
        let next_round = self.clock.now() + self.times.interval;
        self.leads_until = self.leads_until.filter(|end| *end > next_round);
        self.status(Some(error))
    }

    fn status(&mut self, error: Option<String>) -> LeaseStatus {
        LeaseStatus {
            leads_until: self.leads_until,
            leader_finished_until: self.leader_finished_until.take(),
            leader_unfinished_since: self.leader_unfinished_since.take(),
            error,
        }
    }

    /// Returns whether this replica holds the Lease.
    async fn acquire_or_renew(
        &mut self,
        began: Instant,
        progress: impl FnOnce() -> Progress,
    ) -> Result<bool, ApiError> {
        let stored = self.store.read().await?;
        if let Some(lease) = &stored {
            self.observe(lease);
        }
        self.last_read_began = Some(began);
        if self.must_wait_for_another() {
            return Ok(false);
        }

        let was_ours = stored
            .as_ref()
            .is_some_and(|lease| holder(lease) == self.identity);
        let written = match stored {
            // The resourceVersion that was read makes the write conditional.
            Some(lease) => self.store.update(&self.claim(lease, progress())).await,
            None => {
                self.store
                    .create(&self.claim(self.new_lease(), progress()))
                    .await
            }
        };
        match written {
            Ok(lease) => {
                let since = self.clock.now();
                self.observed = Some(Observed { lease, since });
                self.is_newcomer = false;
                Ok(true)
            }
            // Another replica was quicker.
            Err(error) if error.code() == Some(409) && !was_ours => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Notes a Lease that was just read, if it has changed.
    fn observe(&mut self, lease: &Value) {
        if let Some(earlier) = &self.observed {
            if earlier.lease["spec"] == lease["spec"] {
                return;
            }
            if !holder(lease).is_empty() {
                self.is_newcomer = false;
            }
        }
        self.observed = Some(Observed {
            lease: lease.clone(),
            since: self.clock.now(),
        });
        if holder(lease) != self.identity {
            self.leader_finished_until = self.read_finished_until(lease);
            self.leader_unfinished_since = self.read_unfinished_since(lease);
        }
    }

    /// Turns the leader's note into a moment on this replica's clock. The note is an age, and was
    /// written after our previous read began, so counting back from that read errs on the early side.
    fn read_finished_until(&self, lease: &Value) -> Option<Instant> {
        let age = noted_age(lease, UNFINISHED_SECONDS)?;
        self.last_read_began?.checked_sub(age + self.times.skew)
    }

    /// A working leader always holds a few changes, so those count only once they have waited a while.
    fn read_unfinished_since(&self, lease: &Value) -> Option<Instant> {
        let age = noted_age(lease, BACKLOG_SECONDS)?;
        let is_stuck = holder(lease).is_empty() || age > self.times.skew;
        self.clock.now().checked_sub(age).filter(|_| is_stuck)
    }

    /// It goes by the last Lease that was seen, so one that someone deleted still runs for its holder.
    fn must_wait_for_another(&self) -> bool {
        let Some(Observed { lease, since }) = &self.observed else {
            return false;
        };
        let mut wait = match holder(lease) {
            holder if holder == self.identity => return false,
            "" => Duration::ZERO,
            _ => self.times.duration.max(stated_duration(lease)),
        };
        if self.is_newcomer {
            wait += self.times.newcomer_delay;
        }
        self.clock.now() < *since + wait
    }

    fn new_lease(&self) -> Value {
        json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": self.name } })
    }

    /// `lease` with this replica as its holder. The times in it are for people; no replica reads them.
    fn claim(&self, mut lease: Value, progress: Progress) -> Value {
        let is_renewal = holder(&lease) == self.identity;
        let now = Value::from(format!("{:.6}", jiff::Timestamp::now()));
        let acquired = if is_renewal {
            &lease["spec"]["acquireTime"]
        } else {
            &now
        };
        let transitions = match lease["spec"]["leaseTransitions"].as_i64() {
            Some(count) if is_renewal => count,
            Some(count) => count + 1,
            None => 0,
        };
        lease["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.times.duration.as_secs(),
            "acquireTime": acquired,
            "renewTime": now,
            "leaseTransitions": transitions,
        });
        self.note_progress(&mut lease, progress);
        lease
    }

    /// Replaces our own annotations, and keeps everyone else's.
    fn note_progress(&self, lease: &mut Value, progress: Progress) {
        let annotations = lease["metadata"]["annotations"].as_object();
        let mut notes = annotations.cloned().unwrap_or_default();
        for (annotation, moment) in [
            (UNFINISHED_SECONDS, progress.finished_until),
            (BACKLOG_SECONDS, progress.oldest_unfinished),
        ] {
            notes.remove(annotation);
            if let Some(moment) = moment {
                let age = self.clock.now().saturating_duration_since(moment);
                let rounded_up = age.as_secs() + 1;
                notes.insert(annotation.to_owned(), rounded_up.to_string().into());
            }
        }
        lease["metadata"]["annotations"] = notes.into();
    }

    /// Hands the Lease on, if this replica holds it. If that fails, the Lease expires instead.
    pub async fn resign(mut self, progress: Progress) {
        let Some(Observed { mut lease, .. }) = self.observed.take() else {
            return;
        };
        if holder(&lease) != self.identity {
            return;
        }
        lease["spec"]["holderIdentity"] = "".into();
        // A Lease that is handed on may be read much later, and that age would then claim too much.
        let progress = Progress {
            finished_until: None,
            ..progress
        };
        self.note_progress(&mut lease, progress);
        let _ = self.store.update(&lease).await;
    }
}
