//! What the supervisor's snapshot says of one Pipeline, in the terms of its status.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::admin::status::{lasting_warnings, problems};
use crate::base::task::blocking;
use crate::cluster::lease::LeaseTimes;
use crate::config::PluginRef;
use crate::engine::FINITE_TRIES;
use crate::engine::pipeline::FailingKey;
use crate::supervisor::{PipelineSnapshot, RunningPipeline, SeatSnapshot, Snapshots};

/// A plugin does not say when its warning has ceased to hold.
const PLUGIN_WARNING_TIME: Duration = Duration::from_secs(3600);

/// The reasons of the condition `Ready`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Running,
    Starting,
    Refused,
    Waiting,
    Failing,
    Suspended,
    Deleting,
    NotATenant,
    TooMany,
}

#[derive(Clone, PartialEq)]
pub struct Verdict {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, PartialEq)]
pub struct Observed {
    pub seat: SeatSnapshot,
    pub verdict: Verdict,
    /// `None` unless a version runs.
    pub objects: Option<usize>,
    pub dead_letters: Option<usize>,
    pub digest: Option<String>,
    pub warnings: Vec<String>,
    /// Some of its events are being retried, or are dead letters.
    pub has_failures: bool,
    /// The newest version runs, and has delivered its first list.
    pub is_settled: bool,
}

/// The Pipelines that this host holds, by name.
#[derive(Default)]
pub struct Observers(Mutex<BTreeMap<String, watch::Sender<Option<Observed>>>>);

impl Observers {
    pub fn subscribe(&self, name: String) -> watch::Receiver<Option<Observed>> {
        let (sender, receiver) = watch::channel(None);
        self.0.lock().insert(name, sender);
        receiver
    }

    fn current(&self) -> Vec<(String, watch::Sender<Option<Observed>>)> {
        let mut all = self.0.lock();
        all.retain(|_, it| !it.is_closed());
        Vec::from_iter(all.clone())
    }
}

/// Tells each observer of changes, for ever. Counters change with no new snapshot, so it polls.
pub async fn publish(observers: &Observers, snapshots: Snapshots, times: LeaseTimes) {
    loop {
        tokio::time::sleep(times.interval / 2).await;
        let (all, snapshot) = (observers.current(), snapshots.borrow().clone());
        let Some(snapshot) = snapshot.filter(|_| !all.is_empty()) else {
            continue;
        };
        // It takes the lock of each queue.
        blocking(move || {
            for (name, observer) in all {
                let now = snapshot
                    .pipelines
                    .get(&name)
                    .and_then(|it| Observed::of(it, times));
                if *observer.borrow() != now {
                    observer.send_replace(now);
                }
            }
        })
        .await;
    }
}

impl Observed {
    fn of(pipeline: &PipelineSnapshot, times: LeaseTimes) -> Option<Self> {
        let seat = pipeline.seat.clone()?;
        let running = pipeline.running.as_ref().filter(|_| !pipeline.lost_grant);
        let report = running.map(|it| it.shared.report());
        let has_failures = report.as_ref().is_some_and(|it| it.retrying + it.dead > 0);
        let failures = running.filter(|_| has_failures).map(failures);
        let mut warnings = failures.unwrap_or_default();
        let mut verdict = verdict(pipeline, running, warnings.first());
        let is_settled = verdict.reason == Reason::Running;
        if let (true, Some(running), Some(report), Some(first)) =
            (is_settled, running, &report, warnings.first())
            && (report.dead >= report.objects || running.shared.has_failed_for(times.term))
        {
            (verdict.reason, verdict.message) = (Reason::Failing, first.clone());
        }
        match (running, &pipeline.plan) {
            (Some(running), _) => warnings.extend(other_warnings(running)),
            (None, Some(plan)) => warnings.extend(plan.warnings.lines()),
            (None, None) => {}
        }
        Some(Self {
            seat,
            verdict,
            objects: report.as_ref().map(|it| it.objects),
            dead_letters: report.as_ref().map(|it| it.dead),
            digest: running.map(digest),
            warnings,
            has_failures,
            is_settled,
        })
    }
}

/// That of the manifest, for a plugin from a registry, so that it can be pinned.
fn digest(running: &RunningPipeline) -> String {
    let plan = &running.plan;
    let pulled = match &plan.spec().handler.plugin {
        PluginRef::Registry(_) => plan.pulled.first(),
        PluginRef::Bundled(_) | PluginRef::File(_) => None,
    };
    let of_bytes = || format!("sha256:{}", plan.handler.plugin.digest);
    pulled.map_or_else(of_bytes, |it| it.digest.clone())
}

/// One example of each kind. Attempts are not counted here, or each would change the status.
fn failures(running: &RunningPipeline) -> Vec<String> {
    let (retried, dead) = running.shared.first_failures();
    let line = |what: &str,
                FailingKey {
                    watch, key, error, ..
                }: FailingKey| { format!("{watch} {key} {what}: {error}") };
    let retried = retried.map(|it| line("is being retried", it));
    let dead = dead.map(|it| line("is a dead letter", it));
    retried.into_iter().chain(dead).collect()
}

fn other_warnings(running: &RunningPipeline) -> Vec<String> {
    let stats = running.shared.stats();
    let mut warnings = lasting_warnings(running, &stats);
    let slowed = running.shared.slowed_keys().into_iter().next();
    warnings.extend(slowed.map(|it| format!("{} {} is slowed: {}", it.watch, it.key, it.detail)));
    let mut of_plugins = stats.plugin_warnings;
    of_plugins.retain(|(_, at)| at.elapsed() < PLUGIN_WARNING_TIME);
    // A warning that is repeated moves to the end, which is no news.
    of_plugins.sort_unstable();
    warnings.extend(
        of_plugins
            .iter()
            .map(|(it, _)| format!("a plugin warned: {it}")),
    );
    warnings
}

fn failing_watch(running: &RunningPipeline) -> Option<String> {
    running.informers.all().iter().find_map(|informer| {
        let progress = informer.progress.lock();
        let failure = progress.failure.as_ref()?;
        (failure.count >= FINITE_TRIES).then(|| failure.message.clone())
    })
}

fn verdict(
    pipeline: &PipelineSnapshot,
    running: Option<&RunningPipeline>,
    failure: Option<&String>,
) -> Verdict {
    let verdict = |reason, message: &str| Verdict {
        reason,
        message: message.to_owned(),
    };
    let of_newest = |reason, message: &str| match running {
        Some(_) => verdict(
            reason,
            &format!("{message} (the version before this one still runs)"),
        ),
        None => verdict(reason, message),
    };
    match (&pipeline.refusal, &pipeline.obstacle, &pipeline.waits_for) {
        (Some(refusal), ..) => return of_newest(Reason::Refused, refusal),
        (_, Some(obstacle), _) => return of_newest(Reason::Waiting, &obstacle.message),
        (.., Some(step)) => return of_newest(Reason::Starting, step),
        (None, None, None) => {}
    }
    if let Some((_, problem)) = problems(pipeline).first() {
        return verdict(Reason::Failing, problem);
    }
    let Some(running) = running else {
        return verdict(Reason::Starting, "starting");
    };
    if !running.handle.is_alive() {
        let message = "it has stopped through a fault in informlet; suspend it and resume it";
        return verdict(Reason::Failing, message);
    }
    if let Some(why) = failing_watch(running) {
        return verdict(Reason::Failing, &why);
    }
    match (running.shared.stats().synced, failure) {
        (true, _) => verdict(Reason::Running, "it is running"),
        (false, Some(failure)) => verdict(Reason::Failing, failure),
        (false, None) => verdict(
            Reason::Starting,
            "delivering the objects that it has listed",
        ),
    }
}
