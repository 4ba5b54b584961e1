//! Random histories of a reconciler with a finalizer and an owned kind, through watches that lag,
//! calls in flight, traps, resends, replacements and kills.

mod cluster;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cluster::{FINALIZER, Port, THINGS, World, entry, id, is_selected};
use fastrand::Rng;
use informlet::base::clock::Clock;
use informlet::base::limits::OWN_WRITE_WAIT;
use informlet::engine::RunMode;
use informlet::engine::cache::Cache;
use informlet::engine::pipeline::{Listed, Next, Parts, Pipeline, Settings, Shared, View};
use informlet::engine::queue::{Key, Watch};
use informlet::model::mock_cluster::{finalizers, is_terminating};
use informlet::model::projection::Projector;
use informlet::model::{Feed, Fields, Resource, Selectors};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::workers::{Shuffled, step_or_settle};

const KINDS: [&str; 2] = ["Thing", "Part"];

struct Run {
    world: Arc<Mutex<World>>,
    random: Rng,
    clock: Clock,
    caches: [Cache; 2],
    overlap: Arc<AtomicBool>,
    looks_for_strays: bool,
}

fn watches() -> Arc<[Watch]> {
    let [mut things, mut parts] = KINDS.map(|kind| Watch {
        cached_fields: Arc::new(Fields::whole()),
        is_tracked: true,
        ..Watch::new(
            kind,
            Resource::guessed("v1", kind, false),
            Arc::new(Fields::parse(["value"]).unwrap()),
        )
    });
    let mut selectors = Selectors::default();
    selectors.add_labels("selected=yes").unwrap();
    things.feeds.push(Feed {
        resource: things.resource.clone(),
        namespace: None,
        selectors,
        redaction: None,
        optional: false,
        tenant: None,
    });
    things.finalizer = Some(FINALIZER.to_owned());
    parts.owner = Some(THINGS);
    [things, parts].into()
}

impl Run {
    fn new(world: World, random: Rng, looks_for_strays: bool) -> Self {
        Self {
            world: Arc::new(Mutex::new(world)),
            random,
            clock: Clock::fake(),
            caches: Default::default(),
            overlap: Arc::default(),
            looks_for_strays,
        }
    }

    fn parts(&mut self) -> (Parts, Listed) {
        let settings = Settings {
            routes: Default::default(),
            mode: RunMode::LIVE,
            resync: None,
            debounce: Duration::ZERO,
            backlog: [Some(1_000), Some(2), None, None][self.random.usize(..4)],
            batch: [1, 1, 3][self.random.usize(..3)],
            replays: false,
            reconciles: true,
            tracks_reads: true,
            retries: 15,
            batch_bytes: usize::MAX,
            held_bytes: usize::MAX,
            seed: self.random.u64(..),
        };
        let shared = Shared::new("operator", watches(), settings, self.clock.clone());
        let port = Port {
            world: self.world.clone(),
            view: View::of(&shared),
            looks_for_strays: self.looks_for_strays,
        };
        let caches = self.caches.iter_mut().enumerate();
        let listed = caches.map(|(watch, cache)| cache.subscribe(&shared.inbox, watch));
        let listed = listed.collect();
        let parts = Parts {
            shared,
            filters: Vec::new(),
            workers: Shuffled::perhaps(Box::new(port.clone()), &mut self.random, &self.overlap),
            finalizers: Some(Arc::new(port.clone())),
            handler: Box::new(port.clone()),
            sink: Box::new(port),
            store: None,
        };
        (parts, listed)
    }

    fn show(&mut self, object: &Value, is_delete: bool) {
        let watch = usize::from(object["kind"] == "Part");
        let mut projector = Projector::new("v1", KINDS[watch], Arc::new(Fields::whole()));
        let projected = projector.project(object.to_string().as_bytes()).unwrap();
        if is_delete || !is_selected(object) {
            self.caches[watch].delete(&projected.key, None);
        } else {
            self.caches[watch].put(projected).unwrap();
        }
        self.caches[watch].publish();
    }

    /// The watches bring up to `most` changes. Returns whether there were any.
    fn watch(&mut self, most: usize) -> bool {
        let mut world = self.world.lock();
        let count = most.min(world.cluster.changes.len());
        let changes = Vec::from_iter(world.cluster.changes.drain(..count));
        drop(world);
        for change in changes {
            self.show(&change.object, change.is_delete);
        }
        count > 0
    }

    /// A new host, which knows nothing of the last.
    fn start(&mut self) -> Pipeline {
        self.watch(usize::MAX);
        let (parts, listed) = self.parts();
        Pipeline::new(parts, listed, None)
    }

    fn unsubscribe(&mut self, pipeline: &Pipeline) {
        for (watch, cache) in self.caches.iter_mut().enumerate() {
            cache.unsubscribe(&pipeline.shared().inbox, watch);
        }
    }

    fn replace(&mut self, pipeline: Pipeline) -> Pipeline {
        self.unsubscribe(&pipeline);
        let (parts, listed) = self.parts();
        pipeline.replace(parts, listed)
    }

    fn do_one_thing(&mut self, mut pipeline: Pipeline) -> Pipeline {
        match self.random.u8(..26) {
            0..7 => self.world.lock().mutate(),
            7..12 => {
                let most = self.random.usize(1..4);
                self.watch(most);
            }
            12..20 => (0..self.random.usize(1..10)).for_each(|_| _ = pipeline.step()),
            20 | 21 => {
                let millis = [5, 300, 6_000][self.random.usize(..3)];
                self.clock
                    .wait_until(self.clock.now() + Duration::from_millis(millis));
            }
            22 => _ = pipeline.shared().resend(None),
            23 => {
                let name = ["a", "b", "c"][self.random.usize(..3)].into();
                let watch = THINGS;
                _ = pipeline.shared().resend(Some(vec![Key { watch, name }]));
            }
            24 => return self.replace(pipeline),
            _ => {
                self.unsubscribe(&pipeline);
                // With no `state`, nothing tells the next host of a Thing that no finalizer held.
                let mut world = self.world.lock();
                let unprotected = world.unprotected.clone();
                world
                    .catalog
                    .retain(|_, it| !unprotected.contains(&it[0].to_string()));
                drop(world);
                return self.start();
            }
        }
        pipeline
    }

    fn recover(&mut self, mut pipeline: Pipeline) {
        self.world.lock().faults = 0;
        let end = self.clock.now() + Duration::from_secs(600);
        for _ in 0..10_000 {
            match step_or_settle(&mut pipeline) {
                Next::Now => {}
                _ if self.watch(usize::MAX) => {}
                Next::At(at) if at < end => self.clock.wait_until(at),
                Next::At(_) | Next::Idle => return,
            }
        }
        panic!("the pipeline never comes to rest");
    }
}

fn check_at_rest(world: &mut World) {
    let mut expected = BTreeMap::new();
    for (kind, name) in world.cluster.ids().filter(|(kind, _)| kind == "Thing") {
        let thing = world.cluster.get(&id(kind, name)).unwrap();
        if is_terminating(thing) || finalizers(thing).is_empty() == is_selected(thing) {
            world
                .violations
                .insert("only the Things in the view have the finalizer");
        }
        if is_selected(thing) {
            expected.insert(
                name.clone(),
                entry(thing, world.cluster.get(&id("Part", name))),
            );
        }
    }
    if world.catalog != expected {
        world.violations.insert("the catalog equals the cluster");
    }
}

/// Returns the rules that were broken.
fn play(seed: u64, looks_for_strays: bool) -> BTreeSet<&'static str> {
    let mut random = Rng::with_seed(seed);
    let world = World::new(random.fork(), [0, 0, 5, 20][random.usize(..4)]);
    let mut run = Run::new(world, random, looks_for_strays);
    let mut pipeline = run.start();
    for _ in 0..run.random.usize(..150) {
        pipeline = run.do_one_thing(pipeline);
        run.world.lock().check_held();
    }
    run.recover(pipeline);

    let world = &mut *run.world.lock();
    check_at_rest(world);
    if run.overlap.load(Ordering::Relaxed) {
        world.violations.insert("a key is in one call at a time");
    }
    std::mem::take(&mut world.violations)
}

#[test]
fn finalizers_and_owners_are_right_in_every_history() {
    let played = (0..crate::histories() / 10).map(|seed| (seed, play(seed, true)));
    let failed = played.filter(|(_, broken)| !broken.is_empty());
    assert_eq!(Vec::from_iter(failed.take(20)), []);
}

#[test]
fn an_object_that_returns_gets_the_finalizer_first_although_a_lagging_watch_still_shows_it() {
    let work = |pipeline: &mut Pipeline| while step_or_settle(pipeline) == Next::Now {};
    let thing = id("Thing", "a");
    let selected = |value| json!({"metadata": {"labels": {"selected": value}}});
    // Either ends the wait for the watch to show that the finalizer is off.
    for is_replaced in [false, true] {
        let mut run = Run::new(World::new(Rng::with_seed(0), 0), Rng::with_seed(0), true);
        let world = run.world.clone();
        let metadata =
            json!({"name": "a", "labels": {"selected": "yes"}, "finalizers": [FINALIZER]});
        let new = json!({"kind": "Thing", "metadata": metadata, "value": 0});
        world.lock().cluster.put(new);
        let mut pipeline = run.start();
        work(&mut pipeline);

        world.lock().cluster.patch(&thing, &selected("no"));
        run.watch(usize::MAX);
        world.lock().cluster.patch(&thing, &selected("yes"));
        work(&mut pipeline);
        let is_held = || !finalizers(world.lock().cluster.get(&thing).unwrap()).is_empty();
        assert!(!is_held());

        if is_replaced {
            pipeline = run.replace(pipeline);
        } else {
            run.clock.wait_until(run.clock.now() + OWN_WRITE_WAIT);
        }
        work(&mut pipeline);
        run.watch(1);
        work(&mut pipeline);
        assert!(is_held(), "is_replaced: {is_replaced}");
        run.recover(pipeline);
        let world = &mut *world.lock();
        check_at_rest(world);
        assert_eq!(world.violations, BTreeSet::new());
    }
}

#[test]
fn the_model_catches_a_host_that_does_not_look_for_stray_finalizers() {
    let rule = "only the Things in the view have the finalizer";
    assert!((0..1_000).any(|seed| play(seed, false).contains(rule)));
}
