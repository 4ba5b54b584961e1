//! The state of every pipeline and watch. It holds no object contents.

use serde::{Deserialize, Serialize};

use crate::config::Diagnostics;
use crate::pipeline::State;
use crate::queue::DeadLetter;
use crate::run::live::{Host, Slot, Upcoming};
use crate::source::Informer;

const MOST_DEAD_LETTERS: usize = 1_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub ready: bool,
    /// Why the newest configuration is refused as a whole.
    pub config_error: Option<String>,
    pub pipelines: Vec<PipelineStatus>,
    pub watches: Vec<WatchStatus>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PipelineStatus {
    pub name: String,
    pub plugin: String,
    pub state: State,
    pub detail: Option<String>,
    pub synced: bool,
    pub objects: usize,
    pub queued: usize,
    pub retrying: usize,
    pub calls: u64,
    pub events: u64,
    pub commits: u64,
    pub traps: u64,
    pub dead_letter_count: usize,
    /// The first thousand.
    pub dead_letters: Vec<DeadLetter>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub label_selector: String,
    pub field_selector: String,
    pub redacted: bool,
    pub state: String,
    pub objects: usize,
    pub bytes: usize,
    pub lists: u64,
    pub skipped: u64,
    pub error: Option<String>,
    pub last_contact_seconds: Option<f64>,
}

/// The pipelines that readiness waits for. A standby is ready once it has got at its Lease, and a
/// refused one is not waited for.
pub fn unready(host: &Host) -> Vec<&str> {
    let is_ready = |slot: &Slot| match &slot.running {
        Some(running) => {
            let stats = running.effects.pipeline.stats.lock();
            let has_voted = slot
                .election
                .as_ref()
                .is_some_and(|election| election.has_worked());
            stats.synced || stats.state == State::Standby && has_voted || running.suspended
        }
        None => slot.upcoming.is_none(),
    };
    host.slots
        .iter()
        .filter(|(_, slot)| !is_ready(slot))
        .map(|(name, _)| name.as_str())
        .collect()
}

impl PipelineStatus {
    pub fn of(host: &Host, name: &str, slot: &Slot) -> Self {
        let waits_for = slot.upcoming.as_ref().map(|upcoming| match upcoming {
            Upcoming::Preparing { waits_for, .. } => waits_for
                .clone()
                .unwrap_or_else(|| "loading the plugin".to_owned()),
            Upcoming::Listing(plan) => {
                let why = |informer: &Informer| {
                    informer.progress.lock().error.as_ref().map_or_else(
                        || format!("listing {}", informer.feed),
                        |(_, why)| why.clone(),
                    )
                };
                host.feeds
                    .unlisted(plan)
                    .next()
                    .map(why)
                    .unwrap_or_default()
            }
        });
        let spec = slot
            .running
            .as_ref()
            .map(|running| running.plan.spec())
            .or(slot.wanted.as_ref());
        let status = Self {
            name: name.to_owned(),
            plugin: spec
                .map(|spec| spec.config.plugin.clone())
                .unwrap_or_default(),
            state: if waits_for.is_some() {
                State::Waiting
            } else {
                State::Stopped
            },
            detail: waits_for.or_else(|| slot.refusal.as_ref().map(Diagnostics::line)),
            ..Self::default()
        };
        let Some(running) = &slot.running else {
            return status;
        };

        let shared = &running.effects.pipeline;
        let mut dead_letters = shared.dead_letters();
        let dead_letter_count = dead_letters.len();
        dead_letters.truncate(MOST_DEAD_LETTERS);
        let of_filters = shared
            .verdicts
            .lock()
            .failures()
            .filter(|(_, failure)| !failure.dead)
            .count();
        let (tally, objects) = {
            let queue = shared.queue.lock();
            (queue.tally(), queue.objects())
        };
        let stats = shared.stats.lock().clone();
        Self {
            state: if running.suspended || !running.thread.is_alive() {
                State::Stopped
            } else {
                stats.state
            },
            detail: status
                .detail
                .or_else(|| slot.election.as_ref()?.problem())
                .or(stats.problem),
            synced: stats.synced,
            objects,
            queued: running.inbox.len() + tally.steps - tally.retrying - tally.dead,
            retrying: tally.retrying + of_filters,
            calls: stats.calls,
            events: stats.events.values().sum(),
            commits: stats.commits,
            traps: stats.traps,
            dead_letter_count,
            dead_letters,
            ..status
        }
    }
}

impl WatchStatus {
    pub fn of(informer: &Informer) -> Self {
        let (feed, progress) = (&informer.feed, informer.progress.lock());
        let state = match progress.error {
            Some(_) => "failing",
            None if progress.listing || progress.listed.is_none() => "listing",
            None => "watching",
        };
        Self {
            api_version: feed.resource.api_version.clone(),
            kind: feed.resource.kind.clone(),
            namespace: feed.namespace.clone(),
            label_selector: feed.selectors.label_selector(),
            field_selector: feed.selectors.field_selector(),
            redacted: feed.redacted,
            state: state.to_owned(),
            objects: progress.cache.len(),
            bytes: progress.cache.bytes(),
            lists: progress.lists,
            skipped: progress.skipped,
            error: progress.error.as_ref().map(|(_, message)| message.clone()),
            last_contact_seconds: progress
                .last_contact
                .map(|at| at.elapsed().as_millis() as f64 / 1000.0),
        }
    }
}

impl Status {
    pub fn of(host: &Host) -> Self {
        Self {
            ready: unready(host).is_empty(),
            config_error: host.refusal.clone(),
            pipelines: host
                .slots
                .iter()
                .map(|(name, slot)| PipelineStatus::of(host, name, slot))
                .collect(),
            watches: host.feeds.all().map(WatchStatus::of).collect(),
        }
    }
}
