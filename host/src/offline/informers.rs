//! Stand-ins for informers, which do with saved objects what a server would on each watch.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tracing::warn;

use super::input::InputEvent;
use crate::base::text;
use crate::engine::cache::{Cache, ChangeKind};
use crate::model::projection::Projector;
use crate::model::{Feed, Fields};

pub struct FileInformer {
    pub feed: Feed,
    pub cache: Cache,
    projector: Projector,
    pub has_matched: bool,
    pub has_skipped: bool,
}

impl FileInformer {
    fn new(feed: &Feed, fields: Fields) -> Self {
        let projector = Projector::new(
            &feed.resource.api_version,
            &feed.resource.kind,
            Arc::new(fields),
        );
        Self {
            feed: feed.clone(),
            cache: Cache::default(),
            projector: projector.redacting(feed.redaction.clone()),
            has_matched: false,
            has_skipped: false,
        }
    }

    fn apply(&mut self, kind: ChangeKind, object: &Value) {
        if !self.feed.is_of_kind(object) {
            return;
        }
        let matches = self.feed.matches(object);
        self.has_matched |= matches;
        let Ok(projected) = self.projector.project(object.to_string().as_bytes()) else {
            self.has_skipped = true;
            return;
        };
        if !matches {
            // It may have left the selectors, and then goes with the last state that was inside them.
            self.cache.delete(&projected.key, None);
        } else if kind == ChangeKind::Deleted {
            self.cache.delete(&projected.key, Some(projected));
        } else if let Err(reason) = self.cache.put(projected) {
            warn!(watch = %self.feed, key = text::message(&projected.key), error = %reason, "skipped an object");
            self.has_skipped = true;
        }
    }
}

pub struct FileInformers {
    pub all: Vec<FileInformer>,
    /// Indexes into `all`, by the feed's namespace. So an object meets only those that it can concern.
    by_namespace: BTreeMap<Option<String>, Vec<usize>>,
}

impl FileInformers {
    pub fn new(feeds: BTreeMap<&Feed, Fields>) -> Self {
        let mut informers = Self {
            all: Vec::new(),
            by_namespace: BTreeMap::new(),
        };
        for (index, (feed, fields)) in feeds.into_iter().enumerate() {
            informers.all.push(FileInformer::new(feed, fields));
            let in_namespace = informers.by_namespace.entry(feed.namespace.clone());
            in_namespace.or_default().push(index);
        }
        informers
    }

    /// The indexes of those of all namespaces, and of the object's own, in order.
    fn concerned_by(&self, object: &Value) -> Vec<usize> {
        let mut indexes = self.by_namespace.get(&None).cloned().unwrap_or_default();
        if let Some(namespace) = object["metadata"]["namespace"].as_str() {
            let in_namespace = self.by_namespace.get(&Some(namespace.to_owned()));
            indexes.extend(in_namespace.into_iter().flatten());
        }
        indexes.sort_unstable();
        indexes
    }

    /// Lists: whatever is not among `objects` is deleted.
    pub fn list(&mut self, objects: impl IntoIterator<Item = Arc<Value>>) {
        for informer in &mut self.all {
            informer.cache.begin_list();
        }
        for object in objects {
            for index in self.concerned_by(&object) {
                self.all[index].apply(ChangeKind::Added, &object);
            }
        }
        for informer in &mut self.all {
            informer.cache.finish_list();
            informer.cache.publish();
        }
    }

    /// Hands one watch event to the caches.
    pub fn apply(&mut self, event: &InputEvent) {
        let kind = if event.deleted {
            ChangeKind::Deleted
        } else {
            ChangeKind::Updated
        };
        for index in self.concerned_by(&event.object) {
            self.all[index].apply(kind, &event.object);
            self.all[index].cache.publish_as(event.cause);
        }
    }
}
