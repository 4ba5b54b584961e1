//! One replica's decisions. It is told what the server said, and says what to ask next. It sends
//! nothing itself, and reads all time from its `Clock`.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::time::Instant;

use xxhash_rust::xxh3::Xxh3Default;

use super::claim::Claim;
use super::heartbeat::Heartbeat;
use super::survey::{Survey, others};
use super::traffic::{InFlight, Traffic};
use super::view::View;
use super::{Answer, Health, Lease, LeaseTimes, Offer, Request, Tenure};
use crate::base::clock::Clock;

/// Why a replica does not hold a pipeline.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Standing {
    /// With the name of another Pod or machine.
    HeldBy(String),
    /// It is changing hands, or has not been read yet.
    Undecided,
    Failing(String),
}

#[derive(PartialEq)]
enum Presence {
    /// It has not seen a list yet.
    Arriving,
    Present,
    Leaving,
    Left,
}

pub struct Replica {
    host: String,
    /// A run that ends takes what is free, and has no part in the shares.
    has_share: bool,
    times: LeaseTimes,
    clock: Clock,
    random: fastrand::Rng,
    presence: Presence,
    heartbeat: Heartbeat,
    view: View,
    /// By the names of their Leases.
    claims: BTreeMap<String, Claim>,
    traffic: Traffic,
    /// The other replicas, and since when this one has had too much beside just those.
    uneven: Option<(Vec<String>, Instant)>,
}

fn new_heartbeat(host: &str, random: &mut fastrand::Rng, times: LeaseTimes) -> Heartbeat {
    Heartbeat::new(&format!("{host}-{:08x}", random.u32(..)), times)
}

impl Replica {
    /// `host` begins the name of its heartbeat.
    pub fn new(host: &str, has_share: bool, times: LeaseTimes, clock: Clock, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            host: host.to_owned(),
            has_share,
            times,
            clock,
            heartbeat: new_heartbeat(host, &mut random, times),
            random,
            presence: Presence::Arriving,
            view: View::new(times.duration),
            claims: BTreeMap::new(),
            traffic: Traffic::default(),
            uneven: None,
        }
    }

    // What the pipelines say and ask.

    /// A version of the pipeline with this Lease could run here, until [`Replica::withdraw`].
    pub fn stand_for(&mut self, name: &str) {
        let claim = self.claims.entry(name.to_owned()).or_default();
        claim.candidacies += 1;
        claim.stood_at = Some(self.clock.now());
        claim.failed_at = None;
    }

    pub fn withdraw(&mut self, name: &str) {
        if let Some(claim) = self.claims.get_mut(name) {
            claim.candidacies -= 1;
        }
    }

    /// Whether the pipeline may start. If so, its Lease is not handed on before [`Replica::let_go`].
    pub fn begin(&mut self, name: &str) -> bool {
        let taken = self.claims.get_mut(name);
        let Some(claim) = taken.filter(|it| it.tenure == Tenure::Taken) else {
            return false;
        };
        claim.tenure = Tenure::Held;
        true
    }

    pub fn report(&mut self, name: &str, health: Health) {
        if let Some(claim) = self.claims.get_mut(name)
            && claim.health.is_none_or(|(last, _)| last != health)
        {
            claim.health = Some((health, self.clock.now()));
        }
    }

    /// The pipeline has stopped.
    pub fn let_go(&mut self, name: &str) {
        if let Some(claim) = self.claims.get_mut(name) {
            claim.tenure = Tenure::None;
            claim.health = None;
        }
        if !self
            .view
            .get(name)
            .is_some_and(|it| self.survey().is_mine(it))
        {
            self.traffic.read_again(name);
        }
    }

    pub fn tenure(&self, name: &str) -> Tenure {
        self.claims.get(name).map_or(Tenure::None, |it| it.tenure)
    }

    /// Until when the pipeline may act. `None` if it may not.
    pub fn term_end(&self, name: &str) -> Option<Instant> {
        let is_held = self.claims.get(name).is_some_and(Claim::is_held);
        self.end_of_term().filter(|_| is_held)
    }

    pub fn standing(&self, name: &str) -> Standing {
        let failure = self.traffic.failure(name);
        if let Some(why) = self.heartbeat.problem.as_ref().or(failure) {
            return Standing::Failing(why.clone());
        }
        let now = self.clock.now();
        match self.view.get(name) {
            Some(lease) if self.survey().is_mine(lease) || self.tenure(name) == Tenure::Taken => {
                Standing::Undecided
            }
            // A replica that cannot renew could not take over.
            Some(lease) if self.has_term(now) && !self.survey().is_free(lease) => {
                Standing::HeldBy(lease.host())
            }
            _ => Standing::Undecided,
        }
    }

    /// Whether the holder of this Lease has been seen to renew since the pipeline stood for it. One that was
    /// killed looks like any other until its time is over.
    pub fn has_living_holder(&self, name: &str) -> bool {
        let stood_at = self.claims.get(name).and_then(|it| it.stood_at);
        matches!(self.standing(name), Standing::HeldBy(_))
            && self.view.holder_renewed_at(name) > stood_at
    }

    /// A digest of all that the pipelines can ask but [`Replica::term_end`]. While it stays the same, none of
    /// them has news.
    pub fn digest_of_answers(&self) -> u64 {
        let mut digest = Xxh3Default::new();
        for (name, claim) in &self.claims {
            (name, claim.tenure as u8).hash(&mut digest);
            if claim.tenure != Tenure::Held {
                let has_renewed = self.view.holder_renewed_at(name) > claim.stood_at;
                (self.standing(name), has_renewed).hash(&mut digest);
            }
        }
        digest.finish()
    }

    /// When its term ends, for whatever it holds.
    pub fn end_of_term(&self) -> Option<Instant> {
        self.heartbeat.term_end(self.clock.now())
    }

    /// Once every pipeline has let go, it hands their Leases on and deletes its heartbeat.
    pub fn leave(&mut self) {
        self.presence = Presence::Leaving;
    }

    pub fn has_left(&self) -> bool {
        self.presence == Presence::Left
    }

    /// Whether no pipeline stands for a Lease or uses one.
    pub fn is_unused(&self) -> bool {
        !self.claims.values().any(Claim::is_in_use)
    }

    /// After it has left. It begins again under a new name, and awaits no earlier answer.
    pub fn come_back(&mut self) {
        self.lose_all();
        self.traffic.forget_requests();
        self.heartbeat = new_heartbeat(&self.host, &mut self.random, self.times);
        self.presence = Presence::Arriving;
    }

    // What the server says.

    /// All the Leases of the group.
    pub fn listed(&mut self, leases: Vec<Lease>) {
        self.view.set_all(leases, self.clock.now());
        if self.presence == Presence::Arriving {
            self.presence = Presence::Present;
        }
    }

    /// An event of the watch that follows the list.
    pub fn watched(&mut self, lease: Lease, is_deleted: bool) {
        self.traffic.note_watched(&lease.name);
        if is_deleted {
            self.view.remove(&lease.name, self.clock.now());
        } else {
            self.view.set(lease, self.clock.now());
        }
    }

    /// Each of [`Replica::requests`] must get one answer.
    pub fn answered(&mut self, request: &Request, answer: Answer) {
        let (name, now) = (request.name(), self.clock.now());
        let Some(InFlight { sent, is_overtaken }) = self.traffic.end(name) else {
            return;
        };
        if name == self.heartbeat.identity() {
            return self.heartbeat_answered(request, answer, sent, now);
        }
        self.traffic.note_answer(name, &answer, now);
        match answer {
            Answer::Stored(lease) => {
                self.follow_holder(request, &lease);
                if !is_overtaken {
                    self.view.set(lease, now);
                }
            }
            Answer::Missing if !is_overtaken => self.view.confirm_missing(name, now),
            Answer::Missing | Answer::Conflict | Answer::Failed(_) => {}
        }
    }

    fn heartbeat_answered(
        &mut self,
        request: &Request,
        answer: Answer,
        sent: Instant,
        now: Instant,
    ) {
        if matches!(request, Request::Delete(_)) {
            self.presence = Presence::Left;
            return;
        }
        // A late renewal begins a new term, and must not prolong the tenures of the one before.
        if !self.has_term(now) {
            self.lose_all();
            self.view.restart_timers(now);
        }
        if self.heartbeat.answered(request, answer, sent).is_err() {
            self.lose_all();
            self.heartbeat = new_heartbeat(&self.host, &mut self.random, self.times);
        }
    }

    /// `stored` is the answer to `request`.
    fn follow_holder(&mut self, request: &Request, stored: &Lease) {
        let is_mine = self.survey().is_mine(stored);
        let Some(claim) = self.claims.get_mut(&stored.name) else {
            return;
        };
        if !is_mine {
            claim.lose();
        } else if claim.tenure == Tenure::None && matches!(request, Request::Write(_)) {
            claim.tenure = Tenure::Taken;
        }
    }

    fn lose_all(&mut self) {
        self.claims.values_mut().for_each(Claim::lose);
        self.uneven = None;
    }

    // What follows from both.

    /// Decides anew, and returns what is to be sent now. Call it after each change, and several times
    /// in an interval.
    pub fn requests(&mut self) -> Vec<Request> {
        let now = self.clock.now();
        if matches!(self.presence, Presence::Arriving | Presence::Left) {
            return Vec::new();
        }
        self.tidy(now);
        self.judge_failures(now);
        let offer = self.offer();
        self.view.note_objects(&offer);
        let mut of_heartbeat = self.heartbeat.request(&offer, now);
        let mut requests = Vec::new();
        if self.has_term(now) {
            self.balance(&offer, now);
            let wanted = self.survey().requests(&offer);
            requests = self.traffic.admit(wanted, self.times.interval, now);
            if self.presence == Presence::Leaving && self.holds_nothing() {
                of_heartbeat = Some(self.heartbeat.deletion());
            }
        } else {
            self.lose_all();
            if self.presence == Presence::Leaving && !self.traffic.awaits_answer() {
                self.presence = Presence::Left;
                return Vec::new();
            }
        }
        requests.extend(of_heartbeat);
        requests.retain(|it| self.traffic.begin(it, now));
        requests
    }

    fn survey(&self) -> Survey<'_> {
        Survey {
            identity: self.heartbeat.identity(),
            has_share: self.has_share,
            view: &self.view,
            claims: &self.claims,
            times: self.times,
            now: self.clock.now(),
        }
    }

    fn has_term(&self, now: Instant) -> bool {
        self.heartbeat.term_end(now).is_some()
    }

    fn holds_nothing(&self) -> bool {
        self.claims.is_empty()
            && self.traffic.is_settled()
            && !self
                .view
                .pipelines()
                .any(|lease| self.survey().is_mine(lease))
    }

    fn tidy(&mut self, now: Instant) {
        for claim in self.claims.values_mut() {
            if claim.candidacies == 0 && claim.tenure == Tenure::Taken {
                claim.tenure = Tenure::None;
            }
        }
        self.claims.retain(|_, it| it.is_in_use());
        self.view.prune(|name| self.claims.contains_key(name));
        let survey = self.survey();
        let is_free = |name: &String| self.view.get(name).is_some_and(|it| survey.is_free(it));
        let free = Vec::from_iter(self.claims.keys().map(is_free));
        for (claim, is_free) in self.claims.values_mut().zip(free) {
            claim.free_since = is_free.then(|| claim.free_since.unwrap_or(now));
        }
    }

    fn judge_failures(&mut self, now: Instant) {
        if !self.has_share {
            return;
        }
        let others = others(&self.view, self.heartbeat.identity());
        for (name, claim) in &mut self.claims {
            claim.judge_failure(name, &others, self.times, now);
        }
    }

    fn offer(&self) -> Offer {
        let mut offer = Offer::default();
        for (name, claim) in &self.claims {
            if self.has_share && claim.is_offered() {
                offer.insert(name, claim.objects());
            }
        }
        offer
    }

    fn balance(&mut self, offer: &Offer, now: Instant) {
        let (surplus, replicas) = self.survey().surplus(offer);
        let since = match self.uneven.take() {
            _ if surplus.is_empty() => return,
            Some((earlier, since)) if earlier == replicas => since,
            _ => now,
        };
        if now < since + self.times.patience {
            self.uneven = Some((replicas, since));
            return;
        }
        for name in surplus {
            if let Some(claim) = self.claims.get_mut(&name) {
                claim.tenure = Tenure::HandingOn;
            }
        }
    }
}
