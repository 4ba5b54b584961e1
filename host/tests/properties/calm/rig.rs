//! A reconciler of Things in a cluster in memory, on a fake clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use informlet::base::clock::Clock;
use informlet::engine::cache::Cache;
use informlet::engine::pipeline::{Content, Next, Outcome, Pipeline, Settings, Shared, View};
use informlet::engine::queue::{Event, Watch};
use informlet::model::mock_cluster::{Id, MockCluster, Stamps};
use informlet::model::projection::Projector;
use informlet::model::{Fields, Object, Resource};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::plain;

/// How long a write takes.
const WRITE_TIME: Duration = Duration::from_millis(10);

pub struct World {
    cluster: MockCluster,
    cache: Cache,
    view: View,
    /// When each call was, and for which key.
    pub calls: Vec<(Instant, String)>,
}

fn id(name: &str) -> Id {
    ("Thing".to_owned(), name.to_owned())
}

fn thing(name: &str) -> Value {
    json!({"kind": "Thing", "metadata": {"name": name}, "spec": {}})
}

fn projector() -> Projector {
    Projector::new("v1", "Thing", Arc::new(Fields::whole()))
}

impl World {
    pub fn now(&self) -> Instant {
        self.view.clock().now()
    }

    pub fn get(&self, name: &str) -> &Value {
        self.cluster.get(&id(name)).unwrap()
    }

    /// A merge patch by someone else.
    pub fn edit(&mut self, name: &str, patch: Value) {
        self.cluster.patch(&id(name), &patch);
    }

    /// Someone deletes the Thing and creates another of its name. The watch shows only the new one.
    pub fn make_again(&mut self, name: &str) {
        self.cluster.delete(&id(name));
        self.cluster.changes.clear();
        self.cluster.put(thing(name));
    }

    /// A merge patch by the call for `event`.
    pub fn write(&mut self, event: &Event, name: &str, patch: Value) {
        let view = self.view.clone();
        let events = std::slice::from_ref(event);
        let writing = view.begin_write(events, &view.watches()[0].resource, name);
        view.clock().wait_until(self.now() + WRITE_TIME);
        self.cluster.patch(&id(name), &patch);
        let (mut projector, answer) = (projector(), self.get(name).to_string());
        let projected = projector.project(answer.as_bytes()).unwrap();
        let result = Object::new(name.into(), projected).unwrap();
        writing.end(0, &Content::MergePatch(&patch), Some(Arc::new(result)));
    }

    /// The watch brings up to `most` changes. Returns whether there were any.
    pub fn watch(&mut self, most: usize) -> bool {
        let count = most.min(self.cluster.changes.len());
        for change in self.cluster.changes.drain(..count) {
            let (mut projector, json) = (projector(), change.object.to_string());
            let projected = projector.project(json.as_bytes()).unwrap();
            self.cache.put(projected).unwrap();
            self.cache.publish();
        }
        count > 0
    }
}

pub struct Rig {
    pub world: Arc<Mutex<World>>,
    pub pipeline: Pipeline,
    clock: Clock,
}

impl Rig {
    /// The Things are named `0` and up.
    pub fn new(
        things: usize,
        mut reconcile: impl FnMut(&mut World, &Event) -> Outcome + Send + 'static,
    ) -> Self {
        let clock = Clock::fake();
        let resource = Resource::guessed("v1", "Thing", false);
        let mut watch = Watch::new("Thing", resource, Arc::new(Fields::whole()));
        watch.is_tracked = true;
        let settings = Settings {
            batch: 1,
            reconciles: true,
            tracks_reads: true,
            ..plain::settings(false)
        };
        let shared = Shared::new("calm", [watch].into(), settings, clock.clone());
        let mut world = World {
            cluster: MockCluster::default(),
            cache: Cache::default(),
            view: View::of(&shared),
            calls: Vec::new(),
        };
        world.cluster.stamps = Stamps::All;
        for name in 0..things {
            world.cluster.put(thing(&name.to_string()));
        }
        world.watch(usize::MAX);
        let listed = vec![world.cache.subscribe(&shared.inbox, 0)];
        let world = Arc::new(Mutex::new(world));
        let its_world = world.clone();
        let parts = plain::parts_of(shared, move |event: &Event| {
            let world = &mut *its_world.lock();
            world.calls.push((world.now(), event.key.name.to_string()));
            Ok(reconcile(world, event))
        });
        Self {
            world,
            pipeline: Pipeline::new(parts, listed, None),
            clock,
        }
    }

    /// Lets `span` pass, with a watch that does not lag.
    pub fn run_for(&mut self, span: Duration) {
        let end = self.clock.now() + span;
        while self.clock.now() < end {
            match self.pipeline.step() {
                _ if self.world.lock().watch(usize::MAX) => {}
                Next::Now => {}
                Next::At(at) => self.clock.wait_until(at.min(end)),
                Next::Idle => self.clock.wait_until(end),
            }
        }
    }

    /// The number of calls while `span` passes.
    pub fn calls_in(&mut self, span: Duration) -> usize {
        let before = self.world.lock().calls.len();
        self.run_for(span);
        self.world.lock().calls.len() - before
    }

    /// Each slowed key with its reason, as in `0 loop`.
    pub fn slowed(&self) -> Vec<String> {
        let slowed = self.pipeline.shared().slowed_keys().into_iter();
        slowed
            .map(|it| format!("{} {}", it.key, it.reason))
            .collect()
    }
}
