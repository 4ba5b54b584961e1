//! What is still to be delivered for one key.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crate::engine::cache::Cause;
use crate::model::Object;

/// A state to deliver. Whether it is `added` or `updated` is decided on delivery.
pub(super) struct Step {
    pub object: Arc<Object>,
    pub is_delete: bool,
    pub cause: Cause,
    /// It is delivered even if the handler would see no change, as for a resync.
    pub forced: bool,
    /// It came while another replica led, which may have delivered it.
    pub seen_as_standby: bool,
    /// A step may stand for several changes. This is when the first of them was queued.
    pub since: Instant,
    /// When the last of those changes was queued.
    pub updated_at: Instant,
    /// The id of its event, fixed at the first attempt.
    pub id: Option<u128>,
}

impl Step {
    pub fn put(object: Arc<Object>, cause: Cause, now: Instant) -> Self {
        Self {
            object,
            is_delete: false,
            cause,
            forced: false,
            seen_as_standby: false,
            since: now,
            updated_at: now,
            id: None,
        }
    }

    pub fn delete(last: Arc<Object>, cause: Cause, now: Instant) -> Self {
        Self {
            is_delete: true,
            ..Self::put(last, cause, now)
        }
    }
}

/// How far a key is with the first sync of the running instance.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum InitialSync {
    /// The sync does not wait for this key.
    #[default]
    Done,
    /// It has not been offered yet, so the instance may not publish.
    Untried,
    /// It failed, so nothing may be pruned: the files that it would write are not stale.
    Retrying,
}

#[derive(Default)]
pub(super) struct Work {
    /// Never empty while the work is in the queue.
    pub steps: VecDeque<Step>,
    /// The handler was shown a state that it did not acknowledge, and may have acted on it.
    pub offered: bool,
    /// The first step waits for a retry, or rests as a dead letter.
    pub waiting: bool,
    /// The first step is a dead letter with a new state behind it, and gets one more try.
    pub on_last_try: bool,
    /// How often the key stands in the queue's `ready` list.
    pub turns: usize,
    pub initial_sync: InitialSync,
}

/// What became of a key's first step when another was added behind it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FirstStep {
    Kept,
    Replaced,
}

impl Work {
    /// `is_listed` says that the step comes from the pipeline's first list.
    pub fn append(&mut self, step: Step, is_listed: bool) {
        if self.steps.is_empty() && (is_listed || step.seen_as_standby) {
            self.initial_sync = InitialSync::Untried;
        }
        // The leader may have delivered it, so it counts as offered.
        self.offered |= step.seen_as_standby;
        self.steps.push_back(step);
    }

    /// Drops the first step if it `is_dead`, so that it holds up no later state. A delete stays.
    pub fn skip_dead_letter(&mut self, is_dead: bool) -> FirstStep {
        if is_dead && !self.steps[0].is_delete {
            self.steps.pop_front();
            return FirstStep::Replaced;
        }
        FirstStep::Kept
    }

    /// Removes the first step.
    pub fn pop_step(&mut self) -> Option<Step> {
        self.waiting = false;
        self.on_last_try = false;
        let step = self.steps.pop_front();
        // A new leader publishes nothing until it has tried all that the old one may have delivered.
        self.initial_sync = match self.steps.front() {
            Some(next) if next.seen_as_standby => InitialSync::Untried,
            _ => InitialSync::Done,
        };
        step
    }

    /// Skips intermediate states. What stays is the delete of each object that a handler may know,
    /// and the newest state of the object that exists.
    pub fn collapse(&mut self, has_acknowledged: bool) -> FirstStep {
        if self.steps.len() < 2 {
            return FirstStep::Kept;
        }
        let first_step = if self.steps[0].is_delete {
            FirstStep::Kept
        } else {
            FirstStep::Replaced
        };
        let since = self.steps[0].since;
        // The handler can know only the first object of this name. A former leader may know any.
        let mut handler_knows_object = has_acknowledged || self.offered;
        let mut deletes: Vec<Step> = Vec::new();
        let mut newest: Option<Step> = None;
        for mut step in self.steps.drain(..) {
            if step.is_delete {
                if handler_knows_object || step.seen_as_standby {
                    deletes.push(Step { since, ..step });
                }
                handler_knows_object = false;
                newest = None;
                continue;
            }
            if let Some(earlier) = newest {
                step.forced |= earlier.forced;
                step.since = earlier.since;
                // An add keeps the reason why the object appeared.
                let is_add = !has_acknowledged || !deletes.is_empty();
                if is_add && earlier.cause != Cause::Replay {
                    step.cause = earlier.cause;
                }
            }
            newest = Some(step);
        }
        self.steps.extend(deletes);
        self.steps.extend(newest);
        first_step
    }
}

/// Sums over all work, kept up to date as it changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Keys with something to deliver.
    pub keys: usize,
    pub steps: usize,
    /// Keys that the first sync has yet to offer.
    pub untried: usize,
    /// Keys of the first sync that have not succeeded: the untried ones, and those being retried.
    pub unsynced: usize,
}

impl Totals {
    /// What a key counts for that was listed and has no [`Work`] yet.
    pub(super) const ONLY_LISTED: Self = Self {
        keys: 1,
        steps: 1,
        untried: 1,
        unsynced: 1,
    };

    pub(super) fn of(work: &Work) -> Self {
        if work.steps.is_empty() {
            return Self::default();
        }
        Self {
            keys: 1,
            steps: work.steps.len(),
            untried: usize::from(work.initial_sync == InitialSync::Untried),
            unsynced: usize::from(work.initial_sync != InitialSync::Done),
        }
    }

    /// The steps that wait behind the first of their key.
    pub(super) fn backlog(&self) -> usize {
        self.steps - self.keys
    }

    pub(super) fn add(&mut self, other: Self) {
        self.keys += other.keys;
        self.steps += other.steps;
        self.untried += other.untried;
        self.unsynced += other.unsynced;
    }

    pub(super) fn subtract(&mut self, other: Self) {
        self.keys -= other.keys;
        self.steps -= other.steps;
        self.untried -= other.untried;
        self.unsynced -= other.unsynced;
    }
}
