//! Seeded property tests of the host's core, with no server and no Wasm.

mod failover;
mod model;
mod plugins;
mod projection;
mod reference;
