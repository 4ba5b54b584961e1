//! What a pipeline shows of itself to other threads.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::{error, warn};

use super::screen::Verdicts;
use crate::cache::{Cause, ChangeKind, Inbox};
use crate::queue::{DeadLetter, Fate, Key, Queue};
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// For its watches to be listed.
    Waiting,
    #[default]
    Syncing,
    Running,
    Restarting,
    Standby,
    Stopped,
}

/// Upper bounds, in seconds.
pub const BUCKETS: [f64; 10] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 300.0];

#[derive(Clone, Default)]
pub struct Histogram {
    /// Not cumulative; the last is for everything above the bounds.
    pub counts: [u64; BUCKETS.len() + 1],
    pub sum: f64,
}

impl Histogram {
    pub fn observe(&mut self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.counts[BUCKETS.partition_point(|bound| *bound < seconds)] += 1;
        self.sum += seconds;
    }
}

#[derive(Clone, Default)]
pub struct Stats {
    pub state: State,
    /// What is wrong right now, if anything.
    pub problem: Option<String>,
    /// It has synced and committed at least once.
    pub synced: bool,
    pub calls: u64,
    pub events: BTreeMap<(ChangeKind, Cause), u64>,
    pub commits: u64,
    pub failed_commits: u64,
    pub retries: u64,
    pub dead_letters: u64,
    pub traps: u64,
    pub overflows: u64,
    pub call_time: Histogram,
    pub queue_wait: Histogram,
    /// When the changes arrived that have left the inbox and are not in the queue yet.
    pub screening_since: Option<Instant>,
}

/// No lock is held during a plugin call or a commit, so a stuck pipeline can still be asked.
/// Where two are needed they are taken in the order of the fields.
pub struct Shared {
    pub name: String,
    pub verdicts: Mutex<Verdicts>,
    pub queue: Mutex<Queue>,
    pub stats: Mutex<Stats>,
}

impl Shared {
    pub fn new(name: &str, queue: Queue) -> Self {
        Self {
            name: name.to_owned(),
            verdicts: Mutex::default(),
            queue: Mutex::new(queue),
            stats: Mutex::default(),
        }
    }

    /// Those of the handler and of the filters, sorted.
    pub fn dead_letters(&self) -> Vec<DeadLetter> {
        let (verdicts, queue) = (self.verdicts.lock(), self.queue.lock());
        let of_filters = verdicts.failures().filter(|(_, failure)| failure.dead);
        let mut all: Vec<_> = queue
            .dead_letters()
            .chain(of_filters.map(|(key, failure)| queue.dead_letter(key, failure)))
            .collect();
        all.sort_unstable();
        all
    }

    /// When the oldest change reached `inbox` that is not in the queue yet.
    pub fn oldest_unqueued(&self, inbox: &Inbox) -> Option<Instant> {
        // In the order in which changes move, so that none slips by.
        let in_inbox = inbox.since();
        let in_screen = self.stats.lock().screening_since;
        in_screen.or(in_inbox)
    }

    /// When the oldest change was queued that is not finished. `None` until the list is queued.
    pub fn oldest_unfinished(&self, now: Instant) -> Option<Instant> {
        let (verdicts, queue) = (self.verdicts.lock(), self.queue.lock());
        let both = [
            verdicts.oldest_unfinished(now),
            queue.oldest_unfinished(now),
        ];
        queue
            .has_list()
            .then(|| both.into_iter().flatten().min().unwrap_or(now))
    }

    pub(super) fn report_failure(&self, key: &Key, fate: &Fate, error: &str) {
        let (pipeline, key) = (self.name.as_str(), &*text::message(&key.name));
        match *fate {
            Fate::Retrying { attempt, delay } => {
                self.stats.lock().retries += 1;
                warn!(
                    pipeline,
                    key,
                    attempt,
                    delay_ms = delay.as_millis() as u64,
                    error,
                    "retrying"
                );
            }
            Fate::Dead => {
                self.stats.lock().dead_letters += 1;
                error!(pipeline, key, error, "dead letter");
            }
            Fate::StillDead => warn!(pipeline, key, error, "a dead letter failed again"),
        }
    }

    pub(super) fn report_trap(&self, error: &str) {
        self.stats.lock().traps += 1;
        warn!(pipeline = self.name, error, "plugin trapped");
    }
}
