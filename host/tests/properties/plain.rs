//! A pipeline with nothing but a handler.

use std::sync::Arc;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::RunMode;
use informlet::engine::pipeline::{Commit, Handler, Listed, Parts, Settings, Shared, Sink};
use informlet::engine::queue::Watch;
use informlet::model::projection::Projector;
use informlet::model::{Fields, Object, Resource};

struct Nowhere;

impl Sink for Nowhere {
    fn begin_instance(&mut self) {}

    fn commit(&mut self, _: &mut Commit) -> Result<(), String> {
        Ok(())
    }
}

/// The parts of a pipeline with no filter or store, and a list of so many objects, named `0000` and up.
pub fn parts(
    handler: impl Handler + 'static,
    objects: usize,
    replays: bool,
    clock: &Clock,
) -> (Parts, Listed) {
    let fields = Arc::new(Fields::whole());
    let mut projector = Projector::new("v1", "Thing", fields.clone());
    let listed = (0..objects).map(|number| {
        let json = format!(r#"{{"metadata":{{"name":"{number:04}"}}}}"#);
        let projected = projector.project(json.as_bytes()).unwrap();
        Arc::new(Object::new(projected.key.as_str().into(), projected).unwrap())
    });
    let settings = Settings {
        mode: RunMode::LIVE,
        resync: None,
        debounce: Duration::ZERO,
        backlog: None,
        batch: 256,
        batch_bytes: usize::MAX,
        replays,
        reconciles: false,
        retries: 15,
        held_bytes: usize::MAX,
        seed: 1,
    };
    let watch = Watch::new("Thing", Resource::guessed("v1", "Thing", false), fields);
    let parts = Parts {
        shared: Shared::new("plain", [watch].into(), settings, clock.clone()),
        filters: Vec::new(),
        handler: Box::new(handler),
        workers: None,
        finalizers: None,
        sink: Box::new(Nowhere),
        store: None,
    };
    (parts, vec![listed.collect()])
}
