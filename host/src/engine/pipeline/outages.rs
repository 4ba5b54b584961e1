//! Telling a grant's outage from the failures of single keys, with a breaker for each grant.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::breaker::Breaker;
use super::{
    Answer, GrantName, Handler, Outcome, Problem, Reason, Reply, Routes, Settings, Staged,
};
use crate::engine::cache::ChangeKind;
use crate::engine::queue::{Blame, Event, FailureKind, Queue, Route};

pub const CREDENTIAL_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// The least time between two DELETEs that find nothing, so that even three tries outlast a proxy's reload.
const ABSENT_DELAY: Duration = Duration::from_millis(1_500);
/// With this many keys waiting for its grants, a route offers only probes. An object that was offered is owed
/// its delete, so each would add to the queue for as long as the outage lasts.
const MOST_WAITING_KEYS: usize = 1_000;

pub(super) struct Outages {
    pipeline: String,
    /// In a run that must end no breaker opens, and each key spends its tries.
    is_live: bool,
    most_waiting: usize,
    routes: Routes,
    breakers: BTreeMap<GrantName, Breaker>,
    next_credential_check: Option<Instant>,
}

/// Whether the receiver may have forgotten the object that the event is to delete.
fn may_be_forgotten(answer: Answer, event: &Event) -> bool {
    answer == Answer::Absent && event.kind == ChangeKind::Deleted
}

/// Whether an event may have ended as it did only because the grant is down.
fn explains(answer: Answer, event: &Event, outcome: &Outcome) -> bool {
    match (answer, outcome) {
        (Answer::Served, _) => false,
        // A plugin that rejects an event over a 5xx means it. The SDK rejects every 4xx.
        (Answer::Unavailable | Answer::Busy { .. }, Outcome::Failed(FailureKind::Reject, _)) => {
            false
        }
        (_, Outcome::Failed(..)) => true,
        (_, Outcome::Done | Outcome::Requeue(_)) => may_be_forgotten(answer, event),
    }
}

/// The call's answers as they were for its event at `index`. A batch of messages may be stored in part.
fn answers_for(
    index: usize,
    of_call: &[(GrantName, Answer)],
    staged: &Staged,
) -> Vec<(GrantName, Answer)> {
    let own = |grant| *staged.answers_by_event.get(grant)?.get(index)?;
    let answers = of_call.iter();
    answers
        .map(|(grant, answer)| (grant.clone(), own(grant).unwrap_or(*answer)))
        .collect()
}

/// The retry that follows a request that got `answer`. A wait that the plugin asked for holds too.
fn retry_after(
    answer: Answer,
    failure: FailureKind,
    is_own_fault: bool,
    now: Instant,
) -> FailureKind {
    let mut after = match failure {
        FailureKind::Retry { after, .. } => after,
        FailureKind::Reject | FailureKind::Blocked => Duration::ZERO,
    };
    after = after.max(match answer {
        Answer::Busy { until } => until.saturating_duration_since(now),
        Answer::Absent => ABSENT_DELAY,
        _ => Duration::ZERO,
    });
    let blame = match answer {
        _ if is_own_fault => Blame::Key,
        Answer::Unauthorized => Blame::KeyOrCredentials,
        _ => Blame::KeyOrGrant,
    };
    FailureKind::Retry { after, blame }
}

impl Outages {
    pub fn new(pipeline: &str, settings: &Settings) -> Self {
        let backlog = settings.backlog.unwrap_or(usize::MAX);
        Self {
            pipeline: pipeline.to_owned(),
            is_live: settings.mode.is_live(),
            most_waiting: backlog.min(MOST_WAITING_KEYS),
            routes: settings.routes.clone(),
            breakers: BTreeMap::new(),
            next_credential_check: None,
        }
    }

    /// The grants under which no request may be sent now.
    pub fn paused(&self) -> Vec<GrantName> {
        let breakers = self.breakers.iter();
        let open = breakers.filter(|(_, breaker)| breaker.open_until().is_some());
        open.map(|(grant, _)| grant.clone()).collect()
    }

    /// Whether so many keys wait that no event of this route is offered until the next probe.
    pub fn holds(&self, route: Route) -> bool {
        let mut down = self.breakers.iter().filter_map(|(grant, it)| {
            let is_down = !it.is_closed() && it.holds_events();
            (is_down && self.routes.of(grant) == route).then_some(it)
        });
        let waiting: usize = down.clone().map(Breaker::waiting).sum();
        waiting >= self.most_waiting.max(1) && down.all(|it| it.open_until().is_some())
    }

    /// Tells the breakers how each grant answered in a call, and corrects the outcomes which that explains.
    pub fn judge(&mut self, events: &[Event], reply: &mut Reply, queue: &mut Queue, now: Instant) {
        let has_failed = |outcome: &Outcome| matches!(outcome, Outcome::Failed(..));
        let mut outcomes = reply.events.iter().chain(std::iter::once(&reply.flush));
        let error = outcomes.find_map(|outcome| match outcome {
            Outcome::Failed(_, error) => Some(error.as_str()),
            Outcome::Done | Outcome::Requeue(_) => None,
        });
        for (grant, answer) in &reply.answers {
            let breaker = self.breakers.entry(grant.clone()).or_default();
            // A plugin that does not fail over a 403 or a 404 has expected it.
            let is_expected = *answer == Answer::Refused && error.is_none();
            if *answer == Answer::Served || is_expected {
                if !breaker.is_closed() {
                    let (pipeline, waiting) = (&self.pipeline, breaker.waiting());
                    info!(pipeline, %grant, waiting, "the grant answers again");
                }
                breaker.note_served(queue, now);
            } else if *answer != Answer::NotSent && self.is_live {
                let was_closed = breaker.is_closed();
                breaker.note_unserved(*answer, queue, now);
                if was_closed && !breaker.is_closed() {
                    warn!(pipeline = self.pipeline, %grant, error, "the grant is paused, as its answer asks");
                }
            }
        }

        for (index, (event, outcome)) in events.iter().zip(&mut reply.events).enumerate() {
            let answers = match has_failed(outcome) {
                true => Cow::Owned(answers_for(index, &reply.answers, &reply.staged)),
                false => Cow::Borrowed(&reply.answers),
            };
            self.judge_event(event, outcome, &answers, queue, now);
        }
        let unserved = reply.answers.iter().find(|it| it.1 != Answer::Served);
        if let (Some((_, answer)), Outcome::Failed(kind, _)) = (unserved, &mut reply.flush) {
            *kind = retry_after(*answer, *kind, false, now);
        }
    }

    pub fn forget(&mut self, event: &Event) {
        for breaker in self.breakers.values_mut() {
            breaker.forget(&event.key);
        }
    }

    /// A clean-up may use several grants. It is done only when each one that found nothing is believed.
    fn judge_event(
        &mut self,
        event: &Event,
        outcome: &mut Outcome,
        answers: &[(GrantName, Answer)],
        queue: &Queue,
        now: Instant,
    ) {
        let explaining = answers.iter().filter(|it| explains(it.1, event, outcome));
        let (mut absences, failures): (Vec<_>, Vec<_>) =
            explaining.partition(|it| may_be_forgotten(it.1, event));
        absences.retain(|(grant, _)| !self.believes_absence(grant, event, queue, now));
        if let Some((grant, answer)) = failures.first().or(absences.first()) {
            return self.hold_against(event, outcome, (grant, *answer), now);
        }
        // A plugin may reject the event over that very answer.
        let ends_absent = answers
            .last()
            .is_some_and(|it| may_be_forgotten(it.1, event));
        if ends_absent && matches!(outcome, Outcome::Failed(FailureKind::Reject, _)) {
            *outcome = Outcome::Done;
        }
        self.forget(event);
    }

    /// A catalog may really lack thousands of objects, and their deletes must not hold up all else. So
    /// these do not count towards opening the breaker.
    fn believes_absence(
        &mut self,
        grant: &GrantName,
        event: &Event,
        queue: &Queue,
        now: Instant,
    ) -> bool {
        let breaker = self.breakers.entry(grant.clone()).or_default();
        breaker.note_failure(&event.key, Answer::Absent, false, now)
            || queue
                .failures()
                .is_last_attempt(breaker.streak_of(&event.key))
    }

    /// Has the event retried, or wait for the grant, because of this answer.
    fn hold_against(
        &mut self,
        event: &Event,
        outcome: &mut Outcome,
        (grant, answer): (&GrantName, Answer),
        now: Instant,
    ) {
        let breaker = self.breakers.entry(grant.clone()).or_default();
        let (was_sent, was_closed) = (answer != Answer::NotSent, breaker.is_closed());
        let is_absent = may_be_forgotten(answer, event);
        let is_own_fault =
            was_sent && !is_absent && breaker.note_failure(&event.key, answer, self.is_live, now);

        let (failure, error) = match std::mem::replace(outcome, Outcome::Done) {
            Outcome::Failed(failure, error) => (failure, error),
            Outcome::Done | Outcome::Requeue(_) => {
                let error = "the DELETE found nothing, which is believed once the grant serves another request";
                (FailureKind::RETRY, error.to_owned())
            }
        };
        if was_sent {
            breaker.error.clone_from(&error);
        }
        if was_closed && !breaker.is_closed() {
            warn!(pipeline = self.pipeline, %grant, error, "the grant is paused until it answers");
        }
        let is_blocked = !breaker.is_closed() && !is_absent;
        if is_blocked || !is_own_fault {
            breaker.add_to_line(&event.key, was_sent);
        }
        let failure = match is_blocked {
            true => FailureKind::Blocked,
            false => retry_after(answer, failure, is_own_fault, now),
        };
        *outcome = Outcome::Failed(failure, error);
    }

    /// The grants that were refused with a 401, and whose credentials have changed since. It may read files.
    pub fn with_new_credentials(&mut self, handler: &dyn Handler, now: Instant) -> Vec<GrantName> {
        let refused = self.breakers.iter().filter(|(_, it)| it.is_unauthorized());
        let mut refused: Vec<_> = refused.map(|(grant, _)| grant.clone()).collect();
        if refused.is_empty() {
            self.next_credential_check = None;
        } else if self.next_credential_check.is_some_and(|at| at > now) {
            refused.clear();
        } else {
            self.next_credential_check = Some(now + CREDENTIAL_CHECK_INTERVAL);
            refused.retain(|grant| handler.has_new_credentials(grant));
        }
        refused
    }

    /// Wakes a key for each grant whose pause is over, or for which `ends_pause` holds.
    pub fn wake_probes(
        &mut self,
        ends_pause: impl Fn(&GrantName) -> bool,
        queue: &mut Queue,
        now: Instant,
    ) {
        for (grant, breaker) in &mut self.breakers {
            if ends_pause(grant) {
                breaker.try_again_now(queue, now);
            }
            breaker.wake_probe(queue, now);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let pauses = self.breakers.values().filter_map(Breaker::open_until);
        pauses.chain(self.next_credential_check).min()
    }

    /// What is wrong with the first grant that holds events up.
    pub fn problem(&self, is_of_tenant: bool) -> Option<Problem> {
        let (grant, breaker) = self.breakers.iter().find(|(_, it)| it.holds_events())?;
        let mut message = format!("events wait for the grant {grant}: {}", breaker.error);
        if breaker.is_unauthorized() {
            message +=
                "; it is tried every 2 minutes, and at once when its credentials change, or ";
            message += match is_of_tenant {
                true => "when you suspend and resume the Pipeline",
                false => "on `informlet redrive`",
            };
        }
        let reason = Reason::Grant;
        Some(Problem { reason, message })
    }
}
