//! From a reference to bytes that may be compiled: the manifest, its signature, and then its layer.

use std::sync::Arc;

use tracing::{info, warn};

use super::Pulled;
use super::RegistryError::{self, Away, Refused};
use super::cache::{self, Resolution};
use super::client::Repository;
use super::manifest::{Descriptor, Manifest, digest_of};
use super::signature;
use crate::base::cache_folder::CacheFolder;
use crate::base::task::blocking;
use crate::config::RegistryPlugin;
use crate::plugin::{Digest, Outline};

pub struct Artifact {
    pub pulled: Pulled,
    pub bytes: Vec<u8>,
}

/// What a reference stands for. Its signature has been checked, and its layer has not been read.
struct Found {
    pulled: Pulled,
    layer: Descriptor,
    resolution: Resolution,
}

impl Found {
    fn new(
        plugin: &RegistryPlugin,
        digest: String,
        layer: Descriptor,
        resolution: Resolution,
    ) -> Self {
        let pulled = Pulled {
            reference: plugin.reference.to_string(),
            digest,
            verified: resolution.signature.is_some(),
            stale: false,
            signature: resolution.signature.clone().map(Arc::new),
        };
        Self {
            pulled,
            layer,
            resolution,
        }
    }

    fn summary(self) -> (Pulled, Digest) {
        let hex = self.layer.digest.trim_start_matches("sha256:");
        (self.pulled, Digest(hex.to_owned()))
    }
}

/// A digest is taken from the cache if it is there, and a tag only while the registry is away.
async fn from_either<T: Send + 'static>(
    plugin: &RegistryPlugin,
    from_cache: impl FnOnce() -> Option<(Pulled, T)> + Clone + Send + 'static,
    from_registry: impl Future<Output = Result<(Pulled, T), RegistryError>>,
) -> Result<(Pulled, T), RegistryError> {
    if plugin.reference.digest.is_some()
        && let Some(cached) = blocking(from_cache.clone()).await
    {
        return Ok(cached);
    }
    match from_registry.await {
        Err(Away(error)) => {
            let cached = blocking(from_cache).await;
            let (mut pulled, content) = cached.ok_or_else(|| Away(error.clone()))?;
            pulled.stale = true;
            if let Some(warning) = pulled.warning() {
                warn!(digest = pulled.digest, error, "{warning}");
            }
            Ok((pulled, content))
        }
        result => result,
    }
}

/// A plugin of over `most_bytes` is refused by its manifest.
pub async fn pull(
    plugin: &RegistryPlugin,
    cache: Option<&CacheFolder>,
    most_bytes: usize,
) -> Result<Artifact, RegistryError> {
    let (wanted, folder) = (plugin.clone(), cache.cloned());
    let from_cache = move || {
        let found = find_in_cache(&wanted, folder.as_ref()?, most_bytes)?;
        Some((found.pulled, cache::layer(&folder?, &found.layer)?))
    };
    let download = download(plugin, cache.cloned(), most_bytes);
    let (pulled, bytes) = from_either(plugin, from_cache, download).await?;
    Ok(Artifact { pulled, bytes })
}

/// As [`pull`], with only the digest of the bytes.
pub async fn look_up(
    plugin: &RegistryPlugin,
    cache: Option<&CacheFolder>,
    most_bytes: usize,
) -> Result<(Pulled, Digest), RegistryError> {
    let (wanted, folder) = (plugin.clone(), cache.cloned());
    let from_cache = move || Some(find_in_cache(&wanted, &folder?, most_bytes)?.summary());
    let from_registry = async {
        let repository = &mut Repository::new(plugin, "pull");
        Ok(find_in_registry(plugin, repository, most_bytes)
            .await?
            .summary())
    };
    from_either(plugin, from_cache, from_registry).await
}

fn find_in_cache(
    plugin: &RegistryPlugin,
    folder: &CacheFolder,
    most_bytes: usize,
) -> Option<Found> {
    let resolution = cache::resolution(folder, plugin)?;
    let manifest = resolution.manifest.as_bytes();
    let digest = digest_of(manifest);
    check_digest(plugin, &digest).ok()?;
    if let Some(keys) = &plugin.keys
        && !resolution.signature.as_ref()?.is_valid(keys, &digest)
    {
        return None;
    }
    let layer = Manifest::parse(manifest)
        .ok()?
        .plugin_layer(most_bytes)
        .ok()?;
    Some(Found::new(plugin, digest, layer, resolution))
}

fn check_digest(plugin: &RegistryPlugin, found: &str) -> Result<(), RegistryError> {
    match &plugin.reference.digest {
        Some(wanted) if wanted != found => Err(Refused(format!(
            "the manifest does not match that digest: it has {found}"
        ))),
        _ => Ok(()),
    }
}

async fn find_in_registry(
    plugin: &RegistryPlugin,
    repository: &mut Repository<'_>,
    most_bytes: usize,
) -> Result<Found, RegistryError> {
    let path = format!("manifests/{}", plugin.reference.version());
    let manifest = repository.document(&path).await?;
    let manifest = manifest.ok_or_else(|| Refused("it is not found in the registry".to_owned()))?;
    let digest = digest_of(&manifest);
    check_digest(plugin, &digest)?;
    let layer = Manifest::parse(&manifest)?.plugin_layer(most_bytes)?;
    let signature = match &plugin.keys {
        Some(keys) => Some(signature::find(repository, keys, &digest).await?),
        None => None,
    };
    let resolution = Resolution {
        manifest: String::from_utf8_lossy(&manifest).into_owned(),
        signature,
    };
    Ok(Found::new(plugin, digest, layer, resolution))
}

async fn download(
    plugin: &RegistryPlugin,
    folder: Option<CacheFolder>,
    most_bytes: usize,
) -> Result<(Pulled, Vec<u8>), RegistryError> {
    let mut repository = Repository::new(plugin, "pull");
    let Found {
        pulled,
        layer,
        resolution,
    } = find_in_registry(plugin, &mut repository, most_bytes).await?;
    let cached = {
        let (folder, layer) = (folder.clone(), layer.clone());
        blocking(move || cache::layer(&folder?, &layer)).await
    };
    let is_new = cached.is_none();
    let bytes = match cached {
        Some(bytes) => bytes,
        None => repository.blob(&layer).await?,
    };
    if is_new {
        info!(plugin = %plugin.reference, digest = pulled.digest, verified = pulled.verified, "pulled");
    }
    let wanted = plugin.clone();
    let check_and_keep = move || {
        // What is no plugin must not take the place of the last one that was.
        let world = Outline::of(&bytes).and_then(|outline| outline.world());
        world.map_err(|why| Refused(format!("it {why}")))?;
        if let Some(folder) = folder {
            let keep = || {
                if is_new {
                    cache::store_layer(&folder, &layer, &bytes)?;
                }
                cache::store_resolution(&folder, &wanted, &resolution)
            };
            if let Err(error) = keep() {
                warn!(folder = %folder.path().display(), %error, "a pulled plugin cannot be cached, so each start needs its registry");
            }
        }
        Ok(bytes)
    };
    Ok((pulled, blocking(check_and_keep).await?))
}
