//! Passing on what a queue holds: to the queue of a new plugin, or through a store to the next run.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::ready::Lane;
use super::steps::ListCauses;
use super::work::InitialSync;
use super::{Key, Queue, Slot, Step, Watch, watch};
use crate::engine::cache::Cause;
use crate::model::Object;
use crate::model::secret::{self, DigestKey};

/// What a handler has acknowledged, and what it is still owed.
pub struct Snapshot {
    pub watches: Arc<[Watch]>,
    pub keys: Vec<KeyState>,
}

pub struct KeyState {
    pub key: Key,
    pub acknowledged: Option<Arc<Object>>,
    pub steps: Vec<Step>,
    /// As in [`Slot`]. A store does not keep it.
    pub acknowledged_at: u32,
    /// The handler may have acted on a state that it did not acknowledge. A store does not keep it,
    /// since any saved step may have been delivered.
    pub offered: bool,
    /// When its `requeue` timer fires. A store does not keep it.
    pub timer: Option<Instant>,
}

impl KeyState {
    /// The apiVersion is part of an object's identity. With the old one, each object would look
    /// deleted and made again.
    fn move_to_version(&mut self, api_version: &str) {
        let pending = self.steps.iter_mut().map(|step| &mut step.object);
        for object in self.acknowledged.iter_mut().chain(pending) {
            *object = Arc::new(object.with_api_version(api_version));
        }
    }
}

/// Where a snapshot comes from.
pub enum Origin {
    /// A queue of this run, which has missed no change.
    Replaced {
        /// For each of its watches, the causes that its successor's list has.
        list_causes: Vec<ListCauses>,
        epoch: Instant,
    },
    /// A store. Anything may have changed since, and its Secrets are sealed with this key.
    Saved(DigestKey),
}

/// A watch of a snapshot that the pipeline no longer has.
pub struct DroppedWatch {
    pub name: String,
    pub objects: usize,
}

/// After a restart, an object that entered or left may have done so by an edit of the configuration.
fn causes_after_restart(saved: &Watch, now: &Watch) -> ListCauses {
    let relist_unless = |was_edited| {
        if was_edited {
            Cause::Filter
        } else {
            Cause::Relist
        }
    };
    ListCauses {
        added: relist_unless(saved.scope != now.scope),
        updated: Cause::Relist,
        deleted: relist_unless(saved.scope.selection != now.scope.selection),
    }
}

impl KeyState {
    /// The newest state, unless that is a delete.
    pub fn current(&self) -> Option<Arc<Object>> {
        match self.steps.last() {
            Some(last) => (!last.is_delete).then(|| last.object.clone()),
            None => self.acknowledged.clone(),
        }
    }
}

impl Queue {
    pub fn snapshot(&mut self) -> Snapshot {
        self.ensure_all_work();
        let keys = self.keys_where(|_| true);
        Snapshot {
            watches: self.watches.clone(),
            keys: keys.into_iter().map(|key| self.key_state(key, 0)).collect(),
        }
    }

    /// The key as it is now, less its first `skipped_steps`.
    pub(super) fn key_state(&self, key: Key, skipped_steps: usize) -> KeyState {
        let (slot, work) = (self.slot(&key), self.work.get(&key));
        let steps = work
            .iter()
            .flat_map(|work| work.steps.range(skipped_steps..));
        KeyState {
            acknowledged: slot.and_then(|slot| slot.acknowledged.clone()),
            acknowledged_at: slot.map_or(0, |slot| slot.acknowledged_at),
            steps: steps.cloned().collect(),
            offered: work.is_some_and(|work| work.offered),
            timer: self.requeue_timers.get(&key),
            key,
        }
    }

    /// The origin of this queue's snapshot, for the queue that replaces it.
    pub fn as_origin(&self) -> Origin {
        let mut list_causes = self.list_causes.clone();
        if self.has_list {
            // What is new to a watch that was running has entered it, by a wider filter or selector.
            list_causes.fill(ListCauses::all(Cause::Filter));
        }
        Origin::Replaced {
            list_causes,
            epoch: self.epoch,
        }
    }

    /// Fills an empty queue from `snapshot`, for each watch that both have. `listed` is what each of
    /// our watches holds now, and must be put next.
    ///
    /// Failures stay behind: what failed under another plugin or in another run gets a fresh start.
    pub fn restore(
        &mut self,
        snapshot: Snapshot,
        origin: &Origin,
        listed: &[Vec<Arc<Object>>],
        now: Instant,
    ) -> Vec<DroppedWatch> {
        self.is_restored = true;
        if let Origin::Replaced { epoch, .. } = origin {
            self.epoch = *epoch;
        }
        let pairs = watch::pair(&snapshot.watches, &self.watches);
        let mut objects_dropped = vec![0; pairs.len()];
        let mut keys = Vec::with_capacity(snapshot.keys.len());
        for mut state in snapshot.keys {
            match pairs[state.key.watch] {
                None => objects_dropped[state.key.watch] += 1,
                // What a plugin may no longer see is not shown to it, even in a `deleted`.
                Some(to) if !self.watches[to].is_granted(&state.key.name) => {}
                Some(to) => {
                    let version = &self.watches[to].resource.api_version;
                    if *version != snapshot.watches[state.key.watch].resource.api_version {
                        state.move_to_version(version);
                    }
                    state.key.watch = to;
                    keys.push(state);
                }
            }
        }
        self.insert(keys);

        let mut dropped = Vec::new();
        for (from, theirs) in snapshot.watches.iter().enumerate() {
            let Some(to) = pairs[from] else {
                let (name, objects) = (theirs.name.clone(), objects_dropped[from]);
                dropped.push(DroppedWatch { name, objects });
                continue;
            };
            self.list_causes[to] = match origin {
                Origin::Replaced { list_causes, .. } => list_causes[from],
                Origin::Saved(_) => causes_after_restart(theirs, &self.watches[to]),
            };
            if let Origin::Saved(digest_key) = origin
                && theirs.resource.is_secret()
            {
                self.unseal(to, theirs, &listed[to], digest_key);
            }
            self.adopt_unchanged(to, theirs, &listed[to]);
            self.remove_unlisted(to, &listed[to], now);
        }
        dropped
    }

    /// Adds keys as they are, and gives their steps turns in the order in which they first arrived.
    fn insert(&mut self, keys: Vec<KeyState>) {
        let mut turns = Vec::new();
        for state in keys {
            let key = &state.key;
            turns.extend(state.steps.iter().map(|step| (step.serial, key.clone())));
            let slot = Slot {
                current: state.current(),
                acknowledged: state.acknowledged,
                acknowledged_at: state.acknowledged_at,
                only_listed: false,
            };
            self.slots[key.watch].insert(key.name.clone(), slot);
            if let Some(at) = state.timer {
                self.requeue_timers.set(key, at);
            }
            if state.steps.is_empty() {
                continue;
            }
            self.edit(key, |work, _| {
                work.turns = state.steps.len();
                work.steps = state.steps.into();
                work.offered = state.offered;
                work.lane = Lane::Backlog;
                work.initial_sync = InitialSync::Untried;
            });
        }
        turns.sort_unstable();
        self.next_serial = turns.last().map_or(0, |(serial, _)| serial + 1);
        for (_, key) in turns {
            self.ready.push(Lane::Backlog, key);
        }
    }

    /// Makes the saved states of each listed Secret comparable with it.
    fn unseal(&mut self, watch: usize, saved: &Watch, listed: &[Arc<Object>], key: &DigestKey) {
        let fields = [&saved.fields, &self.watches[watch].fields];
        for live in listed {
            let unseal = |object: &mut Arc<Object>| {
                if let Some(unsealed) = secret::unsealed(object, live, fields, key) {
                    *object = Arc::new(unsealed);
                }
            };
            let Some(slot) = self.slots[watch].get_mut(live.key()) else {
                continue;
            };
            slot.acknowledged.iter_mut().for_each(unseal);
            slot.current = slot.acknowledged.clone();
            let work = self.work.get_mut(&Key::of(watch, live));
            for step in work.into_iter().flat_map(|work| &mut work.steps) {
                unseal(&mut step.object);
                slot.current = (!step.is_delete).then(|| step.object.clone());
            }
        }
    }

    /// A handler that is shown Secret values must not take digests for them. So a sealed state is
    /// skipped if it is still to be delivered, and is the first to be replaced if it was replayed.
    pub(super) fn settle_sealed_secrets(&mut self) {
        if !self.is_restored {
            return;
        }
        for key in self.keys_with_work(|_| true) {
            if !self.watches[key.watch].shows_secret_values {
                continue;
            }
            let is_sealed = |object: &Arc<Object>| object.digests().is_some();
            let mut steps = self.work[&key].steps.iter();
            if steps.any(|step| !step.is_delete && is_sealed(&step.object)) {
                self.collapse(&key);
            }
            if self.replays_digests(&key) {
                self.edit(&key, |work, _| work.move_to(Lane::Live));
            }
        }
    }

    /// Whether the key's acknowledged state has digests where the handler expects values.
    pub fn replays_digests(&self, key: &Key) -> bool {
        let acknowledged = || self.slot(key)?.acknowledged.as_ref();
        self.watches[key.watch].shows_secret_values
            && acknowledged().is_some_and(|object| object.digests().is_some())
    }

    /// Swaps in the listed copy of each object that is unchanged, with no event. Another list of
    /// fields changes the JSON, but not the object.
    fn adopt_unchanged(&mut self, watch: usize, theirs: &Watch, listed: &[Arc<Object>]) {
        let our_fields = self.watches[watch].fields.clone();
        for object in listed {
            if let Some(current) = self.current(watch, object.key())
                && current.equals_in_common(object, [&theirs.fields, &our_fields])
            {
                self.replace_in_place(&Key::of(watch, object), object.clone());
            }
        }
    }

    /// An object that the watch does not hold is gone, or has left it by a narrower selector.
    fn remove_unlisted(&mut self, watch: usize, listed: &[Arc<Object>], now: Instant) {
        let listed: HashSet<_> = listed.iter().map(|object| object.key()).collect();
        let names = self.slots[watch].keys();
        let unlisted: Vec<_> = names
            .filter(|name| !listed.contains(name))
            .cloned()
            .collect();
        for name in unlisted {
            self.remove(&Key { watch, name }, None, Cause::Initial, now);
        }
    }
}
