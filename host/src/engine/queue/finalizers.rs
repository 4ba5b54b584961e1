//! A watch's finalizer: when it is added and removed, and the `deleted` of a terminating object.
//!
//! Both writes are [duties](Duty) of the key's first step, so they keep their place among its events,
//! and are retried like them.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::{Duty, Key, Queue, Step};
use crate::engine::cache::{Cause, ChangeKind};
use crate::model::{Lifecycle, Object};

impl Queue {
    fn finalizer_of(&self, key: &Key) -> Option<&str> {
        self.watches[key.watch].finalizer.as_deref()
    }

    pub fn is_terminating(&self, key: &Key) -> bool {
        self.terminating.contains(key)
    }

    pub(super) fn has_finalizer(&self, key: &Key, object: &Object) -> bool {
        let name = self.finalizer_of(key);
        name.is_some_and(|name| Lifecycle::of(object).has_finalizer(name))
    }

    /// Whether the handler's fields differ between two states at most in the watch's finalizer. That
    /// is the host's own doing, and no event.
    pub(super) fn differs_only_in_finalizer(&self, key: &Key, old: &Object, new: &Object) -> bool {
        let Some(name) = self.finalizer_of(key) else {
            return false;
        };
        let without_it = |object: &Object| {
            let shown = object.shown(&self.watches[key.watch].fields);
            let mut tree: Value = serde_json::from_str(&shown).ok()?;
            let metadata = tree["metadata"].as_object_mut()?;
            metadata.remove("resourceVersion");
            let mut others = match metadata.remove("finalizers") {
                Some(Value::Array(names)) => names,
                _ => Vec::new(),
            };
            others.retain(|other| other != name);
            Some((tree, others))
        };
        self.has_finalizer(key, old) != self.has_finalizer(key, new)
            && without_it(old).is_some_and(|old| Some(old) == without_it(new))
    }

    /// Whether `step` is the delete of a terminating object that the finalizer still holds.
    pub(super) fn is_still_held(&self, key: &Key, step: &Step) -> bool {
        step.cause == Cause::Finalize
            && self.newest(key).is_some_and(|newest| {
                newest.is_same_object(&step.object) && self.has_finalizer(key, newest)
            })
    }

    /// Whether `object` still exists, should have the finalizer, and has not.
    fn lacks_finalizer(&self, key: &Key, object: &Object) -> bool {
        let (Some(name), Some(newest)) = (self.finalizer_of(key), self.newest(key)) else {
            return false;
        };
        let lifecycle = Lifecycle::of(newest);
        newest.is_same_object(object)
            && !lifecycle.is_terminating()
            && !lifecycle.has_finalizer(name)
    }

    /// What the key's first step needs next.
    pub(super) fn duty_of(&self, key: &Key) -> Duty {
        let Some(work) = self.finalizer_of(key).and_then(|_| self.work.get(key)) else {
            return Duty::Handle;
        };
        let step = &work.steps[0];
        if step.is_handled {
            Duty::RemoveFinalizer
        } else if step.is_delete || step.cause == Cause::Replay || work.has_added_finalizer {
            Duty::Handle
        } else if self.lacks_finalizer(key, &step.object) {
            Duty::AddFinalizer
        } else {
            Duty::Handle
        }
    }

    /// The key's [`Duty::AddFinalizer`] has worked. Its event is next.
    pub fn note_finalizer_added(&mut self, key: &Key) {
        self.failures.succeed(key);
        self.edit(key, |work, _| {
            work.is_taken = false;
            work.has_added_finalizer = true;
        });
        if self.work[key].steps.len() > 1 && !self.keeps_every_state() {
            self.collapse(key);
        }
    }

    /// Has the finalizer put back if someone has taken it off. The handler sees no change, and gets
    /// no event.
    pub(super) fn restore_finalizer(&mut self, key: &Key, cause: Cause, now: Instant) {
        if self.finalizer_of(key).is_some()
            && !self.work.contains_key(key)
            && let Some(current) = self.current(key.watch, &key.name).cloned()
            && self.lacks_finalizer(key, &current)
        {
            let step = self.new_step(key, ChangeKind::Updated, current, cause, now);
            self.push(key, step, cause);
        }
    }

    /// Takes a terminating object of a watch with a finalizer out of the view, with its one delete.
    /// Returns whether it is such an object.
    pub(super) fn finalize_if_terminating(
        &mut self,
        key: &Key,
        object: &Arc<Object>,
        now: Instant,
    ) -> bool {
        let Some(name) = self.finalizer_of(key) else {
            return false;
        };
        let lifecycle = Lifecycle::of(object);
        if !lifecycle.is_terminating() {
            return false;
        }
        let is_held = lifecycle.has_finalizer(name);
        let current = self.current(key.watch, &key.name);
        let is_in_view = current.is_some_and(|current| current.is_same_object(object));
        if current.is_some() && !is_in_view {
            self.remove(key, None, Cause::Relist, now);
        }
        let is_news = self.terminating.insert(key.clone()) && !self.is_deleted_last(key, object);
        if is_in_view || (is_held && is_news) {
            self.push_delete(key, object.clone(), Cause::Finalize, is_held, now);
        }
        true
    }

    /// An earlier run left the finalizer on `object`, which is not in the view.
    pub fn remove_stray(&mut self, key: &Key, object: Arc<Object>, now: Instant) {
        if self.slot(key).is_none() && !self.terminating.contains(key) {
            self.push_delete(key, object, Cause::Filter, true, now);
        }
    }

    /// An earlier run left the finalizer on `object`, and it is not known yet whether that is in the view.
    pub fn note_unjudged(&mut self, key: Key, object: Arc<Object>) {
        if self.slot(&key).is_none() && !self.terminating.contains(&key) {
            self.unjudged.insert(key, object);
        }
    }

    pub(super) fn forget_unjudged(&mut self, key: &Key) -> Option<Arc<Object>> {
        if self.unjudged.is_empty() {
            return None;
        }
        self.unjudged.remove(key)
    }

    /// The key's object has turned out not to be in the view.
    pub fn remove_unjudged(&mut self, key: &Key, now: Instant) {
        if let Some(object) = self.forget_unjudged(key) {
            self.remove_stray(key, object, now);
        }
    }

    fn is_deleted_last(&self, key: &Key, object: &Object) -> bool {
        let last = self.work.get(key).and_then(|work| work.steps.back());
        last.is_some_and(|step| step.is_delete && step.object.is_same_object(object))
    }

    /// Queues the object's delete. If the finalizer is on it (`is_held`), an earlier run may have
    /// delivered it, so the delete is owed even if this run has not.
    fn push_delete(
        &mut self,
        key: &Key,
        object: Arc<Object>,
        cause: Cause,
        is_held: bool,
        now: Instant,
    ) {
        self.ensure_work(key);
        if let Some(slot) = self.slot_mut(key) {
            slot.current = None;
        }
        self.requeue_timers.cancel(key);
        let mut step = self.new_step(key, ChangeKind::Deleted, object, cause, now);
        step.maybe_delivered = is_held;
        self.push(key, step, cause);
    }

    /// If the handler has just acknowledged a delete, keeps that step until the finalizer is removed.
    /// Returns whether it does.
    pub(super) fn await_finalizer_removal(&mut self, key: &Key) -> bool {
        let Some(work) = self.finalizer_of(key).and_then(|_| self.work.get(key)) else {
            return false;
        };
        let step = &work.steps[0];
        let next = work.steps.get(1);
        let comes_back = next.is_some_and(|next| next.object.is_same_object(&step.object));
        if !step.is_delete || step.is_handled || comes_back {
            return false;
        }
        self.edit(key, |work, slot| {
            slot.acknowledged = None;
            work.is_taken = false;
            work.on_last_try = false;
            work.steps[0].is_handled = true;
        });
        true
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{RetryPolicy, Watch};
    use super::*;
    use crate::engine::cache::Change;
    use crate::engine::{Role, RunMode, SharedRole};
    use crate::model::projection::Projector;
    use crate::model::{Fields, Resource};

    const HELD: &str = r#""finalizers":["a.b/c"]"#;

    fn queue(now: Instant) -> Queue {
        let resource = Resource::guessed("v1", "Thing", false);
        let mut watch = Watch::new("Thing", resource, Arc::new(Fields::whole()));
        watch.finalizer = Some("a.b/c".to_owned());
        watch.is_tracked = true;
        let policy = RetryPolicy::new(0, RunMode::LIVE, 1);
        let role = SharedRole::default();
        Queue::new("test", [watch].into(), role, None, policy, now)
    }

    fn thing(metadata: &str) -> (Key, Arc<Object>) {
        let json = format!(r#"{{"metadata":{{"name":"a","uid":"1",{metadata}}}}}"#);
        let mut projector = Projector::new("v1", "Thing", Arc::new(Fields::whole()));
        let object = Object::new("a".into(), projector.project(json.as_bytes()).unwrap()).unwrap();
        (Key::of(0, &object), Arc::new(object))
    }

    fn put(queue: &mut Queue, metadata: &str, cause: Cause, now: Instant) -> Key {
        let (key, object) = thing(metadata);
        let change = Change {
            watch: 0,
            kind: ChangeKind::Updated,
            object: object.clone(),
            cause,
        };
        queue.track(&change, now);
        queue.put(&key, object, cause, now);
        key
    }

    #[track_caller]
    fn assert_deleted_and_released(queue: &mut Queue, key: &Key, now: Instant) {
        for duty in [Duty::Handle, Duty::RemoveFinalizer] {
            let taken = Vec::from_iter(
                queue
                    .take(1, usize::MAX)
                    .iter()
                    .map(|it| (it.kind, it.duty)),
            );
            assert_eq!(taken, [(ChangeKind::Deleted, duty)]);
            queue.acknowledge(key, now);
        }
    }

    #[test]
    fn a_held_object_that_leaves_before_its_first_event_still_gets_its_delete() {
        let now = Instant::now();
        let mut queue = queue(now);
        let key = put(&mut queue, HELD, Cause::Initial, now);
        queue.end_list();
        queue.remove(&key, None, Cause::Live, now);
        assert_deleted_and_released(&mut queue, &key, now);
    }

    #[test]
    fn a_held_object_is_released_if_the_filters_drop_it_late_and_not_if_they_keep_it() {
        let now = Instant::now();
        let mut queue = queue(now);
        queue.end_list();
        let (key, object) = thing(HELD);
        queue.note_unjudged(key.clone(), object.clone());
        queue.remove_unjudged(&key, now);
        assert_deleted_and_released(&mut queue, &key, now);

        queue.note_unjudged(key.clone(), object);
        put(&mut queue, HELD, Cause::Live, now);
        assert!(queue.unjudged.is_empty());
    }

    #[test]
    fn a_new_leader_finalizes_what_the_old_one_gave_up_on_in_its_newest_state() {
        let now = Instant::now();
        let mut queue = queue(now);
        queue.role.set(Role::Standby);
        queue.end_list();
        let terminating = format!(r#"{HELD},"deletionTimestamp":"2026-01-01T00:00:00Z""#);
        put(&mut queue, &terminating, Cause::Live, now);
        let edited = format!(r#"{terminating},"generation":7"#);
        put(&mut queue, &edited, Cause::Live, now);
        queue.assume_delivered(now + Duration::from_secs(1));
        queue.role.set(Role::Active);
        let event = queue.take(1, usize::MAX).remove(0);
        assert_eq!(event.cause, Cause::Finalize);
        assert!(event.object.json().contains("generation"));
    }
}
