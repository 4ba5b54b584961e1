//! One call of a handler: what it has staged, and how much of its limits it has used.

use std::cell::Cell;

use serde_json::Value;

use super::Refusal;
use super::shown::FirstReads;
use crate::base::{limits, text};
use crate::engine::cache::Cause;
use crate::engine::pipeline::history::{CallNotes, Sent, SentFor};
use crate::engine::pipeline::{Answer, GrantName, Staged};
use crate::engine::queue::{Event, Key, Reader, Route};

/// What an effect counts for beyond its content, so that a flood of empty ones meets the limit too.
const OVERHEAD_BYTES: usize = 128;

pub struct Call {
    pub(super) events: Vec<Event>,
    last_found: Cell<usize>,
    /// A replay only rebuilds the plugin's memory, so it sends no request.
    pub is_replay: bool,
    pub staged: Staged,
    /// Whom its reads are for now. `None` until it reads, or says so.
    pub reader: Option<Reader>,
    pub(super) first_reads: FirstReads,
    /// The changes that it has made to watched objects, in order.
    pub(super) patches: Vec<(Key, Value)>,
    bytes: usize,
    /// What the instance may use, with which some limits grow.
    pub(super) memory: usize,
    requests: usize,
    /// How many of the requests went through `http`.
    pub(super) http_requests: usize,
    messages: usize,
    /// How many messages each event has had. Empty until there is one.
    pub(super) messages_by_event: Vec<u32>,
    /// The grants that are in an outage, and are not due to be probed.
    paused: Vec<GrantName>,
    /// For each grant that was used, what became of its last request.
    pub answers: Vec<(GrantName, Answer)>,
    pub notes: CallNotes,
}

impl Call {
    pub fn new(events: &[Event], paused: Vec<GrantName>, memory: usize) -> Self {
        Self {
            events: events.to_vec(),
            last_found: Cell::new(0),
            is_replay: events
                .first()
                .is_some_and(|event| event.cause == Cause::Replay),
            staged: Staged::default(),
            reader: None,
            first_reads: FirstReads::default(),
            patches: Vec::new(),
            bytes: 0,
            memory,
            requests: 0,
            http_requests: 0,
            messages: 0,
            messages_by_event: Vec::new(),
            paused,
            answers: Vec::new(),
            notes: CallNotes::default(),
        }
    }

    /// Plugins go through a batch in order, so the search starts where the last one ended.
    pub(super) fn index_of_event(&self, id: &str) -> Result<usize, Refusal> {
        let unknown = || Refusal::invalid("the event is not in this batch");
        let id = u128::from_str_radix(id, 16).map_err(|_| unknown())?;
        let start = self.last_found.get();
        let mut indices = (start..self.events.len()).chain(0..start);
        let found = indices.find(|index| self.events[*index].id == id);
        let index = found.ok_or_else(unknown)?;
        self.last_found.set(index);
        Ok(index)
    }

    /// For the history and the metrics.
    pub(super) fn note_sent(&mut self, sent_for: SentFor, sent: Sent) {
        self.notes.sent.push((sent_for, sent));
    }

    fn last_answer(&self, grant: &GrantName) -> Option<Answer> {
        let (_, answer) = self.answers.iter().find(|(other, _)| other == grant)?;
        Some(*answer)
    }

    pub(super) fn note_answer(&mut self, grant: &GrantName, answer: Answer) {
        // After a request that was served, what the grant does not find is not there. After one that
        // was not, that failure counts for more.
        if answer == Answer::Absent && self.last_answer(grant).is_some() {
            return;
        }
        self.answers.retain(|(other, _)| other != grant);
        self.answers.push((grant.clone(), answer));
    }

    /// What became of a message for the event at this index. Its first failure counts, whatever follows.
    pub(super) fn note_answer_for(&mut self, event: usize, grant: &GrantName, answer: Answer) {
        let by_grant = &mut self.staged.answers_by_event;
        let answers = match by_grant.get_mut(grant) {
            Some(answers) => answers,
            None => {
                let none_yet = vec![None; self.events.len()];
                by_grant.entry(grant.clone()).or_insert(none_yet)
            }
        };
        if matches!(answers[event], None | Some(Answer::Served)) {
            answers[event] = Some(answer);
        }
    }

    /// Refuses the call's first request unless its events are on `route`, which is that of the grant. A later
    /// request may go anywhere, since the event could not be diverted without repeating the first.
    pub(super) fn check_route(&mut self, grant: &GrantName, route: Route) -> Result<(), Refusal> {
        if self.requests == 1 && self.events.iter().any(|event| event.route != route) {
            self.note_answer(grant, Answer::Diverted);
        }
        self.check_not_diverted()
    }

    fn check_not_diverted(&self) -> Result<(), Refusal> {
        match &self.answers[..] {
            [(grant, Answer::Diverted)] => Err(Refusal::unavailable(format!(
                "the event will come again, in the instance for the grant {grant}"
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses a request under a grant that is paused, be it by an answer in this very call.
    pub(super) fn check_not_paused(&mut self, grant: &GrantName) -> Result<(), Refusal> {
        if self.paused.contains(grant) {
            self.note_answer(grant, Answer::NotSent);
        } else if !matches!(self.last_answer(grant), Some(Answer::Busy { .. })) {
            return Ok(());
        }
        Err(Refusal::unavailable(format!(
            "the grant {grant} is paused until it answers"
        )))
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
        self.staged.charge.set(|| total);
        if self.staged.charge.is_overrun() {
            return Err(Refusal::unavailable(
                "the Pipeline is over its memory limit",
            ));
        }
        self.bytes = total;
        Ok(())
    }

    /// The messages that go out together are one request.
    pub(super) fn count_messages(&mut self, count: usize) -> Result<(), Refusal> {
        self.count_request(0)?;
        if self.messages + count > limits::MESSAGES_PER_CALL {
            return Err(Refusal::limit(format!(
                "over the limit of {} messages in one call",
                limits::MESSAGES_PER_CALL
            )));
        }
        self.messages += count;
        Ok(())
    }

    pub(super) fn count_request(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.check_not_diverted()?;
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
