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

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub(super) fn due(&mut self, now: Instant) -> Vec<Change> {
        let keys = std::iter::from_fn(|| self.timers.pop_due(now));
        keys.filter_map(|key| Some(self.failing.get(&key)?.change.clone()))
            .collect()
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
    pub stages: Vec<Stage>,
}

impl Screen {
    /// Puts `changes` through the filters and into the queue, in order.
    pub fn admit(&mut self, changes: &[Change], shared: &Shared, clock: &Clock) {
        let mut rest = changes;
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(self.batch_len(rest));
            let rulings = self.judge(batch, shared);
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
    }

    /// A batch holds a key once, since each verdict may rest on the one before.
    fn batch_len(&self, changes: &[Change]) -> usize {
        let changes = &changes[..changes.len().min(limits::BATCH_EVENTS)];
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

    fn judge(&mut self, batch: &[Change], shared: &Shared) -> Vec<Ruling> {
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
            let objects: Vec<_> = asked
                .iter()
                .map(|at| (batch[*at].watch, batch[*at].object.clone()))
                .collect();
            for (at, verdict) in asked.into_iter().zip(ask(stage, &objects, shared)) {
                rulings[at] = match verdict {
                    Verdict::Keep => Ruling::Keep,
                    Verdict::Drop => Ruling::Drop(index),
                    Verdict::Error(error) => {
                        Ruling::Error(format!("filter {}: {error}", stage.name))
                    }
                };
            }
        }
        rulings
    }
}

/// After a trap, asks about each object alone to find the guilty one.
fn ask(stage: &mut Stage, objects: &[(usize, Arc<Object>)], shared: &Shared) -> Vec<Verdict> {
    if objects.is_empty() {
        return Vec::new();
    }
    match stage.plugin.keep(objects) {
        Ok(verdicts) => verdicts,
        Err(Trap(error)) => {
            shared.report_trap(&format!("filter {}: {error}", stage.name));
            match objects {
                [_] => vec![Verdict::Error(error)],
                _ => objects
                    .chunks(1)
                    .flat_map(|one| ask(stage, one, shared))
                    .collect(),
            }
        }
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
