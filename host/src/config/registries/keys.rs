//! The public keys that a plugin in a registry must be signed with.

use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use webpki::{RawPublicKeyEntity, ring};

use crate::base::paths;

/// A key file does not say which hash or padding its owner signs with. Ed25519 is not here, since cosign
/// signs with its prehashed variant, which ring lacks.
const ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 9] = [
    ring::ECDSA_P256_SHA256,
    ring::ECDSA_P384_SHA256,
    ring::ECDSA_P384_SHA384,
    ring::RSA_PKCS1_2048_8192_SHA256,
    ring::RSA_PKCS1_2048_8192_SHA384,
    ring::RSA_PKCS1_2048_8192_SHA512,
    ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
    ring::RSA_PSS_2048_8192_SHA384_LEGACY_KEY,
    ring::RSA_PSS_2048_8192_SHA512_LEGACY_KEY,
];

#[derive(Clone, Debug, PartialEq)]
pub struct Keys {
    pub file: PathBuf,
    keys: Vec<SubjectPublicKeyInfoDer<'static>>,
}

/// What each of the algorithms says of a signature by `key`.
fn verdicts(
    key: &SubjectPublicKeyInfoDer<'_>,
    message: &[u8],
    signature: &[u8],
) -> [Result<(), webpki::Error>; ALGORITHMS.len()] {
    ALGORITHMS.map(|it| RawPublicKeyEntity::try_from(key)?.verify_signature(it, message, signature))
}

/// An algorithm gets as far as the signature only if the key is of its type.
fn is_supported(key: &SubjectPublicKeyInfoDer<'_>) -> bool {
    verdicts(key, &[], &[]).contains(&Err(webpki::Error::InvalidSignatureForPublicKey))
}

impl Keys {
    pub(super) fn read(file: &Path) -> Result<Self, String> {
        let text = paths::read_text(file)?;
        let keys: Result<Vec<_>, _> =
            SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes()).collect();
        let (keys, name) = (keys.unwrap_or_default(), file.display());
        if keys.is_empty() {
            return Err(format!(
                "{name} is not a public key in PEM, as cosign.pub is"
            ));
        }
        if !keys.iter().all(is_supported) {
            return Err(format!(
                "{name} has a key that is not ECDSA P-256, ECDSA P-384 or RSA"
            ));
        }
        let file = file.to_owned();
        Ok(Self { file, keys })
    }

    /// Whether one of the keys made `signature`.
    pub fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        let mut keys = self.keys.iter();
        keys.any(|key| verdicts(key, message, signature).contains(&Ok(())))
    }
}
