//! Time, real or under a test's control.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Mutex<Instant>>>);

impl Clock {
    pub fn real() -> Self {
        Self(None)
    }

    /// A clock that moves only in [`Clock::wait_until`].
    pub fn fake() -> Self {
        Self(Some(Arc::new(Mutex::new(Instant::now()))))
    }

    pub fn now(&self) -> Instant {
        self.0.as_ref().map_or_else(Instant::now, |now| *now.lock())
    }

    pub fn wait_until(&self, then: Instant) {
        match &self.0 {
            None => std::thread::sleep(then.saturating_duration_since(Instant::now())),
            Some(now) => {
                let mut now = now.lock();
                *now = then.max(*now);
            }
        }
    }
}
