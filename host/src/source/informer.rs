//! Keeps one cache equal to the server: list, watch, and list again when the watch cannot go on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube_runtime::utils::Backoff;
use kube_runtime::watcher::ExponentialBackoff;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::wire::{Events, Framer, Page, WatchEvent};
use super::{ApiError, Cluster, Feed};
use crate::cache::Cache;
use crate::projection::{Fields, Projected, Projector};
use crate::text;

const PAGE_SIZE: usize = 500;
/// The most that is read from a watch before the pipelines hear of it.
const BURST_BYTES: usize = 2 * crate::limits::MIB;
/// A watch that ends sooner than this with nothing to show is treated as a failure.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A watch that lasts this long proves the server well, and ends any back-off.
const HEALTHY_WATCH: Duration = Duration::from_secs(10);

fn backoff() -> ExponentialBackoff {
    let builder = backon::ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(15));
    builder.without_max_times().into()
}

#[derive(Default)]
pub struct Progress {
    pub cache: Cache,
    /// The fields that every cached object has; `None` before the first whole list.
    pub listed: Option<Arc<Fields>>,
    pub listing: bool,
    pub lists: u64,
    pub skipped: u64,
    /// The last failure, until a request works.
    pub error: Option<(ApiError, String)>,
    pub failures: u32,
    pub last_contact: Option<Instant>,
    /// The last moment at which the cache is known to have had every change.
    pub complete_at: Option<Instant>,
}

/// Dropping it ends the watch.
pub struct Informer {
    pub feed: Feed,
    pub progress: Arc<Mutex<Progress>>,
    fields: tokio::sync::watch::Sender<Arc<Fields>>,
    task: tokio::task::JoinHandle<()>,
}

impl Informer {
    /// `changed` is notified after each list and each failure. Unless it `follows`, it only lists.
    pub fn start(
        cluster: Cluster,
        feed: Feed,
        fields: Arc<Fields>,
        follows: bool,
        changed: Arc<Notify>,
    ) -> Self {
        let progress = Arc::<Mutex<Progress>>::default();
        let (fields, mut wanted) = tokio::sync::watch::channel(fields);
        let task = Task {
            cluster,
            feed: feed.clone(),
            progress: progress.clone(),
            follows,
            changed,
        };
        let task = tokio::spawn(async move {
            loop {
                let fields = wanted.borrow_and_update().clone();
                tokio::select! {
                    biased;
                    widened = wanted.changed() => if widened.is_err() { return },
                    never = task.run(fields) => match never {},
                }
            }
        });
        Self {
            feed,
            progress,
            fields,
            task,
        }
    }

    /// Lists again if the cache lacks some of `fields`.
    pub fn widen(&self, fields: &Fields) {
        self.fields.send_if_modified(|held| {
            let lacks = !held.covers(fields);
            if lacks {
                *held = Arc::new(held.union(fields));
            }
            lacks
        });
    }

    pub fn has_listed(&self, fields: &Fields) -> bool {
        self.progress
            .lock()
            .listed
            .as_ref()
            .is_some_and(|listed| listed.covers(fields))
    }
}

impl Drop for Informer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task {
    cluster: Cluster,
    feed: Feed,
    progress: Arc<Mutex<Progress>>,
    follows: bool,
    changed: Arc<Notify>,
}

fn malformed<E>(_: E) -> ApiError {
    ApiError::Transport(
        "the server's answer is cut short, or is not the JSON that was expected".to_owned(),
    )
}

/// Whether the server can no longer go on from our resourceVersion.
fn needs_list(error: &ApiError) -> bool {
    matches!(error, ApiError::Status { code, message, .. } if *code == 410 || *code == 404 || message.to_lowercase().contains("too large resource version"))
}

impl Task {
    async fn run(&self, fields: Arc<Fields>) -> std::convert::Infallible {
        let resource = &self.feed.resource;
        let mut projector = Projector::new(&resource.api_version, &resource.kind, fields.clone())
            .redacting(self.feed.redacted);
        let mut backoff = backoff();
        loop {
            let mut version = match self.list(&mut projector).await {
                Ok(version) => version,
                Err(error) => {
                    self.fail("list", error, &mut backoff).await;
                    continue;
                }
            };
            self.progress.lock().listed = Some(fields.clone());
            self.changed.notify_one();
            if !self.follows {
                std::future::pending::<()>().await;
            }
            while !version.is_empty() {
                let (started, from) = (Instant::now(), version.clone());
                let result = self.watch(&mut projector, &mut version).await;
                let moved = version != from && !version.is_empty();
                if started.elapsed() >= HEALTHY_WATCH || moved && result.is_ok() {
                    backoff.reset();
                }
                match result {
                    Ok(()) if moved || started.elapsed() >= SHORTEST_WATCH => backoff.reset(),
                    Ok(()) => {
                        self.fail(
                            "watch",
                            ApiError::Transport("the server closed the watch at once".to_owned()),
                            &mut backoff,
                        )
                        .await
                    }
                    Err(error) => {
                        if needs_list(&error) {
                            version.clear();
                        }
                        self.fail("watch", error, &mut backoff).await;
                    }
                }
            }
        }
    }

    async fn fail(&self, verb: &str, error: ApiError, backoff: &mut ExponentialBackoff) {
        let mut delay = backoff
            .next()
            .unwrap_or_default()
            .mul_f64(1.0 + fastrand::f64() / 4.0);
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
        let message = format!("cannot {verb} {}: {error}{help}", self.feed);
        warn!(watch = %self.feed, error = message, delay_ms = delay.as_millis() as u64, "watch failed");
        {
            let mut progress = self.progress.lock();
            progress.error = Some((error, message));
            progress.failures += 1;
        }
        self.changed.notify_one();
        tokio::time::sleep(delay).await;
    }

    fn url(&self, parameters: &[(&str, &str)]) -> String {
        let (labels, fields) = (
            self.feed.selectors.label_selector(),
            self.feed.selectors.field_selector(),
        );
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
        format!(
            "{}?{query}",
            self.feed.resource.path(self.feed.namespace.as_deref())
        )
    }

    fn put(&self, object: &Projected) {
        let mut progress = self.progress.lock();
        if let Err(oddity) = progress.cache.put(object) {
            progress.skipped += 1;
            drop(progress);
            warn!(watch = %self.feed, key = text::message(&object.key), error = %oddity, "skipped an object");
        }
    }

    /// Hands what was read to the pipelines.
    fn heard(&self) {
        let mut progress = self.progress.lock();
        progress.cache.publish();
        progress.last_contact = Some(Instant::now());
    }

    fn recovered(&self) {
        let mut progress = self.progress.lock();
        progress.failures = 0;
        progress.last_contact = Some(Instant::now());
        if progress.error.take().is_some() {
            drop(progress);
            info!(watch = %self.feed, "watch recovered");
        }
    }

    /// Returns the resourceVersion to watch from.
    async fn list(&self, projector: &mut Projector) -> Result<String, ApiError> {
        {
            let mut progress = self.progress.lock();
            progress.cache.begin_list();
            progress.listing = true;
        }
        let (started, mut token) = (Instant::now(), String::new());
        loop {
            let url = self.url(&[("limit", &PAGE_SIZE.to_string()), ("continue", &token)]);
            let mut stream = self.cluster.stream(&url, self.cluster.timeout).await?;
            let (mut framer, mut page) = (
                Framer::default(),
                Page::new(projector, |object| self.put(object)),
            );
            while let Some(chunk) = stream.next_batch().await? {
                let fed = framer.feed(&chunk, &mut page);
                self.heard();
                fed.map_err(malformed)?;
            }
            let meta = page.finish().ok_or(()).map_err(malformed)?;
            token = meta.r#continue.unwrap_or_default();
            if token.is_empty() {
                let version = meta
                    .resource_version
                    .filter(|version| !version.is_empty())
                    .ok_or(())
                    .map_err(malformed)?;
                self.recovered();
                let mut progress = self.progress.lock();
                progress.cache.finish_list();
                progress.cache.publish();
                progress.listing = false;
                progress.lists += 1;
                progress.complete_at = Some(started);
                return Ok(version);
            }
        }
    }

    /// Keeps `version` at the last event that was applied, or empties it if only a list can mend the cache.
    async fn watch(&self, projector: &mut Projector, version: &mut String) -> Result<(), ApiError> {
        let seconds = (2 * self.cluster.timeout).as_secs().max(1).to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ];
        let mut stream = self
            .cluster
            .stream(&self.url(&parameters), self.cluster.timeout * 5 / 2)
            .await?;
        self.recovered();
        let mut framer = Framer::default();
        while let Some(chunk) = stream.next().await? {
            // What has arrived is read before the pipelines are woken, so a burst wakes them once.
            let burst = async {
                let (mut next, mut bytes) = (Some(chunk), 0);
                while let Some(chunk) = next.take() {
                    self.apply(&chunk, &mut framer, projector, version)?;
                    bytes += chunk.len();
                    if bytes < BURST_BYTES {
                        next = stream.next_if_ready().await.transpose()?.flatten();
                    }
                }
                Ok(())
            };
            let applied: Result<(), ApiError> = burst.await;
            self.heard();
            applied?;
            self.progress.lock().complete_at = Some(Instant::now());
        }
        if framer.is_between_values() {
            Ok(())
        } else {
            Err(malformed(()))
        }
    }

    /// Applies the events in one chunk of a watch to the cache.
    fn apply(
        &self,
        chunk: &[u8],
        framer: &mut Framer,
        projector: &mut Projector,
        version: &mut String,
    ) -> Result<(), ApiError> {
        let mut ended = None;
        let on_event = |event: WatchEvent<'_>| {
            let seen = match event {
                _ if ended.is_some() => return,
                WatchEvent::Put(object) => {
                    self.put(object);
                    &object.resource_version
                }
                WatchEvent::Delete(object) => {
                    self.progress.lock().cache.delete(&object.key, Some(object));
                    &object.resource_version
                }
                WatchEvent::Bookmark(seen) => seen,
                WatchEvent::Error(status) => {
                    return ended = Some(ApiError::from_status(status, 500, None));
                }
                WatchEvent::Lost => {
                    version.clear();
                    return ended = Some(ApiError::Transport(
                        "an event is over the limit for one object".to_owned(),
                    ));
                }
            };
            if !seen.is_empty() {
                seen.clone_into(version);
            }
        };
        let fed = framer.feed(
            chunk,
            &mut Events {
                projector,
                on_event,
            },
        );
        if fed.is_err() {
            // The server would send the same bytes again.
            version.clear();
        }
        ended.map_or(fed.map_err(malformed), Err)
    }
}
