//! From a plugin's bytes to compiled and linked code.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::{debug, warn};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use super::component::{Outline, World};
use super::store::StoreData;
use super::{compiled, compiler, imports, ticker};
use crate::base::cache_folder::CacheFolder;
use crate::base::{limits, memory};
use crate::config::RegistryPlugin;
use crate::plugin::registry::{self, Artifact, RegistryError};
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

impl Plugin {
    pub fn code_bytes(&self) -> usize {
        let image = self.linked.component().image_range();
        image.end.addr() - image.start.addr()
    }
}

/// Its lock is held while the plugin is compiled in this process, so that each is compiled once.
type Slot = Arc<Mutex<Weak<Plugin>>>;

pub struct Loader {
    pub(super) wasmtime: wasmtime::Engine,
    linker: Linker<StoreData>,
    pub(super) ticker: ticker::Ticker,
    /// Plugins wait on this runtime, from threads outside it.
    pub(super) runtime: tokio::runtime::Handle,
    compiled_cache: Option<CacheFolder>,
    /// A folder inside that of the compiled plugins.
    pulled_cache: Option<CacheFolder>,
    loaded: Mutex<HashMap<Digest, Slot>>,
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
        let wasmtime = compiler::engine()?;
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
        let cache = self.pulled_cache.as_ref();
        registry::pull(plugin, cache, limits::PLUGIN_BYTES).await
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
        let loaded = self.load_with(&digest, content.size(), || {
            let cache = self.compiled_cache.as_ref();
            if let Some(component) = self.cached(cache, &digest) {
                return Ok(component);
            }
            debug!(plugin = %source, "compiling");
            let code = compiler::compile(&self.wasmtime, &content.bytes())?;
            self.keep(cache, &digest, code)
        });
        loaded.map_err(|why| format!("{source} {why}"))
    }

    /// The plugin, if any pipeline has it now. It never blocks.
    pub(super) fn in_use(&self, digest: &Digest) -> Option<Arc<Plugin>> {
        self.loaded.lock().get(digest)?.try_lock()?.upgrade()
    }

    fn slot(&self, digest: &Digest) -> Slot {
        let mut loaded = self.loaded.lock();
        // With no other reference to it, no one has its lock.
        loaded.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        loaded.entry(digest.clone()).or_default().clone()
    }

    /// Links what `component` gives, unless the plugin is in use. An error is the rest of a sentence about it.
    pub(super) fn load_with(
        self: &Arc<Self>,
        digest: &Digest,
        size: usize,
        component: impl FnOnce() -> Result<Component, String>,
    ) -> Result<Arc<Plugin>, String> {
        let slot = self.slot(digest);
        let mut slot = slot.lock();
        if let Some(plugin) = slot.upgrade() {
            return Ok(plugin);
        }
        let component = component()?;
        let outline = self.outline_of(&component);
        let world = outline.world()?;
        let linked = self
            .linker
            .instantiate_pre(&component)
            .map_err(|error| format!("imports what this host does not have: {error}"))?;
        let plugin = Arc::new(Plugin {
            loader: self.clone(),
            linked,
            world,
            has_read_for: outline.has_read_for(),
            digest: digest.clone(),
            size,
        });
        *slot = Arc::downgrade(&plugin);
        Ok(plugin)
    }

    fn file_name(&self, digest: &Digest) -> String {
        let mut settings = xxhash_rust::xxh3::Xxh3Default::new();
        self.wasmtime
            .precompile_compatibility_hash()
            .hash(&mut settings);
        format!("{digest}-{:016x}.cwasm", settings.finish())
    }

    pub(super) fn cached(&self, cache: Option<&CacheFolder>, digest: &Digest) -> Option<Component> {
        compiled::load(&self.wasmtime, cache?, &self.file_name(digest)).ok()
    }

    /// Loads `code`, which [`compiler`] has just made, and keeps it in `cache`.
    pub(super) fn keep(
        &self,
        cache: Option<&CacheFolder>,
        digest: &Digest,
        code: Vec<u8>,
    ) -> Result<Component, String> {
        if let Some(folder) = cache
            && let Err(error) = compiled::store(folder, &self.file_name(digest), &code)
            // The image's cache is read-only by design.
            && error.kind() != std::io::ErrorKind::ReadOnlyFilesystem
        {
            warn!(folder = %folder.path().display(), %error, "the compile cache cannot be used, so each start compiles again");
        }
        // Mapped from the file, only the pages that run are resident.
        let component = match self.cached(cache, digest) {
            Some(component) => Ok(component),
            // SAFETY: this program has compiled it, for an engine with the same settings.
            None => unsafe { Component::deserialize(&self.wasmtime, &code) },
        };
        drop(code);
        memory::release();
        component.map_err(|error| format!("cannot be loaded: {}", error.root_cause()))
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
