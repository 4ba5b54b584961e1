//! `--once`: hold, list, deliver, commit, exit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tracing::{error, info, warn};

use super::access::Holdings;
use super::approach::{Approach, open_watches};
use super::attempt::Wait;
use super::doubts::Examiner;
use super::fence::Fence;
use super::{Access, Assembled, Startup, StopFlag, assemble, check_none_failed, resume, succeeded};
use crate::base::clock::Clock;
use crate::base::task::blocking;
use crate::cluster::{Cluster, Informers};
use crate::effect::Backends;
use crate::effect::files::Consumer;
use crate::engine::pipeline::{Next, Pipeline};
use crate::plan::{Plan, Planner, Setup};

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

/// Starts a pipeline whose watches are listed. The future tells its name, and whether it succeeded.
fn deliver(
    plan: Arc<Plan>,
    mut holdings: Holdings,
    assembled: Assembled,
    informers: &Informers,
    cluster: &Cluster,
    reloads: bool,
    stop: StopFlag,
) -> impl Future<Output = (String, bool)> + use<> {
    let Assembled {
        parts,
        effects,
        gate,
        ..
    } = assembled;
    let name = plan.name().to_owned();
    let (listed, subscription) = informers.subscribe(&plan.caches, &parts.shared.inbox);
    let informers = subscription.informers.all();
    let has_all = informers.iter().all(|it| it.progress.lock().skipped == 0);
    let folder = effects.files.folder().filter(|_| reloads);
    let consumer = folder.and_then(|folder| Consumer::of(plan.spec(), folder));
    let examiner = Examiner::new(plan, &subscription.informers, cluster);
    let state = holdings.state.take();
    // The gate closes before the Lease is let go, also if the run is cut short.
    let held = (Fence::new(gate, holdings.lease.as_deref()), holdings);
    async move {
        let work = blocking(move || drive(resume(parts, listed, state), &stop));
        let (succeeded, _) = tokio::join!(work, examiner.log_doubts());
        if let Some(consumer) = consumer {
            try_reload(&consumer, &name).await;
        }
        drop(held);
        (name, succeeded && has_all)
    }
}

/// Once `stop` is set, each pipeline commits the call in hand and ends.
pub async fn run(
    setup: Setup,
    planner: &Planner,
    backends: &Backends,
    access: &mut Access,
    stop: &StopFlag,
) -> anyhow::Result<()> {
    let (planner, cluster) = (planner.for_config(&setup.config), access.cluster.clone());
    let mut startup = Startup::of_setup(setup, &planner, cluster.clone(), backends.mode);
    let mut informers = Informers::new(cluster.clone(), backends.mode);
    let mut waiting: BTreeMap<String, Approach> = BTreeMap::new();
    let mut announced = BTreeSet::new();
    let mut running = FuturesUnordered::new();
    let mut failed = BTreeSet::new();
    while !stop.is_set() {
        let plans = waiting.values().filter_map(Approach::plan).cloned();
        startup.follow_moved_kinds(plans.collect(), &informers, &planner);
        waiting.retain(|name, _| !startup.has(name));
        if startup.has_checked_all() {
            startup.check()?;
            for (name, why) in startup.take_given_up() {
                error!(pipeline = name, "{}", why.line());
                failed.insert(name);
            }
            for plan in startup.take_planned() {
                let approach = waiting.entry(plan.name().to_owned()).or_default();
                approach.begin(plan, access);
            }
        }
        waiting
            .values_mut()
            .for_each(|it| it.advance(access, None, None));
        open_watches(waiting.values(), &mut informers);

        // All are assembled before any runs, so that each has claimed the files that it owns.
        let mut ready = Vec::new();
        for approach in waiting.values_mut() {
            if let Some((version, holdings)) = approach.take_listed(&informers) {
                let assembled = assemble(&version.plan, backends, Clock::Real, Arc::default())?;
                ready.push((version, holdings, assembled));
            }
        }
        for (version, holdings, assembled) in ready {
            let (plan, reloads) = (version.plan, backends.mode.sends_requests());
            let stop = stop.clone();
            running.push(deliver(
                plan, holdings, assembled, &informers, &cluster, reloads, stop,
            ));
        }
        waiting.retain(|name, approach| match approach.waits(&informers).pop() {
            Some(Wait::Failing(obstacle)) if obstacle.is_lasting => {
                error!(pipeline = name, "{}", obstacle.message);
                failed.insert(name.clone());
                false
            }
            Some(wait @ Wait::HeldBy(_)) if announced.insert(name.clone()) => {
                info!(pipeline = name, "waiting, since {wait}");
                true
            }
            wait => wait.is_some(),
        });

        if running.is_empty() && startup.is_empty() && waiting.is_empty() {
            break;
        }
        tokio::select! {
            () = startup.changed() => {}
            () = informers.changed() => {}
            () = access.changed() => {}
            () = tokio::time::sleep(STOP_CHECK_INTERVAL), if !waiting.is_empty() => {}
            () = stop.wait() => {}
            Some((name, succeeded)) = running.next() => failed.extend((!succeeded).then_some(name)),
        }
    }
    for (name, approach) in waiting {
        for wait in approach.waits(&informers) {
            error!(pipeline = name, "it did not start: {wait}");
        }
    }
    while let Some((name, succeeded)) = running.next().await {
        failed.extend((!succeeded).then_some(name));
    }
    Ok(check_none_failed(failed)?)
}
