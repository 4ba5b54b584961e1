//! Moving changes from the inbox, through the filters, into the queue.

use std::time::Instant;

use tracing::warn;

use super::Pipeline;
use crate::engine::queue::Key;

/// How far [`Pipeline::ingest`] got. It stops early when a filter traps.
#[derive(PartialEq)]
pub(super) enum Ingested {
    /// Some of the listed objects are not in the queue yet, so nothing may be delivered.
    PartOfList,
    /// It worked on changes that an earlier trap had left, and did not get to the inbox.
    EarlierChanges,
    /// It took the inbox, though a trap may have left some of those changes in the filters.
    Inbox,
}

impl Pipeline {
    pub(super) fn has_unfiltered_changes(&self) -> bool {
        !self.filters.pending.is_empty() || !self.shared.inbox.is_empty()
    }

    /// Queues what was listed, then what has arrived, then a change whose filter is due to be tried
    /// again. After a filter traps, the next call goes on from there.
    pub(super) fn ingest(&mut self) -> Ingested {
        let now = self.now();
        let queue = self.shared.queue.lock();
        let was_overflowing = queue.is_overflowing();
        let had_list = queue.has_list();
        drop(queue);

        let mut queued = 0;
        if !had_list {
            queued += self.filters.queue_pending(&self.shared);
            if !self.filters.pending.is_empty() {
                return Ingested::PartOfList;
            }
            self.shared.queue.lock().end_list();
        }
        let mut ingested = Ingested::EarlierChanges;
        let mut skipped = 0;
        if self.filters.pending.is_empty() {
            ingested = Ingested::Inbox;
            skipped = self.take_inbox();
        }
        queued += self.filters.queue_pending(&self.shared);
        if self.filters.pending.is_empty() {
            self.shared.stats.lock().filtering_since = None;
            queued += self.retry_one_failed_change(now);
        }

        if queued > 0 || skipped > 0 {
            let overflows = skipped > 0 || self.shared.queue.lock().is_overflowing();
            if overflows && !was_overflowing && !self.stands_by_with_state() {
                self.report_overflow();
            }
            self.start_debounce(now);
        }
        ingested
    }

    /// Only one is retried in each step, since it may take a whole time-out while other keys wait.
    /// Returns how many changes that queued.
    fn retry_one_failed_change(&mut self, now: Instant) -> usize {
        let Some(change) = self.shared.verdicts.lock().pop_due(now) else {
            return 0;
        };
        self.filters.pending.push(change);
        self.filters.queue_pending(&self.shared)
    }

    /// The time is counted from the first change, and the first sync is never debounced.
    fn start_debounce(&mut self, now: Instant) {
        if !self.debounce.is_zero() && self.is_synced() && self.shared.queue.lock().has_ready() {
            self.debounce_ends.get_or_insert(now + self.debounce);
        }
    }

    /// Hands the inbox's changes to the filters. Returns how many states the inbox had to skip.
    fn take_inbox(&mut self) -> usize {
        let Some(oldest) = self.shared.inbox.oldest_arrival() else {
            return 0;
        };
        self.shared.stats.lock().filtering_since = Some(oldest);
        let arrivals = self.shared.inbox.take();
        self.filters.receive(arrivals.changes);
        for (watch, smaller) in arrivals.smaller {
            let key = Key::of(watch, &smaller);
            self.shared.verdicts.lock().take_smaller(&key, &smaller);
            self.shared.queue.lock().take_smaller(&key, smaller);
        }
        if self.shared.settings.backlog.is_some() {
            self.shared.stats.lock().skipped += arrivals.skipped as u64;
        }
        arrivals.skipped
    }

    /// Such a standby needs its queue only if it finds no state when it takes over. So nothing is
    /// lost yet when the queue gives changes up.
    fn stands_by_with_state(&self) -> bool {
        self.shared.role.is_standby() && self.shared.saver.lock().is_some()
    }

    /// Counts what the queue has given up, and warns of what no other line reports.
    pub(super) fn report_losses(&self) {
        if self.stands_by_with_state() {
            return;
        }
        let losses = self.shared.queue.lock().take_losses();
        self.shared.stats.lock().skipped += losses.states + losses.deletes;
        if losses.deletes > 0 {
            warn!(
                pipeline = self.shared.name,
                deletes = losses.deletes,
                "too many objects came and went undelivered: the oldest of their deletes are given up"
            );
        }
    }

    fn report_overflow(&self) {
        // With `delivery: latest` there is no backlog, and skipping states is the contract.
        let Some(backlog) = self.shared.settings.backlog else {
            return;
        };
        self.shared.stats.lock().overflows += 1;
        warn!(
            pipeline = self.shared.name,
            backlog, "the backlog is full: delivering only the latest states until it clears"
        );
    }

    /// Before a replacement or a last save: queues the changes that have arrived, so that each of them
    /// is passed on. It does not wait for a filter that keeps trapping.
    pub(super) fn ingest_last_changes(&mut self) {
        let mut ingested = self.ingest();
        if ingested == Ingested::EarlierChanges {
            ingested = self.ingest();
        }
        // An unfinished list loses nothing, since the successor lists anew.
        if ingested == Ingested::PartOfList || !self.has_unfiltered_changes() {
            return;
        }
        self.shared.stats.lock().overflows += 1;
        warn!(
            pipeline = self.shared.name,
            "changes were waiting for a filter that traps: only their latest states are delivered"
        );
    }
}
