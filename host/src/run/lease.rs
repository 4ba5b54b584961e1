//! `runOn: leader`: a Lease per pipeline.
//!
//! No two clocks are compared. A Lease has expired when this replica has seen it unchanged for its
//! duration, and the leader counts from before it sent its last renewal, so it always stops first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tracing::{info, warn};

use super::horizon::Horizon;
use super::live::{Host, HostHandle};
use crate::effect::Gate;
use crate::pipeline::State;
use crate::source::{ApiError, Cluster};

const DURATION: Duration = Duration::from_secs(15);
/// How long after the start of a renewal the leader may still act.
const TERM: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);
/// For a change that reaches one replica later than another.
const SKEW: Duration = Duration::from_secs(5);
/// How much longer a replica waits that has seen no renewal. It may have started after changes that
/// the leader did not finish, so a standby that holds them must win.
const NEWCOMER_DELAY: Duration = Duration::from_secs(4);
/// In seconds: the leader has finished every change that is older.
const UNFINISHED: &str = "informlet.dev/unfinished-seconds";

/// Until when this replica may act.
type Term = Arc<Mutex<Option<Instant>>>;

#[derive(Default)]
struct Rounds {
    any_worked: bool,
    /// Of the last.
    error: Option<String>,
}

pub struct Election {
    term: Term,
    rounds: Arc<Mutex<Rounds>>,
    /// Of the inbox and the filters, and of the queue.
    queued: Horizon,
    finished: Horizon,
    resign: oneshot::Sender<()>,
    task: tokio::task::JoinHandle<()>,
}

impl Election {
    /// Has `gate` close when the term ends, and returns whether this replica leads.
    pub fn guard(&self, gate: &Gate) -> bool {
        let term = *self.term.lock();
        gate.close_at(term.unwrap_or_else(Instant::now));
        term.is_some()
    }

    /// Why the last round failed, if it did.
    pub fn problem(&self) -> Option<String> {
        self.rounds.lock().error.clone()
    }

    pub fn has_worked(&self) -> bool {
        self.rounds.lock().any_worked
    }

    /// Hands the Lease on, so that no one waits for it to expire.
    pub async fn resign(self) {
        drop(self.resign);
        let _ = tokio::time::timeout(DURATION - TERM, self.task).await;
    }
}

impl Host {
    pub(super) fn stand_for_election(&self, pipeline: &str) -> Election {
        let namespace = if self.lease.namespace == "." {
            &self.services.namespace
        } else {
            &self.lease.namespace
        };
        // Replicas that start together should each get some Leases. The first is tried at once.
        let has_others = self.slots.values().any(|slot| slot.election.is_some());
        let delay = INTERVAL.mul_f64(if has_others { fastrand::f64() } else { 0.0 });
        let hostname = std::env::var("HOSTNAME").unwrap_or_else(|_| "informlet".to_owned());
        let (term, (resign, resigned)) = (Term::default(), oneshot::channel());
        let candidate = Candidate {
            cluster: self.feeds.cluster.clone(),
            host: self.handle.clone(),
            pipeline: pipeline.to_owned(),
            leases: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: self.lease.name(pipeline),
            identity: format!("{hostname}-{:08x}", fastrand::u32(..)),
            term: term.clone(),
            seen: None,
            asked: None,
            is_newcomer: true,
            rounds: Arc::default(),
        };
        Election {
            term,
            rounds: candidate.rounds.clone(),
            queued: Horizon::default(),
            finished: Horizon::default(),
            resign,
            task: tokio::spawn(candidate.run(delay, resigned)),
        }
    }

    /// How old the oldest change is that the pipeline may not have finished.
    fn unfinished(&mut self, pipeline: &str) -> Option<Duration> {
        let slot = self.slots.get_mut(pipeline)?;
        let (running, election) = (slot.running.as_ref()?, slot.election.as_mut()?);
        let shared = &running.effects.pipeline;
        // A watch that has been silent may be missing changes since it last heard anything.
        let informers = self.feeds.of(&running.plan);
        let heard = informers.filter_map(|(_, informer)| informer.progress.lock().complete_at);
        let (heard, now) = (heard.min()?, Instant::now());
        let oldest = shared.oldest_unqueued(&running.inbox).unwrap_or(now);
        let queued = election.queued.advance(now, heard, oldest)?;
        let now = Instant::now();
        let finished = election
            .finished
            .advance(now, queued, shared.oldest_unfinished(now)?)?;
        Some(finished.elapsed())
    }
}

struct Candidate {
    cluster: Cluster,
    host: HostHandle,
    pipeline: String,
    leases: String,
    name: String,
    identity: String,
    term: Term,
    /// The Lease as last read or written, and since when it has been so.
    seen: Option<(Value, Instant)>,
    /// When the last read that was answered began.
    asked: Option<Instant>,
    is_newcomer: bool,
    rounds: Arc<Mutex<Rounds>>,
}

impl Candidate {
    async fn run(mut self, mut delay: Duration, mut resigned: oneshot::Receiver<()>) {
        while tokio::time::timeout(delay, &mut resigned).await.is_err() {
            let started = Instant::now();
            let limit = self
                .term
                .lock()
                .map_or(TERM, |end| end.saturating_duration_since(started));
            let term = match tokio::time::timeout(limit, self.round(started)).await {
                Ok(Ok(leads)) => {
                    *self.rounds.lock() = Rounds {
                        any_worked: true,
                        error: None,
                    };
                    leads.then(|| started + TERM)
                }
                failed => {
                    let error = failed
                        .ok()
                        .and_then(Result::err)
                        .map_or_else(|| "timed out".to_owned(), |error| error.to_string());
                    warn!(
                        pipeline = self.pipeline,
                        lease = self.name,
                        error,
                        "cannot get or renew the Lease"
                    );
                    self.rounds.lock().error = Some(format!(
                        "cannot get or renew the Lease {}: {error}",
                        self.name
                    ));
                    self.term
                        .lock()
                        .filter(|end| *end > Instant::now() + INTERVAL)
                }
            };
            self.announce(term);
            // The jitter spreads the pipelines of a replica that goes over those that stay.
            delay = INTERVAL.mul_f64(0.5 + fastrand::f64() / 2.0);
        }
        if let Some((mut lease, _)) = self
            .seen
            .take()
            .filter(|(lease, _)| lease["spec"]["holderIdentity"] == self.identity)
        {
            lease["spec"]["holderIdentity"] = "".into();
            // The age was true at the last renewal only.
            if let Some(annotations) = lease["metadata"]["annotations"].as_object_mut() {
                annotations.remove(UNFINISHED);
            }
            let _ = self.write(Method::PUT, &lease).await;
        }
    }

    fn announce(&self, term: Option<Instant>) {
        let changed = std::mem::replace(&mut *self.term.lock(), term).is_some() != term.is_some();
        if changed {
            info!(
                pipeline = self.pipeline,
                "{}",
                if term.is_some() {
                    "leading"
                } else {
                    "standing by"
                }
            );
        }
        self.with_running(move |running| {
            running
                .effects
                .gate
                .close_at(term.unwrap_or_else(Instant::now));
            if changed {
                running.thread.with(move |pipeline| {
                    if term.is_some() {
                        pipeline.lead()
                    } else {
                        pipeline.pause(State::Standby)
                    }
                });
            }
        });
    }

    fn with_running(&self, action: impl FnOnce(&super::live::Running) + Send + 'static) {
        let name = self.pipeline.clone();
        self.host.tell(move |host| {
            let slot = host.slots.get(&name).filter(|slot| slot.election.is_some());
            if let Some(running) = slot
                .and_then(|slot| slot.running.as_ref())
                .filter(|running| !running.suspended)
            {
                action(running);
            }
        });
    }

    async fn write(&self, method: Method, lease: &Value) -> Result<Value, ApiError> {
        let path = if method == Method::POST {
            self.leases.clone()
        } else {
            format!("{}/{}", self.leases, self.name)
        };
        self.cluster
            .request(
                method,
                &path,
                Some(("application/json", lease.to_string().into_bytes())),
            )
            .await
    }

    /// Returns whether this replica holds the Lease.
    async fn round(&mut self, started: Instant) -> Result<bool, ApiError> {
        let (method, mut lease) = match self
            .cluster
            .get::<Value>(&format!("{}/{}", self.leases, self.name))
            .await
        {
            Ok(lease) if lease["metadata"].is_object() => (Method::PUT, lease),
            Ok(_) => {
                return Err(ApiError::Transport(
                    "the server's answer is not a Lease".to_owned(),
                ));
            }
            Err(error) if error.code() != Some(404) => return Err(error),
            Err(_) => (
                Method::POST,
                json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": self.name } }),
            ),
        };
        let holder = lease["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let ours = holder == self.identity;
        let earlier_read = self.asked.replace(started);
        if method == Method::PUT
            && self
                .seen
                .as_ref()
                .is_none_or(|(seen, _)| seen["spec"] != lease["spec"])
        {
            self.is_newcomer &= self.seen.is_none() || holder.is_empty();
            self.seen = Some((lease.clone(), Instant::now()));
            // The leader wrote this after our previous read began.
            let age = lease["metadata"]["annotations"][UNFINISHED]
                .as_str()
                .and_then(|age| age.parse::<u32>().ok());
            if let Some(horizon) = earlier_read
                .zip(age)
                .and_then(|(at, age)| at.checked_sub(Duration::from_secs(age.into()) + SKEW))
                .filter(|_| !ours)
            {
                self.with_running(move |running| {
                    drop(
                        running
                            .thread
                            .with(move |pipeline| pipeline.follow(horizon)),
                    )
                });
            }
        }
        // A Lease that someone deleted still runs for whoever held it.
        let held_by_another = |(seen, since): &(Value, Instant)| {
            let holder = seen["spec"]["holderIdentity"].as_str().unwrap_or_default();
            let runs_for = if holder.is_empty() {
                Duration::ZERO
            } else {
                DURATION
            };
            holder != self.identity
                && since.elapsed() < runs_for + NEWCOMER_DELAY * u32::from(self.is_newcomer)
        };
        if self.seen.as_ref().is_some_and(held_by_another) {
            return Ok(false);
        }

        let name = self.pipeline.clone();
        let unfinished = self.host.ask(move |host| host.unfinished(&name));
        let unfinished = unfinished.await.flatten();
        let now = format!("{:.6}", jiff::Timestamp::now());
        let transitions = lease["spec"]["leaseTransitions"]
            .as_i64()
            .map_or(0, |count| count + i64::from(!ours));
        let acquired = if ours {
            lease["spec"]["acquireTime"].clone()
        } else {
            now.as_str().into()
        };
        lease["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": acquired,
            "renewTime": now,
            "leaseTransitions": transitions,
        });
        lease["metadata"]["annotations"] = unfinished.map_or(
            Value::Null,
            |age| json!({ UNFINISHED: (age.as_secs() + 1).to_string() }),
        );
        // The resourceVersion that was read makes the write conditional.
        match self.write(method, &lease).await {
            Ok(written) => self.seen = Some((written, Instant::now())),
            Err(error) if error.code() == Some(409) && !ours => return Ok(false),
            Err(error) => return Err(error),
        }
        self.is_newcomer = false;
        Ok(true)
    }
}
