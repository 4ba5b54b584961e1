//! What has changed in a queue since it was last saved.

use std::collections::HashMap;

use super::Key;

pub(super) enum Unsaved {
    NoStore,
    Everything,
    Keys(HashMap<Key, Acknowledged, foldhash::fast::RandomState>),
}

/// What a key has acknowledged, against its saved copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Acknowledged {
    Unchanged,
    /// The state of the saved step at this place, so the store need not write it again.
    SavedStep(usize),
    New,
}

impl Unsaved {
    pub fn note(&mut self, key: &Key, acknowledged: Acknowledged) {
        if let Self::Keys(keys) = self {
            let noted = keys.entry(key.clone()).or_insert(acknowledged);
            if acknowledged != Acknowledged::Unchanged {
                *noted = acknowledged;
            }
        }
    }
}
