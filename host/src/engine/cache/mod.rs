//! The objects of one watch, and the changes to them.
//!
//! An informer or a file feeds it, and it tells each subscriber's inbox what changed.

mod change;
mod inbox;
mod selection;

use std::collections::HashMap;
use std::sync::Arc;

pub use change::{Cause, Change, ChangeKind, Seen};
pub use inbox::{Arrivals, Inbox};
pub use selection::{CREATION_TIME, WRITE_TIMES};

use crate::base::limits;
use crate::base::meter::{Charge, Meter, Part};
use crate::model::projection::{Projected, SkipReason};
use crate::model::{Fields, Object};

struct Entry {
    object: Arc<Object>,
    /// The number of the last list that had the object.
    list: u64,
}

impl Entry {
    /// Whether `projected` is no news. A resourceVersion that has gone back is: a pipeline tells by it
    /// whether the cache shows its own write yet.
    fn is_current(&self, projected: &Projected) -> bool {
        let has_gone_back = || {
            let version = projected.resource_version.parse().ok();
            version.is_some() && version < self.object.version_number()
        };
        projected.skip_reason.is_none() && self.object.matches(projected) && !has_gone_back()
    }
}

/// An inbox, and which of its pipeline's watches a cache feeds.
struct Subscriber {
    inbox: Arc<Inbox>,
    watch: usize,
    /// The cache holds the Namespaces that the watch selects, and not the watch's own objects.
    selects_namespaces: bool,
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Arc<str>, Entry, foldhash::fast::RandomState>,
    /// The objects that exist, and have never been readable. Each has the number of its last list.
    unreadable: HashMap<Arc<str>, u64>,
    /// Set from a list that was refused until one is whole.
    unlisted: Option<Arc<Object>>,
    /// The number of the newest list, whether or not it finished.
    list: u64,
    listing: bool,
    bytes: usize,
    /// Those of one inbox stand together.
    subscribers: Vec<Subscriber>,
    unpublished: Vec<(ChangeKind, Arc<Object>, Cause)>,
    /// For the keys of a tenant's cache. Each object is charged by itself, since it may outlast its entry.
    charge: Charge,
    bytes_per_key: usize,
}

impl Cache {
    /// Has all that it gets from now on count towards `meter`. Each key has a place in the queue for each of
    /// the `watches` that the cache feeds.
    pub fn charge_to(&mut self, meter: &Arc<Meter>, watches: usize) {
        if self.charge.meter().is_none() {
            self.charge = Charge::new(Some(meter), Part::Objects, 0);
        }
        self.bytes_per_key = self.bytes_per_key.max(watches * limits::CHARGE_PER_KEY);
        self.charge_keys();
    }

    fn charge_keys(&mut self) {
        let bytes = self.key_count() * self.bytes_per_key;
        self.charge.set(|| bytes);
    }

    pub fn is_charged_to(&self, meter: &Arc<Meter>) -> bool {
        self.charge.meter().is_some_and(|it| Arc::ptr_eq(it, meter))
    }

    /// What its meter counts for it.
    pub fn memory(&self) -> usize {
        self.bytes + self.len() * limits::CHARGE_PER_STATE + self.key_count() * self.bytes_per_key
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a list has begun, and not finished.
    pub fn is_listing(&self) -> bool {
        self.listing
    }

    pub fn contains(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// Whether there is such an object, and no state of it could be read.
    pub fn is_unreadable(&self, key: &str) -> bool {
        self.unreadable.contains_key(key)
    }

    /// Every object, in no order.
    pub fn objects(&self) -> Vec<Arc<Object>> {
        self.entries
            .values()
            .map(|entry| entry.object.clone())
            .collect()
    }

    /// Returns the objects as they are now, with a stand-in for each that is
    /// [unreadable](Object::unreadable), and one if the cache is [unlisted](Cache::note_unlisted).
    /// Every later change goes to `inbox`.
    pub fn subscribe(&mut self, inbox: &Arc<Inbox>, watch: usize) -> Vec<Arc<Object>> {
        let mut objects = self.add_subscriber(inbox, watch, false);
        objects.extend(self.unlisted.clone());
        objects
    }

    /// For a cache of Namespaces: cuts `listed`, and the watch's later changes, to those in it.
    pub fn select_for(&mut self, inbox: &Arc<Inbox>, watch: usize, listed: &mut Vec<Arc<Object>>) {
        let namespaces = self.add_subscriber(inbox, watch, true);
        inbox.select(watch, &namespaces, listed);
    }

    fn add_subscriber(
        &mut self,
        inbox: &Arc<Inbox>,
        watch: usize,
        selects_namespaces: bool,
    ) -> Vec<Arc<Object>> {
        self.publish();
        let subscriber = Subscriber {
            inbox: inbox.clone(),
            watch,
            selects_namespaces,
        };
        let last = self
            .subscribers
            .iter()
            .rposition(|it| Arc::ptr_eq(&it.inbox, inbox));
        let at = last.map_or(self.subscribers.len(), |last| last + 1);
        self.subscribers.insert(at, subscriber);
        let mut objects = self.objects();
        for key in self.unreadable.keys() {
            objects.push(Arc::new(Object::unreadable(key.clone())));
        }
        objects
    }

    pub fn unsubscribe(&mut self, inbox: &Arc<Inbox>, watch: usize) {
        self.publish();
        self.subscribers
            .retain(|it| !(Arc::ptr_eq(&it.inbox, inbox) && it.watch == watch));
    }

    /// Starts a list, or starts an unfinished one over.
    pub fn begin_list(&mut self) {
        self.list += 1;
        self.listing = true;
    }

    /// Deletes what the list lacked. Only a whole list proves that an object is gone.
    pub fn finish_list(&mut self) {
        let list = self.list;
        let mut gone: Vec<_> = self
            .entries
            .extract_if(|_, entry| entry.list != list)
            .collect();
        gone.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (_, entry) in gone {
            self.bytes -= entry.object.json().len();
            self.note(ChangeKind::Deleted, entry.object);
        }
        let gone = self.unreadable.extract_if(|_, last| *last != list);
        for (key, _) in Vec::from_iter(gone) {
            self.note(ChangeKind::Deleted, Arc::new(Object::unreadable(key)));
        }
        if let Some(stand_in) = self.unlisted.take() {
            // A pipeline that came meanwhile has trusted none of these.
            for object in self.objects() {
                self.note(ChangeKind::Updated, object);
            }
            for skipped in Vec::from_iter(self.unreadable.keys().map(|key| Object::skipped(key))) {
                self.note(ChangeKind::Deleted, Arc::new(skipped));
            }
            self.note(ChangeKind::Deleted, stand_in);
        }
        self.listing = false;
    }

    /// The server has refused to list `namespace`, or all of them, so the cache proves nothing. The next
    /// whole list ends with the delete of a [stand-in](Object::unlisted) that says so.
    pub fn note_unlisted(&mut self, namespace: Option<&str>) {
        self.unlisted = Some(Arc::new(Object::unlisted(namespace)));
    }

    pub fn is_unlisted(&self) -> bool {
        self.unlisted.is_some()
    }

    /// Stores a listed, added or modified object. An unchanged one costs no allocation. One that
    /// must be skipped keeps the state that it had.
    pub fn put(&mut self, projected: &Projected) -> Result<(), SkipReason> {
        let Some(entry) = self.entries.get_mut(projected.key.as_str()) else {
            return self.add(projected);
        };
        entry.list = self.list;
        if entry.is_current(projected) {
            return Ok(());
        }
        let new = Arc::new(Object::new(entry.object.key().clone(), projected)?);
        new.charge_to(self.charge.meter());
        let old = std::mem::replace(&mut entry.object, new.clone());
        self.bytes = self.bytes + new.json().len() - old.json().len();
        if old.is_same_object(&new) {
            self.note(ChangeKind::Updated, new);
        } else {
            self.note(ChangeKind::Deleted, old);
            self.note(ChangeKind::Added, new);
        }
        Ok(())
    }

    fn add(&mut self, projected: &Projected) -> Result<(), SkipReason> {
        let key: Arc<str> = projected.key.as_str().into();
        let object = match Object::new(key.clone(), projected) {
            Ok(object) => Arc::new(object),
            Err(reason) => {
                self.unreadable.insert(key, self.list);
                return Err(reason);
            }
        };
        if !self.unreadable.is_empty() {
            self.unreadable.remove(&key);
        }
        self.bytes += object.json().len();
        object.charge_to(self.charge.meter());
        let entry = Entry {
            object: object.clone(),
            list: self.list,
        };
        self.entries.insert(key, entry);
        self.note(ChangeKind::Added, object);
        Ok(())
    }

    /// Gives a cached object the further fields that `projected` has, if that is the same state in
    /// the `held` fields. It is no change, so no subscriber hears of it.
    ///
    /// A state newer than `watched_until` is left for the watch to bring, in its turn.
    pub fn widen(&mut self, projected: &Projected, held: &Arc<Fields>, watched_until: Option<u64>) {
        let Some(entry) = self.entries.get_mut(projected.key.as_str()) else {
            return;
        };
        let Ok(wide) = Object::new(entry.object.key().clone(), projected) else {
            return;
        };
        let is_ahead = watched_until.is_some() && wide.version_number() > watched_until;
        if !entry.object.has_fields_of(&wide) && !is_ahead && entry.object.looks_like(&wide, held) {
            self.bytes = self.bytes + wide.json().len() - entry.object.json().len();
            entry.object = Arc::new(wide);
            entry.object.charge_to(self.charge.meter());
        }
    }

    /// Whether every object holds exactly `fields`.
    pub fn has_only(&self, fields: &Fields) -> bool {
        let mut entries = self.entries.values();
        entries.all(|entry| entry.object.has_fields(fields))
    }

    /// Whether [`Cache::put`] would change nothing.
    pub fn holds(&self, projected: &Projected) -> bool {
        let key = projected.key.as_str();
        let entry = self.entries.get(key);
        if entry.is_some_and(|it| it.is_current(projected)) {
            return true;
        }
        let is_known = entry.is_some() || self.unreadable.contains_key(key);
        is_known && Object::new(key.into(), projected).is_err()
    }

    /// The key of every object that exists, readable or not.
    pub fn keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.entries.keys().chain(self.unreadable.keys())
    }

    /// How many [keys](Cache::keys) there are.
    pub fn key_count(&self) -> usize {
        self.entries.len() + self.unreadable.len()
    }

    /// Cuts every object to `fields`, and offers the smaller copies to the subscribers.
    pub fn narrow(&mut self, fields: &Arc<Fields>) {
        self.publish();
        for entry in self.entries.values_mut() {
            if let Some(narrow) = entry.object.narrowed(fields) {
                self.bytes = self.bytes + narrow.json().len() - entry.object.json().len();
                entry.object = Arc::new(narrow);
                entry.object.charge_to(self.charge.meter());
            }
        }
        for subscriber in self.subscribers.iter().filter(|it| !it.selects_namespaces) {
            subscriber
                .inbox
                .offer_smaller(subscriber.watch, self.objects());
        }
    }

    /// Removes an object. `last` is its final state, if the source gave one.
    pub fn delete(&mut self, key: &str, last: Option<&Projected>) {
        if let Some((key, _)) = self.unreadable.remove_entry(key) {
            // A pipeline may know it from its saved state.
            self.note(ChangeKind::Deleted, Arc::new(Object::unreadable(key)));
        }
        let Some(Entry { object, .. }) = self.entries.remove(key) else {
            return;
        };
        self.bytes -= object.json().len();
        let last = last.and_then(|last| Object::new(object.key().clone(), last).ok());
        let last = match last {
            Some(last) if last.is_same_object(&object) => Arc::new(last),
            _ => object,
        };
        last.charge_to(self.charge.meter());
        self.note(ChangeKind::Deleted, last);
    }

    /// Keeps a change for the next [`Cache::publish`].
    fn note(&mut self, kind: ChangeKind, object: Arc<Object>) {
        if self.subscribers.is_empty() {
            return;
        }
        let cause = if self.listing {
            Cause::Relist
        } else {
            Cause::Live
        };
        self.unpublished.push((kind, object, cause));
    }

    /// Hands the changes so far to the subscribers. It wakes each pipeline once, however many
    /// there are.
    pub fn publish(&mut self) {
        self.charge_keys();
        if self.unpublished.is_empty() {
            return;
        }
        for of_inbox in self
            .subscribers
            .chunk_by(|a, b| Arc::ptr_eq(&a.inbox, &b.inbox))
        {
            let inbox = &of_inbox[0].inbox;
            let seen_at = inbox.clock.wall_time();
            inbox.receive(of_inbox.iter().map(|subscriber| {
                let changes = self.unpublished.iter().map(|(kind, object, cause)| Change {
                    watch: subscriber.watch,
                    kind: *kind,
                    object: object.clone(),
                    cause: *cause,
                    seen_at,
                });
                (changes, subscriber.selects_namespaces)
            }));
        }
        self.unpublished.clear();
    }

    /// Publishes the changes so far with `cause`, which a recording knows better than the cache.
    pub fn publish_as(&mut self, cause: Cause) {
        for (_, _, noted) in &mut self.unpublished {
            *noted = cause;
        }
        self.publish();
    }
}
