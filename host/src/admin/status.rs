//! The state of every pipeline and watch. It holds no object contents.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::cluster::{Encoding, Informer};
use crate::engine::pipeline::{Activity, FailingKey, Problem, Reason, Report, SlowedKey, Stats};
use crate::plugin::registry::Pulled;
use crate::supervisor::{PipelineSnapshot, Readiness, RunningPipeline, Snapshot};

/// Of each list of a pipeline's keys.
const MOST_KEYS: usize = 1_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub ready: bool,
    /// Why the newest configuration is refused as a whole.
    pub config_error: Option<String>,
    /// Those that belong to no pipeline.
    pub warnings: Vec<String>,
    pub pipelines: Vec<PipelineStatus>,
    pub watches: Vec<WatchStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PipelineState {
    /// For its plugin, a kind, its state or a list.
    Waiting,
    Syncing,
    Running,
    Restarting,
    Standby,
    Stopped,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PipelineStatus {
    pub name: String,
    pub plugin: String,
    /// The plugins that the running version took from registries.
    pub pulled: Vec<Pulled>,
    pub state: PipelineState,
    pub detail: Option<String>,
    /// Which hosts run it, and where its state is.
    pub placement: Option<String>,
    /// On a standby, the Pod or machine that holds its Lease.
    pub holder: Option<String>,
    /// On a standby, where to ask. Its counts and lists here are then empty, whatever they are there.
    #[serde(default)]
    pub elsewhere: Option<String>,
    /// What keeps its output from being current: a message for each reason.
    pub failing: BTreeMap<String, String>,
    /// The warnings about its configuration, and the last ones of its plugins.
    pub warnings: Vec<String>,
    pub synced: bool,
    pub objects: usize,
    pub queued: usize,
    pub retrying: usize,
    pub calls: u64,
    pub events: u64,
    pub commits: u64,
    pub traps: u64,
    pub skipped: u64,
    pub dead_letter_count: usize,
    /// The first thousand.
    pub dead_letters: Vec<FailingKey>,
    /// The first thousand of those that have failed an attempt.
    #[serde(default)]
    pub retrying_keys: Vec<FailingKey>,
    /// The first thousand.
    #[serde(default)]
    pub slowed_keys: Vec<SlowedKey>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    /// The Pipeline object whose cache it is, unless it is the host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub label_selector: String,
    pub field_selector: String,
    pub redacted: bool,
    pub optional: bool,
    pub state: String,
    pub objects: usize,
    pub bytes: usize,
    pub lists: u64,
    pub skipped: u64,
    /// The encoding of the server's last answer.
    pub encoding: Option<Encoding>,
    pub json_because: Option<String>,
    pub error: Option<String>,
    pub last_contact_seconds: Option<f64>,
}

/// What keeps the pipeline's output from being current, the gravest first: each reason and its message.
pub fn problems(pipeline: &PipelineSnapshot) -> Vec<(&'static str, String)> {
    let mut problems = Vec::new();
    if pipeline.lost_grant {
        problems.push((Reason::Grant.as_str(), "a grant was withdrawn".to_owned()));
    }
    if let Some(obstacle) = &pipeline.obstacle {
        problems.push((obstacle.need.as_str(), obstacle.message.clone()));
    }
    if let Some(running) = &pipeline.running {
        for Problem { reason, message } in running.shared.stats().problems {
            problems.push((reason.as_str(), message));
        }
        let of_reload = running.reload_error.lock().clone();
        problems.extend(of_reload.map(|message| (Reason::Reload.as_str(), message)));
    }
    problems
}

fn is_awaited(pipeline: &PipelineSnapshot) -> bool {
    match pipeline.readiness {
        Readiness::Awaited => true,
        Readiness::AwaitedUntil(end) => Instant::now() < end && problems(pipeline).is_empty(),
        Readiness::NotAwaited => false,
    }
}

/// The names of the pipelines that readiness waits for.
pub fn unready(snapshot: &Snapshot) -> Vec<&str> {
    let pipelines = snapshot.pipelines.iter();
    let unready = pipelines.filter(|(_, pipeline)| is_awaited(pipeline) && !pipeline.is_ready());
    unready.map(|(name, _)| name.as_str()).collect()
}

impl PipelineState {
    pub fn of(pipeline: &PipelineSnapshot) -> Self {
        let Some(running) = &pipeline.running else {
            return if pipeline.is_standby {
                Self::Standby
            } else if pipeline.waits_for.is_some() {
                Self::Waiting
            } else {
                Self::Stopped
            };
        };

        if pipeline.lost_grant || !running.handle.is_alive() {
            return Self::Stopped;
        }
        match running.shared.stats().activity {
            Activity::Syncing => Self::Syncing,
            Activity::Running => Self::Running,
            Activity::Restarting => Self::Restarting,
        }
    }
}

/// What the operator most needs to know of the pipeline, if anything.
pub(super) fn detail(pipeline: &PipelineSnapshot) -> Option<String> {
    let (waits_for, refusal) = (pipeline.waits_for.clone(), pipeline.refusal.clone());
    let of_new_version = match pipeline.is_standby {
        true => refusal.or(waits_for),
        false => waits_for.or(refusal),
    };
    of_new_version.or_else(|| Some(problems(pipeline).into_iter().next()?.1))
}

/// For a question that only the holder of the pipeline can answer, if this host is a standby.
pub(super) fn referral(pipeline: &PipelineSnapshot) -> Option<String> {
    let locked = pipeline.obstacle.as_ref().filter(|it| it.is_another_host);
    if let Some(locked) = locked.filter(|_| pipeline.running.is_none()) {
        return Some(format!("{}; ask there", locked.message));
    }
    pipeline.is_standby.then(|| match &pipeline.holder {
        Some(holder) => format!("it runs on {holder}; ask there"),
        None => "it does not run here, and no replica is known to hold it".to_owned(),
    })
}

/// All but those that its plugins have logged.
pub fn lasting_warnings(running: &RunningPipeline, stats: &Stats) -> Vec<String> {
    let mut warnings: Vec<_> = running.plan.warnings.lines().collect();
    warnings.extend(running.plan.pulled.iter().filter_map(Pulled::warning));
    for feed in running.informers.lacking() {
        warnings.push(format!(
            "the {feed} are not listed yet, and so are left out"
        ));
    }
    for informer in running.informers.all() {
        let forbidden = &informer.progress.lock().forbidden;
        warnings.extend(forbidden.as_ref().map(|it| it.warning.clone()));
    }
    warnings.extend(stats.state_warning());
    warnings.extend(stats.log_warning());
    warnings.extend(
        running
            .plan
            .meter()
            .into_iter()
            .flat_map(|it| it.warnings()),
    );
    warnings.extend(running.doubts.lock().iter().cloned());
    warnings
}

fn warnings(running: &RunningPipeline, stats: &Stats) -> Vec<String> {
    let mut warnings = lasting_warnings(running, stats);
    // A plugin does not say when its warning has ceased to hold, so each is shown with its age.
    for (message, at) in &stats.plugin_warnings {
        let age = at.elapsed().as_secs();
        warnings.push(format!("{age}s ago, a plugin warned: {message}"));
    }
    warnings
}

impl PipelineStatus {
    fn of(name: &str, pipeline: &PipelineSnapshot) -> Self {
        // The state is read first, so that the counts are never older than it.
        let state = PipelineState::of(pipeline);
        let mut dead_letters = Vec::new();
        let mut retrying_keys = Vec::new();
        let mut slowed_keys = Vec::new();
        let mut pulled = Vec::new();
        let mut report = Report::default();
        let mut stats = Stats::default();
        if let Some(running) = &pipeline.running {
            dead_letters = running.shared.dead_letters();
            retrying_keys = running.shared.retrying_keys();
            slowed_keys = running.shared.slowed_keys();
            // A version that is stopped may have lost its key, and must not pass for verified.
            if !pipeline.lost_grant {
                pulled.clone_from(&running.plan.pulled);
            }
            report = running.shared.report();
            stats = running.shared.stats();
        }
        let mut failing = BTreeMap::new();
        for (reason, message) in problems(pipeline) {
            failing.entry(reason.to_owned()).or_insert(message);
        }
        let dead_letter_count = dead_letters.len();
        dead_letters.truncate(MOST_KEYS);
        retrying_keys.truncate(MOST_KEYS);
        slowed_keys.truncate(MOST_KEYS);
        Self {
            name: name.to_owned(),
            plugin: pipeline.plugin.clone(),
            pulled,
            state,
            detail: detail(pipeline),
            placement: pipeline.plan.as_ref().map(|it| it.placement.to_string()),
            holder: pipeline.holder.clone(),
            elsewhere: referral(pipeline),
            failing,
            warnings: match (&pipeline.running, &pipeline.plan) {
                (Some(running), _) => warnings(running, &stats),
                (None, Some(plan)) => plan.warnings.lines().collect(),
                (None, None) => Vec::new(),
            },
            synced: stats.synced,
            objects: report.objects,
            queued: report.queued,
            retrying: report.retrying,
            calls: stats.calls,
            events: stats.events.values().sum(),
            commits: stats.commits,
            traps: stats.traps,
            skipped: stats.skipped,
            dead_letter_count,
            dead_letters,
            retrying_keys,
            slowed_keys,
        }
    }
}

impl WatchStatus {
    pub(super) fn of(informer: &Informer) -> Self {
        let feed = &informer.feed;
        let progress = informer.progress.lock();
        let state = if progress.failure.is_some() {
            "failing"
        } else if progress.forbidden.is_some() {
            "forbidden"
        } else if progress.cache.is_listing() || progress.listed_fields.is_none() {
            "listing"
        } else {
            "watching"
        };
        Self {
            pipeline: informer.pipeline(),
            api_version: feed.resource.api_version.clone(),
            kind: feed.resource.kind.clone(),
            namespace: feed.namespace.clone(),
            label_selector: feed.selectors.label_selector(),
            field_selector: feed.selectors.field_selector(),
            redacted: feed.redaction.is_some(),
            optional: feed.optional,
            state: state.to_owned(),
            objects: progress.cache.len(),
            bytes: progress.cache.bytes(),
            lists: progress.lists,
            skipped: progress.skipped,
            encoding: progress.encoding,
            json_because: progress.json_because.clone(),
            error: progress
                .failure
                .as_ref()
                .map(|failure| failure.message.clone()),
            last_contact_seconds: progress
                .last_contact
                .map(|at| at.elapsed().as_millis() as f64 / 1000.0),
        }
    }
}

impl Status {
    pub(super) fn of(snapshot: &Snapshot, only: Option<&str>) -> Self {
        let pipelines = snapshot.select(only);
        Self {
            ready: unready(snapshot).is_empty(),
            config_error: snapshot.config_error.clone(),
            warnings: Vec::from_iter(
                snapshot
                    .config_warnings
                    .iter()
                    .chain(&snapshot.tenants_error)
                    .cloned(),
            ),
            pipelines: pipelines
                .map(|(name, pipeline)| PipelineStatus::of(name, pipeline))
                .collect(),
            watches: snapshot
                .informers
                .iter()
                .map(|informer| WatchStatus::of(informer))
                .collect(),
        }
    }
}
