//! Stops a pipeline's effects at a given moment, whatever its thread is doing.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Refusal;

/// How soon a request in flight notices that the gate was closed early.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// Open until a Lease runs low or a grant is withdrawn.
#[derive(Default)]
pub struct Gate(Mutex<Option<Instant>>);

impl Gate {
    pub fn close_at(&self, at: Instant) {
        *self.0.lock() = Some(at);
    }

    /// How long it stays open, unless it is moved.
    pub fn time_left(&self) -> Result<Duration, String> {
        let left = self.0.lock().map_or(Duration::MAX, |at| {
            at.saturating_duration_since(Instant::now())
        });
        if left.is_zero() {
            Err("the pipeline has lost its Lease or a grant".to_owned())
        } else {
            Ok(left)
        }
    }

    /// Runs `request` for as long as the gate is open. A renewal meanwhile gives it more time.
    pub async fn admit<T>(
        &self,
        request: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let mut request = std::pin::pin!(request);
        loop {
            let left = self.time_left().map_err(Refusal::unavailable)?;
            if let Ok(result) = tokio::time::timeout(left.min(LOOK_AGAIN), &mut request).await {
                return result;
            }
        }
    }
}
