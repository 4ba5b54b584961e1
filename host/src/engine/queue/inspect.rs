//! Reading the queue.

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::work::Place;
use super::{Failure, Failures, Gist, Key, Queue, Route, Totals};
use crate::base::meter::Meter;
use crate::model::Object;

/// Where one key stands with the handler.
pub enum KeyStatus {
    /// It is of a lookup watch.
    OnlyRead,
    Queued,
    InCall,
    Failing {
        failure: Failure,
        next_try: Option<Instant>,
        is_delete: bool,
        /// How many events wait behind it.
        later: usize,
    },
    Delivered {
        at: Instant,
        gist: Gist,
        timer: Option<Instant>,
    },
}

impl Queue {
    pub fn totals(&self) -> Totals {
        self.keys.totals()
    }

    pub fn totals_on(&self, route: Route) -> Totals {
        self.keys.totals_on(route)
    }

    /// How many turns the route has. Some may be void.
    pub fn turns_on(&self, route: Route) -> usize {
        self.keys.ready.on(route).len()
    }

    /// How many of the key's calls in a row have been diverted.
    pub fn diversions_of(&self, key: &Key) -> u8 {
        self.keys.work(key).map_or(0, |work| work.diversions)
    }

    pub fn failures(&self) -> &Failures {
        &self.failures
    }

    /// Whether all that was listed has been through the filters.
    pub fn has_list(&self) -> bool {
        self.keys.maker.has_list
    }

    /// Whether it goes on from a snapshot.
    pub fn is_restored(&self) -> bool {
        self.keys.maker.is_restored
    }

    /// The newest state of an object that passes the filters.
    pub fn current(&self, watch: usize, name: &str) -> Option<&Arc<Object>> {
        self.keys.by_name(watch, name)?.current.as_ref()
    }

    /// The current objects of one watch in order of key, from `start` on.
    pub fn current_from<'a>(
        &'a self,
        watch: usize,
        start: Bound<&str>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let slots = self.keys.range(watch, start);
        slots.filter_map(|(_, slot)| slot.current.as_ref())
    }

    /// The key's place in the order of arrival, if it has work.
    pub fn serial_of(&self, key: &Key) -> Option<u64> {
        Some(self.keys.work(key)?.steps[0].serial)
    }

    pub(super) fn is_at(&self, key: &Key, place: Place) -> bool {
        self.keys.work(key).is_some_and(|work| work.place == place)
    }

    /// Whether the key is in a call, or waits only for its turn.
    pub fn is_under_way(&self, key: &Key) -> bool {
        self.keys.work(key).is_some_and(|work| !work.is_resting())
    }

    pub fn has_acknowledged_any(&self) -> bool {
        let slots = |watch| self.keys.range(watch, Bound::Unbounded);
        let mut slots = (0..self.watches.len()).flat_map(slots);
        slots.any(|(_, slot)| slot.acknowledged.is_some())
    }

    /// How many objects the pipeline has, counting those whose delete is pending.
    pub fn objects(&self) -> usize {
        self.keys.len()
    }

    /// About what it keeps of its keys besides their states.
    pub fn bytes_of_notes(&self) -> usize {
        self.memos.bytes + self.reads.bytes() + self.failures.bytes()
    }

    /// Has each of its states count towards `meter`. Those from a cache do already.
    pub fn charge_to(&self, meter: &Arc<Meter>) {
        let slots = |watch| self.keys.range(watch, Bound::Unbounded);
        for (_, slot) in (0..self.watches.len()).flat_map(slots) {
            let steps = slot.work().into_iter().flat_map(|work| &work.steps);
            for state in steps.map(|step| &step.object).chain(&slot.acknowledged) {
                state.charge_to(Some(meter));
            }
        }
    }

    /// `None` for a key that the queue does not know.
    pub fn status_of(&self, key: &Key) -> Option<KeyStatus> {
        let slot = self.keys.get(key)?;
        if self.watches[key.watch].is_lookup {
            return Some(KeyStatus::OnlyRead);
        }
        if let Some(failure) = self.failures.get(key) {
            let steps = &slot.work()?.steps;
            return Some(KeyStatus::Failing {
                is_delete: steps[0].is_delete,
                later: steps.len() - 1,
                failure: failure.clone(),
                next_try: self.failures.due(key),
            });
        }
        if self.is_at(key, Place::InCall) {
            return Some(KeyStatus::InCall);
        }
        if slot.has_work() {
            return Some(KeyStatus::Queued);
        }
        Some(KeyStatus::Delivered {
            at: self.epoch + Duration::from_secs(slot.acknowledged_at.into()),
            gist: slot.gist,
            timer: self.requeue_timer(key),
        })
    }
}
