//! A delete of a watched object, and the state that this must still be in.

use std::sync::Arc;

use super::{Target, as_cached};
use crate::effect::Refusal;
use crate::engine::queue::Watch;
use crate::model::{Feed, Lifecycle, Object};

/// It fails with `gone` if someone has deleted the object already.
pub struct Deletion {
    pub watch: Watch,
    /// The newest state that the pipeline knows.
    pub seen: Arc<Object>,
}

impl Deletion {
    pub(super) fn feed(&self, target: &Target) -> Option<&Feed> {
        let namespace = target.namespace.as_deref();
        self.watch.feeds.iter().find(|feed| feed.covers(namespace))
    }

    /// Returns `live`, as the cache would hold it, if the plugin and the filters would find nothing new in it.
    pub(super) fn check(&self, target: &Target, live: &str) -> Result<Arc<Object>, Refusal> {
        let live = as_cached(live, &self.watch).ok_or_else(|| target.keeps_changing())?;
        if !live.is_same_object(&self.seen) || Lifecycle::of(&live).is_terminating() {
            return Err(target.gone());
        }
        if !live.equals_in_common(&self.seen, [&self.watch.cached_fields; 2]) {
            return Err(target.keeps_changing());
        }
        Ok(live)
    }
}
