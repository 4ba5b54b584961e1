//! Work beside the async runtime's one thread.

use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

/// The timer cannot rest for less.
const SHORTEST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(250);

/// For a loop that looks at every pipeline whenever one has news. It rests four times as long as the
/// turn that `began` then took, so that a burst of news makes few turns, and leaves the thread to others.
pub async fn rest_after_turn(began: Instant) {
    let took = began.elapsed();
    if took >= SHORTEST_REST {
        tokio::time::sleep(LONGEST_REST.min(took * 4)).await;
    }
}

/// Runs what blocks, such as a plugin or a disk, off the thread that serves the watches.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// A task that ends when its owner does.
pub struct AbortOnDrop(pub JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
