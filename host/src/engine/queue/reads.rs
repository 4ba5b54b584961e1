//! Answering a plugin's reads of the view, and waking whoever made one when its answer changes.
//!
//! A read is noted under the lock that it is answered under. So no change can fall between the two,
//! however many calls are in flight.

use std::collections::BTreeSet;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;
use std::time::Instant;

use super::index::{Index, Indexed, terms_of};
use super::readers::{Drawer, Reader, Readers};
use super::ready::Lane;
use super::work::{Place, Work};
use super::{Event, Key, Queue, Watch};
use crate::engine::cache::Cause;
use crate::model::query::{Condition, Query};
use crate::model::{Fields, Object};

struct OfWatch {
    index: Index,
    /// The changes of a watch that nothing has read concern neither the index nor a reader.
    is_read: bool,
    /// A flush may make thousands of reads, so only their watches are noted.
    is_read_by_flush: bool,
}

pub(super) struct Reads {
    watches: Vec<OfWatch>,
    readers: Readers,
    /// The keys that a change wakes can share its call.
    is_batched: bool,
}

/// What a change to the view touches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Touches {
    /// What the handler is shown.
    Fields,
    /// Only by which owners the object is found.
    Owners,
}

impl Reads {
    pub fn new(watches: &[Watch]) -> Self {
        let of_watch = |watch| OfWatch {
            index: Index::new(watch),
            is_read: false,
            is_read_by_flush: false,
        };
        Self {
            watches: watches.iter().map(of_watch).collect(),
            readers: Readers::default(),
            is_batched: false,
        }
    }

    /// What the view must keep of the watch's objects.
    pub fn askable(&self, watch: usize) -> &Arc<Fields> {
        &self.watches[watch].index.askable
    }

    /// About what the reads and the indexes take.
    pub fn bytes(&self) -> usize {
        let indexes = self.watches.iter().map(|it| it.index.bytes());
        self.readers.bytes + indexes.sum::<usize>()
    }

    pub fn forget(&mut self, key: &Key) {
        self.readers.forget(key);
    }

    /// Notes that the watch is read. Returns whether what was read is to be filed too.
    fn note_watch(&mut self, reader: &Reader, watch: usize) -> bool {
        let of_watch = &mut self.watches[watch];
        of_watch.is_read = true;
        of_watch.is_read_by_flush |= *reader == Reader::Flush;
        *reader != Reader::Flush
    }

    /// Any object that matches `query` fits one of these drawers. Many queries share a condition, such as
    /// their namespace, and there each change would meet them all. So the emptiest drawers are chosen.
    fn drawers_for(&self, watch: usize, query: &Query) -> Vec<Drawer> {
        let of_condition = |it: &Condition| Vec::from_iter(terms_of(it).map(Drawer::Term));
        let conditions = self.watches[watch].index.conditions(query);
        let namespace = query.namespace.as_deref().map(Drawer::of_namespace);
        let choices = conditions.into_iter().map(of_condition);
        let choices = choices.chain(namespace.map(|drawer| vec![drawer]));
        let fullness = |drawers: &Vec<Drawer>| -> usize {
            let counts = drawers.iter().map(|it| self.readers.count_in(watch, *it));
            counts.sum()
        };
        let emptiest = choices.min_by_key(fullness);
        emptiest.unwrap_or_else(|| vec![Drawer::Everything])
    }

    /// Follows a change from the first of `states` to the second. Returns the keys whose answers it alters.
    fn follow(&mut self, key: &Key, states: [Option<&Object>; 2], touches: Touches) -> Vec<Key> {
        let of_watch = &mut self.watches[key.watch];
        let states = of_watch.index.update(&key.name, states);
        let is_altered = |query: &Query| {
            let matches = |it: &Indexed| query.matches(&key.name, &it.tree);
            let [was, is] = states.each_ref().map(|it| it.as_ref().is_some_and(matches));
            was != is || (is && touches == Touches::Fields)
        };

        let mut drawers = vec![Drawer::Everything];
        drawers.extend((touches == Touches::Fields).then(|| Drawer::of_object(&key.name)));
        drawers.extend(
            key.name
                .split_once('/')
                .map(|it| Drawer::of_namespace(it.0)),
        );
        let terms = states.iter().flatten().flat_map(|state| &state.terms);
        drawers.extend(
            BTreeSet::from_iter(terms)
                .into_iter()
                .copied()
                .map(Drawer::Term),
        );

        let mut readers = BTreeSet::new();
        for drawer in drawers {
            let filed = self.readers.in_drawer(key.watch, drawer);
            let altered = filed.filter(|(_, asked)| asked.as_deref().is_none_or(is_altered));
            readers.extend(altered.map(|(reader, _)| reader));
        }
        let keys = readers.into_iter().flat_map(|it| self.readers.keys_of(it));
        // A key hears of its own object by its own event.
        keys.filter(|reader| *reader != key).cloned().collect()
    }
}

impl Queue {
    /// For a pipeline whose calls take more than one event.
    pub fn batch_readers_with_their_change(&mut self) {
        self.reads.is_batched = true;
    }

    /// Whom the reads of a call are for, unless its plugin says otherwise.
    pub fn reader_of(&mut self, events: &[Event]) -> Reader {
        match events {
            [] => Reader::Flush,
            [event] => Reader::Key(event.key.clone()),
            [first, ..] => {
                let keys = events.iter().map(|event| event.key.clone()).collect();
                let is_replay = first.cause == Cause::Replay;
                self.reads.readers.begin_batch(keys, is_replay)
            }
        }
    }

    /// The object of this key, if the view has one.
    pub fn read(&mut self, reader: &Reader, key: &Key) -> Option<&Arc<Object>> {
        if self.reads.readers.stands_for(reader, key) {
            self.owe_newest_state(key);
        }
        let is_own = matches!(reader, Reader::Key(own) if own == key);
        if !is_own && self.reads.note_watch(reader, key.watch) {
            let drawer = Drawer::of_object(&key.name);
            self.reads.readers.file(reader, key.watch, drawer, &None);
        }
        self.current(key.watch, &key.name)
    }

    /// The objects of the view behind `after` that match `query`, in order of key.
    pub fn matching<'a>(
        &'a mut self,
        watch: usize,
        query: &'a Query,
        after: Option<&str>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let slots = self.keys.range(watch, Bound::Unbounded);
        let objects = slots.filter_map(|(_, slot)| slot.current.as_ref());
        let of_watch = &mut self.reads.watches[watch];
        of_watch.is_read = true;
        of_watch.index.prepare(query, objects);

        let index = &self.reads.watches[watch].index;
        self.candidates(watch, query, after).filter(|object| {
            !query.looks_at_fields() || query.matches(object.key(), &index.tree(object))
        })
    }

    /// Shows `visit` what is [matching](Self::matching), until it breaks off. The whole query counts as read.
    pub fn read_matching(
        &mut self,
        reader: &Reader,
        watch: usize,
        query: Query,
        after: Option<&str>,
        visit: impl FnMut(&Arc<Object>) -> ControlFlow<()>,
    ) {
        let _ = self.matching(watch, &query, after).try_for_each(visit);
        if self.reads.note_watch(reader, watch) {
            let drawers = self.reads.drawers_for(watch, &query);
            let asked = Some(Arc::new(query));
            for drawer in drawers {
                self.reads.readers.file(reader, watch, drawer, &asked);
            }
        }
        let keys = self.reads.readers.keys_of(reader);
        for key in Vec::from_iter(keys.filter(|key| key.watch == watch).cloned()) {
            self.owe_newest_state(&key);
        }
    }

    /// A key has read its own object, which may be ahead of its event. If the object then changes back, that
    /// is no news against the event, and yet the key must hear of it.
    fn owe_newest_state(&mut self, key: &Key) {
        let last = self.keys.work(key).and_then(|work| work.steps.back());
        if last.is_some_and(|last| !last.is_owed) && !self.is_at_own_status(key) {
            self.keys.edit(key, |work, _| {
                let last = work.steps.len() - 1;
                work.steps[last].is_owed = true;
                work.unsave_from(last);
            });
        }
    }

    /// The objects behind `after` that may match `query`, in order of key.
    fn candidates<'a>(
        &'a self,
        watch: usize,
        query: &'a Query,
        after: Option<&str>,
    ) -> Box<dyn Iterator<Item = &'a Arc<Object>> + 'a> {
        let namespace = query.namespace.as_ref();
        let prefix = namespace.map_or(String::new(), |name| format!("{name}/"));
        let start = match after {
            Some(after) if after >= prefix.as_str() => Bound::Excluded(after),
            _ => Bound::Included(prefix.as_str()),
        };
        let is_covered = move |key: &str| query.covers_key(key);
        let index = &self.reads.watches[watch].index;
        let conditions = index.conditions(query);
        if conditions.is_empty() {
            let objects = self.current_from(watch, start);
            return Box::new(objects.take_while(move |object| is_covered(object.key())));
        }
        let first = index.first_candidate(&conditions, start.map(Arc::from).as_ref(), is_covered);
        let keys = std::iter::successors(first, move |last| {
            index.first_candidate(&conditions, Bound::Excluded(*last), is_covered)
        });
        Box::new(keys.filter_map(move |key| self.current(watch, key)))
    }

    /// The view has had `before` under this key until just now.
    pub(super) fn wake_readers(
        &mut self,
        key: &Key,
        before: Option<Arc<Object>>,
        touches: Touches,
        now: Instant,
    ) {
        if !self.reads.watches[key.watch].is_read {
            return;
        }
        let current = self.current(key.watch, &key.name).cloned();
        if before.as_ref().map(Arc::as_ptr) == current.as_ref().map(Arc::as_ptr) {
            return;
        }
        let states = [before.as_deref(), current.as_deref()];
        let hops = self.hops_of(key, now);
        if self.reads.watches[key.watch].is_read_by_flush {
            self.make_flush_stale(key, hops, now);
        }
        for reader in self.reads.follow(key, states, touches) {
            self.enqueue(&reader, hops, now);
            // A batch comes from one lane, and all that one change alters should be published together.
            // With a call for each key, they would only hold up the changes that follow.
            let can_join = |work: &Work| work.place == Place::Ready && work.lane != Lane::Trapped;
            if self.reads.is_batched && self.keys.work(&reader).is_some_and(can_join) {
                self.keys.edit(&reader, |work, _| work.move_to(Lane::Live));
            }
            // It is about to read anew, so the changes that come before its turn need not find it. But one
            // from outside must still end the wait of a key that seems to be in a loop.
            if hops == 0 && self.is_at(&reader, Place::Ready) {
                self.reads.forget(&reader);
            }
        }
    }

    /// How many reads are tracked.
    pub fn tracked_reads(&self) -> usize {
        self.reads.readers.len()
    }
}
