//! Owing a flush when what it has read changes. Like a key, it counts hops, and waits if it is in a loop.

use std::time::Instant;

use super::{Event, Key, Queue};

/// A watch that the flush reads has changed since the last flush.
#[derive(Clone, Copy)]
pub struct StaleFlush {
    /// The fewest of those changes.
    pub hops: u8,
    pub due: Instant,
}

#[derive(Default)]
pub(super) struct Flush {
    stale: Option<StaleFlush>,
    /// Those of the last flush that has begun.
    hops: u8,
}

impl Queue {
    /// `object`, of a watch that the flush reads, has had a change with these `hops`.
    pub(super) fn make_flush_stale(&mut self, object: &Key, hops: u8, now: Instant) {
        let due = self.loops.flush_due_after(object, hops, now);
        let stale = self.flush.stale.get_or_insert(StaleFlush { hops, due });
        stale.hops = stale.hops.min(hops);
        stale.due = stale.due.min(due);
    }

    /// `None` if a flush would read the same as the last one did.
    pub fn stale_flush(&self) -> Option<StaleFlush> {
        self.flush.stale
    }

    /// A flush that is owed with these `hops` is about to read the view as it is now.
    pub fn note_flush(&mut self, hops: u8) {
        let stale = self.flush.stale.take();
        self.flush.hops = hops.max(stale.map_or(0, |it| it.hops));
    }

    /// The hops of the call with `events`. With none, it is the call that only flushes.
    pub fn hops_of_call(&self, events: &[Event]) -> u8 {
        let most = events.iter().map(|event| event.hops).max();
        most.unwrap_or(self.flush.hops)
    }
}
