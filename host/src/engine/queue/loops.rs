//! Slowing the keys that go round in circles: in a loop, or in a fight.
//!
//! A *loop* is found by counting hops. A change from outside has none. What a call enqueues has one more
//! than the call, and so has a change that closely follows the call's write to that object. A key takes
//! the fewest hops of all that has woken it, so one change from outside ends its wait.
//!
//! A *fight* is found by the writes that put back what someone else has undone.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::schedule::Schedule;
use super::{Event, Key, Queue};
use crate::base::backoff::TokenBucket;

/// A slowed key has one call in this time.
pub const SLOWED_INTERVAL: Duration = Duration::from_secs(10);
const LOOP_HOPS: u8 = 100;
/// So many changes to an object, within this time of a write to it, count as caused by that write.
const ECHO_CHANGES: u8 = 10;
const ECHO_TIME: Duration = Duration::from_secs(1);
/// A source that keeps changing the very object that a key writes looks like a loop, until the key pauses
/// and the changes go on. So the first waits only outlast the echo, and the key does not count as slowed.
const TRIAL_HOPS: u8 = 2;
const TRIAL_WAIT: Duration = Duration::from_secs(2);
/// How often an object may be put back at full speed.
const FREE_PUT_BACKS: u32 = 10;
/// For how long a write is remembered, at least.
const MEMORY: Duration = Duration::from_secs(60);

/// Why a key is slowed.
#[derive(Clone, Debug)]
pub enum Circle {
    Loop,
    /// Over this object.
    Fight(Key),
    /// The flush keeps changing the key's object, which it also reads. It is the flush that waits.
    Flush,
}

/// The pipeline's last write to one object.
struct LastWrite {
    at: Instant,
    /// Those of a change that it causes.
    hops: u8,
    /// How many changes the object has had since.
    changes: u8,
    /// It was made by a call with no events.
    is_by_flush: bool,
    /// Of the last write that has worked.
    digest: Option<u64>,
    put_backs: TokenBucket,
}

struct Slowed {
    circle: Circle,
    until: Instant,
}

impl Slowed {
    /// A key that has not had to wait again for a whole interval has recovered.
    fn holds_at(&self, now: Instant) -> bool {
        now < self.until + SLOWED_INTERVAL
    }
}

#[derive(Default)]
pub struct Loops {
    /// By the key of the object that was written.
    writes: HashMap<Key, LastWrite>,
    slowed: HashMap<Key, Slowed>,
    /// When each key that has missed its turn gets another.
    waits: Schedule,
    /// A key that was slowed since the last look.
    news: Option<(Key, Circle)>,
    tidied_at: Option<Instant>,
}

impl Loops {
    /// A call with these `hops` is about to write to `object`.
    ///
    /// The first write to an object that `exists` adds no hop. A key that works its way through objects,
    /// as in a drain, comes to an end.
    pub fn begin_write(
        &mut self,
        object: &Key,
        exists: bool,
        hops: u8,
        is_by_flush: bool,
        now: Instant,
    ) {
        let last = self.writes.entry(object.clone()).or_insert(LastWrite {
            at: now,
            hops,
            changes: 0,
            is_by_flush,
            digest: None,
            put_backs: TokenBucket::with_interval(SLOWED_INTERVAL, FREE_PUT_BACKS),
        });
        let is_first = exists && last.digest.is_none();
        last.hops = hops.saturating_add(u8::from(!is_first));
        (last.at, last.changes, last.is_by_flush) = (now, 0, is_by_flush);
    }

    /// That write has worked. Returns whether it is the same as the one before.
    pub fn end_write(&mut self, object: &Key, digest: u64, now: Instant) -> bool {
        self.writes.get_mut(object).is_some_and(|last| {
            last.at = now;
            last.digest.replace(digest) == Some(digest)
        })
    }

    /// That write, made for `events`, has put back what someone had undone.
    pub fn note_put_back(&mut self, object: &Key, events: &[Event], now: Instant) {
        let Some(last) = self.writes.get_mut(object) else {
            return;
        };
        last.put_backs.try_take(now);
        if let Some(until) = last.put_backs.next_token().filter(|at| *at > now) {
            for event in events {
                self.slow(&event.key, Circle::Fight(object.clone()), until, now);
            }
        }
    }

    pub(super) fn note_change(&mut self, object: &Key) {
        if let Some(last) = self.writes.get_mut(object) {
            last.changes = last.changes.saturating_add(1);
        }
    }

    fn slow(&mut self, key: &Key, circle: Circle, until: Instant, now: Instant) {
        if self.circle_of(key, now).is_none() {
            self.news.get_or_insert((key.clone(), circle.clone()));
        }
        self.slowed.insert(key.clone(), Slowed { circle, until });
    }

    /// Whether `event` must wait. If so, [`Loops::pop_due`] will give its key.
    pub(super) fn delays(&mut self, event: &Event, now: Instant) -> bool {
        let key = &event.key;
        let until = match self.circle_of(key, now) {
            Some(Circle::Fight(_)) => Some(self.slowed[key].until),
            _ => self.wait_in_loop(key, Circle::Loop, event.hops, event.since, now),
        };
        let until = until.filter(|until| *until > now);
        if let Some(until) = until {
            self.waits.set(key, until);
        }
        until.is_some()
    }

    /// When the flush may follow a change to `object`. A loop that takes in a key is slowed at that key.
    pub(super) fn flush_due_after(&mut self, object: &Key, hops: u8, now: Instant) -> Instant {
        if !self.writes.get(object).is_some_and(|last| last.is_by_flush) {
            return now;
        }
        self.wait_in_loop(object, Circle::Flush, hops, now, now)
            .unwrap_or(now)
    }

    /// Until when a call must wait that has been owed `since` then, if its `hops` are those of a loop.
    fn wait_in_loop(
        &mut self,
        key: &Key,
        circle: Circle,
        hops: u8,
        since: Instant,
        now: Instant,
    ) -> Option<Instant> {
        if hops.checked_sub(LOOP_HOPS)? < TRIAL_HOPS {
            return Some(since + TRIAL_WAIT);
        }
        let until = since + SLOWED_INTERVAL;
        self.slow(key, circle, until, now);
        Some(until)
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.waits.next()
    }

    pub(super) fn pop_due(&mut self, now: Instant) -> Option<Key> {
        self.waits.pop_due(now)
    }

    pub(super) fn forget_the_past(&mut self, now: Instant) {
        if self.tidied_at.is_none_or(|at| at + MEMORY <= now) {
            self.tidied_at = Some(now);
            self.writes.retain(|_, last| now < last.at + MEMORY);
            self.writes.shrink_to_fit();
            self.slowed.retain(|_, slowed| slowed.holds_at(now));
        }
    }

    pub fn circle_of(&self, key: &Key, now: Instant) -> Option<&Circle> {
        let slowed = self.slowed.get(key).filter(|it| it.holds_at(now))?;
        Some(&slowed.circle)
    }

    pub fn slowed(&self, now: Instant) -> impl Iterator<Item = (&Key, &Circle)> {
        let slowed = self.slowed.iter().filter(move |(_, it)| it.holds_at(now));
        slowed.map(|(key, it)| (key, &it.circle))
    }

    pub fn take_news(&mut self) -> Option<(Key, Circle)> {
        self.news.take()
    }
}

impl Queue {
    pub fn loops(&mut self) -> &mut Loops {
        &mut self.loops
    }

    /// The hops of the change to `object` that is being queued.
    pub(super) fn hops_of(&self, object: &Key, now: Instant) -> u8 {
        let is_cause =
            |last: &&LastWrite| now < last.at + ECHO_TIME && last.changes <= ECHO_CHANGES;
        let last = self.loops.writes.get(object);
        last.filter(is_cause).map_or(0, |last| last.hops)
    }
}
