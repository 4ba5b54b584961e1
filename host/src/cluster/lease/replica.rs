//! One replica's decisions. It is told what the server said, and says what to ask next. It sends
//! nothing itself, and reads all time from its `Clock`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::heartbeat::Heartbeat;
use super::record::WITH_HEARTBEAT;
use super::shares::{self, Share};
use super::view::{Holder, View};
use super::{Answer, Lease, LeaseTimes, Offer, Request};
use crate::base::clock::Clock;

/// How many requests may be under way, besides the heartbeat's.
const CONCURRENT_REQUESTS: usize = 8;

/// What a replica has of one pipeline's Lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tenure {
    #[default]
    None,
    /// It has been taken, and waits for [`Replica::begin`].
    Taken,
    Held,
    /// It is still held, and the pipeline should stop cleanly so that another replica can have it.
    HandingOn,
    /// The pipeline must stop at once. It is not taken again before [`Replica::let_go`].
    Lost,
}

/// How a pipeline that is held is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Starting,
    /// It cannot start here, and might elsewhere.
    Failing,
    Running {
        objects: usize,
        /// Whether a move would lose and repeat nothing.
        is_movable: bool,
    },
}

/// Why a replica does not hold a pipeline.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// With the name of another Pod or machine.
    HeldBy(String),
    /// It is changing hands, or has not been read yet.
    Undecided,
    Failing(String),
}

#[derive(Default)]
struct Pipeline {
    /// How many versions of it could run here.
    candidacies: usize,
    tenure: Tenure,
    /// The last report on this tenure, and since when the reports have said so.
    health: Option<(Health, Instant)>,
    /// When it had last been failing here for a while. It is not offered then.
    failed_at: Option<Instant>,
    free_since: Option<Instant>,
}

impl Pipeline {
    fn is_held(&self) -> bool {
        matches!(
            self.tenure,
            Tenure::Taken | Tenure::Held | Tenure::HandingOn
        )
    }

    fn lose(&mut self) {
        self.tenure = match self.tenure {
            Tenure::None | Tenure::Taken => Tenure::None,
            Tenure::Held | Tenure::HandingOn | Tenure::Lost => Tenure::Lost,
        };
    }

    fn objects(&self) -> Option<usize> {
        match self.health {
            Some((Health::Running { objects, .. }, _)) => Some(objects),
            _ => None,
        }
    }

    fn is_movable(&self) -> bool {
        let health = self.health.map(|(health, _)| health);
        self.tenure == Tenure::Held
            && matches!(health, Some(Health::Running { is_movable, .. }) if is_movable)
    }
}

struct InFlight {
    sent: Instant,
    /// The watch has spoken of this Lease meanwhile, and may have said something newer than the answer.
    is_overtaken: bool,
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
    pipelines: BTreeMap<String, Pipeline>,
    /// By the name of the Lease.
    in_flight: BTreeMap<String, InFlight>,
    /// The Leases of which the view is known to be wrong.
    to_read: BTreeSet<String>,
    /// The Leases whose last request failed, each with when and why.
    failures: BTreeMap<String, (Instant, String)>,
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
            pipelines: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            to_read: BTreeSet::new(),
            failures: BTreeMap::new(),
            uneven: None,
        }
    }

    // What the pipelines say and ask.

    /// A version of the pipeline with this Lease could run here, until [`Replica::withdraw`].
    pub fn stand_for(&mut self, name: &str) {
        let pipeline = self.pipelines.entry(name.to_owned()).or_default();
        pipeline.candidacies += 1;
        pipeline.failed_at = None;
    }

    pub fn withdraw(&mut self, name: &str) {
        if let Some(pipeline) = self.pipelines.get_mut(name) {
            pipeline.candidacies -= 1;
        }
    }

    /// Whether the pipeline may start. If so, its Lease is not handed on before [`Replica::let_go`].
    pub fn begin(&mut self, name: &str) -> bool {
        let taken = self.pipelines.get_mut(name);
        let Some(pipeline) = taken.filter(|it| it.tenure == Tenure::Taken) else {
            return false;
        };
        pipeline.tenure = Tenure::Held;
        true
    }

    pub fn report(&mut self, name: &str, health: Health) {
        if let Some(pipeline) = self.pipelines.get_mut(name)
            && pipeline.health.is_none_or(|(last, _)| last != health)
        {
            pipeline.health = Some((health, self.clock.now()));
        }
    }

    /// The pipeline has stopped.
    pub fn let_go(&mut self, name: &str) {
        if let Some(pipeline) = self.pipelines.get_mut(name) {
            pipeline.tenure = Tenure::None;
            pipeline.health = None;
        }
        if !self.view.get(name).is_some_and(|it| self.is_mine(it)) {
            self.to_read.insert(name.to_owned());
        }
    }

    pub fn tenure(&self, name: &str) -> Tenure {
        self.pipelines
            .get(name)
            .map_or(Tenure::None, |it| it.tenure)
    }

    /// Until when the pipeline may act. `None` if it may not.
    pub fn term_end(&self, name: &str) -> Option<Instant> {
        let is_held = self.pipelines.get(name).is_some_and(Pipeline::is_held);
        let end = self.heartbeat.term_end(self.clock.now());
        end.filter(|_| is_held)
    }

    pub fn standing(&self, name: &str) -> Standing {
        let failure = self.failures.get(name).map(|(_, why)| why);
        if let Some(why) = self.heartbeat.problem.as_ref().or(failure) {
            return Standing::Failing(why.clone());
        }
        let now = self.clock.now();
        match self.view.get(name) {
            Some(lease) if self.is_mine(lease) || self.tenure(name) == Tenure::Taken => {
                Standing::Undecided
            }
            // A replica that cannot renew could not take over.
            Some(lease) if self.has_term(now) && !self.is_free(lease, now) => {
                Standing::HeldBy(lease.host())
            }
            _ => Standing::Undecided,
        }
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
        let mut pipelines = self.pipelines.values();
        pipelines.all(|it| it.candidacies == 0 && it.tenure == Tenure::None)
    }

    /// After it has left. It begins again under a new name, and awaits no earlier answer.
    pub fn come_back(&mut self) {
        self.lose_all();
        self.in_flight.clear();
        self.failures.clear();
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
        if let Some(request) = self.in_flight.get_mut(&lease.name) {
            request.is_overtaken = true;
        }
        if is_deleted {
            self.view.remove(&lease.name, self.clock.now());
        } else {
            self.view.set(lease, self.clock.now());
        }
    }

    /// Each of [`Replica::requests`] must get one answer.
    pub fn answered(&mut self, request: &Request, answer: Answer) {
        let (name, now) = (request.name(), self.clock.now());
        let Some(InFlight { sent, is_overtaken }) = self.in_flight.remove(name) else {
            return;
        };
        if name == self.heartbeat.identity() {
            return self.heartbeat_answered(request, answer, sent, now);
        }
        self.failures.remove(name);
        self.to_read.remove(name);
        match answer {
            Answer::Stored(lease) => {
                self.follow_holder(request, &lease);
                if !is_overtaken {
                    self.view.set(lease, now);
                }
            }
            Answer::Missing if is_overtaken => {}
            Answer::Missing => self.view.confirm_missing(name, now),
            Answer::Conflict => {
                self.to_read.insert(name.to_owned());
            }
            Answer::Failed(why) => {
                self.to_read.insert(name.to_owned());
                self.failures.insert(name.to_owned(), (now, why));
            }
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
        let is_mine = self.is_mine(stored);
        let Some(pipeline) = self.pipelines.get_mut(&stored.name) else {
            return;
        };
        if !is_mine {
            pipeline.lose();
        } else if pipeline.tenure == Tenure::None && matches!(request, Request::Write(_)) {
            pipeline.tenure = Tenure::Taken;
        }
    }

    fn lose_all(&mut self) {
        self.pipelines.values_mut().for_each(Pipeline::lose);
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
            requests = self.requests_for_leases(&offer, now);
            if self.presence == Presence::Leaving && self.holds_nothing() {
                of_heartbeat = Some(self.heartbeat.deletion());
            }
        } else {
            self.lose_all();
            if self.presence == Presence::Leaving && self.in_flight.is_empty() {
                self.presence = Presence::Left;
                return Vec::new();
            }
        }
        requests.retain(|it| !self.is_resting(it.name(), now));
        requests.truncate(CONCURRENT_REQUESTS.saturating_sub(self.in_flight.len()));
        requests.extend(of_heartbeat.filter(|it| !self.in_flight.contains_key(it.name())));
        for request in &requests {
            let in_flight = InFlight {
                sent: now,
                is_overtaken: false,
            };
            self.in_flight.insert(request.name().to_owned(), in_flight);
        }
        requests
    }

    fn has_term(&self, now: Instant) -> bool {
        self.heartbeat.term_end(now).is_some()
    }

    fn is_mine(&self, lease: &Lease) -> bool {
        lease.holder == self.heartbeat.identity()
    }

    /// One that names this replica is free as soon as nothing here uses it.
    fn is_free(&self, lease: &Lease, now: Instant) -> bool {
        if self.is_mine(lease) {
            return self.tenure(&lease.name) == Tenure::None;
        }
        self.view.holder_of(lease, now) == Holder::Gone
    }

    fn is_resting(&self, name: &str, now: Instant) -> bool {
        let has_just_failed = |(at, _): &(Instant, _)| now < *at + self.times.interval;
        self.in_flight.contains_key(name) || self.failures.get(name).is_some_and(has_just_failed)
    }

    fn holds_nothing(&self) -> bool {
        self.pipelines.is_empty()
            && self.in_flight.is_empty()
            && self.to_read.is_empty()
            && !self.view.pipelines().any(|lease| self.is_mine(lease))
    }

    fn tidy(&mut self, now: Instant) {
        for pipeline in self.pipelines.values_mut() {
            if pipeline.candidacies == 0 && pipeline.tenure == Tenure::Taken {
                pipeline.tenure = Tenure::None;
            }
        }
        self.pipelines
            .retain(|_, it| it.candidacies > 0 || it.tenure != Tenure::None);
        self.view.prune(|name| self.pipelines.contains_key(name));
        let is_free = |name: &String| self.view.get(name).is_some_and(|it| self.is_free(it, now));
        let free = Vec::from_iter(self.pipelines.keys().map(is_free));
        for (pipeline, is_free) in self.pipelines.values_mut().zip(free) {
            pipeline.free_since = is_free.then(|| pipeline.free_since.unwrap_or(now));
        }
    }

    /// Hands on a pipeline that keeps failing here, if another replica offers to run it. It is offered
    /// here again only if it has not run anywhere for a long time, so it does not go back and forth.
    fn judge_failures(&mut self, now: Instant) {
        let others = others(&self.view, self.heartbeat.identity());
        for (name, pipeline) in &mut self.pipelines {
            let is_offered = || others.iter().any(|it| it.offer.contains_key(name));
            match (pipeline.health, pipeline.failed_at) {
                (Some((Health::Running { .. }, _)), _) => pipeline.failed_at = None,
                (Some((Health::Failing, since)), _) if now >= since + self.times.grace => {
                    pipeline.failed_at = Some(now);
                    if pipeline.tenure == Tenure::Held && self.has_share && is_offered() {
                        pipeline.tenure = Tenure::HandingOn;
                    }
                }
                (None, Some(at)) if now >= at + self.times.retry => {
                    let runs = |it: &Share<'_>| matches!(it.offer.get(name), Some(Some(_)));
                    pipeline.failed_at = others.iter().any(runs).then_some(now);
                }
                _ => {}
            }
        }
    }

    fn offer(&self) -> Offer {
        let mut offer = Offer::new();
        for (name, pipeline) in &self.pipelines {
            if self.has_share && pipeline.candidacies > 0 && pipeline.failed_at.is_none() {
                offer.insert(name.clone(), pipeline.objects());
            }
        }
        offer
    }

    fn weighed<'a>(&self, name: &'a str) -> (&'a str, usize) {
        (name, shares::weight(self.view.objects_of(name)))
    }

    /// This replica's share, and those of the others.
    fn shares<'a>(&'a self, offer: &'a Offer) -> (Share<'a>, Vec<Share<'a>>) {
        let held = self.pipelines.iter().filter(|(_, it)| it.is_held());
        let own = Share {
            replica: self.heartbeat.identity(),
            offer,
            load: held.map(|(name, _)| self.weighed(name).1).sum(),
        };
        let mut others = others(&self.view, own.replica);
        for lease in self.view.pipelines() {
            if let Some(share) = others.iter_mut().find(|it| it.replica == lease.holder) {
                share.load += self.weighed(&lease.name).1;
            }
        }
        (own, others)
    }

    fn balance(&mut self, offer: &Offer, now: Instant) {
        let (own, others) = self.shares(offer);
        let replicas = Vec::from_iter(others.iter().map(|it| it.replica.to_owned()));
        let movable = self.pipelines.iter().filter(|(_, it)| it.is_movable());
        let movable = movable.map(|(name, _)| self.weighed(name)).collect();
        let surplus = shares::surplus(own.load, movable, others);
        let surplus = Vec::from_iter(surplus.into_iter().map(str::to_owned));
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
            if let Some(pipeline) = self.pipelines.get_mut(&name) {
                pipeline.tenure = Tenure::HandingOn;
            }
        }
    }

    /// At most one for each Lease.
    fn requests_for_leases(&self, offer: &Offer, now: Instant) -> Vec<Request> {
        let mut requests = BTreeMap::new();
        let mut ask = |request: Request| requests.insert(request.name().to_owned(), request);
        for heartbeat in self.view.heartbeats() {
            if heartbeat.name == self.heartbeat.identity() {
                continue;
            }
            // It is ended before it is deleted, which shows every replica that its pipelines are free.
            let looks_expired = self.view.looks_expired(heartbeat, now);
            let holds_any = || self.view.pipelines().any(|it| it.holder == heartbeat.name);
            if heartbeat.holder.is_empty() && (looks_expired || !holds_any()) {
                ask(Request::Delete(heartbeat.clone()));
            } else if looks_expired {
                ask(handed_on(heartbeat));
            }
        }
        for lease in self.view.pipelines() {
            if self.is_mine(lease) && self.is_free(lease, now) {
                ask(handed_on(lease));
            }
        }

        let free = self.view.pipelines().filter(|it| self.is_free(it, now));
        let free = free.map(|lease| self.weighed(&lease.name)).collect();
        let (own, mut shares) = self.shares(offer);
        shares.push(own);
        let placed = shares::place(free, shares);
        for (name, pipeline) in &self.pipelines {
            let receiver = placed.get(name.as_str()).copied();
            if let Some(request) = self.request_for(name, pipeline, receiver, now) {
                ask(request);
            }
        }
        for name in &self.to_read {
            ask(Request::Read(name.clone()));
        }
        requests.into_values().collect()
    }

    /// `receiver` is the replica that should have the pipeline, if it is free.
    fn request_for(
        &self,
        name: &str,
        pipeline: &Pipeline,
        receiver: Option<&str>,
        now: Instant,
    ) -> Option<Request> {
        let read = |name: &str| Some(Request::Read(name.to_owned()));
        let Some(lease) = self.view.get(name) else {
            if self.view.is_missing(name) && pipeline.tenure != Tenure::Lost {
                return Some(self.taken(&Lease::named(name)));
            }
            return read(name).filter(|_| pipeline.tenure != Tenure::Lost);
        };
        match pipeline.tenure {
            Tenure::Lost => None,
            Tenure::None if self.is_free(lease, now) => {
                // Whoever it is meant for may be dead, or may see other shares.
                let is_overdue = |since| !self.is_mine(lease) && now >= since + self.times.grace;
                let may_take = !self.has_share
                    || receiver.is_none_or(|it| it == self.heartbeat.identity())
                    || pipeline.free_since.is_some_and(is_overdue);
                may_take.then(|| self.taken(lease))
            }
            Tenure::None => {
                read(&lease.holder).filter(|_| self.view.holder_of(lease, now) == Holder::Unknown)
            }
            // Someone has deleted it.
            _ if lease.version.is_none() => Some(self.taken(lease)),
            // The view may be behind, so only the server can say that it is lost.
            _ => read(name).filter(|_| !self.is_mine(lease)),
        }
    }

    fn taken(&self, lease: &Lease) -> Request {
        Request::Write(Lease {
            holder: self.heartbeat.identity().to_owned(),
            duration: WITH_HEARTBEAT,
            transitions: lease.transitions + u64::from(!self.is_mine(lease)),
            ..lease.clone()
        })
    }
}

fn handed_on(lease: &Lease) -> Request {
    Request::Write(Lease {
        holder: String::new(),
        ..lease.clone()
    })
}

/// The replicas other than `own` that offer to run anything, with no load.
fn others<'a>(view: &'a View, own: &str) -> Vec<Share<'a>> {
    let living = view.heartbeats().filter(|it| !it.holder.is_empty());
    let share = |heartbeat: &'a Lease| {
        let offer = heartbeat.offer.as_ref().filter(|it| !it.is_empty())?;
        Some(Share {
            replica: &heartbeat.name,
            offer,
            load: 0,
        })
    };
    let others = living.filter(|it| it.name != own);
    others.filter_map(share).collect()
}
