//! The reader of the API server's JSON.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::cluster::wire::WatchEvent;
use crate::cluster::wire::json::{Events, Framer, Grammar, Page};
use crate::model::projection::Projector;
use crate::model::{Fields, Object};
use crate::reference;

const PATHS: [&str; 4] = [
    "spec.containers.image",
    "status",
    "metadata.labels.app",
    "a.b",
];

static SOME_FIELDS: LazyLock<Arc<Fields>> =
    LazyLock::new(|| Arc::new(Fields::parse(PATHS).unwrap()));
pub static WHOLE_OBJECT: LazyLock<Arc<Fields>> = LazyLock::new(|| Arc::new(Fields::whole()));

/// Nothing panics, and whatever serde_json reads projects as its tree does.
pub fn check(bytes: &[u8]) {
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
