//! "Why did my object not show up?"

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::status::PipelineStatus;
use crate::queue::{Failure, Key, Standing};
use crate::run::live::{Host, Running};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub pipeline: String,
    pub watch: Option<String>,
    /// `waiting`, `absent`, `filtered`, `queued`, `retrying`, `dead` or `delivered`.
    pub state: String,
    pub detail: String,
}

fn failing(failure: &Failure, due: Option<Instant>) -> (&'static str, String) {
    let next = due
        .map(|due| {
            format!(
                "; next try in {:.1?}",
                due.saturating_duration_since(Instant::now())
            )
        })
        .unwrap_or_default();
    (
        if failure.dead { "dead" } else { "retrying" },
        format!(
            "attempt {} failed: {}{next}",
            failure.attempts, failure.error
        ),
    )
}

fn of_watch(host: &Host, running: &Running, key: &Key) -> (&'static str, String) {
    let informers: Vec<_> = host
        .feeds
        .of(&running.plan)
        .filter(|(watch, _)| *watch == key.watch)
        .map(|(_, informer)| informer)
        .collect();
    let shared = &running.effects.pipeline;
    let verdicts = shared.verdicts.lock();
    if let Some((_, failure)) = verdicts.failures().find(|(failing, _)| *failing == key) {
        return failing(failure, None);
    }
    let (standing, standby) = {
        let queue = shared.queue.lock();
        (queue.standing(key), queue.standby)
    };
    match (standing, verdicts.dropped_by(key)) {
        (Some(Standing::Failing { failure, due }), _) => failing(&failure, due),
        (Some(_), _) if standby => (
            "queued",
            "this replica is a standby; ask the leader".to_owned(),
        ),
        (Some(Standing::Delivered { at, timer }), _) => {
            let timer = timer
                .map(|at| {
                    format!(
                        "; its timer fires in {}s",
                        at.saturating_duration_since(Instant::now()).as_secs()
                    )
                })
                .unwrap_or_default();
            (
                "delivered",
                format!("{}s ago{timer}", at.elapsed().as_secs()),
            )
        }
        (None, Some(index)) => (
            "filtered",
            format!(
                "dropped by filter {} ({})",
                index + 1,
                running.plan.spec().config.filters[index].plugin
            ),
        ),
        (None, None)
            if !informers
                .iter()
                .any(|informer| informer.progress.lock().cache.contains(&key.name)) =>
        {
            let feeds: Vec<_> = informers
                .iter()
                .map(|informer| informer.feed.to_string())
                .collect();
            (
                "absent",
                format!("not in the cache of {}", feeds.join(", or of ")),
            )
        }
        (Some(Standing::Queued) | None, _) => ("queued", "it waits for its turn".to_owned()),
    }
}

pub fn explain(host: &Host, key: &str, only: Option<&str>) -> Vec<Explanation> {
    let mut all = Vec::new();
    for (name, slot) in host
        .slots
        .iter()
        .filter(|(name, _)| only.is_none_or(|only| only == *name))
    {
        let mut add = |watch: Option<&str>, (state, detail): (&str, String)| {
            all.push(Explanation {
                pipeline: name.clone(),
                watch: watch.map(str::to_owned),
                state: state.to_owned(),
                detail,
            });
        };
        let Some(running) = slot.running.as_ref().filter(|running| !running.suspended) else {
            add(
                None,
                (
                    "waiting",
                    PipelineStatus::of(host, name, slot)
                        .detail
                        .unwrap_or_default(),
                ),
            );
            continue;
        };
        for (watch, planned) in running.plan.watches.iter().enumerate() {
            add(
                Some(&planned.name),
                of_watch(
                    host,
                    running,
                    &Key {
                        watch,
                        name: key.into(),
                    },
                ),
            );
        }
    }
    all
}
