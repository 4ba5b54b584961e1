//! A pipeline's place among the subscribers of its informers.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{CacheRequest, Informer, Informers};
use crate::engine::cache::Inbox;
use crate::engine::pipeline::Listed;
use crate::model::{Feed, Object};

/// The informers behind one watch.
struct OfWatch {
    request: CacheRequest,
    objects: BTreeMap<Feed, Arc<Informer>>,
    namespaces: Option<Arc<Informer>>,
}

impl OfWatch {
    fn all(&self) -> impl Iterator<Item = &Arc<Informer>> {
        self.objects.values().chain(&self.namespaces)
    }

    /// The feeds that it should have now, if it is split by namespace.
    fn split_feeds(&self) -> Option<Vec<Feed>> {
        let namespaces = self.namespaces.as_ref().filter(|_| self.request.is_split)?;
        Some(namespaces.split(&self.request.feeds[0]))
    }
}

/// The informers that feed a pipeline now. Its clones are one value.
#[derive(Clone)]
pub struct Subscribed(Arc<Mutex<Vec<OfWatch>>>);

impl Subscribed {
    pub fn all(&self) -> Vec<Arc<Informer>> {
        self.0
            .lock()
            .iter()
            .flat_map(OfWatch::all)
            .cloned()
            .collect()
    }

    /// For each watch, those that hold its objects.
    pub fn by_watch(&self) -> Vec<Vec<Arc<Informer>>> {
        let objects = |watch: &OfWatch| watch.objects.values().cloned().collect();
        self.0.lock().iter().map(objects).collect()
    }

    /// Those that hold the Namespaces of a selector.
    pub fn of_namespaces(&self) -> Vec<Arc<Informer>> {
        let watches = self.0.lock();
        watches
            .iter()
            .filter_map(|it| it.namespaces.clone())
            .collect()
    }

    /// The feeds of selected namespaces that are not listed yet, so that the pipeline lacks their objects.
    pub fn lacking(&self) -> Vec<Feed> {
        let mut lacking = Vec::new();
        for watch in self.0.lock().iter() {
            let wanted = watch.split_feeds().into_iter().flatten();
            lacking.extend(wanted.filter(|feed| !watch.objects.contains_key(feed)));
        }
        lacking
    }
}

/// Dropping it stops the changes.
pub struct Subscription {
    pub informers: Subscribed,
    inbox: Arc<Inbox>,
}

impl Informers {
    /// Returns what each request's caches hold now. Later changes go to `inbox`, with the index of
    /// their request, for as long as the subscription is kept.
    pub fn subscribe(
        &self,
        requests: &[CacheRequest],
        inbox: &Arc<Inbox>,
    ) -> (Listed, Subscription) {
        let mut listed = Vec::new();
        let mut watches = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let mut watch = OfWatch {
                request: request.clone(),
                objects: BTreeMap::new(),
                namespaces: request
                    .namespaces
                    .as_ref()
                    .and_then(|it| self.get(it))
                    .cloned(),
            };
            let mut objects = Vec::new();
            for informer in self.feeds_of(request).iter().filter_map(|it| self.get(it)) {
                objects.extend(informer.progress.lock().cache.subscribe(inbox, index));
                watch
                    .objects
                    .insert(informer.feed.clone(), informer.clone());
            }
            if let Some(namespaces) = &watch.namespaces {
                let cache = &mut namespaces.progress.lock().cache;
                // Without its namespaces, an optional watch proves no more than without its objects.
                if cache.is_unlisted() {
                    objects.push(Arc::new(Object::unlisted(None)));
                }
                cache.select_for(inbox, index, &mut objects);
            }
            listed.push(objects);
            watches.push(watch);
        }
        let subscription = Subscription {
            informers: Subscribed(Arc::new(Mutex::new(watches))),
            inbox: inbox.clone(),
        };
        (listed, subscription)
    }
}

impl Subscription {
    /// For each watch that is split by namespace: lets go of the namespaces that no longer match, opens
    /// the new ones, and takes up those that are listed. One that cannot be listed holds up no other.
    pub fn follow_namespaces(&self, informers: &mut Informers) {
        let mut watches = self.informers.0.lock();
        for (index, watch) in watches.iter_mut().enumerate() {
            let Some(wanted) = watch.split_feeds() else {
                continue;
            };
            let is_unwanted = |feed: &Feed, _: &mut _| wanted.binary_search(feed).is_err();
            for (feed, informer) in watch.objects.extract_if(.., is_unwanted) {
                informer
                    .progress
                    .lock()
                    .cache
                    .unsubscribe(&self.inbox, index);
                self.inbox
                    .forget_namespace(index, &feed.namespace.unwrap_or_default());
            }
            informers.open(std::slice::from_ref(&watch.request));
            for feed in wanted {
                if !watch.objects.contains_key(&feed)
                    && let Some(informer) = informers.get(&feed)
                    && informer.is_usable(&watch.request.fields)
                {
                    let objects = informer.progress.lock().cache.subscribe(&self.inbox, index);
                    let namespace = feed.namespace.as_deref().unwrap_or_default();
                    self.inbox.add_namespace(index, namespace, objects);
                    watch.objects.insert(feed, informer.clone());
                }
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        for (index, watch) in self.informers.0.lock().iter().enumerate() {
            for informer in watch.all() {
                informer
                    .progress
                    .lock()
                    .cache
                    .unsubscribe(&self.inbox, index);
            }
        }
    }
}
