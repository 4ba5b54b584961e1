//! Computes the moment before which a leader has handled every change. Standbys may forget older ones.

use std::collections::VecDeque;
use std::time::Instant;

use super::Shared;

/// With this many readings waiting, each new one replaces the last, so the mark moves in larger steps.
const MAX_READINGS: usize = 4096;

/// Follows changes through two stages: the inbox with the filters, and then the queue. It is kept
/// across replacements of the pipeline.
#[derive(Default)]
pub struct FinishedUntil {
    /// Changes made before this mark have passed the inbox and the filters.
    queued: Watermark,
    /// Changes made before this mark have also left the queue.
    finished: Watermark,
}

impl Shared {
    /// When the oldest change arrived that a replica which takes over should still deliver.
    pub fn oldest_unfinished(&self) -> Option<Instant> {
        let now = self.clock.now();
        let in_inbox = self.inbox.oldest_arrival();
        let in_filters = self.verdicts.lock().oldest_unfinished(now);
        let in_queue = self.queue.lock().oldest_unfinished(now);
        [in_inbox, in_filters, in_queue].into_iter().flatten().min()
    }
}

impl FinishedUntil {
    /// Returns a moment before which every change in the cluster is finished, if one is known yet.
    /// Every change made before `cached_until` must have reached the pipeline's inbox.
    pub fn advance(&mut self, pipeline: &Shared, cached_until: Instant) -> Option<Instant> {
        // The stages are read in the order in which changes move, so that none slips by unseen.
        let now = pipeline.clock.now();
        let in_inbox = pipeline.inbox.oldest_arrival();
        let in_filters = pipeline.stats.lock().filtering_since;
        let oldest = in_filters.or(in_inbox);
        let queued_until = self.queued.advance(now, cached_until, oldest)?;

        let now = pipeline.clock.now();
        let verdicts = pipeline.verdicts.lock();
        let queue = pipeline.queue.lock();
        if !queue.has_list() {
            return None;
        }
        let unfinished = [
            verdicts.oldest_unfinished(now),
            queue.oldest_unfinished(now),
        ];
        let oldest = unfinished.into_iter().flatten().min();
        self.finished.advance(now, queued_until, oldest)
    }
}

struct Reading {
    taken_at: Instant,
    /// By then, every change made before this had entered the stage.
    entered_until: Instant,
}

/// The moment before which every change has passed one stage.
///
/// A stage knows only when a change entered it, which after an outage or a stall is long after the
/// change was made. So a reading counts only once all that was in the stage at the time has left it.
#[derive(Default)]
struct Watermark {
    waiting: VecDeque<Reading>,
    passed_until: Option<Instant>,
}

impl Watermark {
    /// By `now`, every change made before `entered_until` has entered the stage. The oldest that is
    /// still there entered at `oldest_entered_at`, if there is any.
    fn advance(
        &mut self,
        now: Instant,
        entered_until: Instant,
        oldest_entered_at: Option<Instant>,
    ) -> Option<Instant> {
        self.waiting.truncate(MAX_READINGS - 1);
        self.waiting.push_back(Reading {
            taken_at: now,
            entered_until,
        });
        // A change that entered at the very moment of a reading may be one that the reading counts.
        let is_proven = |reading: &mut Reading| {
            oldest_entered_at.is_none_or(|oldest| reading.taken_at < oldest)
        };
        while let Some(reading) = self.waiting.pop_front_if(is_proven) {
            self.passed_until = Some(reading.entered_until);
        }
        self.passed_until
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn changes_that_entered_late_hold_the_watermark_until_they_have_passed() {
        let (start, mut watermark) = (Instant::now(), Watermark::default());
        let second = |count| start + Duration::from_secs(count);
        let mut read = |now, entered_until, oldest: Option<u64>| {
            let until = watermark.advance(second(now), second(entered_until), oldest.map(second));
            until.map(|until| (until - start).as_secs())
        };
        assert_eq!(read(2, 2, Some(0)), None);
        assert_eq!(read(4, 4, None), Some(4));
        // An outage from second 5 to 29, whose changes are then worked off until second 40.
        assert_eq!(read(28, 5, None), Some(5));
        assert_eq!(read(30, 30, Some(29)), Some(5));
        assert_eq!(read(38, 38, Some(29)), Some(5));
        assert_eq!(read(40, 40, Some(39)), Some(38));
    }
}
