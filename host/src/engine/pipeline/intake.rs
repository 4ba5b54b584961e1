//! Moving changes from the inbox, through the filters, into the queue.

use tracing::warn;

use super::Pipeline;

impl Pipeline {
    pub(super) fn has_unfiltered_changes(&self) -> bool {
        !self.filters.pending.is_empty() || !self.shared.inbox.is_empty()
    }

    /// Queues what was listed, then what has arrived, then a change whose filter is due to be tried
    /// again. It stops early when a filter traps, and the next call goes on from there.
    pub(super) fn ingest(&mut self) {
        let now = self.now();
        let queue = self.shared.queue.lock();
        let was_overflowing = queue.is_overflowing();
        let had_list = queue.has_list();
        drop(queue);
        if !had_list {
            self.filters.queue_pending(&self.shared);
            if !self.filters.pending.is_empty() {
                return;
            }
            self.shared.queue.lock().end_list();
        }

        let skipped = self.take_inbox();
        let mut queued = self.filters.queue_pending(&self.shared);
        if self.filters.pending.is_empty() {
            self.shared.stats.lock().filtering_since = None;
            // Only one retry in each step, since it may take a whole time-out while other keys wait.
            let retry = self.shared.verdicts.lock().pop_due(now);
            self.filters.pending.extend(retry);
            queued += self.filters.queue_pending(&self.shared);
        }
        if had_list && queued == 0 && skipped == 0 {
            return;
        }

        let queue = self.shared.queue.lock();
        let overflows = skipped > 0 || queue.is_overflowing();
        let has_ready = queue.has_ready();
        drop(queue);
        if overflows && !was_overflowing {
            self.report_overflow();
        }
        if has_ready && self.is_synced() && !self.debounce.is_zero() {
            self.debounce_ends.get_or_insert(now + self.debounce);
        }
    }

    /// Hands the inbox's changes to the filters, unless those are still busy with earlier ones.
    /// Returns how many states the inbox had to skip.
    fn take_inbox(&mut self) -> usize {
        if !self.filters.pending.is_empty() {
            return 0;
        }
        let Some(oldest) = self.shared.inbox.oldest_arrival() else {
            return 0;
        };
        self.shared.stats.lock().filtering_since = Some(oldest);
        let (changes, skipped) = self.shared.inbox.take();
        self.filters.pending = changes;
        skipped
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

    /// Before a replacement: queues the changes that have arrived, so that the successor inherits
    /// each of them. It does not wait for a filter that keeps trapping.
    pub(super) fn ingest_last_changes(&mut self) {
        // If a trap left changes in the filters, one pass ends those and a second takes the inbox.
        for _ in 0..2 {
            self.ingest();
            let has_list = self.shared.queue.lock().has_list();
            if !has_list || !self.has_unfiltered_changes() {
                return;
            }
        }
        self.shared.stats.lock().overflows += 1;
        warn!(
            pipeline = self.shared.name,
            "changes were waiting for a filter that traps: only their latest states are delivered"
        );
    }
}
