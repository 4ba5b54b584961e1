//! The objects of one watch, and the changes to them.
//!
//! An informer or a file feeds it, and it tells each subscriber's inbox what changed.

mod change;
mod inbox;

use std::collections::HashMap;
use std::sync::Arc;

pub use change::{Cause, Change, ChangeKind};
pub use inbox::Inbox;

use crate::model::Object;
use crate::model::projection::{Projected, SkipReason};

struct Entry {
    object: Arc<Object>,
    /// The number of the last list that had the object.
    list: u64,
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Arc<str>, Entry, foldhash::fast::RandomState>,
    /// The number of the newest list, whether or not it finished.
    list: u64,
    listing: bool,
    bytes: usize,
    /// Each inbox, and which of its pipeline's watches this cache feeds.
    subscribers: Vec<(Arc<Inbox>, usize)>,
    unpublished: Vec<(ChangeKind, Arc<Object>, Cause)>,
}

impl Cache {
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

    /// Every object, in no order.
    pub fn objects(&self) -> Vec<Arc<Object>> {
        self.entries
            .values()
            .map(|entry| entry.object.clone())
            .collect()
    }

    /// Returns the objects as they are now; every later change goes to `inbox`.
    pub fn subscribe(&mut self, inbox: &Arc<Inbox>, watch: usize) -> Vec<Arc<Object>> {
        self.publish();
        self.subscribers.push((inbox.clone(), watch));
        self.objects()
    }

    pub fn unsubscribe(&mut self, inbox: &Arc<Inbox>) {
        self.publish();
        self.subscribers
            .retain(|(other, _)| !Arc::ptr_eq(other, inbox));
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
        self.listing = false;
    }

    /// Stores a listed, added or modified object. An unchanged one costs no allocation. One that
    /// must be skipped keeps the state that it had.
    pub fn put(&mut self, projected: &Projected) -> Result<(), SkipReason> {
        let Some(entry) = self.entries.get_mut(projected.key.as_str()) else {
            let object = Arc::new(Object::new(projected.key.as_str().into(), projected)?);
            self.bytes += object.json().len();
            self.entries.insert(
                object.key().clone(),
                Entry {
                    object: object.clone(),
                    list: self.list,
                },
            );
            self.note(ChangeKind::Added, object);
            return Ok(());
        };
        entry.list = self.list;
        if projected.skip_reason.is_none() && entry.object.matches(projected) {
            return Ok(());
        }
        let new = Arc::new(Object::new(entry.object.key().clone(), projected)?);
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

    /// Removes an object. `last` is its final state, if the source gave one.
    pub fn delete(&mut self, key: &str, last: Option<&Projected>) {
        let Some(Entry { object, .. }) = self.entries.remove(key) else {
            return;
        };
        self.bytes -= object.json().len();
        let last = last.and_then(|last| Object::new(object.key().clone(), last).ok());
        let last = match last {
            Some(last) if last.is_same_object(&object) => Arc::new(last),
            _ => object,
        };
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
        if self.unpublished.is_empty() {
            return;
        }
        for (inbox, watch) in &self.subscribers {
            inbox.extend(self.unpublished.iter().map(|(kind, object, cause)| Change {
                watch: *watch,
                kind: *kind,
                object: object.clone(),
                cause: *cause,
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
