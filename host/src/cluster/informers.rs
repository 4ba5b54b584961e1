//! The informers of a run: one per feed, shared by all who need it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tracing::info;

use super::list_watch::ListWatch;
use super::{Cluster, Informer};
use crate::base::task::AbortOnDrop;
use crate::engine::RunMode;
use crate::engine::cache::Inbox;
use crate::engine::pipeline::Listed;
use crate::model::{Feed, Fields, Resource};

/// How often a slow first list shows that it is moving.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// What one watch needs to have cached.
#[derive(Clone)]
pub struct CacheRequest {
    /// One per namespace, or one for all.
    pub feeds: Vec<Feed>,
    pub fields: Arc<Fields>,
}

/// How far the lists of some watches are.
pub enum ListStatus {
    Done,
    /// With what is being waited for.
    Waiting(String),
    /// A list keeps failing, or is forbidden. It is still being tried.
    Failing(String),
}

struct Running {
    informer: Arc<Informer>,
    /// The union of all the fields that were asked for.
    fields: watch::Sender<Arc<Fields>>,
    _task: AbortOnDrop,
}

/// Informers run on the thread that uses this. So whatever is done here between two awaits sees
/// every cache at one moment, and no change falls between one subscription and the next.
pub struct Informers {
    cluster: Cluster,
    mode: RunMode,
    running: BTreeMap<Feed, Running>,
    changed: Arc<Notify>,
    next_progress_log: Instant,
}

impl Informers {
    pub fn new(cluster: Cluster, mode: RunMode) -> Self {
        Self {
            cluster,
            mode,
            running: BTreeMap::new(),
            changed: Arc::default(),
            next_progress_log: Instant::now(),
        }
    }

    /// Starts the informers that `requests` need. One that lacks some of the fields gets them.
    pub fn open(&mut self, requests: &[CacheRequest]) {
        for CacheRequest { feeds, fields } in requests {
            for feed in feeds {
                let Some(running) = self.running.get(feed) else {
                    self.start(feed, fields);
                    continue;
                };
                let held = running.fields.borrow().clone();
                if !held.covers(fields) {
                    running.fields.send_replace(Arc::new(held.union(fields)));
                }
            }
        }
    }

    fn start(&mut self, feed: &Feed, fields: &Arc<Fields>) {
        let informer = Arc::new(Informer {
            feed: feed.clone(),
            progress: Default::default(),
            catching_up: Default::default(),
        });
        let list_watch = ListWatch {
            cluster: self.cluster.clone(),
            informer: informer.clone(),
            mode: self.mode,
            changed: self.changed.clone(),
            has_outlived_a_token: AtomicBool::new(false),
        };
        let (fields, wanted) = watch::channel(fields.clone());
        let running = Running {
            informer,
            fields,
            _task: AbortOnDrop(tokio::spawn(list_watch.run(wanted))),
        };
        self.running.insert(feed.clone(), running);
        self.next_progress_log = Instant::now() + PROGRESS_INTERVAL;
    }

    /// Ends the informers that none of `requests` needs, and narrows the others to what is needed.
    pub fn keep_only<'a>(&mut self, requests: impl Iterator<Item = &'a CacheRequest>) {
        let mut needed: BTreeMap<&Feed, Arc<Fields>> = BTreeMap::new();
        for CacheRequest { feeds, fields } in requests {
            for feed in feeds {
                let union = needed.entry(feed).or_insert_with(|| fields.clone());
                if !union.covers(fields) {
                    *union = Arc::new(union.union(fields));
                }
            }
        }
        self.running.retain(|feed, _| needed.contains_key(feed));
        for (feed, running) in &self.running {
            if running.fields.borrow().digest() != needed[feed].digest() {
                running.fields.send_replace(needed[feed].clone());
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Informer>> {
        self.running.values().map(|running| &running.informer)
    }

    fn of(&self, request: &CacheRequest) -> impl Iterator<Item = &Arc<Informer>> {
        let running = request
            .feeds
            .iter()
            .filter_map(|feed| self.running.get(feed));
        running.map(|running| &running.informer)
    }

    /// The version at which the server now has the kind of `request`, if its own has gone.
    pub fn moved_to(&self, request: &CacheRequest) -> Option<Resource> {
        self.of(request)
            .find_map(|informer| informer.progress.lock().moved_to.clone())
    }

    /// The requests must have been opened.
    pub fn list_status(&self, requests: &[CacheRequest]) -> ListStatus {
        let mut waits_for = None;
        for request in requests {
            for informer in self
                .of(request)
                .filter(|informer| !informer.has_listed(&request.fields))
            {
                let reason = match &informer.progress.lock().failure {
                    Some(failure) if failure.is_lasting() => {
                        return ListStatus::Failing(failure.message.clone());
                    }
                    Some(failure) => failure.message.clone(),
                    None => format!("listing {}", informer.feed),
                };
                waits_for.get_or_insert(reason);
            }
        }
        waits_for.map_or(ListStatus::Done, ListStatus::Waiting)
    }

    /// Opens `requests` and waits until they are listed. Fails, with why, if a list keeps failing.
    pub async fn list(&mut self, requests: &[CacheRequest]) -> Result<(), String> {
        self.open(requests);
        loop {
            match self.list_status(requests) {
                ListStatus::Done => return Ok(()),
                ListStatus::Failing(why) => return Err(why),
                ListStatus::Waiting(_) => self.changed().await,
            }
        }
    }

    /// Waits until a list ends or a request fails, and meanwhile logs the progress of first lists.
    pub async fn changed(&mut self) {
        loop {
            let any_unlisted = self
                .all()
                .any(|informer| informer.progress.lock().listed_fields.is_none());
            tokio::select! {
                () = self.changed.notified() => return,
                () = tokio::time::sleep_until(self.next_progress_log), if any_unlisted => {}
            }
            self.next_progress_log = Instant::now() + PROGRESS_INTERVAL;
            self.log_progress();
        }
    }

    fn log_progress(&self) {
        for informer in self.all() {
            let progress = informer.progress.lock();
            if progress.listed_fields.is_none() && progress.failure.is_none() {
                info!(watch = %informer.feed, objects = progress.cache.len(), "still listing");
            }
        }
    }

    /// Returns what each request's caches hold now. Later changes go to `inbox`, with the index of
    /// their request, for as long as the subscription is kept.
    pub fn subscribe(
        &self,
        requests: &[CacheRequest],
        inbox: &Arc<Inbox>,
    ) -> (Listed, Subscription) {
        let mut listed = Vec::new();
        let mut informers = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let mut objects = Vec::new();
            for informer in self.of(request) {
                objects.extend(informer.progress.lock().cache.subscribe(inbox, index));
            }
            listed.push(objects);
            informers.push(self.of(request).cloned().collect());
        }
        let inbox = inbox.clone();
        let subscription = Subscription {
            informers,
            inbox,
            has_ended: Arc::default(),
        };
        (listed, subscription)
    }
}

/// Dropping it stops the changes.
pub struct Subscription {
    /// For each request.
    pub informers: Vec<Vec<Arc<Informer>>>,
    inbox: Arc<Inbox>,
    /// Set before the changes stop.
    pub has_ended: Arc<AtomicBool>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::SeqCst);
        for informer in self.informers.iter().flatten() {
            informer.progress.lock().cache.unsubscribe(&self.inbox);
        }
    }
}
