//! Up to what moment every change has passed one stage of a pipeline.
//!
//! A stage knows only when a change entered it, which after an outage or a stall is long after the
//! change was made. So each reading is kept until the stage is rid of all that it held then.

use std::collections::VecDeque;
use std::time::Instant;

/// Past it the horizon only moves in larger steps.
const MOST_READINGS: usize = 4096;

#[derive(Default)]
pub struct Horizon {
    /// When each was taken, and its `entered_until`.
    unproven: VecDeque<(Instant, Instant)>,
    passed_until: Option<Instant>,
}

impl Horizon {
    /// By `now`, every change made before `entered_until` has entered the stage. The oldest that is
    /// still there entered at `oldest`, which is `now` if there is none.
    pub fn advance(
        &mut self,
        now: Instant,
        entered_until: Instant,
        oldest: Instant,
    ) -> Option<Instant> {
        self.unproven.truncate(MOST_READINGS - 1);
        self.unproven.push_back((now, entered_until));
        while let Some((_, until)) = self.unproven.pop_front_if(|(taken, _)| *taken <= oldest) {
            self.passed_until = Some(until);
        }
        self.passed_until
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn changes_that_entered_late_hold_the_horizon_until_they_have_passed() {
        let (start, mut horizon) = (Instant::now(), Horizon::default());
        let second = |count| start + Duration::from_secs(count);
        let mut read = |now, entered_until, oldest| {
            let until = horizon.advance(second(now), second(entered_until), second(oldest));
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
