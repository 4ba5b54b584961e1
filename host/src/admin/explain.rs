//! "Why did my object not show up?"

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::status;
use crate::engine::Role;
use crate::engine::pipeline::KeyReport;
use crate::engine::queue::{Failure, Key, KeyStatus};
use crate::supervisor::{RunningPipeline, Snapshot};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub pipeline: String,
    pub watch: Option<String>,
    /// `waiting`, `absent`, `filtered`, `queued`, `retrying`, `dead` or `delivered`.
    pub state: String,
    pub detail: String,
}

/// The `state` and the `detail` of an explanation.
type Finding = (&'static str, String);

fn failing(failure: &Failure, next_try: Option<Instant>) -> Finding {
    let mut detail = format!("attempt {} failed: {}", failure.attempts, failure.error);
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
    let informers = &running.informers[key.watch];
    if informers
        .iter()
        .any(|informer| informer.progress.lock().cache.contains(&key.name))
    {
        return queued();
    }
    let feeds: Vec<_> = informers
        .iter()
        .map(|informer| informer.feed.to_string())
        .collect();
    (
        "absent",
        format!("not in the cache of {}", feeds.join(", or of ")),
    )
}

fn find(running: &RunningPipeline, key: &Key) -> Finding {
    match running.shared.report_key(key) {
        KeyReport::Unknown => unseen(running, key),
        KeyReport::FilterFails(failure) => failing(&failure, None),
        KeyReport::DroppedBy(index) => {
            let plugin = &running.plan.spec().config.filters[index].plugin;
            (
                "filtered",
                format!("dropped by filter {} ({plugin})", index + 1),
            )
        }
        KeyReport::InQueue(KeyStatus::Failing { failure, next_try }) => failing(&failure, next_try),
        KeyReport::InQueue(_) if running.shared.role() == Role::Standby => (
            "queued",
            "this replica is a standby; ask the leader".to_owned(),
        ),
        KeyReport::InQueue(KeyStatus::Queued) => queued(),
        KeyReport::InQueue(KeyStatus::Delivered { at, timer }) => delivered(at, timer),
    }
}

/// An explanation for each watch of each pipeline, or of the one named `only`.
pub(super) fn explain(snapshot: &Snapshot, key: &str, only: Option<&str>) -> Vec<Explanation> {
    let mut all = Vec::new();
    for (name, pipeline) in snapshot.select(only) {
        let explanation = |watch: Option<&String>, (state, detail): Finding| Explanation {
            pipeline: name.clone(),
            watch: watch.cloned(),
            state: state.to_owned(),
            detail,
        };
        let Some(running) = pipeline.running.as_ref().filter(|_| !pipeline.lost_grant) else {
            let detail = status::detail(pipeline).unwrap_or_default();
            all.push(explanation(None, ("waiting", detail)));
            continue;
        };
        for (watch, planned) in running.plan.watches.iter().enumerate() {
            let key = Key {
                watch,
                name: key.into(),
            };
            all.push(explanation(Some(&planned.name), find(running, &key)));
        }
    }
    all
}
