//! Ties a pipeline's gate to its Lease.

use std::sync::Arc;

use crate::base::task::AbortOnDrop;
use crate::cluster::lease::Hold;
use crate::effect::Gate;

/// With a Lease, the gate closes at the end of each term that is not renewed, even if the pipeline's
/// thread is stuck in a call, and when this is dropped.
pub struct Fence {
    gate: Arc<Gate>,
    follower: Option<AbortOnDrop>,
}

impl Fence {
    pub fn new(gate: Arc<Gate>, lease: Option<&Hold>) -> Self {
        let follower = lease.map(|hold| {
            let gate = gate.clone();
            let follow = hold.follow_term(move |end| match end {
                Some(end) => gate.close_at(end),
                None => gate.close(),
            });
            AbortOnDrop(tokio::spawn(follow))
        });
        Self { gate, follower }
    }

    /// Ends the pipeline's effects at once, and for good.
    pub fn close(&mut self) {
        self.follower = None;
        self.gate.close();
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        if self.follower.is_some() {
            self.close();
        }
    }
}
