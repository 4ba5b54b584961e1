//! From a reference to bytes that may be compiled: the manifest, its signature, and then its layer.

use std::sync::Arc;

use tracing::{info, warn};

use super::Pulled;
use super::RegistryError::{self, Away, Refused};
use super::cache::{self, Resolution};
use super::client::Repository;
use super::manifest::{Manifest, digest_of};
use super::signature::{self, Signature};
use crate::base::cache_folder::CacheFolder;
use crate::base::task::blocking;
use crate::config::RegistryPlugin;
use crate::plugin::Outline;

pub struct Artifact {
    pub pulled: Pulled,
    pub bytes: Vec<u8>,
}

impl Artifact {
    fn new(
        plugin: &RegistryPlugin,
        digest: String,
        signature: Option<Signature>,
        bytes: Vec<u8>,
    ) -> Self {
        let pulled = Pulled {
            reference: plugin.reference.to_string(),
            digest,
            verified: signature.is_some(),
            stale: false,
            signature: signature.map(Arc::new),
        };
        Self { pulled, bytes }
    }
}

/// A digest is taken from the cache if it is there, and a tag only while the registry is away.
pub async fn pull(
    plugin: &RegistryPlugin,
    cache: Option<&CacheFolder>,
) -> Result<Artifact, RegistryError> {
    let reference = &plugin.reference;
    let cached = || {
        let (plugin, cache) = (plugin.clone(), cache.cloned());
        blocking(move || from_cache(&plugin, &cache?))
    };
    if reference.digest.is_some()
        && let Some(artifact) = cached().await
    {
        return Ok(artifact);
    }
    match from_registry(plugin, cache.cloned()).await {
        Err(Away(error)) => {
            let mut artifact = cached().await.ok_or_else(|| Away(error.clone()))?;
            artifact.pulled.stale = true;
            if let Some(warning) = artifact.pulled.warning() {
                warn!(digest = artifact.pulled.digest, error, "{warning}");
            }
            Ok(artifact)
        }
        result => result,
    }
}

fn from_cache(plugin: &RegistryPlugin, folder: &CacheFolder) -> Option<Artifact> {
    let Resolution {
        manifest,
        signature,
    } = cache::resolution(folder, plugin)?;
    let digest = digest_of(manifest.as_bytes());
    check_digest(plugin, &digest).ok()?;
    if let Some(keys) = &plugin.keys
        && !signature.as_ref()?.is_valid(keys, &digest)
    {
        return None;
    }
    let layer = Manifest::parse(manifest.as_bytes())
        .ok()?
        .plugin_layer()
        .ok()?;
    let bytes = cache::layer(folder, &layer)?;
    Some(Artifact::new(plugin, digest, signature, bytes))
}

fn check_digest(plugin: &RegistryPlugin, found: &str) -> Result<(), RegistryError> {
    match &plugin.reference.digest {
        Some(wanted) if wanted != found => Err(Refused(format!(
            "the manifest does not match that digest: it has {found}"
        ))),
        _ => Ok(()),
    }
}

async fn from_registry(
    plugin: &RegistryPlugin,
    folder: Option<CacheFolder>,
) -> Result<Artifact, RegistryError> {
    let reference = &plugin.reference;
    let mut repository = Repository::new(plugin, "pull");
    let path = format!("manifests/{}", reference.version());
    let manifest = repository.document(&path).await?;
    let manifest = manifest.ok_or_else(|| Refused("it is not found in the registry".to_owned()))?;
    let digest = digest_of(&manifest);
    check_digest(plugin, &digest)?;
    let layer = Manifest::parse(&manifest)?.plugin_layer()?;
    let signature = match &plugin.keys {
        Some(keys) => Some(signature::find(&mut repository, keys, &digest).await?),
        None => None,
    };
    let resolution = Resolution {
        manifest: String::from_utf8_lossy(&manifest).into_owned(),
        signature: signature.clone(),
    };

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
        info!(plugin = %reference, digest, verified = plugin.keys.is_some(), "pulled");
    }
    let pulled = plugin.clone();
    let check_and_keep = move || {
        // What is no plugin must not take the place of the last one that was.
        let world = Outline::of(&bytes).and_then(|outline| outline.world());
        world.map_err(|why| Refused(format!("it {why}")))?;
        if let Some(folder) = folder {
            let keep = || {
                if is_new {
                    cache::store_layer(&folder, &layer, &bytes)?;
                }
                cache::store_resolution(&folder, &pulled, &resolution)
            };
            if let Err(error) = keep() {
                warn!(folder = %folder.path().display(), %error, "a pulled plugin cannot be cached, so each start needs its registry");
            }
        }
        Ok(bytes)
    };
    let bytes = blocking(check_and_keep).await?;
    Ok(Artifact::new(plugin, digest, signature, bytes))
}
