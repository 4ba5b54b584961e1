//! Getting tenants' plugins from registries: each once however many use it, and one at a time.
//!
//! No pipeline of the host's own waits here, and tenants have a cache of their own, so that they cannot push
//! the host's plugins out of theirs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::info;

use super::compiler::compile_apart;
use super::{Loader, Plugin};
use crate::base::cache_folder::CacheFolder;
use crate::base::lanes::Lanes;
use crate::base::limits::{LONGEST_WAIT, TENANT_CACHE_BYTES, TENANT_PLUGIN_BYTES};
use crate::base::task::blocking;
use crate::config::RegistryPlugin;
use crate::plugin::Digest;
use crate::plugin::registry::{self, Artifact, Pulled, RegistryError};

/// How many registries are asked at once what a reference stands for, besides those that are slow to answer.
const LOOKUPS: usize = 4;
const SLOW_LOOKUP: Duration = Duration::from_secs(1);
/// A plugin that could not be compiled is left alone for this many times as long as that took.
const REST_PER_FAILURE: u32 = 20;

pub struct TenantLoader {
    loader: Arc<Loader>,
    cache: Option<CacheFolder>,
    lookups: Lanes,
    /// Only one plugin's bytes are in memory at a time.
    compiles: Lanes,
    /// Why each could not be compiled under a limit on its code, and until when that answer stands.
    failed: Mutex<HashMap<(Digest, usize), (String, Instant)>>,
    /// The plugin that was compiled last stays, so that a team that mends its settings does not wait for it
    /// at each edit, on a host that cannot write its cache. No meter counts it while no Pipeline uses it.
    last: Mutex<Option<Arc<Plugin>>>,
}

impl TenantLoader {
    pub fn new(loader: Arc<Loader>) -> Self {
        let folder = loader.cache_folder().map(|it| it.join("tenants"));
        Self {
            loader,
            cache: folder.map(|it| CacheFolder::new(it, TENANT_CACHE_BYTES)),
            lookups: Lanes::new(LOOKUPS, SLOW_LOOKUP),
            compiles: Lanes::new(1, LONGEST_WAIT),
            failed: Mutex::default(),
            last: Mutex::default(),
        }
    }

    /// The plugin, for a Pipeline in `namespace`. Its manifest and signature are checked for each that asks.
    /// A compile that gives more than `most_code` fails.
    pub async fn load(
        &self,
        wanted: &RegistryPlugin,
        namespace: &str,
        most_code: usize,
    ) -> Result<(Pulled, Arc<Plugin>), RegistryError> {
        let cache = self.cache.as_ref();
        let (pulled, digest) = {
            let _turn = self.lookups.turn(namespace).await;
            registry::look_up(wanted, cache, TENANT_PLUGIN_BYTES).await?
        };
        if let Some(known) = self.known(&digest, most_code) {
            return Ok((pulled, known?));
        }
        let _turn = self.compiles.turn(namespace).await;
        if let Some(known) = self.known(&digest, most_code) {
            return Ok((pulled, known?));
        }
        let Artifact { pulled, bytes } = registry::pull(wanted, cache, TENANT_PLUGIN_BYTES).await?;
        // A tag may have moved since it was looked up.
        let (digest, bytes) = blocking(move || (Digest::of(&bytes), bytes)).await;
        let began = Instant::now();
        match self.compile(wanted, &digest, bytes, most_code).await {
            Ok(plugin) => {
                *self.last.lock() = Some(plugin.clone());
                Ok((pulled, plugin))
            }
            Err(why) => {
                let (why, now) = (format!("it {why}"), Instant::now());
                let until = now + (now - began) * REST_PER_FAILURE;
                self.failed
                    .lock()
                    .insert((digest, most_code), (why.clone(), until));
                Err(RegistryError::Refused(why))
            }
        }
    }

    fn known(
        &self,
        digest: &Digest,
        most_code: usize,
    ) -> Option<Result<Arc<Plugin>, RegistryError>> {
        if let Some(plugin) = self.loader.in_use(digest) {
            return Some(Ok(plugin));
        }
        let mut failed = self.failed.lock();
        failed.retain(|_, (_, until)| Instant::now() < *until);
        let (why, _) = failed.get(&(digest.clone(), most_code))?;
        Some(Err(RegistryError::Refused(why.clone())))
    }

    async fn compile(
        &self,
        wanted: &RegistryPlugin,
        digest: &Digest,
        bytes: Vec<u8>,
        most_code: usize,
    ) -> Result<Arc<Plugin>, String> {
        let size = bytes.len();
        let for_thread = || (self.loader.clone(), self.cache.clone(), digest.clone());
        let (loader, cache, digest) = for_thread();
        let cached = blocking(move || {
            let component = loader.cached(cache.as_ref(), &digest)?;
            Some(loader.load_with(&digest, size, || Ok(component)))
        });
        if let Some(loaded) = cached.await {
            return loaded;
        }
        info!(plugin = %wanted.reference, "compiling a tenant's plugin");
        let code = compile_apart(bytes, most_code).await?;
        let (loader, cache, digest) = for_thread();
        blocking(move || {
            loader.load_with(&digest, size, || loader.keep(cache.as_ref(), &digest, code))
        })
        .await
    }
}
