//! Stops a pipeline's effects at a given moment, whatever its thread is doing.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Refusal;
use crate::base::clock::Clock;

/// How soon a request in flight notices that the gate was closed early.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Open until a leader's term ends or a grant is withdrawn.
pub struct Gate {
    clock: Clock,
    closes_at: Mutex<Option<Instant>>,
}

impl Gate {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            closes_at: Mutex::default(),
        }
    }

    /// Moves the moment at which it closes, which may open it again.
    pub fn close_at(&self, at: Instant) {
        *self.closes_at.lock() = Some(at);
    }

    pub fn close(&self) {
        self.close_at(self.clock.now());
    }

    /// How long it stays open, unless that is moved. Fails if it is closed.
    pub fn time_left(&self) -> Result<Duration, Refusal> {
        let now = self.clock.now();
        match *self.closes_at.lock() {
            None => Ok(Duration::MAX),
            Some(at) if at > now => Ok(at - now),
            Some(_) => Err(Refusal::unavailable(
                "the pipeline is stopping, or has lost its Lease or a grant",
            )),
        }
    }

    /// Runs `request` for as long as the gate is open. A renewal meanwhile gives it more time.
    pub(super) async fn run<T>(
        &self,
        request: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let mut request = std::pin::pin!(request);
        loop {
            let wait = self.time_left()?.min(CHECK_INTERVAL);
            if let Ok(result) = tokio::time::timeout(wait, &mut request).await {
                return result;
            }
        }
    }
}
