//! The replicas, their Lease and their webhook, which a test moves on second by second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use informlet::base::clock::Clock;
use informlet::cluster::ApiError;
use informlet::cluster::lease::{Candidate, LeaseStatus, LeaseStore, LeaseTimes, Progress};
use informlet::effect::Gate;
use informlet::engine::cache::Cache;
use informlet::engine::pipeline::{
    CallError, Commit, FinishedUntil, GrantName, Handler, Next, Outcome, Parts, Pipeline, Reply,
    Settings, Shared, Sink, Staged, Trap,
};
use informlet::engine::queue::{Event, FailureKind, Watch};
use informlet::engine::{Role, RunMode};
use informlet::model::projection::Projector;
use informlet::model::{Fields, Resource};
use informlet::supervisor::{follow_lease, limit_effects};
use parking_lot::Mutex;
use serde_json::Value;

const SECOND: Duration = Duration::from_secs(1);

/// One replica's way to the Lease that all share.
#[derive(Clone, Default)]
pub struct MemoryLease {
    stored: Arc<Mutex<Option<Value>>>,
    is_cut_off: Arc<Mutex<bool>>,
}

impl MemoryLease {
    /// Stores `lease` if it has the resourceVersion of the stored one, or if neither has any.
    fn write(&self, lease: &Value) -> Result<Value, ApiError> {
        let version = |lease: &Value| lease["metadata"]["resourceVersion"].as_u64();
        let mut stored = self.stored.lock();
        if stored.as_ref().and_then(version) != version(lease) {
            return Err(ApiError::from_status(b"", 409, None));
        }
        let mut written = lease.clone();
        written["metadata"]["resourceVersion"] = (version(lease).unwrap_or(0) + 1).into();
        // The real `renewTime` is from the wall clock, which may not have moved between two rounds.
        written["spec"]["renewTime"] = written["metadata"]["resourceVersion"].clone();
        *stored = Some(written.clone());
        Ok(written)
    }
}

impl LeaseStore for MemoryLease {
    async fn read(&self) -> Result<Option<Value>, ApiError> {
        if *self.is_cut_off.lock() {
            return Err(ApiError::Transport("cut off".to_owned()));
        }
        Ok(self.stored.lock().clone())
    }

    async fn create(&self, lease: &Value) -> Result<Value, ApiError> {
        self.write(lease)
    }

    async fn update(&self, lease: &Value) -> Result<Value, ApiError> {
        self.write(lease)
    }
}

/// The webhook that every replica's handler calls.
#[derive(Default)]
pub struct Webhook {
    pub is_down: bool,
    /// Each accepted event, as `REPLICA KIND KEY`.
    log: Vec<String>,
}

struct Notifier {
    replica: &'static str,
    webhook: Arc<Mutex<Webhook>>,
}

impl Handler for Notifier {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(
        &mut self,
        events: &[Event],
        _synced: bool,
        _: Vec<GrantName>,
    ) -> Result<Reply, CallError> {
        let mut webhook = self.webhook.lock();
        let mut outcomes = Vec::new();
        for event in events {
            if event.cause.as_str() == "replay" {
                outcomes.push(Outcome::Done);
            } else if webhook.is_down {
                outcomes.push(Outcome::Failed(FailureKind::RETRY, "down".to_owned()));
            } else {
                let line = format!(
                    "{} {} {}",
                    self.replica,
                    event.kind.as_str(),
                    event.key.name
                );
                webhook.log.push(line);
                outcomes.push(Outcome::Done);
            }
        }
        Ok(Reply {
            events: outcomes,
            flush: Outcome::Done,
            staged: Staged::default(),
            answers: Vec::new(),
        })
    }

    fn has_new_credentials(&self, _: &GrantName) -> bool {
        false
    }

    fn stop(&mut self) {}
}

struct NoOutput;

impl Sink for NoOutput {
    fn begin_instance(&mut self) {}

    fn commit(&mut self, _: &mut Commit) -> Result<(), String> {
        Ok(())
    }
}

pub struct Replica {
    lease: MemoryLease,
    pub candidate: Candidate<MemoryLease>,
    pub status: LeaseStatus,
    finished: FinishedUntil,
    pub pipeline: Pipeline,
    gate: Gate,
    cache: Cache,
    /// The last moment at which the cache had every change.
    cached_until: Instant,
    pub is_watch_silent: bool,
    /// The whole process stands still, as in a long pause of its machine.
    pub is_frozen: bool,
}

impl Replica {
    /// Brings the cache in line with the names of the objects that exist.
    fn list(&mut self, objects: &[String], now: Instant) {
        let mut projector = Projector::new("v1", "Thing", Arc::new(Fields::whole()));
        self.cache.begin_list();
        for name in objects {
            let json = format!(
                r#"{{"metadata":{{"name":"{name}","uid":"{name}","resourceVersion":"1"}}}}"#
            );
            self.cache
                .put(projector.project(json.as_bytes()).unwrap())
                .unwrap();
        }
        self.cache.finish_list();
        self.cache.publish();
        self.cached_until = now;
    }

    /// Has a round of the election, and then does all its work.
    fn act(&mut self) {
        let shared = self.pipeline.shared();
        let progress = || Progress {
            finished_until: self.finished.advance(shared, self.cached_until),
            oldest_unfinished: shared.oldest_unfinished(),
        };
        self.status = self.candidate.round(progress).now_or_never().unwrap();
        limit_effects(&self.gate, self.status.leads_until);
        follow_lease(&mut self.pipeline, &self.status);
        while self.pipeline.step() == Next::Now {}
    }
}

pub struct World {
    clock: Clock,
    pub lease: Arc<Mutex<Option<Value>>>,
    /// The names of the objects in the cluster.
    objects: Vec<String>,
    pub webhook: Arc<Mutex<Webhook>>,
    /// In each second they take their rounds in order of name.
    pub replicas: BTreeMap<&'static str, Replica>,
}

impl World {
    /// A leader, and a standby that has seen it renew.
    pub fn with_two_replicas() -> Self {
        let mut world = Self {
            clock: Clock::fake(),
            lease: Arc::default(),
            objects: Vec::new(),
            webhook: Arc::default(),
            replicas: BTreeMap::new(),
        };
        world.start("first");
        world.start("second");
        world.pass(20);
        assert_eq!(world.leader(), Some("first"));
        world
    }

    pub fn start(&mut self, name: &'static str) {
        let resource = Resource::guessed("v1", "Thing", false);
        let watch = Watch::new("Thing", resource, Arc::new(Fields::whole()));
        let settings = Settings {
            mode: RunMode::LIVE,
            resync: None,
            debounce: Duration::ZERO,
            backlog: None,
            batch: 1,
            replays: true,
            reconciles: false,
            retries: 15,
            batch_bytes: usize::MAX,
            held_bytes: usize::MAX,
            seed: 1,
        };
        let shared = Shared::new("test", [watch].into(), settings, self.clock.clone());
        let mut cache = Cache::default();
        let listed = vec![cache.subscribe(&shared.inbox, 0)];
        let parts = Parts {
            shared,
            filters: Vec::new(),
            handler: Box::new(Notifier {
                replica: name,
                webhook: self.webhook.clone(),
            }),
            workers: None,
            finalizers: None,
            sink: Box::new(NoOutput),
            store: None,
            watches: None,
        };
        let mut pipeline = Pipeline::new(parts, listed);
        pipeline.set_role(Role::Standby);
        let lease = MemoryLease {
            stored: self.lease.clone(),
            is_cut_off: Arc::default(),
        };
        let gate = Gate::new(self.clock.clone());
        gate.close();
        let times = LeaseTimes::with_duration(Duration::from_secs(15));
        let replica = Replica {
            candidate: Candidate::new(
                lease.clone(),
                "test".to_owned(),
                name.to_owned(),
                times,
                self.clock.clone(),
            ),
            lease,
            status: LeaseStatus::default(),
            finished: FinishedUntil::default(),
            pipeline,
            gate,
            cache,
            cached_until: self.clock.now(),
            is_watch_silent: false,
            is_frozen: false,
        };
        self.replicas.insert(name, replica);
    }

    pub fn kill(&mut self, name: &str) {
        self.replicas.remove(name).unwrap();
    }

    pub fn set_cut_off(&self, name: &str, is_cut_off: bool) {
        *self.replicas[name].lease.is_cut_off.lock() = is_cut_off;
    }

    pub fn replica(&mut self, name: &str) -> &mut Replica {
        self.replicas.get_mut(name).unwrap()
    }

    pub fn create(&mut self, name: &str) {
        self.objects.push(name.to_owned());
    }

    pub fn delete(&mut self, name: &str) {
        self.objects.retain(|object| object != name);
    }

    /// The replica whose effects are let through now. There must never be two.
    pub fn leader(&self) -> Option<&'static str> {
        let mut leaders = self
            .replicas
            .iter()
            .filter(|(_, replica)| replica.gate.time_left().is_ok());
        let leader = leaders.next().map(|(name, _)| *name);
        assert!(leaders.next().is_none(), "two replicas lead");
        leader
    }

    /// In each second, each replica catches up with the cluster and acts.
    pub fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.clock.wait_until(self.clock.now() + SECOND);
            for replica in self
                .replicas
                .values_mut()
                .filter(|replica| !replica.is_frozen)
            {
                if !replica.is_watch_silent {
                    replica.list(&self.objects, self.clock.now());
                }
                replica.act();
            }
            self.leader();
        }
    }

    pub fn seconds_until_leader_is(&mut self, wanted: Option<&str>) -> u32 {
        for seconds in 0..100 {
            if self.leader() == wanted {
                return seconds;
            }
            self.pass(1);
        }
        panic!("the leader is {:?}, not {wanted:?}", self.leader());
    }

    pub fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.webhook.lock().log)
    }
}
