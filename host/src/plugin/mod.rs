//! Plugins: where their bytes come from, and running them.

mod digest;
pub mod registry;
mod source;
mod wasm;

pub use digest::Digest;
pub use source::{PluginSource, Pull, PulledContent, Pulls, bundled_names, read_plugin_file};
pub use wasm::{
    Budget, Launch, Loader, Outline, Plugin, Probe, TenantLoader, WasmFilter, WasmHandler, World,
    compile_stdin, too_much_code,
};
