//! Plugins: where their bytes come from, and running them.

mod source;
mod wasm;

pub use source::{Digest, PluginSource, bundled_names};
pub use wasm::{Budget, Launch, Loader, Plugin, Probe, WasmFilter, WasmHandler, World};
