//! Delivering a batch or a flush, and what follows from each way that the call can end.

use std::time::{Duration, Instant};

use tracing::warn;

use super::instance::Lost;
use super::memory::LONGEST_FULL_DELAY;
use super::{Answer, Attempts, Outcome, PendingCommit, Pipeline, Reason, Record, Reply};
use crate::engine::cache::Cause;
use crate::engine::queue::{Duty, Event, FailureKind, LONGEST_UNANSWERED_DELAY, RETRY_BACKOFF};

/// How soon a failed flush is tried again after new events, or after a rejection.
const FLUSH_RECHECK_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum CallKind {
    /// No events.
    FlushOnly,
    /// Events of the first sync, which is not over yet; of another instance; or a finalizer's duty.
    EventsOnly,
    EventsThenFlush,
    /// The retry of one replay that failed. Like any replay, it neither flushes nor emits.
    ReplayRetry,
}

impl CallKind {
    fn flushes(self) -> bool {
        matches!(self, Self::FlushOnly | Self::EventsThenFlush)
    }
}

impl Pipeline {
    fn kind_of_call(&self, events: &[Event]) -> CallKind {
        match events.first() {
            None => CallKind::FlushOnly,
            Some(event) if event.cause == Cause::Replay => CallKind::ReplayRetry,
            Some(_) if self.is_synced() => CallKind::EventsThenFlush,
            Some(_) => CallKind::EventsOnly,
        }
    }

    /// Delivers a batch from the queue. With no events, it is the call that only flushes.
    pub(super) fn deliver(&mut self, events: Vec<Event>) {
        let kind = self.kind_of_call(&events);
        if self.workers.is_some() && !matches!(kind, CallKind::FlushOnly | CallKind::ReplayRetry) {
            return self.begin_call(events);
        }
        if let ([event], Some(finalizers)) = (&events[..], &self.finalizers)
            && event.duty != Duty::Handle
        {
            let reply = finalizers.write(event, self.outages.paused(self.now()));
            return self.settle_without_flush(events, Ok(reply));
        }
        let result = self.call(&events, kind.flushes());
        self.settle(events, kind, result);
    }

    pub(super) fn settle_without_flush(&mut self, events: Vec<Event>, result: Result<Reply, Lost>) {
        self.settle(events, CallKind::EventsOnly, result);
    }

    fn settle(&mut self, events: Vec<Event>, kind: CallKind, result: Result<Reply, Lost>) {
        let mut reply = match result {
            Ok(reply) => reply,
            Err(lost) => {
                self.blame(&events, lost);
                return;
            }
        };

        let now = self.now();
        if self.shared.settings.mode.is_live() {
            self.allow_for_outages(&events, &mut reply, now);
        }
        let mut pending = PendingCommit::default();
        if kind.flushes() {
            pending.has_flush = !matches!(reply.flush, Outcome::Failed(..));
            self.settle_flush(reply.flush, kind);
            pending.follows_flush = pending.has_flush && self.passes_check(now);
        }
        if let Some(instance) = &mut self.instance {
            if kind.flushes() {
                pending.hops = std::mem::take(&mut instance.owed_hops);
            }
            if pending.follows_flush {
                pending.commit.publication = std::mem::take(&mut instance.unpublished);
            } else if kind == CallKind::ReplayRetry && instance.synced {
                // What the replay staged is published by a flush of its own.
                instance.flushes.due = Some(now);
            }
        }
        // Each new instance is offered the rejected events, which must not end the back-off of traps.
        let is_rejected_again = |(event, outcome): (&Event, &Outcome)| {
            event.attempt > 1 && matches!(outcome, Outcome::Failed(FailureKind::Reject, _))
        };
        if kind != CallKind::FlushOnly && !events.iter().zip(&reply.events).all(is_rejected_again) {
            self.starts = Attempts::default();
            self.fullness.note_fitted(&events);
            // These events may be what a flush that traps was missing.
            let delay = match self.flush_trap_reason {
                Reason::Limit => LONGEST_FULL_DELAY,
                _ => FLUSH_RECHECK_DELAY,
            };
            if let Some(due) = &mut self.trapped_flushes.due {
                *due = (*due).min(now + delay);
            }
        }
        if kind != CallKind::ReplayRetry {
            let records = reply.staged.records;
            pending.commit.records = lines_to_commit(records, &reply.events, pending.has_flush);
            pending.enqueued = reply.staged.enqueued;
            let hops = events.iter().map(|event| event.hops);
            pending.hops = hops.fold(pending.hops, u8::max);
        }
        pending.adds_finalizer = matches!(&events[..], [event] if event.duty == Duty::AddFinalizer);
        let keys = events.into_iter().map(|event| event.key);
        pending.outcomes = keys.zip(reply.events).collect();
        self.commit(pending);
    }

    /// Changes the outcome of each event, or of the flush, that failed for want of a grant, so that
    /// it waits for that.
    fn allow_for_outages(&mut self, events: &[Event], reply: &mut Reply, now: Instant) {
        let queue = &mut *self.shared.queue.lock();
        self.outages.note_call(&reply.answers, queue, now);
        for (event, outcome) in events.iter().zip(&mut reply.events) {
            match outcome {
                Outcome::Failed(kind, error) => {
                    *kind =
                        self.outages
                            .judge(&event.key, (*kind, error), &reply.answers, queue, now);
                }
                Outcome::Done | Outcome::Requeue(_) => self.outages.forget(&event.key),
            }
        }
        let is_unanswered =
            |(_, answer): &_| matches!(answer, Answer::Unavailable | Answer::NotSent);
        if let Outcome::Failed(kind, _) = &mut reply.flush
            && let FailureKind::Retry { after } = *kind
            && reply.answers.iter().any(is_unanswered)
        {
            *kind = FailureKind::Unanswered { after };
        }
    }

    fn blame(&mut self, events: &[Event], lost: Lost) {
        match lost {
            Lost::Full => self.shared.queue.lock().make_room(events),
            Lost::FlushTooLarge(error) => self.blame_flush(Reason::Limit, &error),
            Lost::Trap(error) if events.is_empty() => self.blame_flush(Reason::Flush, &error),
            Lost::Trap(error) => self.blame_events(events, &error),
        }
    }

    fn blame_flush(&mut self, reason: Reason, error: &str) {
        let error = format!("the flush traps: {error}");
        let failures = self.trapped_flushes.failures;
        self.trapped_flushes = self.back_off_from(error, failures, RETRY_BACKOFF.longest);
        self.flush_trap_reason = reason;
    }

    fn blame_events(&mut self, events: &[Event], error: &str) {
        let mut queue = self.shared.queue.lock();
        if let Some(guilty) = queue.blame(events) {
            let decision = queue.fail(guilty, FailureKind::RETRY, error, self.now());
            drop(queue);
            self.shared.log_failure(guilty, decision, error);
        }
    }

    /// Decides from a flush's outcome when the next flush is due.
    fn settle_flush(&mut self, outcome: Outcome, call: CallKind) {
        let was_owed = self.instance.as_ref().is_some_and(|it| it.owes_flush);
        let had_events = call == CallKind::EventsThenFlush || was_owed;
        let now = self.now();
        let Some(Attempts {
            failures,
            due,
            error,
        }) = self.instance.as_ref().map(|it| &it.flushes)
        else {
            return;
        };
        // A flush at the end of a batch must not cancel the `requeue` timer that an earlier flush set.
        let timer = due.filter(|due| had_events && error.is_none() && *due > now);
        let flushes = match outcome {
            Outcome::Requeue(after) => {
                let due = now + after;
                Attempts::due_at(Some(timer.map_or(due, |timer| timer.min(due))))
            }
            Outcome::Done => Attempts::due_at(timer),
            Outcome::Failed(kind, error) => self.fail_flush(*failures, kind, &error, now),
        };
        self.trapped_flushes = Attempts::default();
        if let Some(instance) = &mut self.instance {
            instance.synced = true;
            instance.owes_flush = false;
            instance.flushes = flushes;
            // The check is run again as soon as a flush works.
            instance.checks.due = None;
        }
    }

    fn fail_flush(
        &mut self,
        failures: u32,
        kind: FailureKind,
        error: &str,
        now: Instant,
    ) -> Attempts {
        warn!(
            pipeline = self.shared.name,
            error, "the flush failed; what is published stays"
        );
        let not_before = match kind {
            FailureKind::Retry { after } | FailureKind::Unanswered { after } => Some(now + after),
            FailureKind::Pause { until } => Some(until),
            FailureKind::Wait { until } => until,
            // What stands in the way may be mended outside the cluster, as on the disk.
            FailureKind::Reject if self.shared.settings.mode.is_live() => {
                Some(now + FLUSH_RECHECK_DELAY)
            }
            FailureKind::Reject => None,
        };
        let error = format!("the flush fails: {error}");
        let longest = match kind {
            FailureKind::Unanswered { .. } => LONGEST_UNANSWERED_DELAY,
            _ => RETRY_BACKOFF.longest,
        };
        let mut attempts = self.back_off_from(error, failures, longest);
        attempts.due = match (attempts.due, not_before) {
            (Some(due), Some(not_before)) => Some(due.max(not_before)),
            _ => None,
        };
        attempts
    }
}

/// The lines of the records whose event, or whose flush, did not fail.
fn lines_to_commit(records: Vec<Record>, outcomes: &[Outcome], flush_worked: bool) -> Vec<u8> {
    let mut lines = Vec::new();
    for record in records {
        let succeeded = match record.event {
            Some(index) => !matches!(outcomes[index], Outcome::Failed(..)),
            None => flush_worked,
        };
        if succeeded {
            lines.extend_from_slice(record.line.as_bytes());
        }
    }
    lines
}
