//! The cache, the queue and the pipeline: all that decides which events a plugin is given.
//!
//! It is plain and synchronous. It uses no async runtime, cluster, Wasm or disk, and reads the time
//! from a `Clock`. So a live host, `--from`, `plugin test` and the model test drive the same code.

pub mod cache;
mod mode;
pub mod pipeline;
pub mod queue;

pub use mode::{Extent, FINITE_TRIES, Performs, RunMode, Source};
