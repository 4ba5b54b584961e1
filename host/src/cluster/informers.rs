//! The informers of a run: one per feed, shared by all who need it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tracing::info;

use super::list_watch::ListWatch;
use super::{CacheRequest, Cluster, Informer};
use crate::base::limits;
use crate::base::meter::{Charge, Meter, Part};
use crate::base::task::AbortOnDrop;
use crate::engine::RunMode;
use crate::engine::cache::WRITE_TIMES;
use crate::model::{Feed, Fields, Resource};

/// How often a slow first list shows that it is moving.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// How far the lists of some watches are.
pub enum ListStatus {
    Done,
    /// With what is being waited for.
    Waiting(String),
    /// A list keeps failing, or is forbidden. It is still being tried.
    Failing(String),
}

/// Adds to the `message` of one failure the `others` that fail, so that all can be mended at once.
fn with_others(mut message: String, others: &BTreeSet<String>) -> String {
    // For the count of the rest, and for what a status puts around the message.
    const ROOM: usize = 200;
    for (index, feed) in others.iter().enumerate() {
        message += match index {
            0 => "; these cannot be listed or watched either: ",
            _ => "; ",
        };
        if message.len() + feed.len() + ROOM > limits::MESSAGE_BYTES {
            return format!("{message}{} more", others.len() - index);
        }
        message += feed;
    }
    message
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
    /// How many are running, for the watches to read.
    count: Arc<AtomicUsize>,
    changed: Arc<Notify>,
    next_progress_log: Instant,
}

impl Informers {
    pub fn new(cluster: Cluster, mode: RunMode) -> Self {
        Self {
            cluster,
            mode,
            running: BTreeMap::new(),
            count: Arc::default(),
            changed: Arc::default(),
            next_progress_log: Instant::now(),
        }
    }

    pub(super) fn get(&self, feed: &Feed) -> Option<&Arc<Informer>> {
        self.running.get(feed).map(|running| &running.informer)
    }

    /// The feeds that hold the objects of `request` now. Those of one that is split follow its namespaces.
    pub(super) fn feeds_of(&self, request: &CacheRequest) -> Vec<Feed> {
        if !request.is_split {
            return request.feeds.clone();
        }
        let namespaces = request.namespaces.as_ref().and_then(|it| self.get(it));
        namespaces.map_or(Vec::new(), |it| it.split(&request.feeds[0]))
    }

    /// Each feed that `request` needs now, with the fields that it needs of it.
    fn needs(&self, request: &CacheRequest) -> Vec<(Feed, Arc<Fields>)> {
        let of_namespaces = request.namespaces.iter().cloned();
        let of_objects = self.feeds_of(request).into_iter();
        let write_times = || Fields::parse([WRITE_TIMES]).expect("the path is valid");
        of_namespaces
            .map(|feed| (feed, Arc::new(write_times())))
            .chain(of_objects.map(|feed| (feed, request.fields.clone())))
            .collect()
    }

    /// Starts the informers that `requests` need. One that lacks some of the fields gets them.
    pub fn open(&mut self, requests: &[CacheRequest]) {
        for request in requests {
            for (feed, fields) in self.needs(request) {
                if !self.running.contains_key(&feed) {
                    self.start(&feed, &fields, request.meter());
                }
                let Some(running) = self.running.get(&feed) else {
                    return;
                };
                if let Some((meter, watches)) = &request.metered {
                    let cache = &mut running.informer.progress.lock().cache;
                    cache.charge_to(meter, *watches);
                }
                let held = running.fields.borrow().clone();
                if !held.covers(&fields) {
                    running.fields.send_replace(Arc::new(held.union(&fields)));
                }
            }
        }
        for (informer, since) in self.outdated_refusals(requests) {
            informer.ask_for_list_after(since);
        }
    }

    /// A tenant's optional feeds that were last refused before another of its feeds was allowed, with when
    /// that was. One binding often gives both, and the pipeline must not start with half of it.
    fn outdated_refusals(&self, requests: &[CacheRequest]) -> Vec<(&Arc<Informer>, Instant)> {
        let is_of_tenant = |it: &&CacheRequest| it.all_feeds().any(|feed| feed.tenant.is_some());
        let needs = requests
            .iter()
            .filter(is_of_tenant)
            .flat_map(|it| self.needs(it));
        let informers = Vec::from_iter(needs.filter_map(|(feed, _)| self.get(&feed)));
        let Some(since) = informers.iter().filter_map(|it| it.allowed_since()).max() else {
            return Vec::new();
        };
        let is_outdated = |it: &&Arc<Informer>| {
            it.feed.optional && it.allowed_since().is_none() && !it.is_listed_after(since)
        };
        let outdated = informers.into_iter().filter(is_outdated);
        outdated.map(|informer| (informer, since)).collect()
    }

    /// As [`Self::open`], and has each cache made at least as new as a list that begins after `since`.
    /// Call it again until that is done, since a watch that is split by namespace gains feeds.
    pub fn open_after(&mut self, requests: &[CacheRequest], since: Instant) {
        self.open(requests);
        for (feed, _) in requests.iter().flat_map(|request| self.needs(request)) {
            if let Some(informer) = self.get(&feed) {
                informer.ask_for_list_after(since);
            }
        }
    }

    /// An informer with a `meter` does not start if that is overrun, and ends once it is, even within a list.
    fn start(&mut self, feed: &Feed, fields: &Arc<Fields>, meter: Option<&Arc<Meter>>) {
        let charge = Charge::new(meter, Part::Connections, limits::CHARGE_PER_CONNECTION);
        if charge.is_overrun() {
            return;
        }
        let informer = Arc::new(Informer::new(feed.clone()));
        let list_watch = ListWatch::new(
            self.cluster.for_pipeline(feed.tenant.as_ref()),
            informer.clone(),
            self.mode,
            self.changed.clone(),
            self.count.clone(),
        );
        let (fields, wanted) = watch::channel(fields.clone());
        let task = async move {
            tokio::select! {
                biased;
                () = charge.until_overrun() => {}
                () = list_watch.run(wanted) => {}
            }
        };
        let running = Running {
            informer,
            fields,
            _task: AbortOnDrop(tokio::spawn(task)),
        };
        self.running.insert(feed.clone(), running);
        self.count.store(self.running.len(), Ordering::Relaxed);
        self.next_progress_log = Instant::now() + PROGRESS_INTERVAL;
    }

    /// Ends the informers that none of `requests` needs, and narrows the others to what is needed.
    pub fn keep_only<'a>(&mut self, requests: impl Iterator<Item = &'a CacheRequest>) {
        let mut needed: BTreeMap<Feed, Arc<Fields>> = BTreeMap::new();
        for (feed, fields) in requests.flat_map(|request| self.needs(request)) {
            let union = needed.entry(feed).or_insert_with(|| fields.clone());
            if !union.covers(&fields) {
                *union = Arc::new(union.union(&fields));
            }
        }
        self.running.retain(|feed, _| needed.contains_key(feed));
        self.count.store(self.running.len(), Ordering::Relaxed);
        for (feed, running) in &self.running {
            if running.fields.borrow().digest() != needed[feed].digest() {
                running.fields.send_replace(needed[feed].clone());
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Informer>> {
        self.running.values().map(|running| &running.informer)
    }

    /// The version at which the server now has the kind of `request`, if its own has gone.
    pub fn moved_to(&self, request: &CacheRequest) -> Option<Resource> {
        let feeds = self.feeds_of(request);
        feeds
            .iter()
            .find_map(|feed| self.get(feed)?.progress.lock().moved_to.clone())
    }

    pub fn list_status(&self, requests: &[CacheRequest]) -> ListStatus {
        self.status_where(requests, |_| true)
    }

    /// It is `Done` only when each cache is at least as new as a list that began after `since`.
    /// [`Self::open_after`] asks for those lists.
    pub fn list_status_after(&self, requests: &[CacheRequest], since: Instant) -> ListStatus {
        self.status_where(requests, |informer| informer.is_listed_after(since))
    }

    fn status_where(
        &self,
        requests: &[CacheRequest],
        is_new_enough: impl Fn(&Informer) -> bool,
    ) -> ListStatus {
        let (mut waits_for, mut first_failure) = (None, None);
        let mut also_failing = BTreeSet::new();
        let outdated = self.outdated_refusals(requests);
        let is_current = |it: &Informer| !outdated.iter().any(|(other, _)| other.feed == it.feed);
        for (feed, fields) in requests.iter().flat_map(|request| self.needs(request)) {
            let informer = self.get(&feed);
            if informer
                .is_some_and(|it| it.is_usable(&fields) && is_new_enough(it) && is_current(it))
            {
                continue;
            }
            let progress = informer.map(|it| it.progress.lock());
            let reason = match progress.as_ref().and_then(|it| it.failure.as_ref()) {
                Some(failure) if failure.is_lasting() => {
                    let first = || (feed.clone(), failure.message.clone());
                    if first_failure.get_or_insert_with(first).0 != feed {
                        also_failing.insert(feed.to_string());
                    }
                    continue;
                }
                Some(failure) => failure.message.clone(),
                None => format!("listing {feed}"),
            };
            waits_for.get_or_insert(reason);
        }
        if let Some((_, message)) = first_failure {
            return ListStatus::Failing(with_others(message, &also_failing));
        }
        waits_for.map_or(ListStatus::Done, ListStatus::Waiting)
    }

    /// Opens `requests` and waits until they are listed. Fails, with why, if a list keeps failing.
    pub async fn list(&mut self, requests: &[CacheRequest]) -> Result<(), String> {
        loop {
            self.open(requests);
            match self.list_status(requests) {
                ListStatus::Done => return Ok(()),
                ListStatus::Failing(why) => return Err(why),
                ListStatus::Waiting(_) => self.changed().await,
            }
        }
    }

    /// The feeds that hold the objects of `request`, for a command that does not follow namespaces.
    pub async fn present_feeds(&mut self, request: &CacheRequest) -> Result<Vec<Feed>, String> {
        if request.is_split {
            let namespaces = Vec::from_iter(request.namespaces.clone());
            self.list(&[CacheRequest::new(namespaces, Arc::new(Fields::identity()))])
                .await?;
        }
        Ok(self.feeds_of(request))
    }

    /// Waits until a list ends, a request fails or selected namespaces change, and meanwhile logs the progress of first lists.
    pub async fn changed(&mut self) {
        loop {
            let any_unlisted = self
                .all()
                .any(|informer| informer.progress.lock().listed_fields.is_none());
            tokio::select! {
                () = self.changed.notified() => return,
                () = tokio::time::sleep_until(self.next_progress_log.into()), if any_unlisted => {}
            }
            self.next_progress_log = Instant::now() + PROGRESS_INTERVAL;
            self.log_progress();
        }
    }

    fn log_progress(&self) {
        for informer in self.all() {
            let progress = informer.progress.lock();
            if progress.listed_fields.is_none() && progress.failure.is_none() {
                info!(pipeline = informer.pipeline(), watch = %informer.feed, objects = progress.cache.len(), "still listing");
            }
        }
    }
}
