//! Up to what moment a leader has finished every change, which is what its standbys may forget.

use std::collections::VecDeque;
use std::time::Instant;

use super::Shared;

/// With this many readings waiting, each new one replaces the last, so the mark moves in larger steps.
const MAX_READINGS: usize = 4096;

/// Follows changes through both stages of a pipeline. It is kept across replacements.
#[derive(Default)]
pub struct FinishedUntil {
    /// Changes made before this mark have passed the inbox and the filters.
    queued: Watermark,
    /// Changes made before this mark have also left the queue.
    finished: Watermark,
}

impl FinishedUntil {
    /// Returns a moment before which every change in the cluster is finished, if one is known yet.
    /// Every change made before `cached_until` must have reached the pipeline's inbox.
    pub fn advance(&mut self, pipeline: &Shared, cached_until: Instant) -> Option<Instant> {
        // The stages are read in the order in which changes move, so that none slips by unseen.
        let now = pipeline.clock.now();
        let in_inbox = pipeline.inbox.oldest_arrival();
        let in_filters = pipeline.stats.lock().filtering_since;
        let oldest = in_filters.or(in_inbox).unwrap_or(now);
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
        let oldest = unfinished.into_iter().flatten().min().unwrap_or(now);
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
/// change was made. So each reading waits until the stage is rid of all that it held then.
#[derive(Default)]
struct Watermark {
    waiting: VecDeque<Reading>,
    passed_until: Option<Instant>,
}

impl Watermark {
    /// By `now`, every change made before `entered_until` has entered the stage. The oldest that is
    /// still there entered at `oldest`, which is `now` if there is none.
    fn advance(
        &mut self,
        now: Instant,
        entered_until: Instant,
        oldest: Instant,
    ) -> Option<Instant> {
        self.waiting.truncate(MAX_READINGS - 1);
        self.waiting.push_back(Reading {
            taken_at: now,
            entered_until,
        });
        while let Some(reading) = self
            .waiting
            .pop_front_if(|reading| reading.taken_at <= oldest)
        {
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
        let mut read = |now, entered_until, oldest| {
            let until = watermark.advance(second(now), second(entered_until), second(oldest));
            until.map(|until| (until - start).as_secs())
        };
        assert_eq!(read(2, 2, 0), None);
        assert_eq!(read(4, 4, 4), Some(4));
        // An outage from second 5 to 29, whose changes are then worked off until second 40.
        assert_eq!(read(28, 5, 28), Some(5));
        assert_eq!(read(30, 30, 29), Some(5));
        assert_eq!(read(38, 38, 29), Some(5));
        assert_eq!(read(40, 40, 39), Some(38));
    }
}
