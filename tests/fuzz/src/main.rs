//! libFuzzer targets for the two readers; `scripts/fuzz` runs them.
//!
//! The host's modules are included by path, so that they are instrumented and wasmtime is not built.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    reason = "the fuzzer uses a part of each module"
)]

#[path = "../../../host/src/cache/mod.rs"]
mod cache;
#[path = "../../../host/src/limits.rs"]
mod limits;
#[path = "../../../host/src/projection/mod.rs"]
mod projection;
#[path = "../../../host/tests/properties/reference.rs"]
mod reference;
#[path = "../../../host/src/text.rs"]
mod text;
#[path = "../../../host/src/yaml.rs"]
mod yaml;
#[path = "../../../host/src/source"]
mod source {
    pub mod builtin;
    pub mod input;
    mod recording;
    mod resource;
    pub mod wire;
    use resource::{KindRef, Lookup, Resource};
}

use std::sync::{Arc, LazyLock};

use projection::{Fields, Projector};
use serde_json::Value;
use source::wire::{Events, Framer, Page, WatchEvent};

const PATHS: [&str; 4] = [
    "spec.containers.image",
    "status",
    "metadata.labels.app",
    "a.b",
];

static IS_INPUT: LazyLock<bool> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").is_ok_and(|target| target == "input"));
static SOME: LazyLock<Arc<Fields>> = LazyLock::new(|| Arc::new(Fields::parse(PATHS).unwrap()));
static WHOLE: LazyLock<Arc<Fields>> = LazyLock::new(|| Arc::new(Fields::whole()));

/// Nothing panics, and whatever serde_json reads projects as its tree does.
fn projection(bytes: &[u8]) {
    let mut whole = Projector::new("v1", "Thing", WHOLE.clone());
    if let Ok(Ok(object)) = whole
        .project(bytes)
        .map(|projected| cache::Object::new("key".into(), projected))
    {
        serde_json::from_str::<serde::de::IgnoredAny>(&object.shown(&SOME)).unwrap();
    }

    let mut projector = Projector::new("v1", "Thing", SOME.clone());
    let chunks = || bytes.chunks(1 + bytes.len() % 97);
    let (mut framer, mut page) = (Framer::default(), Page::new(&mut projector, |_| {}));
    let _ = chunks().try_for_each(|chunk| framer.feed(chunk, &mut page));
    let (mut framer, mut events) = (
        Framer::default(),
        Events {
            projector: &mut projector,
            on_event: |_: WatchEvent<'_>| {},
        },
    );
    let _ = chunks().try_for_each(|chunk| framer.feed(chunk, &mut events));

    // Written out again, since the two differ by design on a key that is given twice.
    let Ok(object) = serde_json::from_slice::<Value>(bytes) else {
        return;
    };
    if object["metadata"]["name"]
        .as_str()
        .is_some_and(|name| !name.is_empty())
    {
        let paths = PATHS.map(|path| path.split('.').map(str::to_owned).collect());
        let projected = projector.project(object.to_string().as_bytes()).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&projected.json).unwrap(),
            reference::project(&object, Some(&paths))
        );
    }
}

/// Nothing panics, an error has a line, and every object that is accepted can be cached.
fn input(bytes: &[u8]) {
    let mut input = source::input::Input::default();
    if let Err(error) = input.add(bytes.to_vec()) {
        return assert!(error.at.line > 0, "{error:?}");
    }
    for object in input
        .initial
        .iter()
        .chain(input.events.iter().map(|event| &event.object))
    {
        let mut projector = Projector::new("v1", "Thing", WHOLE.clone()).redacting(true);
        assert!(
            !projector
                .project(object.to_string().as_bytes())
                .unwrap()
                .key
                .is_empty()
        );
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| if *IS_INPUT {
    input(bytes)
} else {
    projection(bytes)
});
