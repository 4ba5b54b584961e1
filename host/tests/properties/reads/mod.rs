//! Random histories of a reconciler that reads, through filters, a namespace selector, relists, calls in
//! flight, failures and replacements. After each, no key's last call has read what has changed since.

mod counts;
mod namespaces;
mod reconciler;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use informlet::base::clock::Clock;
use informlet::engine::cache::Cache;
use informlet::engine::pipeline::{
    FilterStage, Listed, Next, Parts, Pipeline, Settings, Shared, View,
};
use informlet::engine::queue::Watch;
use informlet::model::projection::Projector;
use informlet::model::query::ListOptions;
use informlet::model::{Fields, Resource};
use parking_lot::Mutex;
use reconciler::{Answered, Gatekeeper, Reconciler, Sabotage, WATCHES, World, content};
use serde_json::{Value, json};

use crate::plain::{Nowhere, settings};
use crate::workers::{Shuffled, step_or_settle};

const KEYS: [&str; 4] = ["x/a", "x/b", "y/a", "y/b"];
/// The index of the cache of the Namespaces that the watch of Parts selects.
const NAMESPACES: usize = 2;

fn fields(paths: &[&str]) -> Arc<Fields> {
    Arc::new(Fields::parse(paths).unwrap())
}

struct Run {
    world: Arc<Mutex<World>>,
    random: Rng,
    clock: Clock,
    /// The Things, the Parts and the Namespaces, by key.
    server: [BTreeMap<&'static str, Value>; 3],
    version: u32,
    is_connected: bool,
    caches: [Cache; 3],
    projector: Projector,
    are_parts_lookups: bool,
}

impl Run {
    fn parts(&mut self) -> (Parts, Listed) {
        let shown = fields(&["spec", "metadata.labels"]);
        let [things, mut parts] = WATCHES.map(|kind| Watch {
            cached_fields: Arc::new(Fields::whole()),
            ..Watch::new(kind, Resource::guessed("v1", kind, true), shown.clone())
        });
        // A replacement may turn the watch from one sort into the other.
        self.are_parts_lookups = self.random.bool();
        parts.is_lookup = self.are_parts_lookups;
        parts.has_namespace_selector = true;
        // No reference is a controller's, so only a read wakes a key. They are not among the shown fields.
        (parts.owner, parts.is_tracked) = (Some(0), true);
        let is_stateless = self.random.bool();
        let settings = Settings {
            debounce: Duration::from_millis([0, 0, 20][self.random.usize(..3)]),
            backlog: [Some(1_000), Some(2), None, None][self.random.usize(..4)],
            batch: [1, 3, 256][self.random.usize(..3)],
            reconciles: true,
            tracks_reads: true,
            retries: 2,
            seed: self.random.u64(..),
            ..settings(!is_stateless)
        };
        let shared = Shared::new(
            "reads",
            [things, parts].into(),
            settings,
            self.clock.clone(),
        );
        let mut listed = [0, 1].map(|watch| self.caches[watch].subscribe(&shared.inbox, watch));
        self.caches[NAMESPACES].select_for(&shared.inbox, 1, &mut listed[1]);
        let handler = Reconciler {
            world: self.world.clone(),
            view: View::of(&shared),
        };
        let workers =
            Shuffled::perhaps(Box::new(handler.clone()), &mut self.random, &Arc::default());
        let parts = Parts {
            shared,
            filters: vec![FilterStage {
                name: "gatekeeper".to_owned(),
                applies: vec![true, true],
                fields: fields(&["kept"]),
                plugin: Box::new(Gatekeeper(self.world.clone())),
            }],
            handler: Box::new(handler),
            workers: workers.filter(|_| is_stateless),
            finalizers: None,
            sink: Box::new(Nowhere),
            store: None,
        };
        (parts, listed.into())
    }

    fn any_read(&mut self) -> Value {
        let (key, number) = (KEYS[self.random.usize(..4)], self.random.u8(..3));
        let list = match self.random.u8(..11) {
            0 => return json!({"watch": "Thing", "get": key}),
            1..4 => return json!({"watch": "Part", "get": key}),
            4 => return json!({"watch": "Thing", "list": {"fields": {"spec.value": number}}}),
            5 => json!({"namespace": key[..1]}),
            6 => json!({"owner": number.to_string()}),
            7 => json!({"labelSelector": format!("app in (0, {number})"), "namespace": key[..1]}),
            8 => json!({"labelSelector": format!("app!={number}")}),
            9 => json!({"labelSelector": "app=1", "fields": {"spec.value": number}}),
            _ => json!({}),
        };
        json!({"watch": "Part", "list": list})
    }

    fn set(&mut self, kind: usize, key: &'static str, object: Option<Value>) {
        self.version += 1;
        self.server[kind].remove(key);
        if let Some(mut object) = object {
            object["metadata"]["resourceVersion"] = self.version.to_string().into();
            self.server[kind].insert(key, object);
        }
        if self.is_connected {
            self.send(kind, key);
            self.caches[kind].publish();
        }
    }

    fn send(&mut self, kind: usize, key: &str) {
        let Some(object) = self.server[kind].get(key) else {
            return self.caches[kind].delete(key, None);
        };
        let projected = self.projector.project(object.to_string().as_bytes());
        self.caches[kind].put(projected.unwrap()).unwrap();
    }

    fn list(&mut self) {
        for kind in 0..3 {
            self.caches[kind].begin_list();
            for key in Vec::from_iter(self.server[kind].keys().copied()) {
                self.send(kind, key);
            }
            self.caches[kind].finish_list();
            self.caches[kind].publish();
        }
        self.is_connected = true;
    }

    fn toggle_namespace(&mut self, name: &'static str) {
        let is_selected = self.server[NAMESPACES].contains_key(name);
        let namespace = json!({"metadata": {"name": name}});
        self.set(NAMESPACES, name, (!is_selected).then_some(namespace));
    }

    /// Creates, changes, refilters, deletes or recreates one object.
    fn mutate(&mut self) {
        let kind = usize::from(self.random.u8(..3) > 0);
        let (key, number) = (KEYS[self.random.usize(..4)], self.random.u8(..3));
        let old = self.server[kind].get(key).cloned();
        let mut object = old.filter(|_| self.random.u8(..10) > 0).unwrap_or_else(|| {
            let reads = [self.any_read(), self.any_read()];
            let uid = self.version.to_string();
            let metadata = json!({"namespace": key[..1], "name": key[2..], "uid": uid});
            json!({"metadata": metadata, "spec": {"reads": reads, "value": number}, "kept": true})
        });
        match self.random.u8(..10) {
            0..3 => object["spec"]["value"] = number.into(),
            3 | 4 => object["metadata"]["labels"] = json!({"app": number.to_string()}),
            5 | 6 => object["metadata"]["ownerReferences"] = json!([{"uid": number.to_string()}]),
            7 => object["spec"]["reads"][0] = self.any_read(),
            8 => object["kept"] = (object["kept"] == false).into(),
            _ => return self.set(kind, key, None),
        }
        self.set(kind, key, Some(object));
    }

    /// Runs until nothing is due. A dead letter's next try is never further off than ten minutes.
    fn settle(&mut self, pipeline: &mut Pipeline) -> Result<(), String> {
        let until = self.clock.now() + Duration::from_secs(600);
        for _ in 0..10_000 {
            match step_or_settle(pipeline) {
                Next::Now => {}
                Next::At(at) if at < until => self.clock.wait_until(at),
                Next::At(_) | Next::Idle => return Ok(()),
            }
        }
        Err("the pipeline never comes to rest".to_owned())
    }

    fn view(&self, kind: usize) -> impl Iterator<Item = (&str, &Value)> {
        let is_selected =
            move |key: &str| kind == 0 || self.server[NAMESPACES].contains_key(&key[..1]);
        let objects = self.server[kind].iter().map(|(key, object)| (*key, object));
        objects.filter(move |(key, object)| object["kept"] == true && is_selected(key))
    }

    /// Whether the server's objects, searched the plain way, give the same answer.
    fn still_holds(&self, (read, answer): &Answered) -> bool {
        let matches = |(key, object): &(&str, &Value)| match read.get("list") {
            Some(list) => {
                let options = ListOptions::parse(Some(&list.to_string())).unwrap();
                options.query.matches(key, object)
            }
            None => read["get"] == *key,
        };
        let found = self
            .view(usize::from(read["watch"] == "Part"))
            .filter(matches);
        Vec::from_iter(found.map(|(_, object)| content(object))) == *answer
    }

    fn check_answers(&self) -> Result<(), String> {
        let world = self.world.lock();
        for (key, _) in self.view(0) {
            if let Some((read, answer)) = world.answers[key].iter().find(|it| !self.still_holds(it))
            {
                let stale = json!({"key": key, "read": read, "answer": answer});
                return Err(format!(
                    "a key's last call has read what has changed since: {stale}"
                ));
            }
        }
        if !self.still_holds(world.of_flush.as_ref().unwrap()) {
            return Err("the last flush has read what has changed since".to_owned());
        }
        Ok(())
    }

    fn unsubscribe(&mut self, pipeline: &Pipeline) {
        for (cache, watch) in self.caches.iter_mut().zip([0, 1, 1]) {
            cache.unsubscribe(&pipeline.shared().inbox, watch);
        }
    }
}

fn play(seed: u64, sabotage: Sabotage) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let world = World {
        faults: [0, 0, 8, 20][random.usize(..4)],
        tells_reads_apart: random.u8(..4) > 0,
        random: random.fork(),
        sabotage,
        answers: BTreeMap::new(),
        of_flush: None,
        events: 0,
        events_of_parts: 0,
    };
    let mut run = Run {
        world: Arc::new(Mutex::new(world)),
        random: random.fork(),
        clock: Clock::fake(),
        server: Default::default(),
        version: 0,
        is_connected: false,
        caches: Default::default(),
        projector: Projector::new("v1", "Any", Arc::new(Fields::whole())),
        are_parts_lookups: false,
    };
    run.toggle_namespace("x");
    (0..random.usize(..10)).for_each(|_| run.mutate());
    run.list();
    let (parts, listed) = run.parts();
    let mut pipeline = Pipeline::new(parts, listed, None);

    for _ in 0..random.usize(..40) {
        match random.u8(..32) {
            0..15 => run.mutate(),
            15..25 => (0..random.usize(1..8)).for_each(|_| _ = pipeline.step()),
            25 | 26 => run
                .clock
                .wait_until(run.clock.now() + Duration::from_millis(50)),
            27 => run.toggle_namespace(["x", "y"][random.usize(..2)]),
            28 => run.is_connected = false,
            29 | 30 => run.list(),
            _ => {
                run.unsubscribe(&pipeline);
                let (parts, listed) = run.parts();
                pipeline = pipeline.replace(parts, listed);
                run.world.lock().events_of_parts = 0;
            }
        }
    }
    run.world.lock().faults = 0;
    run.list();
    run.settle(&mut pipeline)?;
    run.check_answers()?;
    if run.are_parts_lookups && run.world.lock().events_of_parts > 0 {
        return Err("a lookup watch gives events".to_owned());
    }

    let events = run.world.lock().events;
    for (key, mut part) in run.server[1].clone() {
        part["hidden"] = true.into();
        run.set(1, key, Some(part));
    }
    run.settle(&mut pipeline)?;
    if run.world.lock().events > events {
        return Err("a change outside the watch's fields wakes a key".to_owned());
    }

    for key in KEYS {
        (0..2).for_each(|kind| run.set(kind, key, None));
    }
    run.settle(&mut pipeline)?;
    match pipeline.shared().tracked_reads() {
        0 => Ok(()),
        _ => Err("a key that is gone still has reads".to_owned()),
    }
}

fn failures(histories: u64, sabotage: Sabotage) -> Vec<(u64, String)> {
    let failed = (0..histories).filter_map(|seed| Some((seed, play(seed, sabotage).err()?)));
    failed.take(5).collect()
}

#[test]
fn no_keys_last_call_has_read_what_has_changed_since() {
    assert_eq!(failures(crate::histories() / 10, Sabotage::None), []);
}

#[test]
fn the_model_catches_a_read_that_is_not_noted_or_is_noted_for_another_key() {
    for sabotage in [Sabotage::IgnoreAbsent, Sabotage::BlameFirstKey] {
        let caught = failures(2_000, sabotage);
        let is_stale = |(_, rule): &(u64, String)| rule.starts_with("a key's last call");
        assert!(caught.iter().any(is_stale), "{caught:?}");
    }
}
