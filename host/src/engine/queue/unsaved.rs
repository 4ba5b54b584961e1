//! What has changed in a queue since it was last saved.

use std::collections::HashMap;

use super::Key;

pub(super) enum Unsaved {
    NoStore,
    Everything,
    Keys(HashMap<Key, Difference, foldhash::fast::RandomState>),
}

/// How a key differs from its saved copy, besides in its steps and its timer.
#[derive(Default)]
pub(super) struct Difference {
    pub acknowledged: Acknowledged,
    pub has_new_memo: bool,
}

/// What a key has acknowledged, against its saved copy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Acknowledged {
    #[default]
    Unchanged,
    /// The state of the saved step at this place, so the store need not write it again.
    SavedStep(usize),
    New,
}

impl Unsaved {
    pub fn note(&mut self, key: &Key, acknowledged: Acknowledged) {
        if let Self::Keys(keys) = self {
            let noted = keys.entry(key.clone()).or_default();
            if acknowledged != Acknowledged::Unchanged {
                noted.acknowledged = acknowledged;
            }
        }
    }

    pub fn note_memo(&mut self, key: &Key) {
        if let Self::Keys(keys) = self {
            keys.entry(key.clone()).or_default().has_new_memo = true;
        }
    }
}
