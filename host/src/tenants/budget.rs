//! How often the Pipelines of one namespace, together, may be admitted or read, or have a list made to release
//! their objects.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::base::backoff::TokenBucket;
use crate::cluster::lease::LeaseTimes;
use crate::config::TenantLimits;

#[derive(Clone)]
pub struct ReadBudget(Arc<Mutex<TokenBucket>>);

/// The burst lets a namespace apply all its Pipelines, and edit each.
fn bucket(limits: TenantLimits, times: LeaseTimes) -> TokenBucket {
    let burst = 10 + 3 * limits.pipelines.min(10_000) as u32;
    TokenBucket::with_interval(times.interval / 2, burst)
}

impl ReadBudget {
    pub fn new(limits: TenantLimits, times: LeaseTimes) -> Self {
        Self(Arc::new(Mutex::new(bucket(limits, times))))
    }

    pub fn reset(&self, limits: TenantLimits, times: LeaseTimes) {
        *self.0.lock() = bucket(limits, times);
    }

    pub async fn wait_and_spend(&self) {
        while let Err(next) = self.spend() {
            tokio::time::sleep_until(next.into()).await;
        }
    }

    /// The error says when to try again.
    pub fn spend(&self) -> Result<(), Instant> {
        let (mut bucket, now) = (self.0.lock(), Instant::now());
        match bucket.try_take(now) {
            true => Ok(()),
            false => Err(bucket.next_token().unwrap_or(now)),
        }
    }
}
