//! informlet runs Kubernetes informers and a workqueue, and hands each add, update and delete to
//! sandboxed WebAssembly plugins. `docs/architecture.md` is the map.
//!
//! The product is the binary. This library is public for the project's own tests, and its API is
//! not stable.

pub mod admin;
pub mod cache;
pub mod cli;
pub mod clock;
pub mod config;
pub mod effect;
pub mod limits;
mod memory;
pub mod pipeline;
pub mod plan;
pub mod projection;
pub mod queue;
pub mod run;
pub mod source;
mod text;
pub mod wasm;
pub mod yaml;
