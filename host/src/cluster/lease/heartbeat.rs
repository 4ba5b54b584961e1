//! A replica's own Lease, and the term that renewing it gives.

use std::time::Instant;

use super::{Answer, Lease, LeaseTimes, Offer, Request};

pub struct Heartbeat {
    times: LeaseTimes,
    /// As it was last read or written. Its name is the replica's identity.
    lease: Lease,
    term_end: Option<Instant>,
    /// `None` for now.
    next_renewal: Option<Instant>,
    /// A write has conflicted: it was ended, or a renewal that seemed to fail did work.
    must_read: bool,
    /// Why the last request failed, if it did.
    pub problem: Option<String>,
}

/// The heartbeat was ended or deleted. Whatever named it as the holder is lost.
pub struct Ended;

impl Heartbeat {
    /// `identity` must never have been used before.
    pub fn new(identity: &str, times: LeaseTimes) -> Self {
        Self {
            times,
            lease: Lease {
                holder: identity.to_owned(),
                duration: times.duration,
                ..Lease::named(identity)
            },
            term_end: None,
            next_renewal: None,
            must_read: false,
            problem: None,
        }
    }

    pub fn identity(&self) -> &str {
        &self.lease.name
    }

    /// `None` unless the replica may act now.
    pub fn term_end(&self, now: Instant) -> Option<Instant> {
        self.term_end.filter(|end| now < *end)
    }

    /// What is due. It does not wait to take back part of its offer, or the others would wait for it.
    pub fn request(&self, offer: &Offer, now: Instant) -> Option<Request> {
        let offered = self.lease.offer.as_ref();
        let is_urgent = self.problem.is_none() && offered.is_some_and(|it| !offer.includes(it));
        if !is_urgent && self.next_renewal.is_some_and(|at| now < at) {
            return None;
        }
        if self.must_read {
            return Some(Request::Read(self.lease.name.clone()));
        }
        Some(Request::Write(Lease {
            offer: Some(offer.clone()),
            ..self.lease.clone()
        }))
    }

    pub fn deletion(&self) -> Request {
        Request::Delete(self.lease.clone())
    }

    /// `request` went out at `sent`.
    pub fn answered(
        &mut self,
        request: &Request,
        answer: Answer,
        sent: Instant,
    ) -> Result<(), Ended> {
        self.next_renewal = None;
        self.problem = None;
        match answer {
            Answer::Stored(lease) if lease.holder == self.lease.name => {
                self.lease = lease;
                self.must_read = false;
                if matches!(request, Request::Write(_)) {
                    self.term_end = Some(sent + self.times.term);
                    self.next_renewal = Some(sent + self.times.interval);
                }
            }
            Answer::Stored(_) | Answer::Missing => return Err(Ended),
            Answer::Conflict => self.must_read = true,
            Answer::Failed(why) => {
                self.problem = Some(why);
                self.next_renewal = Some(sent + self.times.interval / 2);
            }
        }
        Ok(())
    }
}
