//! libFuzzer targets for the two readers; `scripts/fuzz` runs them.
//!
//! The host's modules are included by path, so that they are instrumented and wasmtime is not built.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    reason = "the fuzzer uses a part of each module"
)]

#[path = "../../../host/src/base"]
mod base {
    pub mod limits;
    pub mod text;
    pub mod yaml;
}
#[path = "../../../host/src/cluster"]
mod cluster {
    pub mod wire;
}
#[path = "../../../host/src/engine"]
mod engine {
    pub mod cache {
        mod change;
        pub use change::{Cause, Change, ChangeKind};
    }
}
#[path = "../../../host/src/model/mod.rs"]
mod model;
#[path = "../../../host/src/offline"]
mod offline {
    pub mod input;
    pub mod recording;
}
#[path = "../../../host/tests/properties/reference.rs"]
mod reference;

use std::sync::{Arc, LazyLock};

use cluster::wire::{Events, Framer, Grammar, Page, WatchEvent};
use model::projection::Projector;
use model::{Fields, Object};
use offline::input::Input;
use serde_json::Value;

const PATHS: [&str; 4] = [
    "spec.containers.image",
    "status",
    "metadata.labels.app",
    "a.b",
];

static IS_INPUT: LazyLock<bool> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").is_ok_and(|target| target == "input"));
static SOME_FIELDS: LazyLock<Arc<Fields>> =
    LazyLock::new(|| Arc::new(Fields::parse(PATHS).unwrap()));
static WHOLE_OBJECT: LazyLock<Arc<Fields>> = LazyLock::new(|| Arc::new(Fields::whole()));

/// Nothing panics, and whatever serde_json reads projects as its tree does.
fn projection(bytes: &[u8]) {
    check_narrowing(bytes);

    let mut projector = Projector::new("v1", "Thing", SOME_FIELDS.clone());
    feed_in_chunks(bytes, &mut Page::new(&mut projector, |_| {}));
    let mut events = Events {
        projector: &mut projector,
        on_event: |_: WatchEvent<'_>| {},
    };
    feed_in_chunks(bytes, &mut events);

    check_against_reference(bytes, &mut projector);
}

/// Any object that a cache accepts is still valid JSON when it is cut to fewer fields.
fn check_narrowing(bytes: &[u8]) {
    let mut projector = Projector::new("v1", "Thing", WHOLE_OBJECT.clone());
    if let Ok(projected) = projector.project(bytes)
        && let Ok(object) = Object::new("key".into(), projected)
    {
        serde_json::from_str::<serde::de::IgnoredAny>(&object.shown(&SOME_FIELDS)).unwrap();
    }
}

/// The size of the chunks depends on the input's length, so that the fuzzer varies it too.
fn feed_in_chunks(bytes: &[u8], grammar: &mut impl Grammar) {
    let mut framer = Framer::default();
    for chunk in bytes.chunks(1 + bytes.len() % 97) {
        if framer.feed(chunk, grammar).is_err() {
            return;
        }
    }
}

fn check_against_reference(bytes: &[u8], projector: &mut Projector) {
    let Ok(object) = serde_json::from_slice::<Value>(bytes) else {
        return;
    };
    if object["metadata"]["name"]
        .as_str()
        .is_some_and(|name| !name.is_empty())
    {
        let paths = PATHS.map(|path| path.split('.').map(str::to_owned).collect());
        // The tree is written out again, since the projector and serde_json differ by design on
        // a key that `bytes` gives twice.
        let projected = projector.project(object.to_string().as_bytes()).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&projected.json).unwrap(),
            reference::project(&object, Some(&paths))
        );
    }
}

/// Nothing panics, an error has a line, and every object that is accepted can be cached.
fn input(bytes: &[u8]) {
    let mut input = Input::default();
    if let Err(error) = input.add(bytes.to_vec()) {
        assert!(error.at.line > 0, "{error:?}");
        return;
    }
    let in_events = input.events.iter().map(|event| &event.object);
    for object in input.initial.iter().chain(in_events) {
        let mut projector = Projector::new("v1", "Thing", WHOLE_OBJECT.clone()).redacting(true);
        let projected = projector.project(object.to_string().as_bytes()).unwrap();
        assert!(!projected.key.is_empty());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| if *IS_INPUT {
    input(bytes)
} else {
    projection(bytes)
});
