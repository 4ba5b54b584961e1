//! Waiting on a condition.

use std::thread;
use std::time::{Duration, Instant};

/// How long a condition gets: `INFORMLET_TEST_PATIENCE` seconds, or 90. A dev binary that compiles
/// a plugin on a busy machine is slow.
pub fn patience() -> Duration {
    let seconds = std::env::var("INFORMLET_TEST_PATIENCE")
        .ok()
        .and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(90))
}

/// Polls until `probe` gives a value. Panics, naming `what`, when [`patience`] runs out.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(patience(), probe) else {
        panic!("timed out waiting for {what}")
    };
    value
}

/// Polls until `probe` gives a value, or `patience` runs out.
pub fn poll<T>(patience: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let value = probe();
        let waited = start.elapsed();
        if value.is_some() || waited > patience {
            return value;
        }
        // A condition that has already taken long is asked less often.
        thread::sleep((waited / 10).clamp(Duration::from_millis(5), Duration::from_millis(100)));
    }
}

/// Polls until `holds` does.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
