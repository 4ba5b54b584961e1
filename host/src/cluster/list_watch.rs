//! Keeps one cache equal to the server: list, watch, and list again when the watch cannot go on.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use super::body::Body;
use super::informer::RequestFailure;
use super::wire::{Events, Framer, ListMeta, Page, WatchEvent};
use super::{ApiError, Cluster, Informer};
use crate::base::backoff::Backoff;
use crate::base::{limits, text};
use crate::engine::RunMode;
use crate::model::Fields;
use crate::model::projection::{Projected, Projector};

const PAGE_SIZE: usize = 500;
/// The most that is read from a watch before the pipelines hear of it.
const BURST_BYTES: usize = 2 * limits::MIB;
/// A watch that ends sooner than this with nothing to show is treated as a failure.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A watch that lasts this long proves the server well, and ends any back-off.
const HEALTHY_WATCH: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(15),
};

pub(super) struct ListWatch {
    pub cluster: Cluster,
    pub informer: Arc<Informer>,
    pub mode: RunMode,
    /// Notified after each list and each failure.
    pub changed: Arc<Notify>,
}

/// Where a watch stands in the server's history.
struct Position {
    /// That of the last event that was applied.
    resource_version: String,
    /// An event was lost, or the server no longer has this version, so only a list can mend the cache.
    needs_list: bool,
}

fn malformed() -> ApiError {
    let message = "the server's answer is cut short, or is not the JSON that was expected";
    ApiError::Transport(message.to_owned())
}

/// Whether the server can no longer go on from our resourceVersion.
fn is_version_gone(error: &ApiError) -> bool {
    let ApiError::Status { code, message, .. } = error else {
        return false;
    };
    matches!(code, 404 | 410)
        || message
            .to_lowercase()
            .contains("too large resource version")
}

impl ListWatch {
    /// Starts over with a list whenever the wanted `fields` change.
    pub async fn run(self, mut fields: watch::Receiver<Arc<Fields>>) {
        loop {
            let wanted = fields.borrow_and_update().clone();
            tokio::select! {
                biased;
                changed = fields.changed() => if changed.is_err() { return },
                never = self.keep_cache(wanted) => match never {},
            }
        }
    }

    async fn keep_cache(&self, fields: Arc<Fields>) -> Infallible {
        let feed = &self.informer.feed;
        let mut projector = Projector::new(
            &feed.resource.api_version,
            &feed.resource.kind,
            fields.clone(),
        )
        .redacting(feed.redacted);
        // Only a healthy watch resets this, so lists that work between failing watches stay spaced.
        let mut failures = 0;
        loop {
            let resource_version = match self.list(&mut projector).await {
                Ok(version) => version,
                Err(error) => {
                    failures += 1;
                    self.back_off("list", error, failures).await;
                    continue;
                }
            };
            self.informer.progress.lock().listed_fields = Some(fields.clone());
            self.changed.notify_one();
            if !self.mode.watches() {
                return std::future::pending().await;
            }
            self.watch_from(resource_version, &mut projector, &mut failures)
                .await;
        }
    }

    /// Watches, and reconnects, until only a list can mend the cache.
    async fn watch_from(
        &self,
        resource_version: String,
        projector: &mut Projector,
        failures: &mut u32,
    ) {
        let mut position = Position {
            resource_version,
            needs_list: false,
        };
        while !position.needs_list {
            let started = Instant::now();
            let version_before = position.resource_version.clone();
            let ended = self.watch(projector, &mut position).await;
            let lasted = started.elapsed();
            let error = match ended {
                Ok(())
                    if position.resource_version != version_before || lasted >= SHORTEST_WATCH =>
                {
                    *failures = 0;
                    continue;
                }
                Ok(()) => ApiError::Transport("the server closed the watch at once".to_owned()),
                Err(error) => error,
            };
            if lasted >= HEALTHY_WATCH {
                *failures = 0;
            }
            *failures += 1;
            position.needs_list |= is_version_gone(&error);
            self.back_off("watch", error, *failures).await;
        }
    }

    /// Reports a failed request, and waits before the next.
    async fn back_off(&self, verb: &str, error: ApiError, failures: u32) {
        let mut delay = BACKOFF.delay(failures, &mut fastrand::Rng::new());
        if let ApiError::Status {
            retry_after: Some(asked),
            ..
        } = &error
        {
            delay = delay.max(*asked);
        }
        let help = match error.code() {
            Some(403) => "; `informlet rbac` prints the rules that are needed",
            _ => "",
        };
        let feed = &self.informer.feed;
        let message = format!("cannot {verb} {feed}: {error}{help}");
        warn!(watch = %feed, error = message, delay_ms = delay.as_millis() as u64, "watch failed");
        {
            let mut progress = self.informer.progress.lock();
            let count = progress.failure.as_ref().map_or(0, |earlier| earlier.count) + 1;
            progress.failure = Some(RequestFailure {
                error,
                message,
                count,
            });
        }
        self.changed.notify_one();
        tokio::time::sleep(delay).await;
    }

    fn request_worked(&self) {
        let mut progress = self.informer.progress.lock();
        progress.last_contact = Some(Instant::now());
        let was_failing = progress.failure.take().is_some();
        drop(progress);
        if was_failing {
            info!(watch = %self.informer.feed, "watch recovered");
        }
    }

    /// The feed's path and selectors, with those of `parameters` that are not empty.
    fn url(&self, parameters: &[(&str, &str)]) -> String {
        let feed = &self.informer.feed;
        let labels = feed.selectors.label_selector();
        let fields = feed.selectors.field_selector();
        let selectors = [
            ("labelSelector", labels.as_str()),
            ("fieldSelector", &fields),
        ];
        let given = parameters
            .iter()
            .chain(&selectors)
            .filter(|(_, value)| !value.is_empty());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        format!("{}?{query}", feed.resource.path(feed.namespace.as_deref()))
    }

    fn put(&self, object: &Projected) {
        let mut progress = self.informer.progress.lock();
        if let Err(reason) = progress.cache.put(object) {
            progress.skipped += 1;
            drop(progress);
            let key = text::message(&object.key);
            warn!(watch = %self.informer.feed, key, error = %reason, "skipped an object");
        }
    }

    /// Hands what was read to the pipelines.
    fn publish(&self) {
        let mut progress = self.informer.progress.lock();
        progress.cache.publish();
        progress.last_contact = Some(Instant::now());
    }

    /// Returns the resourceVersion to watch from.
    async fn list(&self, projector: &mut Projector) -> Result<String, ApiError> {
        self.informer.progress.lock().cache.begin_list();
        let started = Instant::now();
        let mut page = self.list_page(projector, "").await?;
        while let Some(token) = page.r#continue.as_deref().filter(|token| !token.is_empty()) {
            page = self.list_page(projector, token).await?;
        }
        let version = page.resource_version.filter(|version| !version.is_empty());
        let version = version.ok_or_else(malformed)?;

        self.request_worked();
        let mut progress = self.informer.progress.lock();
        progress.cache.finish_list();
        progress.cache.publish();

        progress.lists += 1;
        progress.complete_at = Some(started);
        Ok(version)
    }

    async fn list_page(
        &self,
        projector: &mut Projector,
        token: &str,
    ) -> Result<ListMeta, ApiError> {
        let url = self.url(&[("limit", &PAGE_SIZE.to_string()), ("continue", token)]);
        let mut body = self.cluster.stream(&url, self.cluster.timeout).await?;
        let mut framer = Framer::default();
        let mut page = Page::new(projector, |object| self.put(object));
        while let Some(chunk) = body.next_joined().await? {
            let fed = framer.feed(&chunk, &mut page);
            self.publish();
            fed.map_err(|_| malformed())?;
        }
        page.finish().ok_or_else(malformed)
    }

    /// One connection of a watch, until the server ends it.
    async fn watch(
        &self,
        projector: &mut Projector,
        position: &mut Position,
    ) -> Result<(), ApiError> {
        // The server is asked to end the watch first. If it stays silent past that, the connection is dead.
        let seconds = (2 * self.cluster.timeout).as_secs().max(1).to_string();
        let url = self.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &position.resource_version),
            ("timeoutSeconds", &seconds),
        ]);
        let mut body = self
            .cluster
            .stream(&url, self.cluster.timeout * 5 / 2)
            .await?;
        self.request_worked();
        let mut framer = Framer::default();
        while let Some(chunk) = body.next().await? {
            let applied = self
                .apply_burst(chunk, &mut body, &mut framer, projector, position)
                .await;
            self.publish();
            applied?;
            self.informer.progress.lock().complete_at = Some(Instant::now());
        }
        if framer.is_between_values() {
            Ok(())
        } else {
            Err(malformed())
        }
    }

    /// Applies `first` and the chunks that have arrived behind it, so that a burst wakes each
    /// pipeline once.
    async fn apply_burst(
        &self,
        first: Bytes,
        body: &mut Body,
        framer: &mut Framer,
        projector: &mut Projector,
        position: &mut Position,
    ) -> Result<(), ApiError> {
        self.apply(&first, framer, projector, position)?;
        let mut bytes = first.len();
        while bytes < BURST_BYTES
            && let Some(chunk) = body.next_if_ready().await?
        {
            self.apply(&chunk, framer, projector, position)?;
            bytes += chunk.len();
        }
        Ok(())
    }

    /// Applies the events in one chunk to the cache, up to the first that ends the watch.
    fn apply(
        &self,
        chunk: &[u8],
        framer: &mut Framer,
        projector: &mut Projector,
        position: &mut Position,
    ) -> Result<(), ApiError> {
        let mut applied = Ok(());
        let on_event = |event: WatchEvent<'_>| {
            if applied.is_ok() {
                applied = self.apply_event(event, position);
            }
        };
        let parsed = framer.feed(
            chunk,
            &mut Events {
                projector,
                on_event,
            },
        );
        if parsed.is_err() {
            // A new watch would be sent the same bytes again.
            position.needs_list = true;
        }
        applied?;
        parsed.map_err(|_| malformed())
    }

    fn apply_event(&self, event: WatchEvent<'_>, position: &mut Position) -> Result<(), ApiError> {
        let version = match event {
            WatchEvent::Put(object) => {
                self.put(object);
                &object.resource_version
            }
            WatchEvent::Delete(object) => {
                self.informer
                    .progress
                    .lock()
                    .cache
                    .delete(&object.key, Some(object));
                &object.resource_version
            }
            WatchEvent::Bookmark(version) => version,
            WatchEvent::Error(status) => return Err(ApiError::from_status(status, 500, None)),
            WatchEvent::Lost => {
                position.needs_list = true;
                let message = "an event is over the limit for one object";
                return Err(ApiError::Transport(message.to_owned()));
            }
        };
        if !version.is_empty() {
            version.clone_into(&mut position.resource_version);
        }
        Ok(())
    }
}
