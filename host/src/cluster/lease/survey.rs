//! What follows, at one moment, from a replica's view and its claims. Nothing is changed here.

use std::collections::BTreeMap;
use std::time::Instant;

use super::claim::Claim;
use super::record::WITH_HEARTBEAT;
use super::shares::{self, Share};
use super::view::{Holder, View};
use super::{Lease, LeaseTimes, Offer, Request, Tenure};

pub(super) struct Survey<'s> {
    /// The name of the replica's heartbeat.
    pub identity: &'s str,
    pub has_share: bool,
    pub view: &'s View,
    /// By the names of their Leases.
    pub claims: &'s BTreeMap<String, Claim>,
    pub times: LeaseTimes,
    pub now: Instant,
}

impl Survey<'_> {
    pub fn is_mine(&self, lease: &Lease) -> bool {
        lease.holder == self.identity
    }

    /// One that names this replica is free as soon as nothing here uses it.
    pub fn is_free(&self, lease: &Lease) -> bool {
        if self.is_mine(lease) {
            let claim = self.claims.get(&lease.name);
            return claim.is_none_or(|it| it.tenure == Tenure::None);
        }
        self.view.holder_of(lease, self.now) == Holder::Gone
    }

    fn weighed<'a>(&self, name: &'a str) -> (&'a str, usize) {
        (name, shares::weight(self.view.objects_of(name)))
    }

    /// This replica's share, and those of the others.
    fn shares<'a>(&'a self, offer: &'a Offer) -> (Share<'a>, Vec<Share<'a>>) {
        let held = self.claims.iter().filter(|(_, it)| it.is_held());
        let own = Share {
            replica: self.identity,
            offer,
            load: held.map(|(name, _)| self.weighed(name).1).sum(),
        };
        let mut others = others(self.view, own.replica);
        for lease in self.view.pipelines() {
            if let Some(share) = others.iter_mut().find(|it| it.replica == lease.holder) {
                share.load += self.weighed(&lease.name).1;
            }
        }
        (own, others)
    }

    /// The pipelines that this replica has too many of, and the other replicas.
    pub fn surplus(&self, offer: &Offer) -> (Vec<String>, Vec<String>) {
        let (own, others) = self.shares(offer);
        let replicas = others.iter().map(|it| it.replica.to_owned()).collect();
        let movable = self.claims.iter().filter(|(_, it)| it.is_movable());
        let movable = movable.map(|(name, _)| self.weighed(name)).collect();
        let surplus = shares::surplus(own.load, movable, others);
        (surplus.into_iter().map(str::to_owned).collect(), replicas)
    }

    /// Of two requests for one Lease, the later counts.
    pub fn requests(&self, offer: &Offer) -> Vec<Request> {
        let of_others = self.view.heartbeats().filter(|it| it.name != self.identity);
        let mut requests = Vec::from_iter(of_others.filter_map(|it| self.request_to_end(it)));
        let free = || self.view.pipelines().filter(|it| self.is_free(it));
        requests.extend(free().filter(|it| self.is_mine(it)).map(handed_on));

        let (own, mut shares) = self.shares(offer);
        shares.push(own);
        let placed = shares::place(free().map(|it| self.weighed(&it.name)).collect(), shares);
        for (name, claim) in self.claims {
            let receiver = placed.get(name.as_str()).copied();
            requests.extend(self.request_for(name, claim, receiver));
        }
        requests
    }

    /// A heartbeat is ended before it is deleted, which shows every replica that its pipelines are free.
    fn request_to_end(&self, heartbeat: &Lease) -> Option<Request> {
        let looks_expired = self.view.looks_expired(heartbeat, self.now);
        let holds_any = || self.view.pipelines().any(|it| it.holder == heartbeat.name);
        if heartbeat.holder.is_empty() && (looks_expired || !holds_any()) {
            return Some(Request::Delete(heartbeat.clone()));
        }
        looks_expired.then(|| handed_on(heartbeat))
    }

    /// `receiver` is the replica that should have the pipeline, if it is free.
    fn request_for(&self, name: &str, claim: &Claim, receiver: Option<&str>) -> Option<Request> {
        let read = |name: &str| Some(Request::Read(name.to_owned()));
        let Some(lease) = self.view.get(name) else {
            if self.view.is_missing(name) && claim.tenure != Tenure::Lost {
                return Some(self.taken(&Lease::named(name)));
            }
            return read(name).filter(|_| claim.tenure != Tenure::Lost);
        };
        match claim.tenure {
            Tenure::Lost => None,
            Tenure::None if self.is_free(lease) => {
                // Whoever it is meant for may be dead, or may see other shares.
                let is_overdue =
                    |since| !self.is_mine(lease) && self.now >= since + self.times.grace;
                let may_take = !self.has_share
                    || receiver.is_none_or(|it| it == self.identity)
                    || claim.free_since.is_some_and(is_overdue);
                may_take.then(|| self.taken(lease))
            }
            Tenure::None => read(&lease.holder)
                .filter(|_| self.view.holder_of(lease, self.now) == Holder::Unknown),
            // Someone has deleted it.
            _ if lease.version.is_none() => Some(self.taken(lease)),
            // The view may be behind, so only the server can say that it is lost.
            _ => read(name).filter(|_| !self.is_mine(lease)),
        }
    }

    fn taken(&self, lease: &Lease) -> Request {
        Request::Write(Lease {
            holder: self.identity.to_owned(),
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
pub(super) fn others<'a>(view: &'a View, own: &str) -> Vec<Share<'a>> {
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
