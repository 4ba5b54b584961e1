//! Noticing that the server has gone back in time, as when etcd is restored from a snapshot.
//!
//! A server takes a watch from a resourceVersion that it has not reached, and is silent until it has.
//! So there are two checks. A watch that broke or brought nothing asks for the server's version, which
//! costs one small request. A restore also takes the server away for a while, and it may be past our
//! version again when it is back. So after an absence the cache is compared with a list.

use std::time::{Duration, Instant};

use kube::api::ListParams;
use serde::Deserialize;
use tracing::warn;

use super::ListWatch;
use crate::cluster::ApiError;
use crate::cluster::encoding::METADATA_IN_JSON;
use crate::cluster::wire::ListMeta;

/// A server that has restarted mostly refuses our resourceVersion at once, and a new list follows.
/// The comparison waits this long for that, so that the server is not asked for two.
const TIME_TO_REFUSE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct List {
    metadata: ListMeta,
}

impl ListWatch {
    /// Whether the server says that it has not reached the version that the watch has.
    pub(super) async fn has_gone_back(&self) -> bool {
        let watched_until = self.informer.progress.lock().watched_until;
        let present = self.present_version().await;
        let has_gone_back = present.is_some() && present < watched_until;
        if has_gone_back {
            self.warn_of_going_back();
        }
        has_gone_back
    }

    /// `None` if the request fails. The watch that follows meets the same trouble, and reports it.
    async fn present_version(&self) -> Option<u64> {
        let feed = &self.informer.feed;
        // A selector would have the server search for a match. But a role may allow only one name.
        let params = match feed.selectors.only_name() {
            Some(_) => self.selection(),
            None => ListParams::default(),
        };
        let request = self.objects().list(&params.limit(1)).ok()?;
        let answer = self.cluster.request_as(request, METADATA_IN_JSON);
        let list: List = answer.await.ok()?;
        list.metadata.resource_version?.parse().ok()
    }

    pub(super) fn warn_of_going_back(&self) {
        warn!(
            pipeline = self.informer.pipeline(), watch = %self.informer.feed,
            "the server's resourceVersion has gone back, as after a restore of etcd; listing again"
        );
    }

    /// Takes note if a request to watch has failed in a way that says that the server is not there.
    pub(super) fn note_if_absent(&self, error: &ApiError) {
        if error.code().is_none_or(|code| code >= 500) && error.retry_after().is_zero() {
            *self.last_absence.lock() = Some(Instant::now());
        }
    }

    /// Runs beside a watch that the server has taken, and never ends.
    pub(super) async fn compare_after_absence<T>(&self) -> T {
        let last_absence = *self.last_absence.lock();
        if let Some(moment) = last_absence {
            tokio::time::sleep(TIME_TO_REFUSE).await;
            self.informer.ask_for_list_after(moment);
        }
        std::future::pending().await
    }
}
