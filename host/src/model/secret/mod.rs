//! Swapping the values of a Secret for keyed digests. Those of its annotations count too, since tools
//! such as kubectl and kapp keep a copy of the whole manifest in one.
//!
//! A Secret is *redacted* for a plugin that may not see its values, with a key that is new for each
//! run. It is *sealed* for a saved state, with the key of that state. Both digests are made from one
//! hash of the value, so a redacted Secret can be sealed although its values are gone. A plugin that keeps
//! digests in its memos asks to be shown the sealed ones, as *stable digests*.

mod digest;
mod place;
mod sealing;
mod string_data;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

pub use digest::DigestKey;
use digest::{Hash, hash_of, is_digest};
use place::{Place, Section, for_each_value};
pub use sealing::{Sealing, unsealed, with_stable_digests};
use serde_json::Value;
pub use string_data::fold_string_data;

/// The type of the Secrets in which hosts keep their own state. No pipeline is shown them.
pub const STATE_SECRET_TYPE: &str = "informlet.dev/state";

/// No plugin knows it, so a digest shows a change but cannot be used to test a guess.
static REDACTION_KEY: LazyLock<DigestKey> = LazyLock::new(DigestKey::random);

/// Which values of a Secret are swapped for digests: all but some annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Redaction {
    pub plain_annotations: BTreeSet<String>,
}

/// Says which values of a Secret are digests.
#[derive(Debug, Default)]
pub struct Digests(BTreeMap<Place, Behind>);

/// What is known of the value behind a digest.
#[derive(Clone, Debug)]
enum Behind {
    /// It was redacted in this run.
    Hash(Hash),
    /// It comes from a state, which holds this digest for it.
    Sealed(String),
}

impl Digests {
    /// `None` if no value is a digest.
    fn shared(self) -> Option<Arc<Self>> {
        (!self.0.is_empty()).then(|| Arc::new(self))
    }
}

impl Redaction {
    pub fn except(annotations: &BTreeSet<String>) -> Self {
        Self {
            plain_annotations: annotations.clone(),
        }
    }

    fn covers(&self, place: &Place) -> bool {
        place.section != Section::Annotations || !self.plain_annotations.contains(&place.key)
    }

    /// `name` is the Secret's `namespace/name`.
    pub(super) fn apply(&self, name: &str, secret: &mut Value) -> Option<Arc<Digests>> {
        let mut digests = Digests::default();
        for_each_value(secret, |place, value| {
            if self.covers(&place) {
                let hash = hash_of(value);
                *value = REDACTION_KEY.digest(name, &place, &hash).into();
                digests.0.insert(place, Behind::Hash(hash));
            }
        });
        digests.shared()
    }
}

/// The path of a value in `secret` that has the form of a digest, if there is one.
pub fn find_digest(secret: &Value) -> Option<String> {
    let mut found = None;
    for_each_value(&mut secret.clone(), |place, value| {
        if is_digest(value, place.section) {
            found = Some(place.to_string());
        }
    });
    found
}
