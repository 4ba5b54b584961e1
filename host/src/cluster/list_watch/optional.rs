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
}

impl ListWatch {
    pub(super) fn is_optional_and_forbidden(&self, error: &ApiError) -> bool {
        self.informer.feed.optional && error.code() == Some(403)
    }

    /// Logs the warning if it is news.
    fn note_forbidden(&self, outcome: &str, error: &ApiError) {
        let feed = &self.informer.feed;
        let help = match error.is_refused_impersonation() {
            true => format!("; {error}"),
            false => self.how_to_allow(error),
        };
        let warning = format!("the optional watch of {feed} is forbidden, so {outcome}{help}");
        let mut progress = self.informer.progress.lock();
        progress.failure = None;
        progress.last_contact = Some(Instant::now());
        if progress
            .forbidden
            .as_ref()
            .is_some_and(|it| it.warning == warning)
        {
            return;
        }
        progress.forbidden = Some(Forbidden {
            warning: warning.clone(),
        });
        drop(progress);
        warn!(pipeline = self.informer.pipeline(), watch = %feed, "{warning}");
    }

    /// For a feed that may still be listed.
    pub(super) fn note_watch_forbidden(&self, error: &ApiError) {
        self.note_forbidden("it is polled", error);
    }

    /// Counts as a list that began at `started`, so that no pipeline waits for one. A refusal proves no
    /// delete, so what an earlier list has shown stays, even if it lacks some of `fields`. With no
    /// earlier list, the cache is empty.
    pub(super) fn note_list_forbidden(
        &self,
        fields: &Arc<Fields>,
        started: Instant,
        error: &ApiError,
    ) {
        self.note_refused();
        let mut progress = self.informer.progress.lock();
        if progress.listed_fields.is_none() {
            // Drops the pages of a first list that was refused halfway.
            progress.cache.begin_list();
            progress.cache.finish_list();
        }
        progress
            .cache
            .note_unlisted(self.informer.feed.namespace.as_deref());
        let is_empty = progress.cache.is_empty();
        drop(progress);
        let outcome = if self.informer.feed.tenant.is_some() {
            "it counts as empty"
        } else if is_empty {
            "it counts as empty, but for what a state has saved of it"
        } else {
            "its objects stay as they were last seen, with only the fields that were read then"
        };
        self.note_forbidden(outcome, error);
        if !self.informer.has_listed(fields) || self.informer.owes_list() {
            self.note_listed(fields, started);
        }
    }

    /// Ends when it is time to ask again. In a run that only lists, that is when a list is asked for.
    pub(super) async fn wait_while_forbidden(&self, refusals: u32) {
        let delay = BACKOFF.delay(refusals, &mut fastrand::Rng::new());
        tokio::select! {
            () = tokio::time::sleep(delay), if self.mode.is_live() => {}
            () = self.informer.list_is_asked_for() => {}
        }
    }
}
