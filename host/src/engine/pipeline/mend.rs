//! Publishing everything again, when what is published is not what the instance believes.
//!
//! The host keeps no copy of a file, and a plugin may skip a write that it takes for needless. Only a
//! new instance is sure to write all its files, and those that are right are then left untouched.

use std::time::Instant;

use super::{Pipeline, is_due};

impl Pipeline {
    /// An instance that is not synced is about to publish everything anyway.
    pub(super) fn inspection_due(&self) -> Option<Instant> {
        self.sink.inspection_due().filter(|_| self.is_synced())
    }

    pub(super) fn inspect_if_due(&mut self, now: Instant) {
        if is_due(self.inspection_due(), now) && self.sink.inspect(now) {
            self.publish_again();
        }
    }

    pub(super) fn publish_again(&mut self) {
        self.drop_instance();
        if !self.shared.settings.replays {
            self.shared.queue.lock().resync(self.now());
        }
    }
}
