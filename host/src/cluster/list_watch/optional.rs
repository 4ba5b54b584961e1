//! An optional feed that RBAC forbids. That is a warning and no failure, and it is asked for again
//! now and then.

use std::sync::Arc;
use std::time::Instant;

use tracing::warn;

use super::{BACKOFF, ListWatch};
use crate::cluster::ApiError;
use crate::model::Fields;

pub struct Forbidden {
    pub warning: String,
    since: Instant,
}

impl ListWatch {
    pub(super) fn is_optional_and_forbidden(&self, error: &ApiError) -> bool {
        self.informer.feed.optional && error.code() == Some(403)
    }

    /// Logs the warning if it is news, and returns since when it has held.
    fn note_forbidden(&self, outcome: &str) -> Instant {
        let feed = &self.informer.feed;
        let warning = format!(
            "the optional watch of {feed} is forbidden, so {outcome}; \
             `informlet rbac` prints the rules that are needed"
        );
        let now = Instant::now();
        let mut progress = self.informer.progress.lock();
        progress.failure = None;
        progress.last_contact = Some(now);
        if let Some(known) = progress
            .forbidden
            .as_ref()
            .filter(|it| it.warning == warning)
        {
            return known.since;
        }
        progress.forbidden = Some(Forbidden {
            warning: warning.clone(),
            since: now,
        });
        drop(progress);
        warn!(watch = %feed, "{warning}");
        now
    }

    /// For a feed that may still be listed.
    pub(super) fn note_watch_forbidden(&self) {
        self.note_forbidden("it is polled");
    }

    /// Empties the cache, as a list with no objects would that began at `started`.
    ///
    /// An API server that is starting forbids everything for a moment. So objects that are cached
    /// stay until the refusal has lasted as long as a request may.
    pub(super) fn note_list_forbidden(&self, fields: &Arc<Fields>, started: Instant) {
        let since = self.note_forbidden("it counts as empty");
        let mut progress = self.informer.progress.lock();
        let is_in_use = progress.listed_fields.is_some() && !progress.cache.is_empty();
        if is_in_use && since.elapsed() < self.cluster.timeout {
            return;
        }
        progress.cache.begin_list();
        progress.cache.finish_list();
        progress.cache.publish();
        progress.complete_at = Some(started);
        drop(progress);
        self.informer.catching_up.note_reached(started);
        if !self.informer.has_listed(fields) {
            self.note_listed(fields);
        }
    }

    /// Ends when it is time to ask again, which in a run that only lists is never.
    pub(super) async fn wait_while_forbidden(&self, refusals: u32) {
        if !self.mode.watches() {
            std::future::pending::<()>().await;
        }
        let delay = BACKOFF.delay(refusals, &mut fastrand::Rng::new());
        let catch_up = self.informer.catching_up.is_wanted.notified();
        let _ = tokio::time::timeout(delay, catch_up).await;
    }
}
