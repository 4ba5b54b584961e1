//! The informers of a run: one per feed, whoever needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::Notify;
use tracing::info;

use crate::cache::{Inbox, Object};
use crate::plan::Plan;
use crate::projection::Fields;
use crate::source::{Cluster, Feed, Informer};

/// Informers run on the thread that uses this. So whatever is done here between two awaits sees
/// every cache at one moment, and no change falls between an `unsubscribe` and a `subscribe`.
pub struct Feeds {
    pub cluster: Cluster,
    follows: bool,
    informers: BTreeMap<Feed, Informer>,
    /// Notified when a list ends or a request fails.
    pub changed: Arc<Notify>,
}

impl Feeds {
    /// Unless it `follows`, each feed is only listed.
    pub fn new(cluster: Cluster, follows: bool) -> Self {
        Self {
            cluster,
            follows,
            informers: BTreeMap::new(),
            changed: Arc::default(),
        }
    }

    pub fn open_feed(&mut self, feed: &Feed, fields: &Arc<Fields>) {
        let start = || {
            Informer::start(
                self.cluster.clone(),
                feed.clone(),
                fields.clone(),
                self.follows,
                self.changed.clone(),
            )
        };
        self.informers
            .entry(feed.clone())
            .or_insert_with(start)
            .widen(fields);
    }

    pub fn open(&mut self, plan: &Plan) {
        for watch in &plan.watches {
            watch
                .feeds
                .iter()
                .for_each(|feed| self.open_feed(feed, &watch.cached));
        }
    }

    /// Ends the informers that none of `plans` needs.
    pub fn keep_only<'a>(&mut self, plans: impl Iterator<Item = &'a Plan>) {
        let needed: BTreeSet<_> = plans
            .flat_map(|plan| &plan.watches)
            .flat_map(|watch| &watch.feeds)
            .collect();
        self.informers.retain(|feed, _| needed.contains(feed));
    }

    pub fn all(&self) -> impl Iterator<Item = &Informer> {
        self.informers.values()
    }

    /// The plan's informers, each with the index of the watch that it feeds.
    pub fn of<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (usize, &'a Informer)> {
        let watches = plan.watches.iter().enumerate();
        watches.flat_map(move |(index, watch)| {
            watch
                .feeds
                .iter()
                .filter_map(move |feed| Some((index, self.informers.get(feed)?)))
        })
    }

    /// Those that have not yet listed all the fields that the plan needs.
    pub fn unlisted<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Informer> {
        self.of(plan)
            .filter(|(index, informer)| !informer.has_listed(&plan.watches[*index].cached))
            .map(|(_, informer)| informer)
    }

    /// What each of the plan's watches holds. Later changes go to `inbox`.
    pub fn subscribe(&self, plan: &Plan, inbox: &Arc<Inbox>) -> Vec<Vec<Arc<Object>>> {
        let mut listed = vec![Vec::new(); plan.watches.len()];
        for (index, informer) in self.of(plan) {
            listed[index].extend(informer.progress.lock().cache.subscribe(inbox, index));
        }
        listed
    }

    pub fn unsubscribe(&self, plan: &Plan, inbox: &Arc<Inbox>) {
        self.of(plan)
            .for_each(|(_, informer)| informer.progress.lock().cache.unsubscribe(inbox));
    }

    /// Shows that a slow first list is moving.
    pub fn log_progress(&self) {
        for informer in self.all() {
            let progress = informer.progress.lock();
            if progress.listed.is_none() && progress.error.is_none() {
                info!(watch = %informer.feed, objects = progress.cache.len(), "still listing");
            }
        }
    }
}
