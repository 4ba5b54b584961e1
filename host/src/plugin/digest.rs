//! What tells one plugin from another.

use crate::base::text;

/// The SHA-256 of a plugin's bytes, in hex. It tells a replaced file from one that was only touched,
/// names the compiled code, and is shown by `plugin inspect`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub(super) String);

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        Self(text::hex(digest.as_ref()))
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
