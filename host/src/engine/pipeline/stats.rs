//! What a pipeline counts, for its status and its metrics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::base::limits;
use crate::engine::cache::{Cause, ChangeKind};
use crate::engine::queue::{Event, Key};

/// For how long the status tells of a flood of log lines.
const FLOOD_MEMORY: Duration = Duration::from_secs(300);

/// What a pipeline is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Syncing,
    Running,
    /// Its instance was lost to a trap, and the next has not published yet.
    Restarting,
}

/// How far a pipeline is with its first list in this run of the host, whatever its versions and instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum FirstList {
    #[default]
    Pending,
    /// Each of its events is acknowledged or rejected. The next flush is told so.
    Delivered,
    /// That flush has been committed.
    Announced,
}

/// What keeps a pipeline's output from being current, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    State,
    Limit,
    Commit,
    Start,
    Flush,
    Check,
    Grant,
    Reload,
}

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::State,
        Self::Limit,
        Self::Commit,
        Self::Start,
        Self::Flush,
        Self::Check,
        Self::Grant,
        Self::Reload,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::Limit => "limit",
            Self::Commit => "commit",
            Self::Start => "start",
            Self::Flush => "flush",
            Self::Check => "check",
            Self::Grant => "grant",
            Self::Reload => "reload",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

/// The upper bounds of a histogram's buckets, in seconds.
pub const BUCKETS: [f64; 10] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 300.0];

#[derive(Clone, Default)]
pub struct Histogram {
    /// Not cumulative; the last is for everything above the bounds.
    pub counts: [u64; BUCKETS.len() + 1],
    pub sum: f64,
}

impl Histogram {
    fn observe(&mut self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.counts[BUCKETS.partition_point(|bound| *bound < seconds)] += 1;
        self.sum += seconds;
    }
}

#[derive(Clone, Default)]
pub struct Stats {
    pub activity: Activity,
    /// What is wrong right now, the gravest first.
    pub problems: Vec<Problem>,
    /// It has synced and committed at least once.
    pub synced: bool,
    pub(super) first_list: FirstList,
    pub calls: u64,
    /// Of the first event of the last call.
    pub(super) last_key: Option<Key>,
    pub events: BTreeMap<(ChangeKind, Cause), u64>,
    pub commits: u64,
    pub failed_commits: u64,
    pub retries: u64,
    pub dead_letters: u64,
    pub traps: u64,
    pub overflows: u64,
    /// Changes that were given up, and that the pipeline's `delivery` promises.
    pub skipped: u64,
    pub saved_bytes: u64,
    /// The size of its state, once it has saved one.
    pub state_bytes: Option<usize>,
    /// The share of its limit that its state takes, if that has one.
    pub state_fullness: Option<f64>,
    /// Another host has opened its state, so it can save and deliver nothing more.
    pub(super) is_superseded: bool,
    /// Grows with each event that is acknowledged, replayed or given its route.
    pub(super) progress: u64,
    /// The last few that its plugins logged, each with when it last did.
    pub plugin_warnings: Vec<(String, Instant)>,
    /// When lines of their log were last found to be over the limit.
    pub(super) log_flood_at: Option<Instant>,
    pub call_time: Histogram,
    pub queue_wait: Histogram,
}

impl Stats {
    pub fn state_warning(&self) -> Option<String> {
        let percent = 100.0 * self.state_fullness.filter(|share| *share >= 0.8)?;
        Some(format!(
            "the state is at {percent:.0}% of its limit, past which nothing is delivered; name fewer `fields`"
        ))
    }

    pub fn log_warning(&self) -> Option<String> {
        self.log_flood_at.filter(|at| at.elapsed() < FLOOD_MEMORY)?;
        Some(format!(
            "lines of its plugin's log are dropped, since they are over the limit of {} a second",
            limits::LOG_LINES_PER_SECOND
        ))
    }

    pub(super) fn count_call(&mut self, events: &[Event], started: Instant, ended: Instant) {
        self.calls += 1;
        self.last_key = events.first().map(|event| event.key.clone());
        self.call_time.observe(ended - started);
        for event in events {
            *self.events.entry((event.kind, event.cause)).or_default() += 1;
            if event.attempt == 1 && event.cause != Cause::Replay {
                self.queue_wait
                    .observe(started.saturating_duration_since(event.since));
            }
        }
    }
}
