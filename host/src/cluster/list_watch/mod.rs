//! Keeps one cache equal to the server: list, watch, and list again when the watch cannot go on.

mod compare;
mod list;
mod optional;
mod permission;
mod reader;
mod refit;
mod restore;
mod watch;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use kube::api::ListParams;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::watch::Receiver;
use tracing::{info, warn};

use super::discovery::other_version;
use super::informer::RequestFailure;
use super::{ApiError, Cluster, Informer, Objects, objects_of};
use crate::base::backoff::Backoff;
use crate::base::text;
use crate::engine::RunMode;
use crate::model::Fields;
use crate::model::projection::Projected;

use compare::{Comparison, Restart};
use list::LastList;
pub(super) use optional::Forbidden;

const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(15),
};

pub(super) struct ListWatch {
    cluster: Cluster,
    informer: Arc<Informer>,
    mode: RunMode,
    /// Notified after each list, each failure, and each change to Namespaces, which selectors follow.
    changed: Arc<Notify>,
    /// How many informers the host has.
    feeds: Arc<AtomicUsize>,
    last_list: Mutex<LastList>,
    /// The comparison with a list, while there is one.
    comparison: Mutex<Weak<Mutex<Comparison>>>,
    /// When a request to watch last found no server.
    last_absence: Mutex<Option<Instant>>,
}

fn malformed() -> ApiError {
    let message = "the server's answer is cut short, or is not what was expected";
    ApiError::Transport(message.to_owned())
}

impl ListWatch {
    pub fn new(
        cluster: Cluster,
        informer: Arc<Informer>,
        mode: RunMode,
        changed: Arc<Notify>,
        feeds: Arc<AtomicUsize>,
    ) -> Self {
        Self {
            cluster,
            informer,
            mode,
            changed,
            feeds,
            last_list: Mutex::default(),
            comparison: Mutex::default(),
            last_absence: Mutex::default(),
        }
    }

    /// Keeps the cache equal to the server, in the fields that are `wanted`.
    pub async fn run(self, mut wanted: Receiver<Arc<Fields>>) {
        // Only a healthy watch resets this, so lists that work between failing watches stay spaced.
        let mut failures = 0;
        loop {
            let fields = self.narrow_to(wanted.borrow_and_update().clone());
            let resource_version = tokio::select! {
                biased;
                () = refit::changed(&mut wanted) => continue,
                version = self.list_until_it_works(&fields, &mut failures) => version,
            };
            if !self.mode.is_live() {
                tokio::select! {
                    () = refit::changed(&mut wanted) => continue,
                    () = self.informer.list_is_asked_for() => continue,
                }
            }
            let reader = Mutex::new(self.reader(&fields));
            let mut restart = Restart::FromVersion(resource_version);
            while let Restart::FromVersion(version) = restart {
                self.informer.progress.lock().watched_until = version.parse().ok();
                restart = tokio::select! {
                    biased;
                    restart = self.follow_wishes(&mut wanted, &reader) => restart,
                    () = self.watch_from(version, &reader, &mut failures) => Restart::FromNewList,
                };
            }
        }
    }

    /// Reports a failed request, and waits before the next.
    async fn back_off(&self, verb: &str, error: ApiError, failures: u32) {
        let delay = BACKOFF.delay(failures, &mut fastrand::Rng::new());
        let delay = delay.max(error.retry_after());
        if error.code() == Some(403) {
            self.note_refused();
        }
        let mut moved_to = None;
        if error.code() == Some(404) {
            moved_to = other_version(&self.cluster, &self.informer.feed.resource).await;
        }
        let help = match (error.code(), &moved_to) {
            (Some(401), _) => "; the server does not accept the host's credentials".to_owned(),
            (Some(403), _) if error.to_string().contains("system:anonymous") => {
                "; no credentials were sent, so check the kubeconfig's `user`".to_owned()
            }
            (Some(403), _) => self.how_to_allow(&error),
            (_, Some(other)) => format!("; the server has the kind in {}", other.api_version),
            _ => String::new(),
        };
        let feed = &self.informer.feed;
        let message = format!("cannot {verb} {feed}: {error}{help}");
        warn!(pipeline = self.informer.pipeline(), watch = %feed, error = message, delay_ms = delay.as_millis() as u64, "watch failed");
        {
            let mut progress = self.informer.progress.lock();
            let count = progress.failure.as_ref().map_or(0, |earlier| earlier.count) + 1;
            progress.failure = Some(RequestFailure {
                error,
                message,
                count,
            });
            progress.moved_to = moved_to;
        }
        self.changed.notify_one();
        tokio::time::sleep(delay).await;
    }

    fn request_worked(&self) {
        let mut progress = self.informer.progress.lock();
        progress.last_contact = Some(Instant::now());
        progress.moved_to = None;
        let was_failing = progress.failure.take().is_some();
        drop(progress);
        if was_failing {
            info!(pipeline = self.informer.pipeline(), watch = %self.informer.feed, "watch recovered");
        }
    }

    fn objects(&self) -> Objects {
        let feed = &self.informer.feed;
        objects_of(&feed.resource, feed.namespace.as_deref())
    }

    /// The feed's selectors.
    fn selection(&self) -> ListParams {
        let feed = &self.informer.feed;
        let given = |selector: String| Some(selector).filter(|it| !it.is_empty());
        ListParams {
            label_selector: given(feed.selectors.label_selector()),
            field_selector: given(feed.field_selector_for_server()),
            ..ListParams::default()
        }
    }

    fn put(&self, object: &Projected) {
        let mut progress = self.informer.progress.lock();
        if let Err(reason) = progress.cache.put(object) {
            progress.skipped += 1;
            drop(progress);
            let key = text::message(&object.key);
            warn!(pipeline = self.informer.pipeline(), watch = %self.informer.feed, key, error = %reason, "skipped an object");
        }
    }

    /// Hands what was read to the pipelines.
    fn publish(&self) {
        let mut progress = self.informer.progress.lock();
        if self.informer.feed.resource.is_namespace() {
            self.changed.notify_one();
        }
        progress.cache.publish();
        progress.last_contact = Some(Instant::now());
    }
}
