//! What is still to be delivered for one key.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::Failure;
use crate::cache::{Cause, Object};

/// A state to deliver. Whether it is `added` or `updated` is decided on delivery.
pub(super) struct Step {
    pub object: Arc<Object>,
    pub gone: bool,
    pub cause: Cause,
    /// Delivered even if the handler's fields are as it acknowledged them.
    pub forced: bool,
    /// It came while another replica led, which may have delivered it.
    pub held: bool,
    /// When the first and the last of the changes arrived that this step stands for.
    pub since: Instant,
    pub newest: Instant,
    /// Fixed at the first attempt.
    pub id: Option<u128>,
}

impl Step {
    pub fn new(object: Arc<Object>, gone: bool, cause: Cause, since: Instant) -> Self {
        Self {
            object,
            gone,
            cause,
            forced: false,
            held: false,
            since,
            newest: since,
            id: None,
        }
    }
}

/// What a key still owes to the start of the current instance.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Debt {
    #[default]
    None,
    /// Holds up sync.
    Untried,
    /// Holds up pruning: the files that it would write must not be taken for stale.
    Retrying,
}

#[derive(Default)]
pub(super) struct Work {
    /// Never empty while the work is in the queue.
    pub steps: VecDeque<Step>,
    /// The handler was shown a state that it did not acknowledge, and may have acted on it.
    pub offered: bool,
    /// Of the first step.
    pub failure: Option<Box<Failure>>,
    /// The first step waits for a retry, or rests as a dead letter.
    pub blocked: bool,
    /// It was in a call that trapped, so it is delivered alone.
    pub suspect: bool,
    /// The delete in front is dead and a new object waits: it gets one more try.
    pub last_try: bool,
    /// How often the key is in the ready list.
    pub tickets: usize,
    pub debt: Debt,
}

impl Work {
    pub fn is_dead(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.dead)
    }

    /// Skips intermediate states. What stays is the delete of each object that a handler may know
    /// and the newest state of the one that exists. Returns whether the first step is another now.
    pub fn collapse(&mut self, acknowledged: bool) -> bool {
        if self.steps.len() < 2 {
            return false;
        }
        let same_front = self.steps[0].gone;
        let since = self.steps[0].since;
        let mut known = acknowledged || self.offered;
        let (mut deletes, mut newest): (Vec<Step>, Option<Step>) = (Vec::new(), None);
        for mut step in self.steps.drain(..) {
            if step.gone {
                newest = None;
                if std::mem::take(&mut known) || step.held {
                    deletes.push(Step { since, ..step });
                }
                continue;
            }
            if let Some(earlier) = newest {
                step.forced |= earlier.forced;
                step.since = earlier.since;
                // An add keeps the reason why the object appeared.
                if (!acknowledged || !deletes.is_empty()) && earlier.cause != Cause::Replay {
                    step.cause = earlier.cause;
                }
            }
            newest = Some(step);
        }
        self.steps.extend(deletes.into_iter().chain(newest));
        !same_front
    }
}

/// Sums over all work, kept up to date as it changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Keys with something to deliver.
    pub keys: usize,
    pub steps: usize,
    /// Steps behind the first of their key.
    pub backlog: usize,
    pub untried: usize,
    pub owing: usize,
    pub retrying: usize,
    pub dead: usize,
    pub(super) listed: usize,
}

impl Tally {
    pub(super) fn count_listed(&mut self, sign: isize) {
        for sum in [
            &mut self.listed,
            &mut self.keys,
            &mut self.steps,
            &mut self.untried,
            &mut self.owing,
        ] {
            *sum = sum.wrapping_add_signed(sign);
        }
    }

    pub(super) fn count(&mut self, work: &Work, sign: isize) {
        if work.steps.is_empty() {
            return;
        }
        let add =
            |sum: &mut usize, amount: usize| *sum = sum.wrapping_add_signed(sign * amount as isize);
        add(&mut self.keys, 1);
        add(&mut self.steps, work.steps.len());
        add(&mut self.backlog, work.steps.len() - 1);
        add(&mut self.untried, usize::from(work.debt == Debt::Untried));
        add(&mut self.owing, usize::from(work.debt != Debt::None));
        add(
            &mut self.retrying,
            usize::from(work.failure.is_some() && !work.is_dead()),
        );
        add(&mut self.dead, usize::from(work.is_dead()));
    }
}
