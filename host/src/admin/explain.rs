//! "Why did my object not show up?"

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::status;
use crate::engine::pipeline::KeyReport;
use crate::engine::queue::{Failure, Key, KeyStatus};
use crate::supervisor::{RunningPipeline, Snapshot};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub pipeline: String,
    pub watch: Option<String>,
    /// The key that the question was taken to mean.
    pub key: Option<String>,
    /// `standby`, `waiting`, `absent`, `filtered`, `lookup`, `queued`, `slowed`, `retrying`, `dead` or `delivered`.
    pub state: String,
    pub detail: String,
}

/// Only another replica can say.
pub const STANDBY: &str = "standby";
const ABSENT: &str = "absent";

/// The `state` and the `detail` of an explanation.
type Finding = (&'static str, String);

fn failing(failure: &Failure, next_try: Option<Instant>) -> Finding {
    let mut detail = match failure.attempts {
        0 => format!("it waits for its grant: {}", failure.error),
        attempts => format!("attempt {attempts} failed: {}", failure.error),
    };
    if let Some(at) = next_try {
        let wait = at.saturating_duration_since(Instant::now());
        detail += &format!("; next try in {wait:.1?}");
    }
    (if failure.dead { "dead" } else { "retrying" }, detail)
}

fn delivered(at: Instant, timer: Option<Instant>) -> Finding {
    let mut detail = format!("{}s ago", at.elapsed().as_secs());
    if let Some(fires_at) = timer {
        let wait = fires_at.saturating_duration_since(Instant::now());
        detail += &format!("; its timer fires in {}s", wait.as_secs());
    }
    ("delivered", detail)
}

fn queued() -> Finding {
    ("queued", "it waits for its turn".to_owned())
}

/// For a key that the pipeline has not seen. If it is cached, it is still in the inbox.
fn unseen(running: &RunningPipeline, key: &Key) -> Finding {
    let selector = &running.plan.caches[key.watch].namespaces;
    if let Some(namespaces) = selector
        && !running.shared.inbox.selects(key.watch, &key.name)
    {
        let selector = namespaces.selectors.label_selector();
        let detail =
            format!("it is in no namespace that matches the `namespaceSelector` {selector}");
        return (ABSENT, detail);
    }
    let informers = &running.informers.by_watch()[key.watch];
    if informers
        .iter()
        .any(|informer| informer.progress.lock().cache.contains(&key.name))
    {
        return queued();
    }
    if informers.is_empty() && selector.is_none() {
        return (
            ABSENT,
            "the watch is optional, and is left no namespace".to_owned(),
        );
    }
    let feeds: Vec<_> = informers
        .iter()
        .map(|informer| informer.feed.to_string())
        .collect();
    (
        ABSENT,
        format!("not in the cache of {}", feeds.join(", or of ")),
    )
}

fn find(running: &RunningPipeline, key: &Key) -> Finding {
    match running.shared.report_key(key) {
        KeyReport::Unknown => unseen(running, key),
        KeyReport::Finalized => (
            "delivered",
            "it is terminating, and this pipeline's finalizer does not hold it".to_owned(),
        ),
        KeyReport::FilterFails(failure) => failing(&failure, None),
        KeyReport::DroppedBy(index) => {
            let plugin = &running.plan.spec().config.filters[index].plugin;
            (
                "filtered",
                format!("dropped by filter {} ({plugin})", index + 1),
            )
        }
        KeyReport::InQueue(KeyStatus::Failing { failure, next_try }) => failing(&failure, next_try),
        KeyReport::InQueue(KeyStatus::OnlyRead) => (
            "lookup",
            "the plugin can read it, and its watch gives no events".to_owned(),
        ),
        KeyReport::Slowed(slowed) => ("slowed", slowed.detail),
        KeyReport::InQueue(KeyStatus::Queued) => queued(),
        KeyReport::InQueue(KeyStatus::Delivered { at, timer }) => delivered(at, timer),
    }
}

/// The keys of one watch that `asked` may mean: itself, or as in kubectl `KIND/NAME` or a bare name
/// in any namespace. If none of those is known, it is the one to call absent.
fn keys_meant(running: &RunningPipeline, watch: usize, asked: &str) -> BTreeSet<Arc<str>> {
    let planned = &running.plan.watches[watch];
    let is_known = |name: &str| {
        let name = name.into();
        find(running, &Key { watch, name }).0 != ABSENT
    };
    let name = match asked.split_once('/') {
        Some((kind, rest)) if planned.is_of_kind(kind) && !is_known(asked) => rest,
        _ => asked,
    };
    let mut keys = BTreeSet::new();
    if planned.resource.namespaced && !name.contains('/') {
        let has_name = |key: &str| key.split_once('/').is_some_and(|(_, own)| own == name);
        for informer in &running.informers.by_watch()[watch] {
            let objects = informer.progress.lock().cache.objects();
            keys.extend(
                objects
                    .iter()
                    .map(|it| it.key())
                    .filter(|key| has_name(key))
                    .cloned(),
            );
        }
        // The object of a failing key may be gone.
        let retrying = running.shared.retrying_keys();
        for failing in running.shared.dead_letters().into_iter().chain(retrying) {
            if failing.watch == planned.name && has_name(&failing.key) {
                keys.insert(failing.key.into());
            }
        }
    }
    if keys.is_empty() {
        keys.insert(name.into());
    }
    keys
}

/// An explanation for each key that is meant, in each watch of each pipeline or of the one named `only`.
pub(super) fn explain(snapshot: &Snapshot, asked: &str, only: Option<&str>) -> Vec<Explanation> {
    let mut all = Vec::new();
    for (pipeline_name, pipeline) in snapshot.select(only) {
        let Some(running) = pipeline.running.as_ref().filter(|_| !pipeline.lost_grant) else {
            let (state, detail) = match status::referral(pipeline) {
                Some(referral) => (STANDBY, referral),
                None => ("waiting", status::detail(pipeline).unwrap_or_default()),
            };
            all.push(Explanation {
                pipeline: pipeline_name.clone(),
                watch: None,
                key: None,
                state: state.to_owned(),
                detail,
            });
            continue;
        };
        for (watch, planned) in running.plan.watches.iter().enumerate() {
            for name in keys_meant(running, watch, asked) {
                let key = Key { watch, name };
                let (state, detail) = find(running, &key);
                all.push(Explanation {
                    pipeline: pipeline_name.clone(),
                    watch: Some(planned.name.clone()),
                    key: Some(key.name.to_string()),
                    state: state.to_owned(),
                    detail,
                });
            }
        }
    }
    all
}
