//! OCI manifests, and which of them describe a plugin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RegistryError::{self, Refused};
use crate::base::text;
use crate::plugin::Digest;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
pub const LAYER_TYPE: &str = "application/wasm";
/// The annotation that has a layer's file name.
pub const TITLE: &str = "org.opencontainers.image.title";

/// `sha256:HEX`
pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", Digest::of(bytes))
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            media_type: media_type.to_owned(),
            digest: digest_of(bytes),
            size: bytes.len() as u64,
            annotations: None,
        }
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        Some(self.annotations.as_ref()?.get(name)?)
    }
}

/// A manifest, which has layers, or an index, which has manifests.
#[derive(Deserialize)]
pub struct Manifest {
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self, RegistryError> {
        serde_json::from_slice(bytes)
            .map_err(|_| Refused("the registry's answer is not an OCI manifest".to_owned()))
    }

    /// Its one layer, which must be Wasm by its type or, as a plain `oras push` leaves it, by its name.
    pub fn plugin_layer(self, most_bytes: usize) -> Result<Descriptor, RegistryError> {
        let not_a_plugin = |what: String| {
            Refused(format!(
                "it is not a plugin: it has {what}, and a plugin is one layer of {LAYER_TYPE}"
            ))
        };
        if self.manifests.is_some() {
            return Err(not_a_plugin("an index of images".to_owned()));
        }
        let [layer] = <[Descriptor; 1]>::try_from(self.layers.unwrap_or_default())
            .map_err(|layers| not_a_plugin(format!("{} layers", layers.len())))?;
        let is_named_wasm = layer
            .annotation(TITLE)
            .is_some_and(|it| it.ends_with(".wasm"));
        if layer.media_type != LAYER_TYPE && !is_named_wasm {
            let media_type = text::message(&layer.media_type);
            return Err(not_a_plugin(format!("a layer of {media_type}")));
        }
        if layer.size > most_bytes as u64 {
            return Err(Refused(format!(
                "it is too large: {} bytes are over the limit of {} for a plugin",
                layer.size,
                text::size(most_bytes)
            )));
        }
        Ok(layer)
    }
}
