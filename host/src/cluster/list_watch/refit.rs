//! Changing the fields that a cache holds while its watch goes on, so that the pipelines that share
//! it miss no change.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::ListWatch;
use super::compare::Restart;
use super::reader::Reader;
use crate::model::Fields;

/// Ends when other fields are wanted.
pub(super) async fn changed(wanted: &mut watch::Receiver<Arc<Fields>>) {
    if wanted.changed().await.is_err() {
        // The informer is being dropped, and its task with it.
        std::future::pending::<()>().await;
    }
}

impl ListWatch {
    /// Cuts the cache to the `wanted` fields, if it has them all. Returns the fields to read from
    /// the server, which include those that the cache still has.
    pub(super) fn narrow_to(&self, wanted: Arc<Fields>) -> Arc<Fields> {
        let mut progress = self.informer.progress.lock();
        let Some(held) = &progress.listed_fields else {
            return wanted;
        };
        if !held.covers(&wanted) {
            return Arc::new(held.union(&wanted));
        }
        if !progress.cache.has_only(&wanted) {
            progress.cache.narrow(&wanted);
        }
        progress.listed_fields = Some(wanted.clone());
        wanted
    }

    /// Keeps the cache, and the watch's `reader`, at the `wanted` fields, and makes the lists that are
    /// asked for. It ends only if the watch cannot simply go on.
    pub(super) async fn follow_wishes(
        &self,
        wanted: &mut watch::Receiver<Arc<Fields>>,
        reader: &Mutex<Reader>,
    ) -> Restart {
        loop {
            let fields = self.narrow_to(wanted.borrow_and_update().clone());
            *reader.lock() = self.reader(&fields);
            let list_when_needed = async {
                if self.informer.has_listed(&fields) {
                    self.informer.list_is_asked_for().await;
                }
                self.compare_with_list(&fields).await
            };
            tokio::select! {
                biased;
                () = changed(wanted) => {}
                restart = list_when_needed => if let Some(restart) = restart {
                    return restart;
                }
            }
        }
    }
}
