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
            // What is new to a watch that was running has entered it, by a wider filter or selector.
            self.list_causes[to] = match old.has_list {
                true => Cause::Filter,
                false => old.list_causes[from],
            };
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

    /// When the oldest change was queued that may yet be delivered. A dead letter counts for a
    /// while, since it is tried again, but not for ever: standbys hold all that came after it.
    pub fn oldest_unfinished(&self, now: Instant) -> Option<Instant> {
        let pending = self
            .work
            .values()
            .map(|work| (work.steps[0].since, work.failure.as_deref()));
        pending
            .filter(|(since, failure)| {
                failure.is_none_or(|failure| failure.holds_standbys(*since, now))
            })
            .map(|(since, _)| since)
            .chain((self.tally.listed > 0).then_some(self.listed_at))
            .min()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{Retries, Setback, Watch};
    use super::*;
    use crate::projection::{Fields, Projector};

    fn queue(backlog: Option<usize>, now: Instant) -> Queue {
        let watch = Watch {
            name: "Thing".to_owned(),
            kind: "Thing".to_owned(),
            fields: Arc::new(Fields::whole()),
        };
        Queue::new(
            "test",
            [watch].into(),
            backlog,
            Retries::new(0, false, 1),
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
        queue.standby = true;
        put(&mut queue, "first", 0, now);
        let key = put(&mut queue, "second", 0, now);
        queue.remove(&key, None, Cause::Live, now);
        queue.standby = false;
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
        queue.standby = true;
        put(&mut queue, "one", 1, now);
        queue.assume_delivered(now + Duration::from_secs(1));
        put(&mut queue, "one", 2, now);
        put(&mut queue, "one", 3, now);
        queue.standby = false;
        let key = put(&mut queue, "one", 4, now);
        for untried in [1, 1, 0] {
            assert_eq!(queue.tally().untried, untried);
            assert_eq!(queue.take(1).len(), 1);
            queue.acknowledge(&key, now);
        }
    }

    #[test]
    fn a_dead_letter_is_unfinished_for_a_while_unless_it_was_rejected() {
        let now = Instant::now();
        let retry = Setback::Retry {
            after: Duration::ZERO,
        };
        for (setback, expected) in [(retry, Some(now)), (Setback::Reject, None)] {
            let mut queue = queue(None, now);
            let key = put(&mut queue, "one", 1, now);
            queue.take(1);
            queue.fail(&key, &setback, "no", now);
            assert_eq!(queue.tally().dead, 1);
            assert_eq!(queue.oldest_unfinished(now), expected);
            assert_eq!(
                queue.oldest_unfinished(now + crate::limits::DEAD_LETTER_HOLD),
                None
            );
        }
    }
}
