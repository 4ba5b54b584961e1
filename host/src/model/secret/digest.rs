//! The digest of one value. Saved states hold these, so how they are made must stay as it is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::{Value, json};

use super::place::{Place, Section};
use crate::base::text;

const PREFIX: &str = "redacted:";
const TAG_BYTES: usize = 16;

/// Of a value alone, with no key. It never leaves the host's memory.
pub type Hash = ring::digest::Digest;

#[derive(Clone, Copy)]
pub struct DigestKey(pub [u8; 32]);

pub fn hash_of(value: &Value) -> Hash {
    ring::digest::digest(&ring::digest::SHA256, value.to_string().as_bytes())
}

impl DigestKey {
    pub fn random() -> Self {
        let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
        Self(bytes.expect("the system gives random bytes").expose())
    }

    /// It covers the Secret's `namespace/name` and the place. Otherwise a plugin that can write any
    /// Secret could fill one with guesses, and look among their digests for that of another.
    ///
    /// It is made in two steps, since a state of version 1 holds the result of the first.
    pub(super) fn digest(&self, name: &str, place: &Place, hash: &Hash) -> String {
        self.tie_to_place(name, place, &self.sign(hash.as_ref(), place.section))
    }

    pub(super) fn tie_to_place(&self, name: &str, place: &Place, digest_of_value: &str) -> String {
        let covered = json!([name, place.section.pointer(), place.key, digest_of_value]);
        self.sign(covered.to_string().as_bytes(), place.section)
    }

    /// The result is written as a value of `section` is, so a plugin decodes it like any other.
    fn sign(&self, bytes: &[u8], section: Section) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), bytes);
        let digest = format!("{PREFIX}{}", text::hex(&tag.as_ref()[..TAG_BYTES]));
        match section {
            Section::Data => BASE64_STANDARD.encode(digest),
            Section::StringData | Section::Annotations => digest,
        }
    }
}

/// Whether a value of `section` has the form of a digest.
pub fn is_digest(value: &Value, section: Section) -> bool {
    let written = value.as_str().unwrap_or_default();
    let bytes = match section {
        Section::Data => BASE64_STANDARD.decode(written).unwrap_or_default(),
        Section::StringData | Section::Annotations => written.into(),
    };
    let tag = bytes.strip_prefix(PREFIX.as_bytes());
    tag.is_some_and(|tag| tag.len() == 2 * TAG_BYTES && tag.iter().all(u8::is_ascii_hexdigit))
}
