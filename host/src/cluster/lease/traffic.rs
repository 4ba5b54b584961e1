//! A replica's requests: which are under way, which have failed, and which Leases must be read again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Answer, Request};

/// How many requests may be under way, besides the heartbeat's.
const CONCURRENT_REQUESTS: usize = 8;

pub(super) struct InFlight {
    pub sent: Instant,
    /// The watch has spoken of this Lease meanwhile, and may have said something newer than the answer.
    pub is_overtaken: bool,
}

/// All by the name of the Lease.
#[derive(Default)]
pub(super) struct Traffic {
    in_flight: BTreeMap<String, InFlight>,
    /// The Leases of which the view is known to be wrong.
    to_read: BTreeSet<String>,
    /// The Leases whose last request failed, each with when and why.
    failures: BTreeMap<String, (Instant, String)>,
}

impl Traffic {
    pub fn awaits_answer(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        !self.awaits_answer() && self.to_read.is_empty()
    }

    pub fn failure(&self, name: &str) -> Option<&String> {
        self.failures.get(name).map(|(_, why)| why)
    }

    pub fn read_again(&mut self, name: &str) {
        self.to_read.insert(name.to_owned());
    }

    pub fn note_watched(&mut self, name: &str) {
        if let Some(request) = self.in_flight.get_mut(name) {
            request.is_overtaken = true;
        }
    }

    /// Ends the request for this Lease. `None` if its answer is no longer awaited.
    pub fn end(&mut self, name: &str) -> Option<InFlight> {
        self.in_flight.remove(name)
    }

    /// For any Lease but the replica's own heartbeat.
    pub fn note_answer(&mut self, name: &str, answer: &Answer, now: Instant) {
        self.failures.remove(name);
        self.to_read.remove(name);
        if matches!(answer, Answer::Conflict | Answer::Failed(_)) {
            self.read_again(name);
        }
        if let Answer::Failed(why) = answer {
            self.failures.insert(name.to_owned(), (now, why.clone()));
        }
    }

    pub fn forget_requests(&mut self) {
        self.in_flight.clear();
        self.failures.clear();
    }

    /// Which of the `wanted` requests there is room for, one for each Lease: a read if that is owed, and else
    /// the last that is wanted. A Lease is left alone for `rest` after a failure.
    pub fn admit(&self, wanted: Vec<Request>, rest: Duration, now: Instant) -> Vec<Request> {
        let reads = self.to_read.iter().cloned().map(Request::Read);
        let all = wanted.into_iter().chain(reads);
        let mut by_name = BTreeMap::from_iter(all.map(|it| (it.name().to_owned(), it)));
        by_name.retain(|name, _| {
            let has_rested = self
                .failures
                .get(name)
                .is_none_or(|(at, _)| now >= *at + rest);
            has_rested && !self.in_flight.contains_key(name)
        });
        let room = CONCURRENT_REQUESTS.saturating_sub(self.in_flight.len());
        by_name.into_values().take(room).collect()
    }

    /// Returns false if a request for its Lease is under way already.
    pub fn begin(&mut self, request: &Request, now: Instant) -> bool {
        if self.in_flight.contains_key(request.name()) {
            return false;
        }
        let in_flight = InFlight {
            sent: now,
            is_overtaken: false,
        };
        self.in_flight.insert(request.name().to_owned(), in_flight);
        true
    }
}
