//! Seeds for what a simulation would otherwise leave to chance.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Each seed is given once, also among clones. So a new instance of a plugin does not repeat what the
/// one before it drew.
#[derive(Clone)]
pub struct Seeds(Arc<AtomicU64>);

impl Seeds {
    pub fn starting_at(first: u64) -> Self {
        Self(Arc::new(AtomicU64::new(first)))
    }

    pub fn take(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}
