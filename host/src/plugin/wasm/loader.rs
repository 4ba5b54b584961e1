//! From a plugin's bytes to compiled and linked code.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::{debug, warn};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use super::component::{Outline, World, as_component};
use super::store::StoreData;
use super::{compiled, imports, ticker};
use crate::base::cache_folder::CacheFolder;
use crate::base::{limits, memory};
use crate::config::RegistryPlugin;
use crate::plugin::registry::{self, Artifact, RegistryError};
use crate::plugin::source::Content;
use crate::plugin::{Digest, PluginSource, Pulls};

/// Compiled and linked; shared by all pipelines that use the same bytes.
pub struct Plugin {
    pub(super) loader: Arc<Loader>,
    pub(super) linked: InstancePre<StoreData>,
    pub world: World,
    /// It was built for a version that lets it say whom a read is for.
    pub(super) has_read_for: bool,
    pub digest: Digest,
    pub size: usize,
}

pub struct Loader {
    pub(super) wasmtime: wasmtime::Engine,
    linker: Linker<StoreData>,
    pub(super) ticker: ticker::Ticker,
    /// Plugins wait on this runtime, from threads outside it.
    pub(super) runtime: tokio::runtime::Handle,
    compiled_cache: Option<CacheFolder>,
    /// A folder inside that of the compiled plugins.
    pulled_cache: Option<CacheFolder>,
    /// The inner lock is held while compiling, so that each plugin is compiled once.
    loaded: Mutex<HashMap<Digest, Arc<Mutex<Weak<Plugin>>>>>,
}

fn default_cache_folder() -> Option<PathBuf> {
    let cache = match std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(path) if path.is_absolute() => path,
        _ => std::env::home_dir()?.join(".cache"),
    };
    Some(cache.join("informlet/compiled"))
}

impl Loader {
    pub fn new(
        cache: Option<PathBuf>,
        runtime: tokio::runtime::Handle,
    ) -> anyhow::Result<Arc<Self>> {
        let mut config = wasmtime::Config::new();
        config
            // With the target named, the code needs no feature of this CPU. So what was compiled
            // into an image loads on every node.
            .target(env!("TARGET"))?
            .epoch_interruption(true)
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false)
            .debug_symbols(false)
            .native_unwind_info(false);
        let wasmtime = wasmtime::Engine::new(&config)?;
        let mut linker = Linker::new(&wasmtime);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        imports::Handler::add_to_linker::<_, HasSelf<_>>(&mut linker, |data| data)?;
        let cache = cache.or_else(default_cache_folder);
        let pulled = cache.as_ref().map(|folder| folder.join("pulled"));
        Ok(Arc::new(Self {
            ticker: ticker::Ticker::start(&wasmtime)?,
            wasmtime,
            linker,
            runtime,
            compiled_cache: cache.map(|it| CacheFolder::new(it, limits::COMPILED_CACHE_BYTES)),
            pulled_cache: pulled.map(|it| CacheFolder::new(it, limits::PULLED_CACHE_BYTES)),
            loaded: Mutex::default(),
        }))
    }

    pub fn cache_folder(&self) -> Option<&Path> {
        self.compiled_cache.as_ref().map(CacheFolder::path)
    }

    pub async fn pull(&self, plugin: &RegistryPlugin) -> Result<Artifact, RegistryError> {
        registry::pull(plugin, self.pulled_cache.as_ref()).await
    }

    /// Waits for `work` on a thread that may block.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// Blocks while it compiles. A plugin in a registry must be among `pulls`.
    pub fn load(
        self: &Arc<Self>,
        source: &PluginSource,
        pulls: &Pulls,
    ) -> Result<Arc<Plugin>, String> {
        let (content, digest) = source.read(pulls)?;
        let slot = self
            .loaded
            .lock()
            .entry(digest.clone())
            .or_default()
            .clone();
        let mut slot = slot.lock();
        if let Some(plugin) = slot.upgrade() {
            return Ok(plugin);
        }
        let link = |component: Component| {
            let outline = self.outline_of(&component);
            let world = outline.world()?;
            let linked = self
                .linker
                .instantiate_pre(&component)
                .map_err(|error| format!("imports what this host does not have: {error}"))?;
            Ok((world, outline.has_read_for(), linked))
        };
        let (world, has_read_for, linked) = self
            .compile(source, &content, &digest)
            .and_then(link)
            .map_err(|why| format!("{source} {why}"))?;
        let plugin = Arc::new(Plugin {
            loader: self.clone(),
            linked,
            world,
            has_read_for,
            digest,
            size: content.size(),
        });
        *slot = Arc::downgrade(&plugin);
        Ok(plugin)
    }

    fn compile(
        &self,
        source: &PluginSource,
        content: &Content<'_>,
        digest: &Digest,
    ) -> Result<Component, String> {
        let mut settings = xxhash_rust::xxh3::Xxh3Default::new();
        self.wasmtime
            .precompile_compatibility_hash()
            .hash(&mut settings);
        let name = format!("{digest}-{:016x}.cwasm", settings.finish());
        let cached = || compiled::load(&self.wasmtime, self.compiled_cache.as_ref()?, &name).ok();
        if let Some(component) = cached() {
            return Ok(component);
        }

        debug!(plugin = %source, "compiling");
        let bytes = content.bytes();
        let fresh = Component::from_binary(&self.wasmtime, &as_component(&self.wasmtime, &bytes)?);
        let fresh = fresh.map_err(|error| {
            format!(
                "is not a valid plugin, or is cut short: {}",
                error.root_cause()
            )
        })?;
        if let (Some(folder), Ok(code)) = (&self.compiled_cache, fresh.serialize())
            && let Err(error) = compiled::store(folder, &name, &code)
            // The image's cache is read-only by design.
            && error.kind() != std::io::ErrorKind::ReadOnlyFilesystem
        {
            warn!(folder = %folder.path().display(), %error, "the compile cache cannot be used, so each start compiles again");
        }
        // Mapped from the file, only the pages that run are resident.
        let component = cached().unwrap_or(fresh);
        memory::release();
        Ok(component)
    }

    fn outline_of(&self, component: &Component) -> Outline {
        let shape = component.component_type();
        let imports = shape.imports(&self.wasmtime);
        let exports = shape.exports(&self.wasmtime);
        Outline {
            imports: imports.map(|(name, _)| name.to_owned()).collect(),
            exports: exports.map(|(name, _)| name.to_owned()).collect(),
            ..Outline::default()
        }
    }
}
