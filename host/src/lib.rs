//! informlet runs Kubernetes informers and a workqueue, and hands each add, update and delete to
//! sandboxed WebAssembly plugins.
//!
//! Each module is a layer, and imports only from the layers before it. `docs/architecture.md`
//! gives their order, and `tests/layers.rs` enforces it.
//!
//! The product is the binary. This library is public for the project's own tests, and its API is
//! not stable.

pub mod admin;
pub mod base;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod effect;
pub mod engine;
pub mod grant;
pub mod model;
pub mod offline;
pub mod plan;
pub mod plugin;
pub mod supervisor;
