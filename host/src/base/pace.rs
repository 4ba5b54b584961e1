//! Keeping to a rate, with no bursts.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

pub struct Pace {
    interval: Duration,
    next_turn: Mutex<Instant>,
}

impl Pace {
    /// With an `interval` of zero, nothing waits.
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            next_turn: Mutex::new(Instant::now()),
        }
    }

    pub async fn wait_for_turn(&self) {
        if self.interval.is_zero() {
            return;
        }
        sleep_until(self.take_turn().into()).await;
    }

    /// Reserves the next turn, and returns when it is.
    pub fn take_turn(&self) -> std::time::Instant {
        let mut next_turn = self.next_turn.lock();
        let turn = Instant::now().max(*next_turn);
        *next_turn = turn + self.interval;
        turn.into_std()
    }

    /// Counts the next turn from now. A request that had to connect first reached its server late,
    /// and the server would find the next one too close behind it.
    pub fn note_answer(&self) {
        let mut next_turn = self.next_turn.lock();
        *next_turn = (Instant::now() + self.interval).max(*next_turn);
    }
}
