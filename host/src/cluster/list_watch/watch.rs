//! Applying the events of a watch to the cache, over one connection after another.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kube::api::WatchParams;
use parking_lot::Mutex;
use tracing::info;

use super::reader::{Interruption, Reader};
use super::{ListWatch, malformed};
use crate::base::limits;
use crate::cluster::body::Body;
use crate::cluster::wire::{WatchEvent, json, protobuf};
use crate::cluster::{ApiError, Encoding};

/// The most that is read from a watch before the pipelines hear of it.
const BURST_BYTES: usize = 2 * limits::MIB;
/// A watch that ends sooner than this with nothing to show is treated as a failure.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A watch that lasts this long proves the server well, and ends any back-off.
const HEALTHY_WATCH: Duration = Duration::from_secs(10);
/// With more feeds than this, each watch lasts longer, so that the host's requests grow less.
const FEEDS_AT_FULL_RATE: f64 = 60.0;
/// How many times longer. With the default timeout a quiet watch then hears from the server every 240 s,
/// which is within the 300 s of the alert InformletWatchStale.
const LONGEST_STRETCH: f64 = 2.0;

/// Where a watch stands in the server's history.
struct Position {
    /// That of the last event that was applied.
    resource_version: String,
    /// An event was lost, or the server no longer has this version, so only a list can mend the cache.
    needs_list: bool,
}

/// One connection of a watch.
struct Connection {
    body: Body,
    /// What was asked for. The server may still answer in JSON.
    encoding: Encoding,
    events: Events,
}

enum Events {
    Json(json::Framer),
    Protobuf(protobuf::Events),
}

impl Connection {
    /// The wanted fields, and with them the best encoding, may have changed since it was opened.
    fn suits(&self, reader: &Reader) -> bool {
        let has_only_json =
            matches!(self.events, Events::Json(_)) && self.encoding != Encoding::Json;
        self.encoding == reader.encoding() || has_only_json
    }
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
    /// Watches, and reconnects, until only a list can mend the cache.
    pub(super) async fn watch_from(
        &self,
        resource_version: String,
        reader: &Mutex<Reader>,
        failures: &mut u32,
    ) {
        let mut position = Position {
            resource_version,
            needs_list: false,
        };
        while !position.needs_list {
            let started = Instant::now();
            let version_before = position.resource_version.clone();
            let ended = self.watch(reader, &mut position, self.lifetime()).await;
            let lasted = started.elapsed();
            let error = match ended {
                Ok(()) if position.resource_version != version_before => {
                    *failures = 0;
                    continue;
                }
                Ok(()) if lasted >= SHORTEST_WATCH => {
                    *failures = 0;
                    position.needs_list = self.has_gone_back().await;
                    continue;
                }
                Ok(()) => ApiError::Transport("the server closed the watch at once".to_owned()),
                Err(error) => error,
            };
            if lasted >= HEALTHY_WATCH {
                *failures = 0;
            }
            *failures += 1;
            if self.is_optional_and_forbidden(&error) {
                self.note_watch_forbidden(&error);
                self.wait_while_forbidden(*failures).await;
                return;
            }
            position.needs_list |= is_version_gone(&error);
            let was_refused = error.code().is_some();
            self.back_off("watch", error, *failures).await;
            if !position.needs_list && !was_refused {
                position.needs_list = self.has_gone_back().await;
            }
        }
    }

    /// It varies, so that watches that began together do not all reconnect together.
    fn lifetime(&self) -> Duration {
        let feeds = self.feeds.load(Ordering::Relaxed) as f64;
        let stretch = (feeds / FEEDS_AT_FULL_RATE).clamp(1.0, LONGEST_STRETCH);
        let longest = self.cluster.timeout.mul_f64(2.0 * stretch);
        let longest = longest.min(self.longest_watch());
        longest.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    /// Watches until the server ends that after `lifetime`. It takes another connection only for
    /// another encoding.
    async fn watch(
        &self,
        reader: &Mutex<Reader>,
        position: &mut Position,
        lifetime: Duration,
    ) -> Result<(), ApiError> {
        loop {
            match self
                .watch_on_one_connection(reader, position, lifetime)
                .await
            {
                Ok(()) => return Ok(()),
                Err(Interruption::Failed(error)) => return Err(error),
                Err(Interruption::OtherEncoding) => {
                    let mut reader = reader.lock();
                    *reader = self.reader(&reader.fields);
                }
            }
        }
    }

    async fn watch_on_one_connection(
        &self,
        reader: &Mutex<Reader>,
        position: &mut Position,
        lifetime: Duration,
    ) -> Result<(), Interruption> {
        let connected = self.connect(reader, position, lifetime).await;
        let connection = connected.inspect_err(|error| self.note_if_absent(error))?;
        self.request_worked();
        self.note_allowed();
        if self.informer.progress.lock().forbidden.take().is_some() {
            info!(pipeline = self.informer.pipeline(), watch = %self.informer.feed, "the optional watch is allowed");
        }
        tokio::select! {
            ended = self.read_to_end(connection, reader, position) => ended,
            never = self.compare_after_absence() => never,
        }
    }

    async fn read_to_end(
        &self,
        mut connection: Connection,
        reader: &Mutex<Reader>,
        position: &mut Position,
    ) -> Result<(), Interruption> {
        while let Some(chunk) = connection.body.next().await? {
            let applied = self
                .apply_burst(chunk, &mut connection, reader, position)
                .await;
            self.publish();
            applied?;
        }
        let is_whole = match connection.events {
            Events::Json(framer) => framer.is_between_values(),
            Events::Protobuf(events) => events.is_between_events(),
        };
        if is_whole {
            Ok(())
        } else {
            Err(malformed().into())
        }
    }

    async fn connect(
        &self,
        reader: &Mutex<Reader>,
        position: &Position,
        lifetime: Duration,
    ) -> Result<Connection, ApiError> {
        // The server is asked to end the watch first. If it stays silent past that, the connection is dead.
        let seconds = u32::try_from(lifetime.as_secs()).unwrap_or(u32::MAX);
        let selection = self.selection();
        let params = WatchParams {
            label_selector: selection.label_selector,
            field_selector: selection.field_selector,
            timeout: Some(seconds.max(1)),
            ..WatchParams::default()
        };
        let request = self.objects().watch(&params, &position.resource_version)?;
        let encoding = reader.lock().encoding();
        let silence = lifetime + self.cluster.timeout / 2;
        let body = self
            .cluster
            .stream(request, encoding.accept_for_watch(), silence)
            .await?;
        let events = if self.note_encoding(&body, encoding, &reader.lock()) {
            Events::Protobuf(Default::default())
        } else {
            Events::Json(Default::default())
        };
        Ok(Connection {
            body,
            encoding,
            events,
        })
    }

    /// Applies `first` and the chunks that have arrived behind it, so that a burst wakes each
    /// pipeline once.
    async fn apply_burst(
        &self,
        first: Bytes,
        connection: &mut Connection,
        reader: &Mutex<Reader>,
        position: &mut Position,
    ) -> Result<(), Interruption> {
        self.apply(&first, connection, &mut reader.lock(), position)?;
        let mut bytes = first.len();
        while bytes < BURST_BYTES
            && let Some(chunk) = connection.body.next_if_ready().await?
        {
            self.apply(&chunk, connection, &mut reader.lock(), position)?;
            bytes += chunk.len();
        }
        Ok(())
    }

    /// Applies the events in one chunk to the cache, up to the first that ends the watch.
    fn apply(
        &self,
        chunk: &[u8],
        connection: &mut Connection,
        reader: &mut Reader,
        position: &mut Position,
    ) -> Result<(), Interruption> {
        if !connection.suits(reader) {
            // The next connection brings this chunk again.
            return Err(Interruption::OtherEncoding);
        }
        let mut applied = Ok(());
        let on_event = |event: WatchEvent<'_>| {
            if applied.is_ok() {
                applied = self.apply_event(event, position);
            }
        };
        let read = match &mut connection.events {
            Events::Json(framer) => {
                let projector = &mut reader.projector;
                let fed = framer.feed(
                    chunk,
                    &mut json::Events {
                        projector,
                        on_event,
                    },
                );
                // A new watch would be sent the same bytes again.
                position.needs_list |= fed.is_err();
                fed.map_err(|_| malformed().into())
            }
            Events::Protobuf(events) => {
                let objects = reader.of_protobuf();
                let fed =
                    objects.and_then(|mut objects| events.feed(chunk, &mut objects, on_event));
                fed.map_err(|why| self.give_up_protobuf(&reader.fields, why))
            }
        };
        self.informer.progress.lock().watched_until = position.resource_version.parse().ok();
        applied?;
        read
    }

    fn apply_event(&self, event: WatchEvent<'_>, position: &mut Position) -> Result<(), ApiError> {
        if let WatchEvent::Put(object) | WatchEvent::Delete(object) = &event
            && let Some(comparison) = self.comparison.lock().upgrade()
        {
            comparison.lock().note_watched(&object.key);
        }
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
