//! Comparing a cache with a list while its watch goes on, so that the pipelines that share the cache
//! miss no change.
//!
//! That gives the cache more fields, shows that it is new enough for a pipeline that resumes from a
//! state, and finds a server whose history is no longer the one that the cache has followed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::info;

use super::ListWatch;
use super::reader::Interruption;
use crate::model::Fields;
use crate::model::projection::Projected;

/// How often the watch is asked how far it is.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// How many looks the watch gets to bring what the list showed.
const MOST_LOOKS: u32 = 250;
/// A watch that has brought nothing for this many looks has nothing on its way, or it lags.
const QUIET_LOOKS: u32 = 5;

/// Where the watch must go on from, if not from where it is.
pub(super) enum Restart {
    /// The cache equals the list of this resourceVersion. All that the watch could still bring from
    /// before then are objects that came and went.
    FromVersion(String),
    FromNewList,
}

/// What a list and the watch beside it have shown so far.
#[derive(Default)]
pub(in crate::cluster) struct Comparison {
    /// The keys in which the cache is not known to be right.
    in_doubt: HashSet<Arc<str>>,
    /// The keys of which the watch has brought news. It will bring the rest of their history too.
    watched: HashSet<Arc<str>>,
    listed: usize,
    /// The highest resourceVersion of a listed object.
    newest_listed: Option<u64>,
}

impl Comparison {
    pub(super) fn note_watched(&mut self, key: &str) {
        self.in_doubt.remove(key);
        self.watched.insert(key.into());
    }

    fn note_listed(&mut self, object: &Projected, is_cached: bool) {
        let key = object.key.as_str();
        self.listed += 1;
        self.newest_listed = self.newest_listed.max(object.resource_version.parse().ok());
        if is_cached {
            self.in_doubt.remove(key);
        } else if !self.watched.contains(key) {
            self.in_doubt.insert(key.into());
        }
    }
}

impl ListWatch {
    /// Makes the cache at least as new as a list, with `fields` in every object.
    pub(super) async fn compare_with_list(&self, fields: &Arc<Fields>) -> Option<Restart> {
        let mut failures = 0;
        loop {
            match self.try_to_compare(fields).await {
                Ok(restart) => return restart,
                Err(Interruption::OtherEncoding) => {}
                Err(Interruption::Failed(error)) if self.is_optional_and_forbidden(&error) => {
                    return Some(Restart::FromNewList);
                }
                Err(Interruption::Failed(error)) => {
                    failures += 1;
                    self.back_off("list", error, failures).await;
                }
            }
        }
    }

    async fn try_to_compare(&self, fields: &Arc<Fields>) -> Result<Option<Restart>, Interruption> {
        let started = Instant::now();
        let comparison = Arc::new(Mutex::new(Comparison::default()));
        *self.comparison.lock() = Arc::downgrade(&comparison);
        let (held, watched_before) = {
            let progress = self.informer.progress.lock();
            comparison
                .lock()
                .in_doubt
                .extend(progress.cache.keys().cloned());
            let held = progress.listed_fields.as_ref().unwrap_or(fields);
            (held.clone(), progress.watched_until)
        };
        let on_object = |object: &Projected| {
            let progress = &mut *self.informer.progress.lock();
            if !progress.cache.holds(object) {
                progress.cache.widen(object, &held, progress.watched_until);
            }
            let is_cached = progress.cache.holds(object);
            comparison.lock().note_listed(object, is_cached);
        };
        let version = self.read_list(fields, &on_object).await?;

        let restart = if version.parse().ok() < watched_before {
            self.warn_of_going_back();
            Some(Restart::FromNewList)
        } else {
            self.wait_for_watch(&comparison, version).await
        };
        if !matches!(restart, Some(Restart::FromNewList)) {
            self.note_listed(fields, started);
        }
        Ok(restart)
    }

    /// Gives the watch a while to bring the cache to the list of this `version`.
    async fn wait_for_watch(
        &self,
        comparison: &Mutex<Comparison>,
        version: String,
    ) -> Option<Restart> {
        let listed_at = version.parse::<u64>().ok();
        let mut last_seen = None;
        let mut quiet_looks = 0;
        for _ in 0..MOST_LOOKS {
            let (watched_until, cached) = {
                let progress = self.informer.progress.lock();
                (progress.watched_until, progress.cache.key_count())
            };
            let (agrees, has_every_state) = {
                let comparison = comparison.lock();
                let is_past_newest = watched_until >= comparison.newest_listed;
                let has_every_state = is_past_newest && cached == comparison.listed;
                (comparison.in_doubt.is_empty(), has_every_state)
            };
            if agrees && watched_until >= listed_at {
                return None;
            }
            // A list's version counts the changes to all kinds, so a quiet watch never reaches it.
            quiet_looks = if watched_until == last_seen {
                quiet_looks + 1
            } else {
                0
            };
            last_seen = watched_until;
            if agrees && has_every_state && quiet_looks >= QUIET_LOOKS {
                return Some(Restart::FromVersion(version));
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        let feed = &self.informer.feed;
        info!(pipeline = self.informer.pipeline(), watch = %feed, "the watch has not brought what a list shows, so it begins anew");
        Some(Restart::FromNewList)
    }
}
