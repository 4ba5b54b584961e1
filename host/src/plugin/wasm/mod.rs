//! Compiling plugins and calling them. Nothing outside this module names a wasmtime type.

mod compiled;
mod component;
mod crash;
mod filter;
mod handler;
mod imports;
mod instance;
mod launch;
mod loader;
mod log;
mod probe;
mod store;
mod ticker;

pub use component::{Outline, World};
pub use filter::WasmFilter;
pub use handler::WasmHandler;
pub use instance::Budget;
pub use launch::Launch;
pub use loader::{Loader, Plugin};
pub use probe::Probe;
