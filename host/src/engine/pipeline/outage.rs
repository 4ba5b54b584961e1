//! Telling a grant's outage from the failures of single keys, and probing the grant until it ends.
//!
//! A key is to blame for a failed request only if the grant has served another request since that
//! key last failed. Several keys in a row with no such proof against them make an outage.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Answer, GrantName, Handler};
use crate::base::backoff::Backoff;
use crate::engine::queue::{FailureKind, Key, Queue};

const KEYS_THAT_MAKE_AN_OUTAGE: usize = 5;
const PROBE_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(200),
    longest: Duration::from_secs(5),
};
/// Trying a refused credential more often could lock its account.
pub const UNAUTHORIZED_DELAY: Duration = Duration::from_secs(120);
pub const CREDENTIAL_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// With this many keys waiting for grants, no more events are offered. An object that was offered is
/// owed its delete, so each would add to the queue for as long as the outage lasts.
const MOST_WAITING_KEYS: usize = 1_000;

/// The keys that wait for one grant, in the order in which they get to probe it.
#[derive(Default)]
struct Waiting {
    by_place: BTreeMap<i64, Key>,
    place_of: HashMap<Key, i64>,
}

impl Waiting {
    /// A key whose request was never sent may be the healthy one that proves there is no outage. So
    /// it goes first, and one that `has_probed` goes last.
    fn add(&mut self, key: &Key, has_probed: bool) {
        self.remove(key);
        let place = if has_probed {
            self.by_place.keys().next_back().map_or(0, |last| last + 1)
        } else {
            self.by_place.keys().next().map_or(0, |first| first - 1)
        };
        self.by_place.insert(place, key.clone());
        self.place_of.insert(key.clone(), place);
    }

    fn remove(&mut self, key: &Key) {
        if let Some(place) = self.place_of.remove(key) {
            self.by_place.remove(&place);
        }
    }

    fn pop(&mut self) -> Option<Key> {
        let (_, key) = self.by_place.pop_first()?;
        self.place_of.remove(&key);
        Some(key)
    }

    fn len(&self) -> usize {
        self.by_place.len()
    }

    fn wake_all(&mut self, queue: &mut Queue, now: Instant) {
        let mut keys = Vec::from_iter(std::mem::take(self).by_place.into_values());
        keys.sort_by_cached_key(|key| queue.serial_of(key));
        for key in &keys {
            queue.wake(key, now);
        }
    }
}

struct Pause {
    probes: u32,
    /// No request is sent before this.
    next_probe: Instant,
    /// The key that was woken to be the next probe.
    woken: Option<Key>,
}

#[derive(Default)]
struct Health {
    /// The number of the last call in which the grant served a request.
    served_in_call: u64,
    /// The keys that have failed since then, and are not known to be to blame.
    streak: BTreeSet<Key>,
    pause: Option<Pause>,
    waiting: Waiting,
    /// Its last answer was a 401.
    is_unauthorized: bool,
    /// The error of the last event whose request failed.
    error: String,
}

/// What is known of a key whose last request failed.
struct KeyHistory {
    failed_in_call: u64,
    was_unauthorized: bool,
    was_to_blame: bool,
}

/// What shows that a failed request is its key's fault.
#[derive(Clone, Copy, PartialEq)]
enum Proof {
    None,
    /// The key was to blame for an earlier failure, so it is no sign of an outage. But there may be one.
    Earlier,
    /// The grant has served another request since the key last failed, or the key is out of tries.
    Fresh,
}

pub(super) struct Outages {
    pipeline: String,
    grants: BTreeMap<GrantName, Health>,
    keys: HashMap<Key, KeyHistory>,
    calls: u64,
    most_waiting: usize,
    next_credential_check: Option<Instant>,
    random: fastrand::Rng,
}

impl Health {
    /// Pauses the grant until its next probe, after a request that got `answer`.
    fn pause_after(&mut self, answer: Answer, random: &mut fastrand::Rng, now: Instant) {
        let probes = self
            .pause
            .as_ref()
            .map_or(0, |pause| pause.probes)
            .saturating_add(1);
        let next_probe = match answer {
            Answer::Busy { until } => until,
            Answer::Unauthorized => now + UNAUTHORIZED_DELAY,
            _ => now + PROBE_BACKOFF.delay(probes, random),
        };
        let woken = self.pause.take().and_then(|pause| pause.woken);
        self.pause = Some(Pause {
            probes,
            next_probe,
            woken,
        });
    }

    fn try_again_now(&mut self, queue: &mut Queue, now: Instant) {
        self.is_unauthorized = false;
        match &mut self.pause {
            Some(pause) => pause.next_probe = now,
            None => self.waiting.wake_all(queue, now),
        }
    }
}

impl Outages {
    pub fn new(pipeline: &str, backlog: Option<usize>, seed: u64) -> Self {
        Self {
            pipeline: pipeline.to_owned(),
            grants: BTreeMap::new(),
            keys: HashMap::new(),
            calls: 0,
            most_waiting: backlog.unwrap_or(usize::MAX).min(MOST_WAITING_KEYS),
            next_credential_check: None,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn pauses(&self) -> impl Iterator<Item = (&GrantName, &Pause)> {
        let grants = self.grants.iter();
        grants.filter_map(|(name, health)| Some((name, health.pause.as_ref()?)))
    }

    /// The grants under which no request may be sent now.
    pub fn paused(&self, now: Instant) -> Vec<GrantName> {
        let paused = self.pauses().filter(|(_, pause)| pause.next_probe > now);
        paused.map(|(name, _)| name.clone()).collect()
    }

    /// Whether so many keys wait that only probes are delivered, and none is due.
    pub fn holds_queue(&self, now: Instant) -> bool {
        let waiting: usize = self
            .grants
            .values()
            .map(|health| health.waiting.len())
            .sum();
        let next_probe = self.pauses().map(|(_, pause)| pause.next_probe).min();
        waiting >= self.most_waiting && next_probe.is_some_and(|at| at > now)
    }

    /// Notes how each grant answered in a call. Call it before [`Outages::judge`].
    pub fn note_call(&mut self, answers: &[(GrantName, Answer)], queue: &mut Queue, now: Instant) {
        self.calls += 1;
        for (grant, answer) in answers {
            if *answer == Answer::NotSent {
                continue;
            }
            let health = self.grants.entry(grant.clone()).or_default();
            health.is_unauthorized = *answer == Answer::Unauthorized;
            if *answer != Answer::Served {
                if health.pause.is_some() {
                    health.pause_after(*answer, &mut self.random, now);
                }
                continue;
            }
            health.served_in_call = self.calls;
            health.streak.clear();
            if health.pause.take().is_some() {
                let (pipeline, waiting) = (&self.pipeline, health.waiting.len());
                info!(pipeline, %grant, waiting, "the grant answers again");
            }
            health.waiting.wake_all(queue, now);
        }
    }

    /// The key's event has ended, and not for want of a grant.
    pub fn forget(&mut self, key: &Key) {
        if self.grants.is_empty() {
            return;
        }
        self.keys.remove(key);
        for health in self.grants.values_mut() {
            health.streak.remove(key);
            health.waiting.remove(key);
            if let Some(pause) = &mut health.pause {
                pause.woken.take_if(|woken| woken == key);
            }
        }
    }

    /// How an event has failed, given the `answers` in its call and the `kind` that its plugin chose.
    pub fn judge(
        &mut self,
        key: &Key,
        (kind, error): (FailureKind, &str),
        answers: &[(GrantName, Answer)],
        queue: &mut Queue,
        now: Instant,
    ) -> FailureKind {
        // A plugin that rejects an event over a 5xx means it. The SDK rejects every 401.
        let explains_failure = |answer: Answer| match answer {
            Answer::Served => false,
            Answer::NotSent | Answer::Unauthorized => true,
            _ => kind != FailureKind::Reject,
        };
        let Some((grant, answer)) = answers.iter().find(|(_, answer)| explains_failure(*answer))
        else {
            self.forget(key);
            return kind;
        };
        if *answer == Answer::NotSent {
            let health = self.grants.entry(grant.clone()).or_default();
            health.waiting.add(key, false);
            return FailureKind::Wait { until: None };
        }

        let proof = self.note_failure(key, grant, *answer, queue);
        let health = self.grants.entry(grant.clone()).or_default();
        error.clone_into(&mut health.error);
        if proof == Proof::None && health.pause.is_none() {
            health.streak.insert(key.clone());
        }
        let is_busy = matches!(answer, Answer::Busy { .. });
        if health.pause.is_none() && (is_busy || health.streak.len() >= KEYS_THAT_MAKE_AN_OUTAGE) {
            warn!(pipeline = self.pipeline, %grant, error, "the grant is paused until it answers");
            health.pause_after(*answer, &mut self.random, now);
            for earlier in std::mem::take(&mut health.streak) {
                queue.excuse(&earlier, now);
                health.waiting.add(&earlier, true);
            }
        }
        if health.pause.is_some() {
            health.waiting.add(key, true);
            return FailureKind::Wait { until: None };
        }
        if proof == Proof::Fresh {
            return kind;
        }
        let kind = match (answer, kind) {
            (Answer::Unauthorized, _) => FailureKind::Wait {
                until: Some(now + UNAUTHORIZED_DELAY),
            },
            (Answer::Unavailable, FailureKind::Retry { after }) => {
                FailureKind::Unanswered { after }
            }
            // A 500 more often comes from the request than from the server's health.
            _ => return kind,
        };
        health.waiting.add(key, true);
        kind
    }

    fn note_failure(
        &mut self,
        key: &Key,
        grant: &GrantName,
        answer: Answer,
        queue: &Queue,
    ) -> Proof {
        let is_unauthorized = answer == Answer::Unauthorized;
        // A token that expires after an outage says nothing of the keys that failed in the outage.
        let earlier = self.keys.remove(key);
        let earlier = earlier.filter(|earlier| earlier.was_unauthorized == is_unauthorized);
        let served_in_call = self.grants.get(grant).map_or(0, |it| it.served_in_call);
        let proof = match earlier {
            _ if queue.failures().gives_way(key) => Proof::Fresh,
            Some(earlier) if earlier.failed_in_call < served_in_call => Proof::Fresh,
            Some(earlier) if earlier.was_to_blame => Proof::Earlier,
            Some(_) | None => Proof::None,
        };
        let history = KeyHistory {
            failed_in_call: self.calls,
            was_unauthorized: is_unauthorized,
            was_to_blame: proof != Proof::None,
        };
        self.keys.insert(key.clone(), history);
        proof
    }

    /// The grants that were refused with a 401, and whose credentials have changed since. It may read files.
    pub fn with_new_credentials(&mut self, handler: &dyn Handler, now: Instant) -> Vec<GrantName> {
        let refused = self
            .grants
            .iter()
            .filter(|(_, health)| health.is_unauthorized);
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

    /// Wakes a key for each grant whose probe is due, or that is among those `with_new_credentials`.
    pub fn wake_probes(
        &mut self,
        with_new_credentials: &[GrantName],
        queue: &mut Queue,
        now: Instant,
    ) {
        for (grant, health) in &mut self.grants {
            if with_new_credentials.contains(grant) {
                health.try_again_now(queue, now);
            }
            let Some(pause) = health
                .pause
                .as_mut()
                .filter(|pause| pause.next_probe <= now)
            else {
                continue;
            };
            while !pause.woken.as_ref().is_some_and(|key| queue.is_ready(key))
                && let Some(key) = health.waiting.pop()
            {
                queue.wake(&key, now);
                pause.woken = Some(key);
            }
        }

        // The queue gives some keys up with no success that would be seen here.
        if self.keys.len() > 2 * queue.totals().keys + MOST_WAITING_KEYS {
            self.keys
                .retain(|key, _| queue.failures().get(key).is_some());
        }
    }

    /// For `redrive`: probes each grant at once.
    pub fn try_again_now(&mut self, queue: &mut Queue, now: Instant) {
        for health in self.grants.values_mut() {
            health.try_again_now(queue, now);
        }
    }

    pub fn forget_all(&mut self, queue: &mut Queue, now: Instant) {
        self.keys.clear();
        for mut health in std::mem::take(&mut self.grants).into_values() {
            health.waiting.wake_all(queue, now);
        }
    }

    pub fn next_timer(&self, now: Instant) -> Option<Instant> {
        let probes = self.pauses().map(|(_, pause)| pause.next_probe);
        probes
            .filter(|at| *at > now)
            .chain(self.next_credential_check)
            .min()
    }

    /// What is wrong with the first grant that holds events up.
    pub fn problem(&self) -> Option<String> {
        self.grants.iter().find_map(|(grant, health)| {
            let is_probed = health.pause.as_ref().is_some_and(|it| it.woken.is_some());
            let is_down = health.pause.is_some() || health.is_unauthorized;
            (is_down && (health.waiting.len() > 0 || is_probed))
                .then(|| format!("events wait for the grant {grant}: {}", health.error))
        })
    }
}
