//! A watch's `namespaceSelector`: which of its caches' objects the pipeline is shown.
//!
//! The caches hold the objects of all namespaces, so that any pipeline can share them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Cause, Change, ChangeKind};
use crate::model::Object;

/// Two kinds may be kept in different stores, as Events often are, and their resourceVersions then say
/// nothing of each other. So only one that is this close behind another counts as later.
const NEARBY_VERSIONS: u64 = 10_000;

pub(super) struct Selection {
    watch: usize,
    /// The namespaces that match, each with the resourceVersion at which it was first seen to.
    pub namespaces: BTreeMap<Arc<str>, Option<u64>>,
    /// Every object of the watch's caches, selected or not, by key.
    objects: BTreeMap<Arc<str>, Arc<Object>>,
}

/// The keys of a namespace sort within this, since `0` follows `/`.
fn keys_in(namespace: &str) -> Range<Arc<str>> {
    format!("{namespace}/").into()..format!("{namespace}0").into()
}

impl Selection {
    /// `namespaces` are the Namespace objects that match, and `listed` is all that the caches hold.
    pub fn new(watch: usize, namespaces: &[Arc<Object>], listed: &[Arc<Object>]) -> Self {
        let readable = listed.iter().filter(|object| !object.is_unreadable());
        Self {
            watch,
            namespaces: namespaces
                .iter()
                .map(|it| (it.key().clone(), it.version_number()))
                .collect(),
            objects: readable.map(|it| (it.key().clone(), it.clone())).collect(),
        }
    }

    pub fn selects(&self, key: &str) -> bool {
        let (namespace, _) = key.split_once('/').unwrap_or_default();
        self.namespaces.contains_key(namespace)
    }

    /// Notes a change to one of the watch's objects, and returns whether the pipeline is to have it.
    pub fn admit(&mut self, change: &Change) -> bool {
        let key = change.object.key();
        if change.kind == ChangeKind::Deleted {
            self.objects.remove(key);
        } else {
            self.objects.insert(key.clone(), change.object.clone());
        }
        self.selects(key)
    }

    /// The change by which an object enters with its namespace. That is like a first list, except for
    /// an object that was written after the label, and that only got here first.
    pub fn entering(&self, object: Arc<Object>) -> Change {
        let (namespace, _) = object.key().split_once('/').unwrap_or_default();
        let selected_at = self.namespaces.get(namespace).copied().flatten();
        let is_later = |(object, namespace): (u64, u64)| {
            object > namespace && object - namespace <= NEARBY_VERSIONS
        };
        let is_new = object
            .version_number()
            .zip(selected_at)
            .is_some_and(is_later);
        Change {
            watch: self.watch,
            kind: ChangeKind::Added,
            object,
            cause: if is_new {
                Cause::Filter
            } else {
                Cause::Selected
            },
        }
    }

    /// A namespace has begun or ceased to match. Returns the changes by which its objects follow.
    pub fn follow(&mut self, kind: ChangeKind, namespace: &Object) -> Vec<Change> {
        let name = namespace.key();
        let matches = kind != ChangeKind::Deleted;
        if matches == self.namespaces.contains_key(name) {
            return Vec::new();
        }
        let objects = self.objects.range(keys_in(name)).map(|(_, it)| it.clone());
        if matches {
            self.namespaces
                .insert(name.clone(), namespace.version_number());
            return objects.map(|object| self.entering(object)).collect();
        }
        self.namespaces.remove(name);
        let leaving = |object| Change {
            watch: self.watch,
            kind,
            object,
            cause: Cause::Filter,
        };
        objects.map(leaving).collect()
    }

    /// The namespace is not selected, and its cache sends no more changes.
    pub fn forget(&mut self, namespace: &str) {
        let gone = self.objects.extract_if(keys_in(namespace), |_, _| true);
        gone.for_each(drop);
    }

    /// Swaps an object for a copy of it that has fewer fields.
    pub fn take_smaller(&mut self, smaller: &Arc<Object>) {
        if let Some(object) = self.objects.get_mut(smaller.key()) {
            *object = smaller.clone();
        }
    }
}
