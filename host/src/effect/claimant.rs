//! Who claims a file or an xDS name.
//!
//! A pipeline that is removed or stopped may still be in a call or a commit, while its name is gone
//! or has passed to a newer version. So a table of claims keeps, for each pipeline, the number of
//! the oldest claimant that it still listens to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Refusal;

/// One version of a pipeline.
#[derive(Clone)]
pub(super) struct Claimant {
    pub pipeline: Arc<str>,
    /// Higher than that of every claimant before it.
    pub number: u64,
}

impl Claimant {
    pub fn new(pipeline: &str) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            pipeline: pipeline.into(),
            number: NEXT.fetch_add(1, Ordering::Relaxed),
        }
    }
}

/// For a claimant that is no longer listened to.
pub(super) fn dismissed() -> Refusal {
    Refusal::unavailable("the pipeline was removed or stopped")
}
