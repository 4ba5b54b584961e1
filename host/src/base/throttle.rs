//! Keeping some threads together to one second of something in each second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// For how long after a wait the status tells of it.
const MEMORY: Duration = Duration::from_secs(300);

pub struct Throttle {
    /// How much may be saved up.
    burst: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When all would be saved up again.
    full_at: Option<Instant>,
    last_wait: Option<Instant>,
}

impl Throttle {
    pub fn new(burst: Duration) -> Self {
        Self {
            burst,
            state: Mutex::default(),
        }
    }

    /// Counts `used`, and returns how long the caller must now wait.
    pub fn spend(&self, used: Duration) -> Duration {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let full_at = state.full_at.map_or(now, |at| at.max(now)) + used;
        state.full_at = Some(full_at);
        let wait = (full_at - now).saturating_sub(self.burst);
        if !wait.is_zero() {
            state.last_wait = Some(now);
        }
        wait
    }

    /// Whether anyone has had to wait in the last minutes.
    pub fn has_held_back(&self) -> bool {
        let last_wait = self.state.lock().last_wait;
        last_wait.is_some_and(|at| at.elapsed() < MEMORY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_spent_past_the_burst_must_be_waited_for() {
        let hour = Duration::from_secs(3600);
        let throttle = Throttle::new(hour);
        assert!(throttle.spend(hour).is_zero() && !throttle.has_held_back());
        let waits = [(); 2].map(|()| throttle.spend(hour).as_secs().div_ceil(3600));
        assert_eq!(waits, [1, 2]);
        assert!(throttle.has_held_back());
    }
}
