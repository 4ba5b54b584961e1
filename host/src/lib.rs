//! informlet runs Kubernetes informers and a workqueue, and hands each add, update and delete to
//! sandboxed WebAssembly plugins.
//!
//! Each module is a layer, and imports only from the layers before it. `docs/architecture.md`
//! gives their order, and `tests/layers` enforces it.
//!
//! The product is the binary. This library is public for the project's own tests, and its API is
//! not stable.

mod admin;
pub mod base;
pub mod cli;
pub mod cluster;
mod config;
pub mod effect;
pub mod engine;
mod grant;
pub mod model;
mod offline;
mod plan;
mod plugin;
pub mod state;
pub mod supervisor;
mod tenants;
