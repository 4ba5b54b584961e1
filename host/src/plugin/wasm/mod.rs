//! Compiling plugins and calling them. Nothing outside this module names a wasmtime type.

mod budget;
mod compiled;
mod compiler;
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
mod tenant_loader;
mod ticker;

pub use budget::Budget;
pub use compiler::{compile_stdin, too_much_code};
pub use component::{Outline, World};
pub use filter::WasmFilter;
pub use handler::WasmHandler;
pub use launch::Launch;
pub use loader::{Loader, Plugin};
pub use probe::Probe;
pub use tenant_loader::TenantLoader;
