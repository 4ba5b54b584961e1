//! The filters between a pipeline's inbox and its queue.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Filter, Shared, Trap, Verdict};
use crate::cache::{Cause, Change, ChangeKind, Object};
use crate::clock::Clock;
use crate::limits;
use crate::projection::Fields;
use crate::queue::{Failure, Fate, Key, Queue, Schedule, Setback};

pub struct Stage {
    pub name: String,
    /// Whether it applies, for each of the pipeline's watches.
    pub watches: Vec<bool>,
    pub fields: Arc<Fields>,
    pub plugin: Box<dyn Filter>,
}

struct Judged {
    object: Arc<Object>,
    /// The index of the stage that dropped it.
    dropped_by: Option<usize>,
}

struct Failing {
    change: Change,
    failure: Failure,
    /// It was listed, and has had no verdict since.
    initial: bool,
    since: Instant,
}

/// The last verdict on each object that a filter applies to.
#[derive(Default)]
pub struct Verdicts {
    judged: HashMap<Key, Judged>,
    failing: HashMap<Key, Failing>,
    timers: Schedule,
}

impl Verdicts {
    pub fn dropped_by(&self, key: &Key) -> Option<usize> {
        self.judged.get(key)?.dropped_by
    }

    pub fn failures(&self) -> impl Iterator<Item = (&Key, &Failure)> {
        self.failing
            .iter()
            .map(|(key, failing)| (key, &failing.failure))
    }

    /// Whether a listed object may yet turn out to be kept.
    pub(super) fn holds_up_pruning(&self) -> bool {
        self.failing.values().any(|failing| failing.initial)
    }

    /// As [`Queue::oldest_unfinished`].
    pub(super) fn oldest_unfinished(&self, now: Instant) -> Option<Instant> {
        let failing = self.failing.values();
        let open = failing.filter(|one| one.failure.holds_standbys(one.since, now));
        open.map(|one| one.since).min()
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub(super) fn pop_due(&mut self, now: Instant) -> Option<Change> {
        let key = self.timers.pop_due(now)?;
        Some(self.failing.get(&key)?.change.clone())
    }

    pub(super) fn redrive(&mut self, now: Instant) -> usize {
        let dead = self
            .failing
            .iter_mut()
            .filter(|(_, failing)| failing.failure.dead);
        dead.map(|(key, failing)| {
            failing.failure = Failure::default();
            self.timers.set(key, now);
        })
        .count()
    }
}

/// What the filters made of one change.
#[derive(Clone)]
enum Ruling {
    /// A delete, or an object that no filter applies to.
    Bypass,
    Keep,
    Drop(usize),
    Error(String),
}

pub(super) struct Screen {
    stages: Vec<Stage>,
    /// Changes that have left the inbox, and are not in the queue yet.
    pub pending: Vec<Change>,
    /// So many of those were in a batch that trapped, and are judged alone.
    suspects: usize,
}

impl Screen {
    pub fn new(stages: Vec<Stage>, listed: Vec<Change>) -> Self {
        Self {
            stages,
            pending: listed,
            suspects: 0,
        }
    }

    /// Puts what is pending through the filters and into the queue, in order. It stops after a
    /// trap, which may have taken a whole time-out, so that the pipeline can be replaced or stopped.
    /// Returns whether it queued anything.
    pub fn admit(&mut self, shared: &Shared, clock: &Clock) -> bool {
        let mut changes = std::mem::take(&mut self.pending);
        let (mut done, mut trapped) = (0, false);
        while done < changes.len() && !trapped {
            let rest = &changes[done..];
            let batch = &rest[..self.batch_len(rest)];
            let rulings;
            (rulings, trapped) = self.judge(batch, shared);
            if trapped && batch.len() > 1 {
                self.suspects = batch.len();
                break;
            }
            self.suspects = self.suspects.saturating_sub(1);
            done += batch.len();
            let now = clock.now();
            let mut failed = Vec::new();
            let (mut verdicts, mut queue) = (shared.verdicts.lock(), shared.queue.lock());
            for (change, ruling) in batch.iter().zip(rulings) {
                failed.extend(apply(change, ruling, &mut verdicts, &mut queue, now));
            }
            drop((verdicts, queue));
            for (key, fate, error) in failed {
                shared.report_failure(&key, &fate, &error);
            }
        }
        self.pending = changes.split_off(done);
        done > 0
    }

    /// A batch holds a key once, since each verdict may rest on the one before.
    fn batch_len(&self, changes: &[Change]) -> usize {
        let most = if self.suspects > 0 {
            1
        } else {
            limits::BATCH_EVENTS
        };
        let changes = &changes[..changes.len().min(most)];
        if self.stages.is_empty() {
            return changes.len();
        }
        let (mut keys, mut bytes) = (HashSet::new(), 0);
        let fits = |change: &&Change| {
            let has_room = bytes < limits::BATCH_BYTES;
            bytes += change.object.json().len();
            has_room && keys.insert(Key::of(change.watch, &change.object))
        };
        changes.iter().take_while(fits).count()
    }

    /// Also returns whether a filter trapped, which is then the ruling on the whole batch.
    fn judge(&mut self, batch: &[Change], shared: &Shared) -> (Vec<Ruling>, bool) {
        let mut rulings = vec![Ruling::Bypass; batch.len()];
        for (index, stage) in self.stages.iter_mut().enumerate() {
            let mut asked = Vec::new();
            let verdicts = shared.verdicts.lock();
            for (at, change) in batch.iter().enumerate() {
                let open = matches!(rulings[at], Ruling::Bypass | Ruling::Keep);
                if !open || change.kind == ChangeKind::Deleted || !stage.watches[change.watch] {
                    continue;
                }
                // A stage that saw the last state, and sees no change, need not be asked.
                let earlier = verdicts
                    .judged
                    .get(&Key::of(change.watch, &change.object))
                    .filter(|earlier| {
                        earlier.dropped_by.is_none_or(|by| by >= index)
                            && earlier.object.looks_like(&change.object, &stage.fields)
                    });
                match earlier {
                    Some(earlier) if earlier.dropped_by == Some(index) => {
                        rulings[at] = Ruling::Drop(index)
                    }
                    Some(_) => rulings[at] = Ruling::Keep,
                    None => asked.push(at),
                }
            }
            drop(verdicts);
            if asked.is_empty() {
                continue;
            }
            let objects: Vec<_> = asked
                .iter()
                .map(|at| (batch[*at].watch, batch[*at].object.clone()))
                .collect();
            let answers = match stage.plugin.keep(&objects) {
                Ok(answers) => answers,
                Err(Trap(error)) => {
                    let error = format!("filter {}: {error}", stage.name);
                    shared.report_trap(&error);
                    return (vec![Ruling::Error(error); batch.len()], true);
                }
            };
            for (at, verdict) in asked.into_iter().zip(answers) {
                rulings[at] = match verdict {
                    Verdict::Keep => Ruling::Keep,
                    Verdict::Drop => Ruling::Drop(index),
                    Verdict::Error(error) => {
                        Ruling::Error(format!("filter {}: {error}", stage.name))
                    }
                };
            }
        }
        (rulings, false)
    }
}

fn apply(
    change: &Change,
    ruling: Ruling,
    verdicts: &mut Verdicts,
    queue: &mut Queue,
    now: Instant,
) -> Option<(Key, Fate, String)> {
    let key = Key::of(change.watch, &change.object);
    let object = change.object.clone();
    let failing = if verdicts.failing.is_empty() {
        None
    } else {
        verdicts.failing.remove(&key)
    };
    verdicts.timers.cancel(&key);
    if change.kind == ChangeKind::Deleted {
        verdicts.judged.remove(&key);
        queue.remove(&key, Some(object), change.cause, now);
        return None;
    }
    if let Ruling::Bypass = ruling {
        queue.put(&key, object, change.cause, now);
        return None;
    }

    let was_kept = queue
        .current(key.watch, &key.name)
        .is_some_and(|current| current.is_same_object(&object));
    if let Ruling::Error(error) = ruling {
        // The previous verdict stays. One on another object of this name says nothing.
        if was_kept {
            queue.put(&key, object, change.cause, now);
        } else {
            queue.remove(&key, None, change.cause, now);
        }
        let initial = failing
            .as_ref()
            .map_or(change.cause == Cause::Initial, |failing| failing.initial);
        let since = failing.as_ref().map_or(now, |failing| failing.since);
        let mut failure = failing.map(|failing| failing.failure).unwrap_or_default();
        let (fate, due) = queue.retries.book(
            &mut failure,
            &Setback::Retry {
                after: Duration::ZERO,
            },
            &error,
            now,
        );
        if let Some(due) = due {
            verdicts.timers.set(&key, due);
        }
        verdicts.failing.insert(
            key.clone(),
            Failing {
                change: change.clone(),
                failure,
                initial,
                since,
            },
        );
        return Some((key, fate, error));
    }

    let dropped_by = if let Ruling::Drop(by) = ruling {
        Some(by)
    } else {
        None
    };
    let earlier = verdicts.judged.insert(
        key.clone(),
        Judged {
            object: object.clone(),
            dropped_by,
        },
    );
    let enters = !was_kept && earlier.is_some_and(|earlier| earlier.object.is_same_object(&object));
    match dropped_by {
        Some(_) => queue.remove(
            &key,
            None,
            if was_kept {
                Cause::Filter
            } else {
                change.cause
            },
            now,
        ),
        None => queue.put(
            &key,
            object,
            if enters { Cause::Filter } else { change.cause },
            now,
        ),
    }
    None
}
