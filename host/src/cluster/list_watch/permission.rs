//! Following whether a tenant still has the right to a feed.
//!
//! The server checks that only when a request begins. So a tenant's watch is short, and a refusal tells
//! the supervisor that the cache must no longer be read.

use std::time::{Duration, Instant};

use super::ListWatch;
use crate::cluster::ApiError;
use crate::cluster::informer::Permission;

/// With the requests between two watches, this keeps a withdrawn right from lasting two minutes.
const LONGEST_WATCH_OF_TENANT: Duration = Duration::from_secs(110);

impl ListWatch {
    pub(super) fn longest_watch(&self) -> Duration {
        match self.informer.feed.tenant {
            Some(_) => LONGEST_WATCH_OF_TENANT,
            None => Duration::MAX,
        }
    }

    /// The server has taken a watch, or a list where that is all the feed needs.
    pub(super) fn note_allowed(&self) {
        if self.informer.feed.tenant.is_some() && self.informer.allowed_since().is_none() {
            self.informer.progress.lock().permission = Permission::Given(Instant::now());
            self.changed.notify_one();
        }
    }

    pub(super) fn note_refused(&self) {
        if self.informer.allowed_since().is_some() {
            self.informer.progress.lock().permission = Permission::Withdrawn;
            self.changed.notify_one();
        }
    }

    /// What to do about a 403, to be put behind it.
    pub(super) fn how_to_allow(&self, error: &ApiError) -> String {
        match self.informer.feed.tenant {
            Some(_) => self
                .cluster
                .rule_for(&error.to_string(), &["list", "watch"]),
            None => "; `informlet rbac` prints the rules that are needed".to_owned(),
        }
    }
}
