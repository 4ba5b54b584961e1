//! "Why did my object not show up?"

use serde::{Deserialize, Serialize};

use super::concern::concerned;
use super::keys_meant::keys_meant;
use super::status::WatchStatus;
use super::whereabouts::{ABSENT, QUEUED, find};
use super::wording::Finding;
use super::{about, status};
use crate::engine::queue::Key;
use crate::plan::PlannedWatch;
use crate::supervisor::{PipelineSnapshot, RunningPipeline, Snapshot};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub pipeline: String,
    pub watch: Option<String>,
    /// The key that the question was taken to mean.
    pub key: Option<String>,
    /// One of the words that docs/reference/monitoring.md lists.
    pub state: String,
    pub detail: String,
}

/// Only another replica can say.
pub const STANDBY: &str = "standby";

/// The kind that `asked` names, if that cannot be a namespace, and the watch is of another.
fn other_kind<'a>(watch: &PlannedWatch, asked: &'a str) -> Option<&'a str> {
    let (kind, rest) = asked.split_once('/')?;
    let is_kind =
        rest.contains('/') || !watch.resource.namespaced || kind.contains(char::is_uppercase);
    (is_kind && !watch.is_of_kind(kind) && !about::is_event_kind(&watch.resource)).then_some(kind)
}

/// Adds what keeps the whole watch or pipeline from being current, where that bears on the key.
fn with_obstacles(
    pipeline: &PipelineSnapshot,
    running: &RunningPipeline,
    watch: usize,
    finding: Finding,
) -> Finding {
    let (state, mut detail) = finding;
    if let Some((_, problem)) = status::problems(pipeline)
        .first()
        .filter(|_| state == QUEUED)
    {
        detail += &format!("; {problem}");
    }
    let informers = running.informers.by_watch()[watch].clone();
    if let Some(error) = informers.iter().find_map(|it| WatchStatus::of(it).error) {
        detail += &format!("; its watch is failing, and may have missed a change: {error}");
    }
    (state, detail)
}

/// An explanation for each key that is meant, in each watch of each pipeline that it concerns or of the one named `only`.
pub(super) fn explain(snapshot: &Snapshot, asked: &str, only: Option<&str>) -> Vec<Explanation> {
    let mut all = Vec::new();
    for (pipeline_name, pipeline) in concerned(snapshot, Some(asked), only) {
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
                let (state, detail) = match other_kind(planned, asked) {
                    Some(kind) => {
                        let watched = planned.resource.qualified();
                        (
                            ABSENT,
                            format!("not watched: this watch is of {watched}, and not of {kind}"),
                        )
                    }
                    None => with_obstacles(pipeline, running, watch, find(running, &key)),
                };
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
