//! One pipeline's workqueue: what its handler has acknowledged, and what it is still owed.
//!
//! The queue holds keys and shared states, not events. An event is derived on delivery, from the
//! state that was last acknowledged and the next one. `docs/delivery.md` is the contract.
//!
//! It is plain and synchronous, and is told the time. Nothing may be put between [`Queue::take`]
//! and the settling of what was taken.

mod delivery;
mod handover;
mod inspect;
mod retry;
mod schedule;
mod work;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

pub use delivery::Event;
pub use inspect::{DeadLetter, Standing};
pub use retry::{Bucket, Failure, Fate, Retries, Setback};
pub use schedule::Schedule;
pub use work::Tally;
use work::{Debt, Step, Work};

use crate::cache::{Cause, Object};
use crate::projection::Fields;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The index of the pipeline's watch.
    pub watch: usize,
    pub name: Arc<str>,
}

impl Key {
    pub fn of(watch: usize, object: &Object) -> Self {
        Self {
            watch,
            name: object.key().clone(),
        }
    }
}

/// One of the pipeline's watches, as its handler sees it.
#[derive(Clone, Debug)]
pub struct Watch {
    pub name: String,
    /// Tells watches of one kind from others when a plugin is replaced.
    pub kind: String,
    pub fields: Arc<Fields>,
}

#[derive(Default)]
struct Slot {
    /// The newest state that passes the filters: the pipeline's view.
    current: Option<Arc<Object>>,
    acknowledged: Option<Arc<Object>>,
    /// Seconds from the queue's start to the last acknowledgement.
    acknowledged_at: u32,
    /// It is owed its `initial` event and nothing else. A large list would otherwise cost each
    /// pipeline a `Work` per object at once; this is turned into one when its turn comes.
    listed: bool,
}

pub struct Queue {
    /// Makes event ids differ between pipelines.
    pipeline: String,
    watches: Arc<[Watch]>,
    slots: Vec<BTreeMap<Arc<str>, Slot>>,
    work: HashMap<Key, Work, foldhash::fast::RandomState>,
    /// A ticket per step, in order of arrival. One whose key has nothing to deliver is dropped.
    ready: VecDeque<Key>,
    retry_timers: Schedule,
    requeue_timers: Schedule,
    pub retries: Retries,
    /// With `delivery: every`, how many states may wait behind others.
    backlog: Option<usize>,
    /// The backlog was full; states are skipped until the queue has caught up.
    overflowing: bool,
    /// Another replica is delivering, so any state may have been offered there.
    pub standby: bool,
    tally: Tally,
    listed_at: Instant,
    /// As `listed_at`, but of the first of the queues that have followed one another.
    started: Instant,
    /// Whether all that was listed has been through the filters.
    has_list: bool,
    /// For each watch, the cause with which a listed object is new.
    list_causes: Vec<Cause>,
    /// These make the ids of redeliveries differ, within a run and between runs.
    derived: u64,
    salt: [u8; 8],
}

impl Queue {
    pub fn new(
        pipeline: &str,
        watches: Arc<[Watch]>,
        backlog: Option<usize>,
        retries: Retries,
        now: Instant,
    ) -> Self {
        Self {
            pipeline: pipeline.to_owned(),
            slots: watches.iter().map(|_| BTreeMap::new()).collect(),
            list_causes: vec![Cause::Initial; watches.len()],
            watches,
            work: HashMap::default(),
            ready: VecDeque::new(),
            retry_timers: Schedule::default(),
            requeue_timers: Schedule::default(),
            retries,
            backlog,
            overflowing: false,
            standby: false,
            tally: Tally::default(),
            listed_at: now,
            started: now,
            has_list: false,
            derived: 0,
            salt: fastrand::u64(..).to_le_bytes(),
        }
    }

    pub fn watches(&self) -> &Arc<[Watch]> {
        &self.watches
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn is_overflowing(&self) -> bool {
        self.overflowing
    }

    pub fn current(&self, watch: usize, name: &str) -> Option<&Arc<Object>> {
        self.slots[watch].get(name)?.current.as_ref()
    }

    /// Makes `object` the key's state. It is no event if the handler's own fields are as before.
    pub fn put(&mut self, key: &Key, object: Arc<Object>, cause: Cause, now: Instant) {
        if cause == Cause::Initial
            && !self.standby
            && let Entry::Vacant(vacant) = self.slots[key.watch].entry(key.name.clone())
        {
            vacant.insert(Slot {
                current: Some(object),
                listed: true,
                ..Slot::default()
            });
            self.tally.count_listed(1);
            return self.ready.push_back(key.clone());
        }
        self.unfold(key);
        if let Some(current) = self.current(key.watch, &key.name) {
            if current.looks_like(&object, &self.watches[key.watch].fields) {
                return self.repoint(key, object);
            }
            if !current.is_same_object(&object) {
                self.remove(key, None, cause, now);
            }
        }
        self.slots[key.watch]
            .entry(key.name.clone())
            .or_default()
            .current = Some(object.clone());
        self.push(key, Step::new(object, false, cause, now));
    }

    /// Takes the key out of the view. `last` is its final state, if that is newer than the view's.
    pub fn remove(&mut self, key: &Key, last: Option<Arc<Object>>, cause: Cause, now: Instant) {
        self.unfold(key);
        let Some(current) = self.slots[key.watch]
            .get_mut(&key.name)
            .and_then(|slot| slot.current.take())
        else {
            return;
        };
        self.requeue_timers.cancel(key);
        let last = last
            .filter(|last| last.is_same_object(&current))
            .unwrap_or(current);
        self.push(key, Step::new(last, true, cause, now));
    }

    /// Has the key delivered again, unchanged. A delivery that is pending anyway serves for it.
    pub fn touch(&mut self, key: &Key, cause: Cause, now: Instant) {
        self.unfold(key);
        let Some(current) = self.current(key.watch, &key.name).cloned() else {
            return;
        };
        match self
            .work
            .get_mut(key)
            .and_then(|work| work.steps.back_mut())
        {
            Some(pending) => pending.forced = true,
            None => self.push(
                key,
                Step {
                    forced: true,
                    ..Step::new(current, false, cause, now)
                },
            ),
        }
    }

    pub fn resync(&mut self, now: Instant) {
        for key in self.keys_where(|slot| slot.current.is_some()) {
            self.touch(&key, Cause::Resync, now);
        }
    }

    /// Sets the key's one timer.
    pub fn requeue_at(&mut self, key: &Key, at: Instant) {
        if self.current(key.watch, &key.name).is_some() {
            self.requeue_timers.set(key, at);
        }
    }

    pub fn has_timer(&self, key: &Key) -> bool {
        self.requeue_timers.get(key).is_some()
    }

    /// Gives every dead letter a fresh start, and returns how many there were.
    pub fn redrive(&mut self) -> usize {
        let mut dead: Vec<_> = self
            .work
            .iter()
            .filter(|(_, work)| work.is_dead())
            .map(|(key, _)| key.clone())
            .collect();
        dead.sort_unstable();
        for key in &dead {
            self.retry_timers.cancel(key);
            self.edit(key, |work, _| (work.failure, work.blocked) = (None, false));
        }
        dead.len()
    }

    /// Readies the keys whose retry or timer is due.
    pub fn fire_timers(&mut self, now: Instant) {
        while let Some(key) = self.retry_timers.pop_due(now) {
            self.edit(&key, |work, _| work.blocked = false);
        }
        while let Some(key) = self.requeue_timers.pop_due(now) {
            self.touch(&key, Cause::Requeue, now);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.retry_timers
            .next()
            .into_iter()
            .chain(self.requeue_timers.next())
            .min()
    }

    /// All that was listed has been put. The maps are packed: filled in order, they are half empty.
    pub fn end_list(&mut self) {
        self.has_list = true;
        self.slots
            .iter_mut()
            .for_each(|slots| *slots = std::mem::take(slots).into_iter().collect());
    }

    pub fn has_list(&self) -> bool {
        self.has_list
    }

    /// Turns a key that is only `listed` into work like any other.
    fn unfold(&mut self, key: &Key) {
        if self.tally.listed == 0 {
            return;
        }
        let Some(slot) = self.slots[key.watch]
            .get_mut(&key.name)
            .filter(|slot| slot.listed)
        else {
            return;
        };
        slot.listed = false;
        let cause = self.list_causes[key.watch];
        let steps = slot
            .current
            .iter()
            .map(|object| Step::new(object.clone(), false, cause, self.listed_at))
            .collect();
        let work = Work {
            steps,
            tickets: 1,
            debt: Debt::Untried,
            ..Work::default()
        };
        self.tally.count_listed(-1);
        self.tally.count(&work, 1);
        self.work.insert(key.clone(), work);
    }

    fn unfold_all(&mut self) {
        if self.tally.listed > 0 {
            self.keys_where(|slot| slot.listed)
                .iter()
                .for_each(|key| self.unfold(key));
        }
    }

    fn keys_where(&self, wanted: impl Fn(&Slot) -> bool) -> Vec<Key> {
        let mut keys = Vec::new();
        for (watch, slots) in self.slots.iter().enumerate() {
            keys.extend(
                slots
                    .iter()
                    .filter(|(_, slot)| wanted(slot))
                    .map(|(name, _)| Key {
                        watch,
                        name: name.clone(),
                    }),
            );
        }
        keys
    }

    /// Swaps the current state for one that looks the same, so that the old one can be freed.
    fn repoint(&mut self, key: &Key, object: Arc<Object>) {
        let Some(slot) = self.slots[key.watch].get_mut(&key.name) else {
            return;
        };
        let Some(old) = slot.current.replace(object.clone()) else {
            return;
        };
        let pending = self
            .work
            .get_mut(key)
            .and_then(|work| work.steps.back_mut())
            .map(|step| &mut step.object);
        for held in pending
            .into_iter()
            .chain(&mut slot.acknowledged)
            .filter(|held| Arc::ptr_eq(held, &old))
        {
            *held = object.clone();
        }
    }

    fn push(&mut self, key: &Key, mut step: Step) {
        let skips = self.backlog.is_none() || self.overflowing;
        let (standby, now) = (self.standby, step.since);
        let is_listed = step.cause == Cause::Initial;
        if is_listed {
            step.cause = self.list_causes[key.watch];
        }
        step.held = standby;
        let mut wake = None;
        self.edit(key, |work, slot| {
            if work.steps.is_empty() && (is_listed || standby) {
                work.debt = Debt::Untried;
            }
            work.steps.push_back(step);
            work.offered |= standby;
            let new_front = if skips {
                work.collapse(slot.acknowledged.is_some())
            } else {
                // A dead letter must not hold up its key's later states for ever.
                work.is_dead() && !work.steps[0].gone && work.steps.pop_front().is_some()
            };
            if new_front && work.is_dead() {
                work.failure = None;
            }
            work.last_try |= work.is_dead();
            if work.blocked && (new_front || work.last_try) {
                let held = work
                    .failure
                    .as_ref()
                    .and_then(|failure| failure.not_before)
                    .filter(|at| *at > now);
                work.blocked = held.is_some();
                wake = Some(held);
            }
        });
        match wake {
            Some(Some(at)) => self.retry_timers.set(key, at),
            Some(None) => self.retry_timers.cancel(key),
            None => {}
        }
        if !skips
            && self
                .backlog
                .is_some_and(|backlog| self.tally.backlog > backlog)
        {
            self.overflow();
        }
    }

    /// Falls back to the latest state of each key.
    fn overflow(&mut self) {
        self.overflowing = true;
        let mut long: Vec<_> = self
            .work
            .iter()
            .filter(|(_, work)| work.steps.len() > 1)
            .map(|(key, _)| key.clone())
            .collect();
        long.sort_unstable();
        for key in &long {
            self.edit(key, |work, slot| work.collapse(slot.acknowledged.is_some()));
        }
    }

    /// Every change to a key's work goes through here, which keeps the tally, the tickets and the
    /// maps in step with it.
    fn edit<T>(&mut self, key: &Key, change: impl FnOnce(&mut Work, &mut Slot) -> T) -> T {
        let slot = self.slots[key.watch].entry(key.name.clone()).or_default();
        let work = self.work.entry(key.clone()).or_insert_with(|| Work {
            steps: VecDeque::with_capacity(1),
            ..Work::default()
        });
        self.tally.count(work, -1);
        let result = change(work, slot);
        self.tally.count(work, 1);
        if work.steps.is_empty() {
            if slot.current.is_none() && slot.acknowledged.is_none() {
                self.slots[key.watch].remove(&key.name);
            }
            self.work.remove(key);
            self.retry_timers.cancel(key);
        } else if !work.blocked {
            while work.tickets < work.steps.len() {
                work.tickets += 1;
                self.ready.push_back(key.clone());
            }
        }
        result
    }
}
