//! From a plugin's bytes to a component, refusing what is no plugin before anything is compiled.
//!
//! An error here is the rest of a sentence that starts with the plugin's name.

use std::borrow::Cow;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as WASI_1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

const WIT: &str = include_str!("../../../wit/plugin.wit");
const PACKAGE: &str = "informlet:plugin/";
/// How the versions of the WIT start that this host runs. The linker gives an older plugin the newer imports.
const VERSIONS: [&str; 3] = ["1.0.", "1.1.", "1.2."];

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum World {
    Handler,
    Filter,
}

impl std::fmt::Display for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Handler => "handler",
            Self::Filter => "filter",
        })
    }
}

/// What a module or a component shows at its top level.
#[derive(Default)]
pub struct Outline {
    pub is_core_module: bool,
    /// Interfaces, like `informlet:plugin/log@1.0.0`.
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// A module from `cargo build` carries the types that make it a component.
    pub(super) has_component_types: bool,
}

impl Outline {
    pub fn of(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.starts_with(b"\0asm") {
            return Err("is not a plugin: it is not a WebAssembly file".to_owned());
        }
        Self::read(bytes).map_err(|error| format!("is not a plugin, or is cut short: {error}"))
    }

    fn read(bytes: &[u8]) -> wasmparser::Result<Self> {
        let mut outline = Self {
            is_core_module: Parser::is_core_wasm(bytes),
            ..Self::default()
        };
        // A component has modules and components inside it.
        let mut depth = 0;
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                section if depth == 1 => outline.add(section)?,
                _ => {}
            }
        }
        Ok(outline)
    }

    fn add(&mut self, section: Payload<'_>) -> wasmparser::Result<()> {
        match section {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    self.imports.push(import?.module.to_owned());
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    self.exports.push(export?.name.to_owned());
                }
            }
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    self.imports.push(import?.name.name.to_owned());
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    self.exports.push(export?.name.name.to_owned());
                }
            }
            Payload::CustomSection(custom) if custom.name().starts_with("component-type") => {
                self.has_component_types = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn has_export(&self, name: &str) -> bool {
        self.exports.iter().any(|export| export == name)
    }

    /// `read-for` came with 1.2.
    pub(super) fn has_read_for(&self) -> bool {
        let mut versions = self
            .imports
            .iter()
            .filter_map(|name| name.strip_prefix(PACKAGE)?.strip_prefix("cache@"));
        versions.any(|version| !version.starts_with("1.0.") && !version.starts_with("1.1."))
    }

    pub fn world(&self) -> Result<World, String> {
        let mut versions = self.imports.iter().filter_map(|name| {
            let (_interface, version) = name.strip_prefix(PACKAGE)?.split_once('@')?;
            Some(version)
        });
        let is_known = |version: &str| VERSIONS.iter().any(|known| version.starts_with(known));
        if let Some(other) = versions.find(|version| !is_known(version)) {
            return Err(format!(
                "was built for WIT version informlet:plugin@{other}, and this host has informlet:plugin@1.2.0"
            ));
        }
        if self.is_core_module && !self.has_component_types && self.has_export("_start") {
            return Err("is not a plugin of either world: it is a program with a `main`; Go needs `-buildmode=c-shared`, as `informlet plugin build` has it".to_owned());
        }
        let is_plugin = self.has_export("describe") && self.has_export("init");
        if is_plugin && self.has_export("handle") {
            Ok(World::Handler)
        } else if is_plugin && self.has_export("keep") {
            Ok(World::Filter)
        } else {
            Err("is not a plugin: it is WebAssembly, but of neither the world `handler` nor the world `filter`".to_owned())
        }
    }
}

/// Wraps a core module, as plain `cargo build` or `go build` makes one.
pub(super) fn as_component<'a>(
    engine: &wasmtime::Engine,
    bytes: &'a [u8],
) -> Result<Cow<'a, [u8]>, String> {
    let outline = Outline::of(bytes)?;
    let world = outline.world()?;
    if !outline.is_core_module {
        return Ok(bytes.into());
    }
    // The encoder takes the module to be valid, and panics on one that is not.
    wasmtime::Module::validate(engine, bytes)
        .map_err(|error| format!("is not a plugin, or is cut short: {}", error.root_cause()))?;
    let encoded = std::panic::catch_unwind(|| wrap(bytes, &outline, world))
        .map_err(|_| "is not a plugin: its component types are malformed")?;
    encoded
        .map(Cow::Owned)
        .map_err(|error| format!("is not a plugin: {}", error.root_cause()))
}

fn wrap(module: &[u8], outline: &Outline, world: World) -> anyhow::Result<Vec<u8>> {
    let mut module = module.to_vec();
    if !outline.has_component_types {
        let mut wit = wit_parser::Resolve::default();
        let package = wit.push_str("plugin.wit", WIT)?;
        let world = wit.select_world(&[package], Some(&world.to_string()))?;
        wit_component::embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8)?;
    }
    let mut encoder = ComponentEncoder::default().validate(true).module(&module)?;
    if outline.imports.iter().any(|import| import == WASI_1) {
        encoder = encoder.adapter(WASI_1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?;
    }
    encoder.encode()
}
