//! Work beside the async runtime's one thread.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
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

/// Runs `exchange` on the thread that has the sockets, for as long as the caller waits. A plugin's
/// thread is then woken once, and not for each step of a request and each piece of its answer.
pub async fn on_network_thread<T: Send + 'static>(
    exchange: impl Future<Output = T> + Send + 'static,
) -> T {
    let mut task = AbortOnDrop(tokio::spawn(exchange));
    (&mut task.0)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// For a library that panics on bad input. `None` if `work` panicked, which then prints nothing.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_CATCHING.set(true);
    let result = std::panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    result.ok()
}

/// Whether this thread is inside [`catch_panic`].
pub fn is_catching_panics() -> bool {
    IS_CATCHING.get()
}

/// A task that ends when its owner does.
pub struct AbortOnDrop<T = ()>(pub JoinHandle<T>);

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
