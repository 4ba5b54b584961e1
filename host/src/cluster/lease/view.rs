//! What one replica has seen of its group's Leases, and since when. Any of it may be out of date.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::record::Tag;
use super::{Lease, Offer};

struct Seen {
    lease: Lease,
    /// Since when it has had this version.
    since: Instant,
    /// When it was last seen to change.
    changed_at: Option<Instant>,
}

/// Whether the holder of a pipeline's Lease may still act.
#[derive(PartialEq)]
pub enum Holder {
    Gone,
    Alive,
    /// Its heartbeat must be read.
    Unknown,
}

pub struct View {
    /// The least time for which a Lease lasts.
    duration: Duration,
    /// A pipeline's Lease that someone has deleted stays here with no version, since its holder goes on.
    seen: BTreeMap<String, Seen>,
    /// When the server first answered that it has no Lease of this name.
    missing_since: BTreeMap<String, Instant>,
    /// How many objects each pipeline had when a replica last ran it.
    objects: BTreeMap<Tag, usize>,
}

impl View {
    pub fn new(duration: Duration) -> Self {
        Self {
            duration,
            seen: BTreeMap::new(),
            missing_since: BTreeMap::new(),
            objects: BTreeMap::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Lease> {
        self.seen.get(name).map(|seen| &seen.lease)
    }

    fn all(&self) -> impl Iterator<Item = &Lease> {
        self.seen.values().map(|seen| &seen.lease)
    }

    pub fn pipelines(&self) -> impl Iterator<Item = &Lease> {
        self.all().filter(|lease| lease.offer.is_none())
    }

    pub fn heartbeats(&self) -> impl Iterator<Item = &Lease> {
        self.all().filter(|lease| lease.offer.is_some())
    }

    pub fn objects_of(&self, pipeline: &str) -> usize {
        self.objects
            .get(&Tag::of(pipeline))
            .copied()
            .unwrap_or_default()
    }

    pub fn note_objects(&mut self, offer: &Offer) {
        self.objects.extend(offer.running());
    }

    pub fn set(&mut self, lease: Lease, now: Instant) {
        self.missing_since.remove(&lease.name);
        if self.get(&lease.name) == Some(&lease) {
            return;
        }
        if let Some(offer) = &lease.offer {
            self.note_objects(offer);
        }
        let seen = Seen {
            since: now,
            changed_at: self.get(&lease.name).map(|_| now),
            lease,
        };
        self.seen.insert(seen.lease.name.clone(), seen);
    }

    pub fn set_all(&mut self, leases: Vec<Lease>, now: Instant) {
        let listed = BTreeSet::from_iter(leases.iter().map(|lease| &lease.name));
        let others = self.seen.keys().filter(|name| !listed.contains(name));
        let others = Vec::from_iter(others.cloned());
        others.iter().for_each(|name| self.remove(name, now));
        leases.into_iter().for_each(|lease| self.set(lease, now));
    }

    pub fn remove(&mut self, name: &str, now: Instant) {
        let Some(seen) = self.seen.get_mut(name) else {
            return;
        };
        if seen.lease.offer.is_some() {
            self.seen.remove(name);
        } else if seen.lease.version.take().is_some() {
            seen.since = now;
        }
    }

    /// For the answer to a request, which unlike the watch cannot be behind.
    pub fn confirm_missing(&mut self, name: &str, now: Instant) {
        self.remove(name, now);
        self.missing_since.entry(name.to_owned()).or_insert(now);
    }

    pub fn is_missing(&self, name: &str) -> bool {
        self.missing_since.contains_key(name)
    }

    /// After an outage, every holder gets its whole time again: it may have had the same outage.
    pub fn restart_timers(&mut self, now: Instant) {
        self.seen.values_mut().for_each(|seen| seen.since = now);
    }

    /// Whether it has been seen unchanged for its duration. Only a write on that version proves it.
    pub fn looks_expired(&self, lease: &Lease, now: Instant) -> bool {
        let seen = self.seen.get(&lease.name);
        seen.is_some_and(|seen| now >= seen.since + self.duration.max(lease.duration))
    }

    /// A heartbeat that is ended or deleted never comes back. One that is deleted may have been renewed
    /// just before.
    pub fn holder_of(&self, lease: &Lease, now: Instant) -> Holder {
        let is_gone = if lease.holder.is_empty() {
            true
        } else if lease.is_renewed() {
            self.looks_expired(lease, now)
        } else if let Some(heartbeat) = self.get(&lease.holder) {
            heartbeat.holder.is_empty()
        } else if let Some(since) = self.missing_since.get(&lease.holder) {
            now >= *since + self.duration
        } else {
            return Holder::Unknown;
        };
        if is_gone { Holder::Gone } else { Holder::Alive }
    }

    /// When the holder of this pipeline's Lease was last seen to renew.
    pub fn holder_renewed_at(&self, name: &str) -> Option<Instant> {
        let lease = self.get(name)?;
        let renewed = if lease.is_renewed() {
            name
        } else {
            &lease.holder
        };
        self.seen.get(renewed)?.changed_at
    }

    /// Forgets what is not stored, unless a pipeline that `is_wanted` depends on it.
    pub fn prune(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let seen = &mut self.seen;
        seen.retain(|name, seen| seen.lease.version.is_some() || is_wanted(name));
        let is_holder = |name: &str| seen.values().any(|it| it.lease.holder == name);
        self.missing_since
            .retain(|name, _| is_wanted(name) || is_holder(name));
        // It has fewer entries than there are Leases, unless some are of pipelines that have gone.
        if self.objects.len() > seen.len() {
            let tags = BTreeSet::from_iter(seen.keys().map(|name| Tag::of(name)));
            self.objects.retain(|tag, _| tags.contains(tag));
        }
    }
}
