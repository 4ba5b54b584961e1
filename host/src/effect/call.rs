//! One call of a handler: what it has staged, and how much of its limits it has used.

use std::time::Instant;

use super::Refusal;
use crate::base::{limits, text};
use crate::engine::cache::Cause;
use crate::engine::pipeline::{Answer, GrantName, Staged};
use crate::engine::queue::Event;

/// What an effect counts for beyond its content, so that a flood of empty ones meets the limit too.
const OVERHEAD_BYTES: usize = 128;

pub struct Call {
    pub(super) events: Vec<Event>,
    /// A replay only rebuilds the plugin's memory, so it sends no request.
    pub is_replay: bool,
    pub staged: Staged,
    bytes: usize,
    /// What the instance may use, with which some limits grow.
    pub(super) memory: usize,
    requests: usize,
    /// How many of the requests went through `http`.
    pub(super) http_requests: usize,
    /// The grants that are in an outage, and are not due to be probed.
    paused: Vec<GrantName>,
    /// For each grant that was used, what became of its last request.
    pub answers: Vec<(GrantName, Answer)>,
}

impl Call {
    pub fn new(events: &[Event], paused: Vec<GrantName>, memory: usize) -> Self {
        Self {
            events: events.to_vec(),
            is_replay: events
                .first()
                .is_some_and(|event| event.cause == Cause::Replay),
            staged: Staged::default(),
            bytes: 0,
            memory,
            requests: 0,
            http_requests: 0,
            paused,
            answers: Vec::new(),
        }
    }

    pub(super) fn note_answer(&mut self, grant: &GrantName, answer: Answer) {
        self.answers.retain(|(other, _)| other != grant);
        self.answers.push((grant.clone(), answer));
    }

    /// Refuses a request under a grant that is paused.
    pub(super) fn check_not_paused(&mut self, grant: &GrantName) -> Result<(), Refusal> {
        if !self.paused.contains(grant) {
            return Ok(());
        }
        self.note_answer(grant, Answer::NotSent);
        Err(Refusal::unavailable(format!(
            "the grant {grant} is paused until it answers"
        )))
    }

    /// Until when a `Retry-After` holds up some request of this call.
    pub fn busy_until(&self) -> Option<Instant> {
        let until = |(_, answer): &(GrantName, Answer)| match answer {
            Answer::Busy { until } => Some(*until),
            _ => None,
        };
        self.answers.iter().filter_map(until).max()
    }

    /// Counts an effect of this size against the call's limit.
    pub(super) fn count_effect(&mut self, bytes: usize) -> Result<(), Refusal> {
        let total = self.bytes + bytes + OVERHEAD_BYTES;
        let max_bytes = limits::effect_bytes_per_call(self.memory);
        if total > max_bytes {
            return Err(Refusal::limit(format!(
                "over the limit of {} of effects in one call, which grows with limits.memory",
                text::size(max_bytes)
            )));
        }
        self.bytes = total;
        Ok(())
    }

    pub(super) fn count_request(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.requests += 1;
        if self.requests > limits::REQUESTS_PER_CALL {
            return Err(Refusal::limit(format!(
                "over the limit of {} requests in one call",
                limits::REQUESTS_PER_CALL
            )));
        }
        self.count_effect(bytes)
    }
}
