//! libFuzzer targets for the four readers; `scripts/fuzz` runs them.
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
    pub mod backoff;
    pub mod clock;
    pub mod limits;
    pub mod memory;
    pub mod meter;
    pub mod text;
    pub mod throttle;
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
        pub use change::{Cause, Change, ChangeKind, Seen};
    }
    mod mode;
    pub mod pipeline {
        mod ports;
        pub use crate::stand_ins::ToSave;
        pub use ports::*;
    }
    pub mod queue;
    pub use mode::RunMode;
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
#[path = "../../../host/src/state"]
mod state {
    mod contents;
    mod header;
    pub mod log;
    mod records;
    mod source;
    mod store;
    pub use crate::stand_ins::{Cost, Storage};
    pub use contents::read;
    pub use log::Unreadable;
    pub use source::{ClusterMarks, Source};
    pub use store::{Owner, StateStore};
}

mod stand_ins;
mod targets {
    pub mod input;
    pub mod projection;
    pub mod protobuf;
    pub mod state;
}
mod wrapping;

use std::env;
use std::path::Path;
use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match env::var("FUZZ_TARGET").as_deref() {
    Ok("input") => targets::input::check,
    Ok("protobuf") => targets::protobuf::check,
    Ok("state") => targets::state::check,
    _ => targets::projection::check,
});

libfuzzer_sys::fuzz_target!(
    init: if let Some(corpus) = env::var_os("FUZZ_STATES_IN") {
        wrapping::add_seeds(Path::new(&corpus));
    },
    |bytes: &[u8]| TARGET(bytes)
);
