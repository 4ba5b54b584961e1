//! Plugins in OCI registries, in the CNCF's layout for Wasm.

mod cache;
mod client;
mod login;
mod manifest;
mod pull;
mod push;
mod signature;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Keys;
use signature::Signature;

pub use pull::{Artifact, look_up, pull};
pub use push::push;

/// The message does not name the plugin.
#[derive(Clone, Debug)]
pub enum RegistryError {
    /// There was no answer, or one that says to try again.
    Away(String),
    /// The registry wants a login, and this machine has none for it.
    NoLogin(String),
    Refused(String),
}

impl std::fmt::Display for RegistryError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Away(why) | Self::NoLogin(why) | Self::Refused(why)) = self;
        f.write_str(why)
    }
}

/// What a reference stood for when it was pulled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pulled {
    pub reference: String,
    /// Of the manifest, as `oras` and `cosign` show it.
    pub digest: String,
    /// A key was required, and it has that key's signature.
    pub verified: bool,
    /// The registry was away, so the tag stands for what it did at the last pull.
    pub stale: bool,
    #[serde(skip)]
    signature: Option<Arc<Signature>>,
}

impl Pulled {
    /// Whether the signature that it was taken for is by one of `keys`.
    pub fn is_signed_with(&self, keys: &Keys) -> bool {
        let signature = self.signature.as_ref();
        signature.is_some_and(|it| it.is_valid(keys, &self.digest))
    }

    pub fn warning(&self) -> Option<String> {
        let reference = &self.reference;
        self.stale.then(|| {
            format!("{reference} is the copy of an earlier pull, since its registry was away")
        })
    }
}
