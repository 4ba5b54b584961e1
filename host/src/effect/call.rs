//! One call of a handler: what it has staged, and how much of its limits it has used.

use std::time::Instant;

use super::Refusal;
use crate::base::{limits, text};
use crate::engine::cache::Cause;
use crate::engine::pipeline::Staged;
use crate::engine::queue::Event;

/// What an effect counts for beyond its content, so that a flood of empty ones meets the limit too.
const OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Call {
    /// The ids of the batch's events, in order.
    pub(super) event_ids: Vec<u128>,
    /// A replay only rebuilds the plugin's memory, so it sends no request.
    pub is_replay: bool,
    pub staged: Staged,
    bytes: usize,
    requests: usize,
    /// How many of the requests went through `http`.
    pub(super) http_requests: usize,
    /// A request met a grant that is paused until then.
    pub paused_until: Option<Instant>,
}

impl Call {
    pub fn new(events: &[Event]) -> Self {
        Self {
            event_ids: events.iter().map(|event| event.id).collect(),
            is_replay: events
                .first()
                .is_some_and(|event| event.cause == Cause::Replay),
            ..Self::default()
        }
    }

    /// Counts an effect of this size against the call's limit.
    pub(super) fn count_effect(&mut self, bytes: usize) -> Result<(), Refusal> {
        let total = self.bytes + bytes + OVERHEAD_BYTES;
        if total > limits::EFFECT_BYTES_PER_CALL {
            return Err(Refusal::limit(format!(
                "over the limit of {} of effects in one call",
                text::size(limits::EFFECT_BYTES_PER_CALL)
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
