//! Making a step: its cause, its id and its place in the order of arrival.

use std::sync::Arc;
use std::time::Instant;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Key, Queue, Step};
use crate::engine::cache::{Cause, ChangeKind};
use crate::model::Object;

/// The causes of the events that come from a watch's list, when that is compared with what the
/// queue holds already.
#[derive(Clone, Copy, Debug)]
pub struct ListCauses {
    pub added: Cause,
    pub updated: Cause,
    pub deleted: Cause,
}

impl ListCauses {
    pub fn all(cause: Cause) -> Self {
        Self {
            added: cause,
            updated: cause,
            deleted: cause,
        }
    }

    fn of(self, kind: ChangeKind) -> Cause {
        match kind {
            ChangeKind::Added => self.added,
            ChangeKind::Updated => self.updated,
            ChangeKind::Deleted => self.deleted,
        }
    }
}

impl Queue {
    /// Whether a change with this cause comes from the pipeline's list.
    pub(super) fn is_listed(&self, cause: Cause) -> bool {
        cause == Cause::Initial || !self.has_list
    }

    /// `kind` is what the step is to the state before it. The cause `initial` stands for the watch's
    /// [`ListCauses`].
    pub(super) fn new_step(
        &mut self,
        key: &Key,
        kind: ChangeKind,
        object: Arc<Object>,
        cause: Cause,
        now: Instant,
    ) -> Step {
        let serial = self.next_serial;
        self.next_serial += 1;

        let mut id = self.id_of_change(key, kind, &object);
        // These can come again with the very same bytes, and are then new events: a redelivery, an
        // object that enters or leaves with its namespace or by an edit of the pipeline, and an object
        // from a file.
        let follows_namespace = matches!(cause, Cause::Filter | Cause::Selected)
            && self.watches[key.watch].has_namespace_selector;
        let may_repeat_an_earlier_queue =
            self.is_restored && (self.is_listed(cause) || !object.has_version());
        if matches!(cause, Cause::Resync | Cause::Requeue)
            || follows_namespace
            || may_repeat_an_earlier_queue
        {
            id ^= xxh3_128_with_seed(&self.id_salt, serial);
        } else if !object.has_version() {
            id ^= xxh3_128_with_seed(&[], serial);
        }

        let cause = match cause {
            Cause::Initial => self.list_causes[key.watch].of(kind),
            Cause::Selected => Cause::Initial,
            other => other,
        };
        Step::new(object, kind == ChangeKind::Deleted, cause, id, serial, now)
    }

    /// A digest of the change as this pipeline's handler sees it. Another replica, or the next run,
    /// gives it the same id, whatever other pipelines it runs.
    pub(super) fn id_of_change(&self, key: &Key, kind: ChangeKind, object: &Object) -> u128 {
        let watch = &self.watches[key.watch];
        let shown = object.shown(&watch.fields);
        let mut hash = 0;
        // Each part is seeded with the low half of the hash so far.
        for part in [&self.pipeline, &watch.name, kind.as_str(), &shown] {
            hash = xxh3_128_with_seed(part.as_bytes(), hash as u64);
        }
        hash
    }
}
