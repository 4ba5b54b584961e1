//! Passing on what a queue holds: to the queue of a new plugin, or through a store to the next run.

use std::collections::HashSet;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Instant;

use super::keys::Slot;
use super::ready::Lane;
use super::steps::ListCauses;
use super::unproven::unlisted_in;
use super::unsaved::Unsaved;
use super::work::{FirstSync, Stage};
use super::{Gist, Key, Queue, Step, Watch, watch};
use crate::engine::cache::Cause;
use crate::model::secret::{self, DigestKey};
use crate::model::{Fields, Object};

/// What a handler has acknowledged, and what it is still owed.
pub struct Snapshot {
    pub watches: Arc<[Watch]>,
    pub keys: Vec<KeyState>,
}

impl Snapshot {
    pub fn forget_timers(&mut self) {
        for state in &mut self.keys {
            state.timer = None;
        }
    }
}

#[derive(Clone)]
pub struct KeyState {
    pub key: Key,
    pub acknowledged: Option<Arc<Object>>,
    pub steps: Vec<Step>,
    /// As in [`Slot`]. A store does not keep these two.
    pub acknowledged_at: u32,
    pub gist: Gist,
    /// When its `requeue` timer fires.
    pub timer: Option<Instant>,
    pub memo: Option<Arc<str>>,
}

impl KeyState {
    /// The newest state, unless that is a delete.
    pub fn current(&self) -> Option<Arc<Object>> {
        match self.steps.last() {
            Some(last) => last.result(),
            None => self.acknowledged.clone(),
        }
    }

    /// The run that saved the steps may have offered each that was news in its `fields`.
    fn assume_offered(&mut self, fields: &Arc<Fields>) {
        let mut before = self.acknowledged.clone();
        for step in &mut self.steps {
            let is_news = !before.is_some_and(|before| before.looks_like(&step.object, fields));
            step.is_owed |= is_news || step.is_delete;
            before = step.result();
        }
    }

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
        digest_key: DigestKey,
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

impl Queue {
    /// How many keys a snapshot has.
    pub fn snapshot_len(&self) -> usize {
        let watches = (0..self.watches.len()).filter(|it| !self.watches[*it].is_lookup);
        watches.map(|watch| self.keys.len_of(watch)).sum()
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let mut keys = Vec::with_capacity(self.snapshot_len());
        for key in self.keys.select(|_| true) {
            if !self.watches[key.watch].is_lookup {
                self.keys.refresh(&key);
                keys.push(self.key_state(key, 0));
            }
        }
        let watches = self.watches.clone();
        Snapshot { watches, keys }
    }

    /// The key as it is now, less its first `skipped_steps`.
    pub(super) fn key_state(&self, key: Key, skipped_steps: usize) -> KeyState {
        let slot = self.keys.get(&key);
        let work = slot.and_then(Slot::work).into_iter();
        let steps = work.flat_map(|work| work.steps.range(skipped_steps..));
        KeyState {
            acknowledged: slot.and_then(|slot| slot.acknowledged.clone()),
            acknowledged_at: slot.map_or(0, |slot| slot.acknowledged_at),
            gist: slot.map_or(Gist::NONE, |slot| slot.gist),
            steps: steps.cloned().collect(),
            timer: self.requeue_timer(&key),
            memo: self.memos.get(&key),
            key,
        }
    }

    /// The origin of this queue's snapshot, for the queue that replaces it.
    pub fn as_origin(&self) -> Origin {
        let mut list_causes = self.keys.maker.list_causes.clone();
        if self.has_list() {
            // What is new to a watch that was running has entered it, by a wider filter or selector.
            list_causes.fill(ListCauses::all(Cause::Filter));
        }
        Origin::Replaced {
            list_causes,
            epoch: self.epoch,
            digest_key: self.digest_key,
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
        self.keys.maker.is_restored = true;
        let (Origin::Replaced { digest_key, .. } | Origin::Saved(digest_key)) = origin;
        self.digest_key = *digest_key;
        let pairs = watch::pair(&snapshot.watches, &self.watches);
        let mut objects_dropped = vec![0; pairs.len()];
        let mut keys = Vec::with_capacity(snapshot.keys.len());
        let mut is_whole = true;
        let names =
            |objects: &Vec<Arc<Object>>| objects.iter().map(|it| it.key().clone()).collect();
        let listed_names: Vec<HashSet<_>> = listed.iter().map(names).collect();
        let unlisted = Vec::from_iter(listed.iter().map(|objects| unlisted_in(objects)));
        let may_see = |watch: &Watch, index: usize, key: &str| {
            watch.is_granted(key) && !(watch.is_of_tenant() && unlisted[index](key))
        };
        for mut state in snapshot.keys {
            match pairs[state.key.watch] {
                None => objects_dropped[state.key.watch] += 1,
                // What a plugin may no longer see is not shown to it, even in a `deleted`.
                Some(to) if !may_see(&self.watches[to], to, &state.key.name) => is_whole = false,
                Some(to) => {
                    let theirs = &snapshot.watches[state.key.watch];
                    if let Origin::Saved(_) = origin {
                        state.assume_offered(&theirs.fields);
                    }
                    let version = &self.watches[to].resource.api_version;
                    if *version != theirs.resource.api_version {
                        state.move_to_version(version);
                    }
                    // With the cache's copy of the name, nothing of an unchanged object stays allocated.
                    let name = listed_names[to].get(&state.key.name);
                    let name = name.unwrap_or(&state.key.name).clone();
                    state.key = Key { watch: to, name };
                    keys.push(state);
                }
            }
        }
        self.insert(keys);
        match origin {
            Origin::Replaced { epoch, .. } => self.epoch = *epoch,
            Origin::Saved(_) if is_whole && !matches!(self.keys.unsaved, Unsaved::NoStore) => {
                self.mark_all_saved();
            }
            Origin::Saved(_) => {}
        }

        let mut dropped = Vec::new();
        for (from, theirs) in snapshot.watches.iter().enumerate() {
            let Some(to) = pairs[from] else {
                let (name, objects) = (theirs.name.clone(), objects_dropped[from]);
                dropped.push(DroppedWatch { name, objects });
                continue;
            };
            self.keys.maker.list_causes[to] = match origin {
                Origin::Replaced { list_causes, .. } => list_causes[from],
                Origin::Saved(_) => causes_after_restart(theirs, &self.watches[to]),
            };
            if matches!(origin, Origin::Saved(_)) && theirs.resource.is_secret() {
                self.unseal(to, theirs, &listed[to], digest_key);
            }
            self.adopt_unchanged(to, theirs, &listed[to]);
            self.remove_unlisted(to, &listed[to], now);
        }
        dropped
    }

    /// Adds keys as they are, and gives their steps turns in the order in which they first arrived.
    fn insert(&mut self, keys: Vec<KeyState>) {
        let (mut turns, mut next_serial) = (Vec::new(), 0);
        for mut state in keys {
            for step in &mut state.steps {
                next_serial = next_serial.max(step.serial + 1);
                step.sync = FirstSync::Untried;
                // The finalizer may be another now.
                if step.stage == Stage::FinalizerAdded {
                    step.stage = Stage::Fresh;
                }
            }
            let current = state.current();
            self.keys.edit(&state.key, |work, slot| {
                slot.current = current;
                slot.acknowledged = state.acknowledged;
                slot.acknowledged_at = state.acknowledged_at;
                slot.gist = state.gist;
                work.steps = state.steps.into();
                let lane = match work.steps_before_resend() {
                    0 => Lane::Resend,
                    _ => Lane::Backlog,
                };
                work.move_to(lane);
                // The first sync waits for no resend of a state that the handler gets anyway.
                if work.has_waiting_resend()
                    && (slot.acknowledged.is_some() || work.steps.len() > 1)
                {
                    let last = work.steps.len() - 1;
                    work.steps[last].sync = FirstSync::Apart;
                }
                let steps = work.steps.range(..work.turns_needed());
                turns.extend(steps.map(|step| (step.serial, state.key.clone())));
            });
            if let Some(at) = state.timer {
                self.requeue_at(&state.key, at);
            }
            if let Some(memo) = &state.memo {
                self.set_memo(&state.key, memo);
            }
        }
        turns.sort_unstable();
        self.keys.maker.next_serial = next_serial;
        self.keys.set_turns(turns.into_iter().map(|(_, key)| key));
    }

    /// Makes the saved states of each listed Secret comparable with it.
    fn unseal(&mut self, watch: usize, saved: &Watch, listed: &[Arc<Object>], key: &DigestKey) {
        let fields = [&saved.fields, &self.watches[watch].fields];
        for live in listed {
            if let Some(slot) = self.keys.get_mut(&Key::of(watch, live)) {
                slot.map_states(|state| secret::unsealed(state, live, fields, key).map(Arc::new));
            }
        }
    }

    /// Swaps in the listed copy of each object that is unchanged, with no event. Another list of
    /// fields changes the JSON, but not the object.
    fn adopt_unchanged(&mut self, watch: usize, theirs: &Watch, listed: &[Arc<Object>]) {
        let our_fields = self.watches[watch].fields.clone();
        for object in listed {
            if let Some(current) = self.current(watch, object.key())
                && current.equals_in_common(object, [&theirs.fields, &our_fields])
            {
                self.replace_current(&Key::of(watch, object), object.clone());
            }
        }
    }

    /// An object that the watch does not hold is gone, or has left it by a narrower selector.
    fn remove_unlisted(&mut self, watch: usize, listed: &[Arc<Object>], now: Instant) {
        let is_unproven = unlisted_in(listed);
        let listed: HashSet<_> = listed.iter().map(|object| object.key()).collect();
        let names = self.keys.range(watch, Bound::Unbounded).map(|it| it.0);
        let unlisted = Vec::from_iter(names.filter(|name| !listed.contains(name)).cloned());
        let seen = self.keys.maker.seen_now(Cause::Initial);
        for name in unlisted {
            let key = Key { watch, name };
            if is_unproven(&key.name) {
                self.unproven.insert(key);
            } else {
                self.remove(&key, None, seen, now);
            }
        }
    }
}
