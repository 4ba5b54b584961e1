//! Changing the fields that a cache holds while its watch goes on, so that the pipelines that share
//! it miss no change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::ListWatch;
use super::reader::{Interruption, Reader};
use crate::model::Fields;
use crate::model::projection::Projected;

/// How long the watch gets to bring the objects that changed during a wider list.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(20);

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
        if !progress.cache.keys_lacking(&wanted).is_empty() {
            progress.cache.narrow(&wanted);
        }
        progress.listed_fields = Some(wanted.clone());
        wanted
    }

    /// Keeps the cache, and the watch's `reader`, at the `wanted` fields. It ends only if that
    /// takes a list in place of the watch.
    pub(super) async fn follow_fields(
        &self,
        wanted: &mut watch::Receiver<Arc<Fields>>,
        reader: &Mutex<Reader>,
    ) {
        loop {
            let fields = self.narrow_to(wanted.borrow_and_update().clone());
            *reader.lock() = self.reader(&fields);
            if self.informer.has_listed(&fields) {
                changed(wanted).await;
                continue;
            }
            tokio::select! {
                () = changed(wanted) => {}
                has_widened = self.widen(&fields) => if !has_widened {
                    return;
                }
            }
        }
    }

    /// Gives every cached object `fields`: from a list if it is unchanged, and else from the watch.
    /// Returns false if the watch did not bring what the list showed, or if an optional feed may not
    /// be listed.
    async fn widen(&self, fields: &Arc<Fields>) -> bool {
        let Some(held) = self.informer.progress.lock().listed_fields.clone() else {
            return false;
        };
        let fill_in = |object: &Projected| {
            let progress = &mut *self.informer.progress.lock();
            progress.cache.widen(object, &held, progress.watched_until);
        };
        let mut failures = 0;
        while let Err(interruption) = self.read_list(fields, &fill_in).await {
            if let Interruption::Failed(error) = interruption {
                if self.is_optional_and_forbidden(&error) {
                    return false;
                }
                failures += 1;
                self.back_off("list", error, failures).await;
            }
        }

        let deadline = Instant::now() + CATCH_UP_TIME;
        let mut lacking = self.informer.progress.lock().cache.keys_lacking(fields);
        while !lacking.is_empty() {
            if Instant::now() > deadline {
                return false;
            }
            tokio::time::sleep(CATCH_UP_INTERVAL).await;
            let progress = self.informer.progress.lock();
            lacking.retain(|key| progress.cache.lacks(key, fields));
        }
        self.note_listed(fields);
        true
    }
}
