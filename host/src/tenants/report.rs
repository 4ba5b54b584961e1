//! Writing a Pipeline's status and Events, and no more often than is of use.

use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_runtime::events::EventType;

use super::observed::{Reason, Verdict};
use super::stored::{Client, Stored};
use crate::base::backoff::TokenBucket;
use crate::base::text;
use crate::cluster::ApiError;
use crate::cluster::lease::LeaseTimes;
use crate::config::PipelineStatus;

pub const MOST_WARNINGS: usize = 10;
const WRITES_AT_ONCE: u32 = 10;
const EVENTS_AT_ONCE: u32 = 25;
const EVENT_INTERVAL: Duration = Duration::from_secs(60);

/// A status with only the condition `Ready`, which keeps the time of the `old` one unless it turns.
pub fn status_of(verdict: &Verdict, generation: i64, old: &PipelineStatus) -> PipelineStatus {
    let status = match verdict.reason {
        Reason::Running => "True",
        _ => "False",
    };
    let same = old.conditions.first().filter(|it| it.status == status);
    let now = || Time(jiff::Timestamp::now());
    PipelineStatus {
        conditions: vec![Condition {
            type_: "Ready".to_owned(),
            status: status.to_owned(),
            reason: format!("{:?}", verdict.reason),
            message: text::message(&verdict.message),
            observed_generation: Some(generation),
            last_transition_time: same.map_or_else(now, |it| it.last_transition_time.clone()),
        }],
        observed_generation: Some(generation),
        ..PipelineStatus::default()
    }
}

fn differs_only_in_counts(old: &PipelineStatus, new: &PipelineStatus) -> bool {
    let with_old_counts = PipelineStatus {
        objects: old.objects,
        dead_letters: old.dead_letters,
        ..new.clone()
    };
    with_old_counts == *old
}

pub struct Reporter {
    times: LeaseTimes,
    writes: TokenBucket,
    events: TokenBucket,
    last_write: Option<Instant>,
    starting_since: Option<Instant>,
}

impl Reporter {
    pub fn new(times: LeaseTimes) -> Self {
        Self {
            times,
            writes: TokenBucket::with_interval(times.term / 2, WRITES_AT_ONCE),
            events: TokenBucket::with_interval(EVENT_INTERVAL, EVENTS_AT_ONCE),
            last_write: None,
            starting_since: None,
        }
    }

    /// When `new` should take the place of `old`. `None` if it need not.
    pub fn due(
        &mut self,
        old: &PipelineStatus,
        new: &PipelineStatus,
        reason: Reason,
    ) -> Option<Instant> {
        let now = Instant::now();
        self.starting_since =
            (reason == Reason::Starting).then(|| self.starting_since.unwrap_or(now));
        if old == new {
            return None;
        }
        // Most starts are over before anyone could read of them.
        let after_start = self.starting_since.map(|since| since + self.times.grace);
        let last_write = self.last_write.filter(|_| differs_only_in_counts(old, new));
        let after_count = last_write.map(|at| at + self.times.term);
        [
            Some(now),
            after_start,
            after_count,
            self.writes.next_token(),
        ]
        .into_iter()
        .flatten()
        .max()
    }

    /// Writes `new`, and an Event for each thing in it that `old` does not say.
    pub async fn write(
        &mut self,
        client: &Client<'_>,
        old: &PipelineStatus,
        new: &PipelineStatus,
        reason: Reason,
    ) -> Result<Stored, ApiError> {
        self.writes.try_take(Instant::now());
        let stored = client.write_status(new).await?;
        self.last_write = Some(Instant::now());

        let ready = &new.conditions[0];
        let is_said = |it: &Condition| it.reason == ready.reason && it.message == ready.message;
        let type_ = match reason {
            Reason::Running | Reason::Starting | Reason::Suspended => EventType::Normal,
            _ => EventType::Warning,
        };
        let mut news = Vec::new();
        if !old.conditions.iter().any(is_said) {
            news.push((type_, ready.reason.as_str(), &ready.message));
        }
        let warnings = new.warnings.iter().filter(|it| **it != ready.message);
        let warnings = warnings.filter(|it| !old.warnings.contains(it));
        news.extend(warnings.map(|it| (EventType::Warning, "Warning", it)));
        for (type_, reason, note) in news {
            if self.events.try_take(Instant::now()) {
                client.publish(type_, reason, note).await;
            }
        }
        Ok(stored)
    }
}
