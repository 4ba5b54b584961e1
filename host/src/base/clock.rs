//! Time, real or under a test's control.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

/// Clones of a fake clock share one time.
#[derive(Clone)]
pub enum Clock {
    Real,
    Fake(Arc<Mutex<Instant>>),
}

impl Clock {
    /// A clock that moves only in [`Clock::wait_until`].
    pub fn fake() -> Self {
        Self::Fake(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn now(&self) -> Instant {
        match self {
            Self::Real => Instant::now(),
            Self::Fake(now) => *now.lock(),
        }
    }

    /// Blocks the thread, or moves a fake clock forward.
    pub fn wait_until(&self, then: Instant) {
        match self {
            Self::Real => std::thread::sleep(then.saturating_duration_since(Instant::now())),
            Self::Fake(now) => {
                let mut now = now.lock();
                *now = then.max(*now);
            }
        }
    }
}
