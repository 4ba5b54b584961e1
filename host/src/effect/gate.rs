//! Stops a pipeline's effects at a given moment, whatever its thread is doing.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::limits;

/// Open until a Lease runs low or a grant is withdrawn.
#[derive(Default)]
pub struct Gate(Mutex<Option<Instant>>);

impl Gate {
    pub fn close_at(&self, at: Instant) {
        *self.0.lock() = Some(at);
    }

    /// How long an effect that starts now may take.
    pub fn time_left(&self) -> Result<Duration, String> {
        let left = self.0.lock().map_or(limits::REQUEST_TIME, |at| {
            at.saturating_duration_since(Instant::now())
        });
        if left.is_zero() {
            Err("the pipeline has lost its Lease or a grant".to_owned())
        } else {
            Ok(left.min(limits::REQUEST_TIME))
        }
    }
}
