//! The delivery contract for one key: which event is due, and what each outcome leads to.

use std::time::Duration;

use serde_json::Value;

use super::projection::differs;
use crate::Error;
use crate::driver::{Change, Outcome};
use crate::error::Next;

const FIRST_DELAY: Duration = Duration::from_millis(5);
const RETRIES: u32 = 15;
const DEAD_LETTER_DELAY: Duration = Duration::from_secs(300);

/// The failures of one event, or of the flush.
pub struct Failing {
    pub error: Error,
    pub attempts: u32,
    /// Absent after a rejection.
    pub due: Option<Duration>,
}

impl Failing {
    pub fn after(previous: Option<Self>, error: Error, now: Duration) -> Self {
        let attempts = previous.map_or(0, |failing| failing.attempts) + 1;
        let delay = if attempts > RETRIES {
            DEAD_LETTER_DELAY
        } else {
            FIRST_DELAY * (1 << (attempts - 1))
        };
        let due = match error.next {
            Next::Retry(least) => Some(now.saturating_add(delay.max(least.unwrap_or_default()))),
            Next::Reject => None,
        };
        Self {
            error,
            attempts,
            due,
        }
    }

    pub fn is_dead_letter(&self) -> bool {
        self.due.is_none() || self.attempts > RETRIES
    }
}

/// What the pipeline remembers of one key.
#[derive(Default)]
pub struct KeyState {
    pub acknowledged: Option<Value>,
    /// The last known state of an object that was offered, and so is owed its `deleted`.
    offered: Option<Value>,
    /// What the view held at the last attempt.
    attempted: Option<Value>,
    pub failing: Option<Failing>,
    pub timer: Option<Duration>,
    /// The cause of a delivery that is wanted although nothing changed.
    pub wake: Option<&'static str>,
    /// The id and cause of the event that has not yet succeeded.
    pub pending: Option<(String, &'static str)>,
}

impl KeyState {
    /// The event that is due now, if any, given what the view holds.
    pub fn due(&mut self, current: Option<&Value>, now: Duration) -> Option<Change> {
        if self.timer.take_if(|timer| *timer <= now).is_some() {
            self.wake.get_or_insert("requeue");
        }
        let moved = match (&self.attempted, current) {
            (Some(attempted), Some(current)) => differs(attempted, current),
            (attempted, current) => attempted.is_some() != current.is_some(),
        };
        if let Some(failing) = &self.failing {
            if !moved && failing.due.is_none_or(|due| due > now) {
                return None;
            }
            if moved && !self.is_gone(self.attempted.as_ref()) {
                self.failing = None;
                self.pending = None;
            }
        }
        self.attempted = current.cloned();
        if self.is_gone(current) {
            self.wake = None;
            let old = self.acknowledged.as_ref().map(Value::to_string);
            return Some(Change::Deleted {
                old,
                object: self.offered.as_ref()?.to_string(),
            });
        }
        let current = current?;
        self.offered = Some(current.clone());
        let object = current.to_string();
        let Some(old) = &self.acknowledged else {
            self.wake = None;
            return Some(Change::Added(object));
        };
        if differs(old, current) {
            self.wake = None;
        } else if self.wake.is_none() {
            return None;
        }
        Some(Change::Updated {
            old: old.to_string(),
            object,
        })
    }

    /// Takes the outcome of the event that [`due`](Self::due) last gave.
    pub fn settle(&mut self, outcome: Outcome, now: Duration) {
        let was_delete = self.is_gone(self.attempted.as_ref());
        match outcome {
            Ok(_) if was_delete => *self = Self::default(),
            Ok(timer) => {
                self.acknowledged.clone_from(&self.attempted);
                self.timer = timer.map(|delay| now.saturating_add(delay)).or(self.timer);
                (self.failing, self.wake, self.pending) = (None, None, None);
            }
            Err(error) => {
                let failing = Failing::after(self.failing.take(), error, now);
                if was_delete && failing.is_dead_letter() && self.attempted.is_some() {
                    // A dead delete gives way to the new object of that name.
                    *self = Self::default();
                } else {
                    self.failing = Some(failing);
                }
            }
        }
    }

    /// When the key next needs attention with no change to its object.
    pub fn deadline(&self) -> Option<Duration> {
        self.timer
            .into_iter()
            .chain(self.failing.as_ref().and_then(|failing| failing.due))
            .min()
    }

    fn is_gone(&self, current: Option<&Value>) -> bool {
        let uid = |object: &Value| object["metadata"]["uid"].clone();
        self.offered
            .as_ref()
            .is_some_and(|offered| Some(uid(offered)) != current.map(uid))
    }
}
