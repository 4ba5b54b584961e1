//! Random histories of replicas that share a state, through the real caches, pipelines and stored
//! format, on a fake clock. They have two watches, and post to a catalog that has outages, most of them
//! with several calls in flight.

mod catalog;
mod ports;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use catalog::Catalog;
use fastrand::Rng;
use informlet::base::clock::Clock;
use informlet::engine::pipeline::{
    FilterStage, FinishedUntil, Next, Parts, Pipeline, Settings, Shared,
};
use informlet::engine::queue::Watch;
use informlet::engine::{Role, RunMode};
use informlet::model::Resource;
use informlet::model::secret::Redaction;
use informlet::state::{Owner, Source, StateStore};
use parking_lot::Mutex;
use ports::{Disk, Port};
use server::{Caches, KINDS, Server, all_fields, fields};

use crate::workers::{Shuffled, step_or_settle};

/// After the last fault, the catalog must be right this soon, with no `redrive`.
const RECOVERY_TIME: Duration = Duration::from_secs(60);

/// A fault put into the host's path, which the checks must catch.
#[derive(Clone, Copy, PartialEq)]
enum Sabotage {
    None,
    /// A save counts only when time next passes, as acknowledgements do. So no offer waits for one.
    OfferBeforeSaving,
    /// A state is compared with caches that may be older than it.
    CompareWithoutCatchingUp,
}

/// All that is outside the pipelines.
pub struct World {
    random: Rng,
    /// One in so many of everything fails; zero for none.
    faults: u32,
    sabotage: Sabotage,
    clock: Clock,
    server: Server,
    catalog: Catalog,
    disk: Disk,
    /// By replica.
    caches: BTreeMap<u32, Caches>,
    /// The replica whose effects are let through. One that was deposed may not know it yet.
    leader: Option<u32>,
    /// The ids of the events that the leader has acknowledged since it took over.
    acknowledged_in_term: Vec<u128>,
}

impl World {
    fn fails(&mut self) -> bool {
        self.faults > 0 && self.random.u32(..self.faults) == 0
    }

    fn watch(&mut self, replica: u32, most: usize) {
        let caches = self.caches.get_mut(&replica).unwrap();
        caches.watch(&self.server, most, self.clock.now());
    }
}

struct Fleet {
    world: Arc<Mutex<World>>,
    random: Rng,
    clock: Clock,
    backlog: Option<usize>,
    replicas: BTreeMap<u32, Pipeline>,
    started: u32,
    overlap: Arc<AtomicBool>,
}

impl Fleet {
    /// A new version of the pipeline, which may watch other fields than the last.
    fn parts(&mut self, replica: u32) -> Parts {
        let shown = &["identity", "value", "note"][..self.random.usize(2..=3)];
        let watches = KINDS.map(|kind| Watch {
            cached_fields: all_fields(),
            ..Watch::new(kind, Resource::guessed("v1", kind, false), fields(shown))
        });
        let settings = Settings {
            mode: RunMode::LIVE,
            resync: None,
            debounce: Duration::ZERO,
            backlog: self.backlog,
            batch: 1,
            replays: self.random.bool(),
            reconciles: false,
            retries: 15,
            batch_bytes: usize::MAX,
            held_bytes: usize::MAX,
            seed: self.random.u64(..),
        };
        let shared = Shared::new("fleet", watches.into(), settings, self.clock.clone());
        let port = || {
            let world = self.world.clone();
            Box::new(Port { world, replica })
        };
        let owner = Owner {
            pipeline: "fleet".to_owned(),
            watches: shared.watches.clone(),
            redaction: Redaction::default(),
            find_source: Box::new(|| Ok(Source::Files)),
            only_reads: false,
        };
        let store = StateStore::new(owner, port(), self.clock.clone());
        Parts {
            shared,
            filters: vec![FilterStage {
                name: "kept".to_owned(),
                applies: vec![true; KINDS.len()],
                fields: fields(&["kept"]),
                plugin: port(),
            }],
            handler: port(),
            workers: Shuffled::perhaps(port(), &mut self.random, &self.overlap),
            finalizers: None,
            sink: port(),
            store: Some(Box::new(store)),
            watches: Some(port()),
        }
    }

    fn start_standby(&mut self) -> u32 {
        self.started += 1;
        let replica = self.started;
        let parts = self.parts(replica);
        let mut world = self.world.lock();
        let mut caches = Caches::listed(&world.server, self.clock.now());
        let listed = caches.subscribe(&parts.shared.inbox);
        world.caches.insert(replica, caches);
        let mut pipeline = Pipeline::new(parts, listed);
        pipeline.set_role(Role::Standby);
        self.replicas.insert(replica, pipeline);
        replica
    }

    fn leader(&self) -> Option<u32> {
        self.world.lock().leader
    }

    /// A replica always learns that it has lost the Lease before it wins it again.
    fn elect(&mut self, replica: u32) {
        let pipeline = self.replicas.get_mut(&replica).unwrap();
        pipeline.set_role(Role::Standby);
        pipeline.set_role(Role::Active);
        let mut world = self.world.lock();
        world.leader = Some(replica);
        world.acknowledged_in_term.clear();
    }

    /// The replica learns its role, and how far the leader is.
    fn read_lease(&mut self, replica: u32) {
        let Some(leader) = self.leader().filter(|leader| *leader != replica) else {
            return;
        };
        let cached_until = self.world.lock().caches[&leader].complete_at;
        let finished =
            FinishedUntil::default().advance(self.replicas[&leader].shared(), cached_until);
        let pipeline = self.replicas.get_mut(&replica).unwrap();
        pipeline.set_role(Role::Standby);
        if let Some(finished_until) = finished {
            pipeline.follow_leader(finished_until);
        }
    }

    fn kill(&mut self, replica: u32) {
        self.replicas.remove(&replica);
        let mut world = self.world.lock();
        world.caches.remove(&replica);
        world.leader.take_if(|leader| *leader == replica);
    }

    fn stop(&mut self, replica: u32) {
        let drain_time = Duration::from_secs(self.random.u64(..2));
        let pipeline = self.replicas.get_mut(&replica).unwrap();
        pipeline.drain(self.clock.now() + drain_time, || false);
        let has_saved = pipeline.close() && pipeline.problems().is_empty();
        let mut world = self.world.lock();
        world.disk.durable = world.disk.written.clone();
        if has_saved && world.leader == Some(replica) {
            let acknowledged = std::mem::take(&mut world.acknowledged_in_term);
            world.catalog.settled.extend(acknowledged);
        }
        drop(world);
        self.kill(replica);
    }

    fn replace(&mut self, replica: u32) {
        let old = self.replicas.remove(&replica).unwrap();
        let (role, parts) = (old.shared().role(), self.parts(replica));
        let mut world = self.world.lock();
        let caches = world.caches.get_mut(&replica).unwrap();
        caches.unsubscribe(&old.shared().inbox);
        let listed = caches.subscribe(&parts.shared.inbox);
        drop(world);
        let mut new = old.replace(parts, listed);
        new.set_role(role);
        self.replicas.insert(replica, new);
    }

    fn pass(&mut self, time: Duration) {
        self.clock.wait_until(self.clock.now() + time);
        for pipeline in self.replicas.values() {
            pipeline.shared().save_if_changed();
        }
        let disk = &mut self.world.lock().disk;
        disk.durable = disk.written.clone();
    }

    fn do_one_thing(&mut self) {
        let choice = self
            .random
            .choice(self.replicas.keys().copied().collect::<Vec<_>>());
        let Some(replica) = choice else {
            self.start_standby();
            return;
        };
        match self.random.u8(..40) {
            0..9 => self.world.lock().server.mutate(&mut self.random),
            9..16 => self.world.lock().watch(replica, self.random.usize(1..8)),
            16..26 => {
                for _ in 0..self.random.usize(1..12) {
                    self.replicas.get_mut(&replica).unwrap().step();
                }
            }
            26..30 => {
                let millis = [5, 300, 2_000, 90_000][self.random.usize(..4)];
                self.pass(Duration::from_millis(millis));
            }
            30 => {
                let world = &mut *self.world.lock();
                let caches = world.caches.get_mut(&replica).unwrap();
                caches.relist(&world.server, self.clock.now());
            }
            31 | 32 => self.world.lock().catalog.is_down = self.random.bool(),
            33 => self.read_lease(replica),
            34 => self.replace(replica),
            35 => self.kill(replica),
            36 => self.stop(replica),
            37 => self.elect(replica),
            _ if self.replicas.len() < 3 => drop(self.start_standby()),
            _ => {}
        }
        if self.leader().is_none() && self.replicas.contains_key(&replica) {
            self.elect(replica);
        }
    }

    /// Ends all faults, and lets a leader work.
    fn recover(&mut self) {
        if self.leader().is_none() {
            let replica = self.start_standby();
            self.elect(replica);
        }
        let leader = self.leader().unwrap();
        let mut world = self.world.lock();
        world.faults = 0;
        world.catalog.is_down = false;
        world.watch(leader, usize::MAX);
        drop(world);

        let end = self.clock.now() + RECOVERY_TIME;
        for _ in 0..10_000 {
            match step_or_settle(self.replicas.get_mut(&leader).unwrap()) {
                Next::Now => {}
                Next::At(at) if at < end => self.clock.wait_until(at),
                Next::At(_) | Next::Idle => return,
            }
        }
        panic!("the leader never comes to rest");
    }
}

/// Returns the rules that were broken.
fn play(seed: u64, sabotage: Sabotage) -> BTreeSet<&'static str> {
    let mut random = Rng::with_seed(seed);
    let clock = Clock::fake();
    let world = World {
        random: random.fork(),
        faults: [0, 0, 6, 20][random.usize(..4)],
        sabotage,
        clock: clock.clone(),
        server: Server::default(),
        catalog: Catalog::default(),
        disk: Disk::default(),
        caches: BTreeMap::new(),
        leader: None,
        acknowledged_in_term: Vec::new(),
    };
    let mut fleet = Fleet {
        world: Arc::new(Mutex::new(world)),
        backlog: [Some(1_000), Some(2), None][random.usize(..3)],
        random,
        clock,
        replicas: BTreeMap::new(),
        started: 0,
        overlap: Arc::default(),
    };
    for _ in 0..fleet.random.usize(..8) {
        fleet.world.lock().server.mutate(&mut fleet.random);
    }
    for _ in 0..fleet.random.usize(..200) {
        fleet.do_one_thing();
    }
    fleet.recover();

    let world = &mut *fleet.world.lock();
    if fleet.overlap.load(Ordering::Relaxed) {
        world
            .catalog
            .violations
            .insert("a key is in one call at a time");
    }
    world.catalog.check_at_rest(&world.server);
    std::mem::take(&mut world.catalog.violations)
}

#[track_caller]
fn assert_caught(sabotage: Sabotage, rule: &str) {
    assert!((0..1_000).any(|seed| play(seed, sabotage).contains(rule)));
}

#[test]
fn the_catalog_is_right_in_every_history() {
    let seeds = 0..crate::histories() / 5;
    let played = seeds.map(|seed| (seed, play(seed, Sabotage::None)));
    let failed = played.filter(|(_, broken)| !broken.is_empty());
    assert_eq!(Vec::from_iter(failed.take(20)), []);
}

#[test]
fn the_model_catches_an_offer_that_does_not_wait_for_its_save() {
    assert_caught(Sabotage::OfferBeforeSaving, "no delete is lost");
}

#[test]
fn the_model_catches_a_state_being_compared_with_an_older_cache() {
    assert_caught(Sabotage::CompareWithoutCatchingUp, "no delete is false");
}
