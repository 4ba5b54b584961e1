//! Passing a pipeline's state on: to a new plugin, or between replicas.

use std::sync::Arc;
use std::time::Instant;

use super::{Key, Queue, delivery};
use crate::cache::{Cause, Object};

impl Queue {
    /// Takes over what the previous plugin's queue had acknowledged and pending, for each watch
    /// that both have. `listed` is what each of our watches holds now.
    pub fn inherit(&mut self, old: &mut Queue, listed: &[Vec<Arc<Object>>], now: Instant) {
        self.started = old.started;
        old.unfold_all();
        for (from, to) in old.successors(self) {
            self.slots[to] = std::mem::take(&mut old.slots[from]);
            let mut pending: Vec<_> = old.work.extract_if(|key, _| key.watch == from).collect();
            pending.sort_unstable_by_key(|(key, work)| (work.steps[0].since, key.clone()));
            for (key, theirs) in pending {
                // What failed under the old plugin gets a fresh start under the new one.
                self.edit(&Key { watch: to, ..key }, |work, _| {
                    (work.steps, work.offered, work.debt) =
                        (theirs.steps, theirs.offered, theirs.debt);
                });
            }

            // More fields, or fewer, are no change: compare on those that both plugins have.
            let (before, after) = (
                old.watches[from].fields.clone(),
                self.watches[to].fields.clone(),
            );
            for object in &listed[to] {
                let Some(current) = self.current(to, object.key()) else {
                    continue;
                };
                let (ours, theirs) = (current.narrowed(&before), object.narrowed(&before));
                if ours
                    .as_ref()
                    .unwrap_or(current)
                    .looks_like(theirs.as_ref().unwrap_or(object), &after)
                {
                    self.repoint(&Key::of(to, object), object.clone());
                }
            }

            let present: std::collections::HashSet<_> =
                listed[to].iter().map(|object| object.key()).collect();
            let absent: Vec<_> = self.slots[to]
                .keys()
                .filter(|name| !present.contains(name))
                .cloned()
                .collect();
            for name in absent {
                self.remove(&Key { watch: to, name }, None, Cause::Filter, now);
            }
        }
    }

    /// Pairs our watches with those of `next` that are of the same kind: by name, then in order.
    fn successors(&self, next: &Queue) -> Vec<(usize, usize)> {
        let mut pairs: Vec<(usize, usize)> = Vec::new();
        for by_name in [true, false] {
            for (from, ours) in self.watches.iter().enumerate() {
                let to = next.watches.iter().enumerate().position(|(to, theirs)| {
                    theirs.kind == ours.kind
                        && (theirs.name == ours.name || !by_name)
                        && pairs.iter().all(|pair| pair.0 != from && pair.1 != to)
                });
                pairs.extend(to.map(|to| (from, to)));
            }
        }
        pairs
    }

    /// On a standby: acknowledges what arrived before `horizon`, which the leader has finished.
    pub fn assume_delivered(&mut self, horizon: Instant) {
        self.unfold_all();
        let mut keys: Vec<_> = self.work.keys().cloned().collect();
        keys.sort_by_cached_key(|key| {
            (
                self.work[key].steps.back().map(|step| step.since),
                key.clone(),
            )
        });
        self.ready.clear();
        for key in &keys {
            self.retry_timers.cancel(key);
            self.edit(key, |work, slot| {
                (work.tickets, work.blocked) = (0, false);
                while work.steps.front().is_some_and(|step| step.newest < horizon) {
                    delivery::acknowledge(work, slot);
                }
                work.offered = true;
            });
        }
        self.overflowing &= self.tally.keys > 0;
    }

    /// When the oldest change arrived that is neither delivered nor a dead letter.
    pub fn oldest_unfinished(&self) -> Option<Instant> {
        self.work
            .values()
            .filter(|work| !work.is_dead())
            .map(|work| work.steps[0].since)
            .chain((self.tally.listed > 0).then_some(self.listed_at))
            .min()
    }
}
