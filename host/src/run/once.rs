//! `--once`: list, deliver, commit, exit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::unbounded_channel;
use tracing::error;

use super::{Feeds, blocking, prepare, succeeded, verdict};
use crate::config::{Config, Diagnostics};
use crate::pipeline::{Next, Pipeline};
use crate::plan::{Plan, Services};
use crate::source::{Cluster, Informer};

pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Why a list is not worth waiting for any longer.
pub fn hopeless(informer: &Informer) -> Option<String> {
    let progress = informer.progress.lock();
    let (error, message) = progress.error.as_ref()?;
    (progress.failures >= 3 || matches!(error.code(), Some(400 | 401 | 403)))
        .then(|| message.clone())
}

fn drive(mut pipeline: Pipeline, stop: &AtomicBool) -> bool {
    while !stop.load(Ordering::Relaxed) {
        match pipeline.step() {
            Next::Now => {}
            Next::At(at) => std::thread::sleep(
                at.saturating_duration_since(std::time::Instant::now())
                    .min(Duration::from_millis(100)),
            ),
            Next::Idle => return succeeded(&pipeline),
        }
    }
    false
}

/// Once `stop` is set, each pipeline commits the call in hand and ends.
pub async fn run(
    config: Config,
    services: Arc<Services>,
    cluster: Cluster,
    stop: Arc<AtomicBool>,
) -> anyhow::Result<()> {
    let mut errors = Diagnostics::default();
    let specs: Vec<_> = config
        .pipelines
        .into_values()
        .filter_map(|entry| errors.take(entry.spec))
        .collect();
    let mut unheard: std::collections::BTreeSet<_> =
        specs.iter().map(|spec| spec.name.clone()).collect();
    let (waits, mut waiting) = unbounded_channel();
    let prepared = specs.into_iter().map(|spec| async {
        let name = spec.name.clone();
        let plan = prepare(spec, &services, |_| drop(waits.send(name.clone()))).await;
        (name, plan)
    });
    let mut preparing: FuturesUnordered<_> = prepared.collect();
    let mut feeds = Feeds::new(cluster, false);
    let changed = feeds.changed.clone();
    let mut listing: Vec<Plan> = Vec::new();
    let mut running = FuturesUnordered::new();
    let mut failed = Vec::new();
    let mut progress = tokio::time::interval_at(
        tokio::time::Instant::now() + PROGRESS_INTERVAL,
        PROGRESS_INTERVAL,
    );

    loop {
        // Nothing runs until every pipeline has been checked, so that an error leaves all output as it is.
        if unheard.is_empty() {
            std::mem::take(&mut errors).or(())?;
            listing.iter().for_each(|plan| feeds.open(plan));
            let mut started = Vec::new();
            for plan in std::mem::take(&mut listing) {
                let name = plan.spec().name.clone();
                if let Some(why) = feeds.unlisted(&plan).find_map(hopeless) {
                    error!(pipeline = name, "{why}");
                    failed.push(name);
                } else if feeds.unlisted(&plan).next().is_some() {
                    listing.push(plan);
                } else {
                    let parts = services
                        .assemble(&plan, Arc::default())
                        .map_err(Diagnostics::from)?
                        .parts;
                    if feeds
                        .of(&plan)
                        .any(|(_, informer)| informer.progress.lock().skipped > 0)
                    {
                        failed.push(name.clone());
                    }
                    let listed = feeds.subscribe(&plan, &parts.inbox);
                    feeds.unsubscribe(&plan, &parts.inbox);
                    started.push((name, parts, listed));
                }
            }
            for (name, parts, listed) in started {
                let stop = stop.clone();
                running.push(blocking(move || {
                    (drive(Pipeline::new(parts, listed), &stop), name)
                }));
            }
        }
        if running.is_empty()
            && (preparing.is_empty() && listing.is_empty() || stop.load(Ordering::Relaxed))
        {
            return Ok(verdict(failed)?);
        }
        tokio::select! {
            Some((name, plan)) = preparing.next() => {
                unheard.remove(&name);
                listing.extend(errors.take(plan));
            }
            Some(name) = waiting.recv() => drop(unheard.remove(&name)),
            Some((succeeded, name)) = running.next() => failed.extend((!succeeded).then_some(name)),
            () = changed.notified() => {}
            _ = progress.tick() => feeds.log_progress(),
        }
    }
}
