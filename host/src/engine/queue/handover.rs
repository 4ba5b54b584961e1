//! Passing a pipeline's state on: to a new plugin, or between replicas.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::delivery::acknowledge_step;
use super::{Key, Queue};
use crate::engine::cache::Cause;
use crate::model::{Fields, Object};

/// Whether two states are equal in the fields that are in both `old_fields` and `new_fields`.
fn equal_in_common_fields(
    a: &Object,
    b: &Object,
    old_fields: &Arc<Fields>,
    new_fields: &Arc<Fields>,
) -> bool {
    let narrow_a = a.narrowed(old_fields);
    let narrow_b = b.narrowed(old_fields);
    let a = narrow_a.as_ref().unwrap_or(a);
    let b = narrow_b.as_ref().unwrap_or(b);
    a.looks_like(b, new_fields)
}

impl Queue {
    /// Takes over what the previous plugin's queue had acknowledged and pending, for each watch
    /// that both have. `listed` is what each of our watches holds now.
    pub fn inherit(&mut self, old: &mut Queue, listed: &[Vec<Arc<Object>>], now: Instant) {
        self.epoch = old.epoch;
        old.ensure_all_work();
        for (from, to) in self.pair_watches(old) {
            self.slots[to] = std::mem::take(&mut old.slots[from]);
            // What is new to a watch that was running has entered it, by a wider filter or selector.
            self.list_causes[to] = if old.has_list {
                Cause::Filter
            } else {
                old.list_causes[from]
            };
            self.inherit_work(old, from, to);
            self.adopt_new_fields(to, &old.watches[from].fields, &listed[to]);
            self.remove_unlisted(to, &listed[to], now);
        }
    }

    /// Pairs the index of each of `old`'s watches with that of one of ours of the same kind: the one
    /// of the same name if there is one, and else the first that is free.
    fn pair_watches(&self, old: &Queue) -> Vec<(usize, usize)> {
        let mut pairs: Vec<(usize, usize)> = Vec::new();
        for names_must_match in [true, false] {
            for (from, theirs) in old.watches.iter().enumerate() {
                let to = self.watches.iter().enumerate().position(|(to, ours)| {
                    let both_are_free = pairs.iter().all(|pair| pair.0 != from && pair.1 != to);
                    let names_fit = ours.name == theirs.name || !names_must_match;
                    ours.resource_path == theirs.resource_path && names_fit && both_are_free
                });
                if let Some(to) = to {
                    pairs.push((from, to));
                }
            }
        }
        pairs
    }

    /// Takes the pending steps of `old`'s watch `from`, in their order. Their failures stay behind:
    /// what failed under the old plugin gets a fresh start under the new one.
    fn inherit_work(&mut self, old: &mut Queue, from: usize, to: usize) {
        let mut pending: Vec<_> = old.work.extract_if(|key, _| key.watch == from).collect();
        pending.sort_unstable_by_key(|(key, work)| (work.steps[0].since, key.clone()));
        for (key, theirs) in pending {
            self.edit(&Key { watch: to, ..key }, |ours, _| {
                ours.steps = theirs.steps;
                ours.offered = theirs.offered;
                ours.initial_sync = theirs.initial_sync;
            });
        }
    }

    /// Another list of fields changes the cached JSON, but not the object. So where nothing else
    /// differs, the new JSON is swapped in with no event.
    fn adopt_new_fields(&mut self, watch: usize, old_fields: &Arc<Fields>, listed: &[Arc<Object>]) {
        let new_fields = self.watches[watch].fields.clone();
        for object in listed {
            if let Some(current) = self.current(watch, object.key())
                && equal_in_common_fields(current, object, old_fields, &new_fields)
            {
                self.replace_in_place(&Key::of(watch, object), object.clone());
            }
        }
    }

    /// An inherited object that the new watch does not hold has left it, by a narrower selector.
    fn remove_unlisted(&mut self, watch: usize, listed: &[Arc<Object>], now: Instant) {
        let listed: HashSet<_> = listed.iter().map(|object| object.key()).collect();
        let names = self.slots[watch].keys();
        let unlisted: Vec<_> = names
            .filter(|name| !listed.contains(name))
            .cloned()
            .collect();
        for name in unlisted {
            self.remove(&Key { watch, name }, None, Cause::Filter, now);
        }
    }

    /// On a standby: acknowledges what was queued before `finished_until`, since the leader has
    /// delivered it.
    pub fn assume_delivered(&mut self, finished_until: Instant) {
        self.ensure_all_work();
        // The ready list is built anew, or it would grow with turns that a standby never takes.
        self.ready.clear();
        let mut keys: Vec<_> = self.work.keys().cloned().collect();
        keys.sort_by_cached_key(|key| {
            let last_step = self.work[key].steps.back();
            (last_step.map(|step| step.since), key.clone())
        });
        for key in &keys {
            let steps = self.work[key].steps.iter();
            let finished = steps
                .take_while(|step| step.updated_at < finished_until)
                .count();
            self.failures.cancel_timer(key);
            if finished > 0 {
                self.forget_failure(key);
            }
            self.edit(key, |work, slot| {
                for _ in 0..finished {
                    acknowledge_step(work, slot);
                }
                work.turns = 0;
                work.waiting = false;
                work.offered = true;
            });
        }
        if self.totals.keys == 0 {
            self.overflowing = false;
        }
    }

    /// When the oldest change was queued that may yet be delivered.
    pub fn oldest_unfinished(&self, now: Instant) -> Option<Instant> {
        let of_list = (self.only_listed > 0).then_some(self.listed_at);
        self.work
            .iter()
            .map(|(key, work)| (key, work.steps[0].since))
            .filter(|(key, since)| self.failures.is_unfinished(key, *since, now))
            .map(|(_, since)| since)
            .chain(of_list)
            .min()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{FailureKind, RetryPolicy, Watch};
    use super::*;
    use crate::base::limits::DEAD_LETTER_HOLD;
    use crate::engine::{Role, RunMode, SharedRole};
    use crate::model::projection::Projector;

    fn queue(backlog: Option<usize>, now: Instant) -> Queue {
        let watch = Watch {
            name: "Thing".to_owned(),
            resource_path: "Thing".to_owned(),
            fields: Arc::new(Fields::whole()),
        };
        let policy = RetryPolicy::new(0, RunMode::Live, 1);
        Queue::new(
            "test",
            [watch].into(),
            SharedRole::default(),
            backlog,
            policy,
            now,
        )
    }

    fn put(queue: &mut Queue, uid: &str, value: u8, now: Instant) -> Key {
        let json = format!(r#"{{"metadata":{{"name":"a","uid":"{uid}"}},"value":{value}}}"#);
        let mut projector = Projector::new("v1", "Thing", Arc::new(Fields::whole()));
        let object = Object::new("a".into(), projector.project(json.as_bytes()).unwrap()).unwrap();
        let key = Key::of(0, &object);
        queue.put(&key, Arc::new(object), Cause::Live, now);
        key
    }

    #[test]
    fn a_standby_holds_the_delete_of_each_object_of_a_name() {
        let now = Instant::now();
        let mut queue = queue(None, now);
        queue.role.set(Role::Standby);
        put(&mut queue, "first", 0, now);
        let key = put(&mut queue, "second", 0, now);
        queue.remove(&key, None, Cause::Live, now);
        queue.role.set(Role::Active);
        put(&mut queue, "third", 0, now);
        for (kind, uid) in [
            ("deleted", "first"),
            ("deleted", "second"),
            ("added", "third"),
        ] {
            let event = queue.take(1).remove(0);
            assert!(event.kind.as_str() == kind && event.object.json().contains(uid));
            queue.acknowledge(&key, now);
        }
    }

    #[test]
    fn a_new_leader_is_not_synced_until_it_has_tried_all_that_it_held() {
        let now = Instant::now();
        let mut queue = queue(Some(100), now);
        queue.role.set(Role::Standby);
        put(&mut queue, "one", 1, now);
        queue.assume_delivered(now + Duration::from_secs(1));
        put(&mut queue, "one", 2, now);
        put(&mut queue, "one", 3, now);
        queue.role.set(Role::Active);
        let key = put(&mut queue, "one", 4, now);
        for untried in [1, 1, 0] {
            assert_eq!(queue.totals().untried, untried);
            assert_eq!(queue.take(1).len(), 1);
            queue.acknowledge(&key, now);
        }
    }

    #[test]
    fn a_dead_letter_is_unfinished_for_a_while_unless_it_was_rejected() {
        let now = Instant::now();
        for (kind, expected) in [(FailureKind::RETRY, Some(now)), (FailureKind::Reject, None)] {
            let mut queue = queue(None, now);
            let key = put(&mut queue, "one", 1, now);
            queue.take(1);
            queue.fail(&key, kind, "no", now);
            assert_eq!(queue.failures().dead_count(), 1);
            assert_eq!(queue.oldest_unfinished(now), expected);
            assert_eq!(queue.oldest_unfinished(now + DEAD_LETTER_HOLD), None);
        }
    }
}
