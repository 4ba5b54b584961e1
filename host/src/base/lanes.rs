//! Letting a few of many pieces of work run at once, so that no group's work keeps out the others'.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::task::AbortOnDrop;

/// Each group has one turn at a time, and the groups get the lanes in the order in which they asked.
pub struct Lanes {
    lanes: Arc<Semaphore>,
    /// Work that takes longer goes on, and leaves its lane to the next group.
    patience: Duration,
    groups: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Keep it for as long as the work runs.
pub struct Turn {
    _of_group: OwnedSemaphorePermit,
    _lane: AbortOnDrop,
}

impl Lanes {
    pub fn new(count: usize, patience: Duration) -> Self {
        Self {
            lanes: Arc::new(Semaphore::new(count)),
            patience,
            groups: Mutex::default(),
        }
    }

    fn of_group(&self, name: &str) -> Arc<Semaphore> {
        let mut groups = self.groups.lock();
        if let Some(known) = groups.get(name).and_then(Weak::upgrade) {
            return known;
        }
        groups.retain(|_, it| it.strong_count() > 0);
        let new = Arc::new(Semaphore::new(1));
        groups.insert(name.to_owned(), Arc::downgrade(&new));
        new
    }

    pub async fn turn(&self, group: &str) -> Turn {
        let of_group = self.of_group(group).acquire_owned().await;
        let (lane, patience) = (self.lanes.clone().acquire_owned().await, self.patience);
        Turn {
            _of_group: of_group.expect("it is never closed"),
            _lane: AbortOnDrop(tokio::spawn(async move {
                tokio::time::sleep(patience).await;
                drop(lane);
            })),
        }
    }
}
