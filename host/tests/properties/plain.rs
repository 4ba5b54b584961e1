//! A pipeline with nothing but a handler.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::RunMode;
use informlet::engine::pipeline::{
    CallError, Commit, GrantName, Handler, Listed, Next, Outcome, Parts, Pipeline, Reply, Routes,
    Settings, Shared, Sink, Staged, Trap,
};
use informlet::engine::queue::{Event, Watch};
use informlet::model::projection::Projector;
use informlet::model::secret::Redaction;
use informlet::model::{Fields, Object, Resource};
use informlet::state::{FolderStorage, Owner, Source, StateStore};
use serde_json::Value;

pub struct Nowhere;

impl Sink for Nowhere {
    fn begin_instance(&mut self) {}

    fn commit(&mut self, _: &mut Commit) -> Result<(), String> {
        Ok(())
    }
}

struct EachEvent<F>(F);

impl<F: FnMut(&Event) -> Result<Outcome, Trap> + Send> Handler for EachEvent<F> {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(&mut self, events: &[Event], _: bool, _: Vec<GrantName>) -> Result<Reply, CallError> {
        let outcomes: Result<_, _> = events.iter().map(&mut self.0).collect();
        Ok(Reply {
            events: outcomes.map_err(CallError::Trap)?,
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

/// The parts of a pipeline with no filter or store, and a list of so many objects, named `0000` and up.
pub fn parts(
    handle: impl FnMut(&Event) -> Result<Outcome, Trap> + Send + 'static,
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
    let watch = Watch::new("Thing", Resource::guessed("v1", "Thing", false), fields);
    let shared = Shared::new("plain", [watch].into(), settings(replays), clock.clone());
    (parts_of(shared, handle), vec![listed.collect()])
}

pub fn object(json: &Value) -> Arc<Object> {
    let mut projector = Projector::new("v1", "Thing", Arc::new(Fields::whole()));
    let projected = projector.project(json.to_string().as_bytes()).unwrap();
    Arc::new(Object::new(projected.key.as_str().into(), projected).unwrap())
}

pub fn settings(replays: bool) -> Settings {
    Settings {
        mode: RunMode::LIVE,
        resync: None,
        debounce: Duration::ZERO,
        backlog: None,
        routes: Routes::default(),
        batch: 256,
        batch_bytes: usize::MAX,
        replays,
        reconciles: false,
        tracks_reads: false,
        retries: 15,
        held_bytes: usize::MAX,
        seed: 1,
    }
}

pub fn parts_of(
    shared: Arc<Shared>,
    handle: impl FnMut(&Event) -> Result<Outcome, Trap> + Send + 'static,
) -> Parts {
    Parts {
        shared,
        filters: Vec::new(),
        handler: Box::new(EachEvent(handle)),
        workers: None,
        finalizers: None,
        sink: Box::new(Nowhere),
        store: None,
    }
}

pub fn new_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(fastrand::u64(..).to_string())
}

/// Starts a pipeline whose state is in `folder`.
pub fn start_with_state(
    mut parts: Parts,
    listed: Listed,
    folder: &Path,
    clock: &Clock,
) -> Pipeline {
    let owner = Owner {
        pipeline: "plain".to_owned(),
        watches: parts.shared.watches.clone(),
        redaction: Redaction::default(),
        find_source: Box::new(|| Ok(Source::Files)),
        only_reads: false,
    };
    let storage = Box::new(FolderStorage::new(folder, "plain"));
    let mut store = StateStore::new(owner, storage, clock.clone());
    store.open().unwrap();
    let saved = store.take_saved();
    parts.store = Some(Box::new(store));
    Pipeline::new(parts, listed, saved)
}

/// Steps until nothing is due.
pub fn settle(pipeline: &mut Pipeline) -> Next {
    let mut steps = std::iter::repeat_with(|| pipeline.step());
    steps.find(|next| *next != Next::Now).unwrap()
}
