//! A pipeline's own objects, for its plugin to read and its effects to write to.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::history::CallNotes;
use super::stats::FirstList;
use super::{Routes, Shared, Writing};
use crate::base::clock::Clock;
use crate::engine::queue::{Event, Key, Reader, Watch};
use crate::model::query::{Condition, Query};
use crate::model::secret::DigestKey;
use crate::model::{Feed, Object, Resource};

/// The newest state of each object that passes the filters. It cannot queue or settle an event.
#[derive(Clone)]
pub struct View(Arc<Shared>);

impl View {
    pub fn of(pipeline: &Arc<Shared>) -> Self {
        Self(pipeline.clone())
    }

    pub fn watches(&self) -> &[Watch] {
        &self.0.watches
    }

    /// Shows `message` in the status, among the warnings of the plugins.
    pub fn warn(&self, message: String) {
        self.0.note_plugin_warning(message);
    }

    /// How many objects the pipeline has, in all its watches.
    pub fn objects(&self) -> usize {
        self.0.queue.lock().objects()
    }

    /// For the host itself. What a plugin asks for goes through [`View::read`].
    pub fn get(&self, watch: usize, key: &str) -> Option<Arc<Object>> {
        self.0.queue.lock().current(watch, key).cloned()
    }

    /// The reader that stands for these events of a call. Keys have reads of their own only if those are tracked.
    pub fn reader_of(&self, events: &[Event]) -> Reader {
        if self.0.settings.tracks_reads {
            self.0.queue.lock().reader_of(events)
        } else {
            Reader::Flush
        }
    }

    /// The object of this key. `reader` is woken when that changes, comes or goes.
    pub fn read(&self, reader: &Reader, key: &Key) -> Option<Arc<Object>> {
        self.0.queue.lock().read(reader, key).cloned()
    }

    /// Shows `visit` the objects of one watch that match `query`, in order of key, from behind `after` until
    /// it breaks off. `reader` is woken when the whole answer changes.
    pub fn read_matching(
        &self,
        reader: &Reader,
        watch: usize,
        query: Query,
        after: Option<&str>,
        visit: impl FnMut(&Arc<Object>) -> ControlFlow<()>,
    ) {
        let mut queue = self.0.queue.lock();
        queue.read_matching(reader, watch, query, after, visit);
    }

    /// Whether this object exists, and could not be read, or a filter has failed on its newest state.
    pub fn lacks_verdict(&self, key: &Key) -> bool {
        let verdicts = self.0.verdicts.lock();
        verdicts.is_undecided(key) || verdicts.unreadable.contains(key)
    }

    /// Up to `most` objects that are missing from the watch's view because a filter has failed on them.
    pub fn unjudged(&self, watch: usize, most: usize) -> Vec<Arc<Object>> {
        let verdicts = self.0.verdicts.lock();
        let undecided = verdicts.undecided_in(watch);
        let missing = undecided.filter(|object| self.get(watch, object.key()).is_none());
        missing.take(most).cloned().collect()
    }

    /// Whether a flush must now be told that the first list has been delivered.
    pub fn announces_first_list(&self) -> bool {
        self.0.stats.lock().first_list == FirstList::Delivered
    }

    /// Whether the watch's namespace selector, if it has one, lets this key in.
    pub fn selects(&self, watch: usize, key: &str) -> bool {
        self.0.inbox.selects(watch, key)
    }

    /// Whether the watch has selected this namespace, and the view does not have its objects yet.
    pub fn awaits_namespace(&self, watch: usize, namespace: &str) -> bool {
        let of_watch = &self.0.watches[watch];
        let is_split = of_watch.is_split_by_namespace;
        of_watch.has_namespace_selector && self.0.inbox.awaits_namespace(watch, namespace, is_split)
    }

    /// The feeds that the watch reads now.
    pub fn feeds(&self, watch: usize) -> Vec<Feed> {
        let Watch {
            feeds,
            is_split_by_namespace,
            ..
        } = &self.0.watches[watch];
        match &feeds[..] {
            [feed] if *is_split_by_namespace => {
                let namespaces = self.0.inbox.selected_namespaces(watch);
                namespaces
                    .iter()
                    .map(|name| feed.in_namespace(name))
                    .collect()
            }
            _ => feeds.clone(),
        }
    }

    /// The call with `events` has ended, in whatever way.
    pub fn note_call(&self, events: &[Event], notes: CallNotes) {
        let now = self.0.clock.wall_time();
        self.0.history.lock().note_call(events, notes, now);
    }

    pub fn routes(&self) -> &Routes {
        &self.0.settings.routes
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The newest state of a [tracked](Watch::is_tracked) object, with all the cached fields, even if
    /// it is terminating or a filter drops it.
    pub fn newest(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.queue.lock().newest(key).cloned()
    }

    /// As [`View::newest`], less the pipeline's own writes that the watch has yet to show.
    pub fn last_seen(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.queue.lock().last_seen(key).cloned()
    }

    /// Whether the filters have kept the newest state that the watch has shown of this key.
    pub fn has_passed_filters(&self, key: &Key) -> bool {
        let verdicts = self.0.verdicts.lock();
        !verdicts.is_undecided(key) && self.get(key.watch, &key.name).is_some()
    }

    pub fn is_dry_run(&self) -> bool {
        self.0.is_dry_run()
    }

    pub fn fires_timers(&self) -> bool {
        self.0.settings.mode.fires_timers()
    }

    /// The key of the pipeline's [stable digests](Watch::has_stable_digests).
    pub fn digest_key(&self) -> DigestKey {
        self.0.queue.lock().digest_key()
    }

    /// The call with `events` is about to write to the object of this kind and key.
    pub fn begin_write(&self, events: &[Event], kind: &Resource, key: &str) -> Writing<'_> {
        Writing::begin(&self.0, events, kind, key)
    }

    /// The digest of the last server-side apply to this object, if it was noted.
    pub fn last_applied(&self, key: &Key) -> Option<u128> {
        self.0.queue.lock().tracked().last_applied(key)
    }

    pub fn note_applied(&self, key: &Key, digest: Option<u128>) {
        self.0.queue.lock().tracked().note_applied(key, digest);
    }

    /// For the host itself: the objects that have this name, in any namespace.
    pub fn named(&self, watch: usize, name: &str) -> Vec<Arc<Object>> {
        let mut query = Query::default();
        query.conditions.push(Condition {
            path: vec!["metadata".to_owned(), "name".to_owned()],
            values: [name.to_owned()].into(),
        });
        let mut queue = self.0.queue.lock();
        queue.matching(watch, &query, None).cloned().collect()
    }
}
