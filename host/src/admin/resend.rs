//! `POST /resend`: has objects delivered again as `added`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::concern::concerned;
use super::keys_meant::keys_meant;
use super::status::{self, PipelineState};
use crate::engine::pipeline::{NoResend, Resent};
use crate::engine::queue::Key;
use crate::supervisor::{PipelineSnapshot, RunningPipeline, Snapshot};

#[derive(Default, Serialize, Deserialize)]
pub struct ResendAnswer {
    pub pipelines: Vec<PipelineResend>,
    /// The pipelines for which this host is a standby, each with where to ask.
    pub elsewhere: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PipelineResend {
    pub pipeline: String,
    pub queued: usize,
    /// The objects that a key was taken to mean. With `all` it is empty.
    pub objects: Vec<ResentObject>,
    /// What holds up the pipeline's events, and so these too.
    pub waits_for: Option<String>,
    /// Why not all that was asked is queued and saved.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ResentObject {
    pub watch: String,
    pub key: String,
}

/// Resends the objects that `key` means, or else with `is_for_all` every object of one pipeline. An error
/// says what is wrong with the request. It blocks while a state is saved.
pub(super) fn resend(
    snapshot: &Snapshot,
    key: Option<&str>,
    is_for_all: bool,
    only: Option<&str>,
) -> Result<ResendAnswer, String> {
    if key.is_some() == is_for_all {
        return Err("give either ?key=NAMESPACE/NAME or ?all=true".to_owned());
    }
    let names = Vec::from_iter(snapshot.select(only).map(|(name, _)| name.as_str()));
    if is_for_all && names.len() > 1 {
        return Err(format!(
            "name the pipeline whose objects are all to be sent again, with --pipeline; there are: {}",
            names.join(", ")
        ));
    }
    let mut answer = ResendAnswer::default();
    for (name, pipeline) in concerned(snapshot, key, only) {
        if let Some(referral) = status::referral(pipeline) {
            answer.elsewhere.insert(name.clone(), referral);
            continue;
        }
        let resent = resend_in(pipeline, key).unwrap_or_else(|why| PipelineResend {
            error: Some(format!("nothing is queued, since {why}")),
            ..PipelineResend::default()
        });
        answer.pipelines.push(PipelineResend {
            pipeline: name.clone(),
            ..resent
        });
    }
    Ok(answer)
}

fn keys_in_all_watches(running: &RunningPipeline, asked: &str) -> Vec<Key> {
    let of_watch = |watch| {
        let names = keys_meant(running, watch, asked).into_iter();
        names.map(move |name| Key { watch, name })
    };
    (0..running.plan.watches.len()).flat_map(of_watch).collect()
}

fn resend_in(pipeline: &PipelineSnapshot, asked: Option<&str>) -> Result<PipelineResend, String> {
    let is_stopped = PipelineState::of(pipeline) == PipelineState::Stopped;
    let Some(running) = pipeline.running.as_ref().filter(|_| !is_stopped) else {
        let detail = status::detail(pipeline).map(|it| format!(": {it}"));
        return Err(format!("it is not running{}", detail.unwrap_or_default()));
    };
    let keys = asked.map(|asked| keys_in_all_watches(running, asked));
    let Resent { resends, unsaved } = running.shared.resend(keys).map_err(|why| match why {
        NoResend::Starting => "it is starting and does not know its objects yet; try again",
        NoResend::Ending => "it is stopping or being replaced; try again",
    })?;

    let unsaved = unsaved.map(|why| format!("what is queued is not saved yet: {why}"));
    let unproven = (resends.unproven > 0).then(|| {
        let count = resends.unproven;
        format!("a watch cannot be listed, so objects that may be gone are left out: {count}")
    });
    let named = resends.queued.iter().filter(|_| asked.is_some());
    let objects = named.map(|key| ResentObject {
        watch: running.plan.watches[key.watch].name.clone(),
        key: key.name.to_string(),
    });
    Ok(PipelineResend {
        queued: resends.queued.len(),
        objects: objects.collect(),
        waits_for: status::problems(pipeline).into_iter().next().map(|it| it.1),
        error: unsaved
            .into_iter()
            .chain(unproven)
            .reduce(|a, b| format!("{a}; {b}")),
        ..PipelineResend::default()
    })
}
