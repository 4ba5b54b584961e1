//! "What has this pipeline sent?"

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::concern::concerned;
use super::keys_meant::keys_meant;
use super::{status, wording};
use crate::base::clock::rfc3339;
use crate::engine::pipeline::history::{About, Entry, Sent};
use crate::supervisor::{RunningPipeline, Snapshot};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The oldest first.
    pub outcomes: Vec<Outcome>,
    /// For each pipeline that runs here, the time after which no outcome is missing.
    pub since: BTreeMap<String, String>,
    /// The pipelines that have not started, each with the reason.
    pub not_running: BTreeMap<String, String>,
    /// The pipelines for which this host is a standby, each with where to ask.
    pub elsewhere: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub time: String,
    pub pipeline: String,
    pub watch: Option<String>,
    pub key: Option<String>,
    /// `added`, `updated` or `deleted`, or in words what else it is about.
    pub r#type: String,
    pub cause: Option<String>,
    pub id: Option<String>,
    pub attempt: Option<u32>,
    /// As the `state` of an explanation, or `lost`.
    pub result: String,
    pub detail: String,
    pub sent: Vec<Sending>,
}

#[derive(Serialize, Deserialize)]
pub struct Sending {
    grant: String,
    method: Option<String>,
    status: String,
    stream: Option<String>,
    sequence: Option<u64>,
}

impl Sending {
    fn of(sent: &Sent) -> Self {
        let (stream, sequence) = sent.stored_as.clone().unzip();
        Self {
            grant: sent.grant.to_string(),
            method: sent.method.as_ref().map(ToString::to_string),
            status: sent.status.to_string(),
            stream: stream.map(|it| it.to_string()),
            sequence,
        }
    }
}

impl Outcome {
    fn of(entry: &Entry, running: &RunningPipeline) -> Self {
        let (result, detail) = wording::of_entry(entry, running);
        let mut outcome = Self {
            time: rfc3339(entry.at, 3),
            pipeline: running.shared.name.clone(),
            r#type: entry.about.label(),
            result: result.to_owned(),
            detail,
            sent: entry.notes.sent.iter().map(Sending::of).collect(),
            ..Self::default()
        };
        if let Some((watch, key)) = entry.watch_and_key() {
            (outcome.watch, outcome.key) = (Some(watch.to_owned()), Some(key.to_owned()));
        }
        if let About::Event {
            cause, id, attempt, ..
        } = entry.about
        {
            outcome.cause = Some(cause.as_str().to_owned());
            outcome.id = Some(format!("{id:032x}"));
            outcome.attempt = Some(attempt);
        }
        outcome
    }
}

/// Keeps the entries of the objects that `asked` may mean, and if there are any, those of losses with no key.
fn keep_meant(entries: &mut Vec<Entry>, running: &RunningPipeline, asked: &str) {
    let mut meant = BTreeSet::new();
    for (index, watch) in running.plan.watches.iter().enumerate() {
        let keys = keys_meant(running, index, asked).into_iter();
        meant.extend(keys.map(|key| (watch.name.as_str(), key)));
    }
    let is_meant = |entry: &Entry| {
        let named = entry.watch_and_key();
        named.is_some_and(|(watch, key)| meant.contains(&(watch, key.into())))
    };
    let has_any = entries.iter().any(is_meant);
    let is_loss_with_no_key =
        |entry: &Entry| matches!(entry.about, About::Changes { key: None, .. });
    entries.retain(|entry| is_meant(entry) || (has_any && is_loss_with_no_key(entry)));
}

/// The outcomes of each pipeline or of the one named `only`, and of each object or of the one that is `asked` for.
pub(super) fn history(snapshot: &Snapshot, asked: Option<&str>, only: Option<&str>) -> History {
    let mut answer = History::default();
    for (name, pipeline) in concerned(snapshot, asked, only) {
        let Some(running) = &pipeline.running else {
            let (list, why) = match status::referral(pipeline) {
                Some(referral) => (&mut answer.elsewhere, Some(referral)),
                None => (&mut answer.not_running, status::detail(pipeline)),
            };
            list.insert(name.clone(), why.unwrap_or_default());
            continue;
        };
        // A copy, so that the pipeline does not wait for the words.
        let history = running.shared.history.lock();
        let (mut entries, since) = (history.entries().cloned().collect(), history.since());
        drop(history);
        if let Some(asked) = asked {
            keep_meant(&mut entries, running, asked);
        }
        let outcomes = entries.iter().map(|entry| Outcome::of(entry, running));
        answer.outcomes.extend(outcomes);
        answer.since.insert(name.clone(), rfc3339(since, 3));
    }
    if answer.since.len() > 1 {
        answer.outcomes.sort_by(|a, b| a.time.cmp(&b.time));
    }
    answer
}
