//! How many calls one change costs, and how many reads are kept.

use std::sync::Arc;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::effect::{Call, view};
use informlet::engine::cache::Cache;
use informlet::engine::pipeline::{
    CallError, GrantName, Handler, Next, Outcome, Parts, Pipeline, Reply, Settings, Shared, Trap,
    View,
};
use informlet::engine::queue::{Event, Watch};
use informlet::model::projection::Projector;
use informlet::model::{Fields, Resource};
use parking_lot::Mutex;
use serde_json::json;

use super::reconciler::WATCHES;
use crate::plain::{Nowhere, settings};

const OBJECTS: usize = 100;
const BATCH: usize = 10;

/// What the plugin reads for an event, or with none in its flush.
type Script = fn(&View, &mut Call, Option<&Event>);

/// A plugin that says where its flush begins, and not which event it reads for.
struct Scripted {
    view: View,
    script: Script,
    /// The number of events in each call.
    calls: Arc<Mutex<Vec<usize>>>,
}

impl Handler for Scripted {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(
        &mut self,
        events: &[Event],
        synced: bool,
        _: Vec<GrantName>,
    ) -> Result<Reply, CallError> {
        self.calls.lock().push(events.len());
        let mut call = Call::new(events, Vec::new(), usize::MAX);
        for event in events.iter().map(Some).chain(synced.then_some(None)) {
            if event.is_none() {
                view::read_for(&self.view, &mut call, None).unwrap();
            }
            (self.script)(&self.view, &mut call, event);
        }
        Ok(Reply {
            events: vec![Outcome::Done; events.len()],
            flush: Outcome::Done,
            staged: call.staged,
            answers: Vec::new(),
        })
    }

    fn has_new_credentials(&self, _: &GrantName) -> bool {
        false
    }

    fn stop(&mut self) {}
}

/// A reconciler of Things, named `0` and up, that looks up Parts.
struct Rig {
    pipeline: Pipeline,
    caches: [Cache; 2],
    calls: Arc<Mutex<Vec<usize>>>,
}

fn put(cache: &mut Cache, name: usize, value: u32) {
    let json = json!({"metadata": {"name": name.to_string()}, "value": value});
    let mut projector = Projector::new("v1", "Any", Arc::new(Fields::whole()));
    cache
        .put(projector.project(json.to_string().as_bytes()).unwrap())
        .unwrap();
    cache.publish();
}

impl Rig {
    fn new(script: Script) -> Self {
        Self::with_batches_of(BATCH, script)
    }

    fn with_batches_of(batch: usize, script: Script) -> Self {
        let watches = WATCHES.map(|kind| Watch {
            is_lookup: kind == "Part",
            ..Watch::new(
                kind,
                Resource::guessed("v1", kind, false),
                Arc::new(Fields::whole()),
            )
        });
        let settings = Settings {
            batch,
            reconciles: true,
            tracks_reads: true,
            ..settings(false)
        };
        let shared = Shared::new("counts", watches.into(), settings, Clock::fake());
        let mut caches: [Cache; 2] = Default::default();
        (0..OBJECTS).for_each(|name| put(&mut caches[0], name, 0));
        let listed = [0, 1].map(|watch| caches[watch].subscribe(&shared.inbox, watch));
        let calls = Arc::<Mutex<Vec<usize>>>::default();
        let parts = Parts {
            handler: Box::new(Scripted {
                view: View::of(&shared),
                script,
                calls: calls.clone(),
            }),
            shared,
            filters: Vec::new(),
            workers: None,
            finalizers: None,
            sink: Box::new(Nowhere),
            store: None,
        };
        let pipeline = Pipeline::new(parts, listed.into(), None);
        let mut rig = Self {
            pipeline,
            caches,
            calls,
        };
        rig.settle();
        rig
    }

    fn settle(&mut self) -> Vec<usize> {
        while self.pipeline.step() == Next::Now {}
        std::mem::take(&mut self.calls.lock())
    }

    /// Sets a Thing or a Part, and returns the sizes of the calls that follow.
    fn change(&mut self, watch: usize, name: usize, value: u32) -> Vec<usize> {
        put(&mut self.caches[watch], name, value);
        self.settle()
    }
}

#[test]
fn a_batch_shares_its_reads_and_a_change_wakes_that_batch_once() {
    let mut rig = Rig::new(|view, call, event| {
        if let Some(event) = event {
            view::get(view, call, "Part", &event.key.name).unwrap();
        }
    });
    assert_eq!(rig.pipeline.shared().tracked_reads(), OBJECTS);
    assert_eq!(rig.change(1, 7, 1), [BATCH]);
    assert_eq!(rig.change(1, OBJECTS, 1), [0; 0]);
    assert_eq!(rig.pipeline.shared().tracked_reads(), OBJECTS);
}

#[test]
fn a_key_that_reads_its_own_object_gets_one_call_for_a_change_of_it() {
    let mut rig = Rig::new(|view, call, event| {
        if let Some(event) = event {
            view::read_for(view, call, Some(&format!("{:032x}", event.id))).unwrap();
            view::get(view, call, "Thing", &event.key.name).unwrap();
            let own = json!({"fields": {"metadata.name": *event.key.name}});
            view::list(view, call, "Thing", Some(&own.to_string())).unwrap();
        }
    });
    assert_eq!(rig.change(0, 7, 1), [1]);
}

#[test]
fn a_change_to_what_the_flush_reads_costs_one_flush_and_no_event() {
    let mut rig = Rig::new(|view, call, event| {
        if event.is_none() {
            view::list(view, call, "Part", None).unwrap();
        }
    });
    assert_eq!(rig.change(0, 7, 1), [1]);
    assert_eq!(rig.change(1, 7, 1), [0]);
}

#[test]
fn a_change_and_the_keys_that_it_wakes_share_one_call() {
    let mut rig = Rig::new(|view, call, event| {
        if let Some(event) = event.filter(|it| ["8", "9"].contains(&&*it.key.name)) {
            view::read_for(view, call, Some(&format!("{:032x}", event.id))).unwrap();
            view::get(view, call, "Thing", "7").unwrap();
        }
    });
    assert_eq!(rig.change(0, 7, 1), [3]);
}

#[test]
fn with_a_call_for_each_key_a_change_overtakes_the_keys_that_an_earlier_one_has_woken() {
    let mut rig = Rig::with_batches_of(1, |view, call, event| {
        if event.is_some_and(|it| *it.key.name != OBJECTS.to_string()) {
            view::get(view, call, "Part", "0").unwrap();
        }
    });
    put(&mut rig.caches[1], 0, 1);
    put(&mut rig.caches[0], OBJECTS, 1);
    while rig.calls.lock().is_empty() {
        rig.pipeline.step();
    }
    assert_eq!(
        rig.pipeline.shared().tracked_reads(),
        0,
        "a woken key went first"
    );
    assert_eq!(rig.settle(), [1; OBJECTS + 1]);
}

#[test]
fn a_flush_that_keeps_changing_what_it_reads_is_slowed_until_a_change_from_outside() {
    let mut rig = Rig::new(|view, call, event| {
        if event.is_none() {
            view::get(view, call, "Part", "0").unwrap();
            view.begin_write(&[], &view.watches()[1].resource, "0");
        }
    });
    let clock = View::of(rig.pipeline.shared()).clock().clone();
    let mut waits = Vec::new();
    for value in 0..110 {
        let since = clock.now();
        if rig.change(1, 0, value).is_empty() {
            let Next::At(due) = rig.pipeline.step() else {
                panic!("the flush is never due");
            };
            clock.wait_until(due);
            assert_eq!(rig.settle(), [0]);
        }
        waits.push(clock.now() - since);
    }
    assert_eq!(waits[..99], [Duration::ZERO; 99]);
    assert_eq!(waits[102..], [Duration::from_secs(10); 8]);

    assert_eq!(rig.change(1, 0, 110), [0; 0]);
    let slowed = rig.pipeline.shared().slowed_keys();
    let slowed = Vec::from_iter(slowed.iter().map(|it| [&it.watch, &it.key, &it.reason]));
    assert_eq!(slowed, [["Part", "0", "loop"]]);
    assert_eq!(rig.change(1, 1, 0), [0]);
}

#[test]
fn a_key_that_reads_without_end_is_woken_by_the_whole_watch_and_keeps_no_more() {
    let mut rig = Rig::new(|view, call, event| {
        if event.is_some_and(|event| event.object.json().contains(r#""value":1"#)) {
            for name in 0..5_000 {
                view::get(view, call, "Part", &name.to_string()).unwrap();
            }
        }
    });
    rig.change(0, 7, 1);
    assert!(rig.pipeline.shared().tracked_reads() < 1_100);
    assert_eq!(rig.change(1, 4_999, 1), [1]);
}
