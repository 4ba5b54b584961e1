//! `--once`: list, deliver, commit, exit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tracing::{error, warn};

use super::doubts::Examiner;
use super::{Assembled, Startup, StopFlag, check_none_failed, succeeded};
use crate::base::clock::Clock;
use crate::base::task::blocking;
use crate::cluster::Cluster;
use crate::effect::Backends;
use crate::effect::files::Consumer;
use crate::engine::pipeline::{Next, Pipeline};
use crate::plan::{Planner, Setup};

/// How soon a pipeline that waits for a retry notices that it should stop.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Steps the pipeline until it has nothing left to do. Returns whether it succeeded.
fn drive(mut pipeline: Pipeline, stop: &StopFlag) -> bool {
    while !stop.is_set() {
        match pipeline.step() {
            Next::Now => {}
            _ if pipeline.has_call_to_settle() => {
                pipeline.settle_call(STOP_CHECK_INTERVAL);
            }
            Next::At(at) => Clock::Real.wait_until(at.min(Instant::now() + STOP_CHECK_INTERVAL)),
            Next::Idle => return succeeded(&mut pipeline),
        }
    }
    pipeline.close();
    false
}

/// A failure does not fail the run: in an init container, the consumer has yet to start.
async fn try_reload(consumer: &Consumer, pipeline: &str) {
    if let Err(failure) = consumer.reload_if_owed().await {
        let error = failure.message;
        warn!(
            pipeline,
            error, "reload failed, and stays pending for the next run"
        );
    }
}

/// Once `stop` is set, each pipeline commits the call in hand and ends.
pub async fn run(
    setup: Setup,
    planner: &Planner,
    backends: &Backends,
    cluster: Cluster,
    stop: &StopFlag,
) -> anyhow::Result<()> {
    let planner = planner.for_config(&setup.config);
    let mut startup = Startup::of_setup(setup, &planner, cluster.clone(), backends.mode);
    let mut running = FuturesUnordered::new();
    let mut failed = BTreeSet::new();
    loop {
        startup.follow_moved_kinds(Vec::new(), &planner);
        if startup.has_checked_all() {
            startup.check()?;
            let mut ready = Vec::new();
            for (plan, assembled) in startup.take_assembled(backends, |_| Arc::default()) {
                ready.push((plan, assembled?));
            }
            for (plan, Assembled { parts, effects, .. }) in ready {
                let name = plan.name().to_owned();
                let (listed, subscription) = startup
                    .informers
                    .subscribe(&plan.caches, &parts.shared.inbox);
                let informers = subscription.informers.all();
                if informers
                    .iter()
                    .any(|informer| informer.progress.lock().skipped > 0)
                {
                    failed.insert(name.clone());
                }
                let folder = effects.files.folder();
                let consumer = folder.and_then(|folder| Consumer::of(plan.spec(), folder));
                let consumer = consumer.filter(|_| backends.mode.sends_requests());
                let stop = stop.clone();
                let examiner = Examiner::new(plan, &subscription.informers, cluster.clone());
                running.push(async move {
                    let work = blocking(move || drive(Pipeline::new(parts, listed), &stop));
                    let (succeeded, _) = tokio::join!(work, examiner.log_doubts());
                    if let Some(consumer) = consumer {
                        try_reload(&consumer, &name).await;
                    }
                    (name, succeeded)
                });
            }
            for (name, why) in startup.take_failing() {
                error!(pipeline = name, "{why}");
                failed.insert(name);
            }
        }
        if running.is_empty() && (startup.is_empty() || stop.is_set()) {
            return Ok(check_none_failed(failed)?);
        }
        tokio::select! {
            () = startup.changed() => {}
            () = stop.wait(), if running.is_empty() => {}
            Some((name, succeeded)) = running.next() => {
                if !succeeded {
                    failed.insert(name);
                }
            }
        }
    }
}
