//! What a standby may forget, and what a leader tells it.

use std::time::Instant;

use super::Queue;
use super::delivery::acknowledge_step;

impl Queue {
    /// On a standby: acknowledges what was queued before `finished_until`, since the leader has
    /// delivered it.
    pub fn assume_delivered(&mut self, finished_until: Instant) {
        self.ensure_all_work();
        // The ready list is built anew, or it would grow with turns that a standby never takes.
        self.ready.retain(|_| false);
        let mut keys: Vec<_> = self.work.keys().cloned().collect();
        keys.sort_by_cached_key(|key| {
            let last_step = self.work[key].steps.back();
            (last_step.map(|step| step.since), key.clone())
        });
        for key in &keys {
            let steps = self.work[key].steps.iter();
            // The leader counts a rejected event as finished, but its object stays until one succeeds.
            let finished = steps
                .take_while(|step| step.updated_at < finished_until)
                .take_while(|step| !self.is_still_held(key, step))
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
    use std::sync::Arc;
    use std::time::Duration;

    use super::super::{FailureKind, Key, RetryPolicy, Watch};
    use super::*;
    use crate::base::limits::{DEAD_LETTER_HOLD, DEFAULT_BACKLOG};
    use crate::engine::cache::Cause;
    use crate::engine::{Role, RunMode, SharedRole};
    use crate::model::projection::Projector;
    use crate::model::{Fields, Object, Resource};

    fn queue(backlog: Option<usize>, now: Instant) -> Queue {
        let resource = Resource::guessed("v1", "Thing", false);
        let watch = Watch::new("Thing", resource, Arc::new(Fields::whole()));
        let policy = RetryPolicy::new(0, RunMode::LIVE, 1);
        let role = SharedRole::default();
        let mut queue = Queue::new("test", [watch].into(), role, backlog, policy, now);
        queue.end_list();
        queue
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
            let event = queue.take(1, usize::MAX).remove(0);
            assert!(event.kind.as_str() == kind && event.object.json().contains(uid));
            queue.acknowledge(&key, now);
        }
    }

    #[test]
    fn a_new_leader_keeps_the_delete_of_a_later_object_that_the_old_one_may_have_added() {
        let now = Instant::now();
        let mut queue = queue(None, now);
        queue.role.set(Role::Standby);
        put(&mut queue, "first", 0, now);
        let key = put(&mut queue, "second", 0, now);
        queue.role.set(Role::Active);
        queue.remove(&key, None, Cause::Live, now);
        assert_eq!(queue.totals().steps, 2);
    }

    #[test]
    fn a_standby_that_hears_of_no_progress_gives_up_the_oldest_objects_that_came_and_went() {
        let now = Instant::now();
        for backlog in [None, Some(100)] {
            let mut queue = queue(backlog, now);
            queue.role.set(Role::Standby);
            let mut projector = Projector::new("v1", "Thing", Arc::new(Fields::whole()));
            for number in 0..3 * DEFAULT_BACKLOG {
                let json = format!(r#"{{"metadata":{{"name":"{number}"}}}}"#);
                let projected = projector.project(json.as_bytes()).unwrap();
                let object = Object::new(number.to_string().into(), projected).unwrap();
                let key = Key::of(0, &object);
                queue.put(&key, Arc::new(object), Cause::Live, now);
                queue.remove(&key, None, Cause::Live, now);
            }
            let held = queue.totals().steps;
            assert!(
                (DEFAULT_BACKLOG..2 * DEFAULT_BACKLOG).contains(&held),
                "{held}"
            );
            assert_eq!(
                queue.take_losses().deletes as usize,
                3 * DEFAULT_BACKLOG - held
            );
            assert!(queue.ready.len() < 4 * DEFAULT_BACKLOG);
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
            assert_eq!(queue.take(1, usize::MAX).len(), 1);
            queue.acknowledge(&key, now);
        }
    }

    #[test]
    fn a_dead_letter_is_unfinished_for_a_while_unless_it_was_rejected() {
        let now = Instant::now();
        for (kind, expected) in [(FailureKind::RETRY, Some(now)), (FailureKind::Reject, None)] {
            let mut queue = queue(None, now);
            let key = put(&mut queue, "one", 1, now);
            queue.take(1, usize::MAX);
            queue.fail(&key, kind, "no", now);
            assert_eq!(queue.failures().dead_count(), 1);
            assert_eq!(queue.oldest_unfinished(now), expected);
            assert_eq!(queue.oldest_unfinished(now + DEAD_LETTER_HOLD), None);
        }
    }
}
