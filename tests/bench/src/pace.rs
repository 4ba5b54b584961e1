//! Making changes at a steady rate.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// The spans of `--tiny` are far shorter than this, so a busy machine does not fail them.
const ALWAYS_ALLOWED: Duration = Duration::from_secs(20);

/// A real server syncs its disk for each write, so one client alone may not reach a rate.
const WRITERS: usize = 8;

/// As [`spread`], with `write` called for each of `changes` on one of several threads.
pub fn spread_writes<T: Sync>(
    changes: &[T],
    span: Duration,
    write: impl Fn(&T) + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let mut writers = Vec::new();
        for _ in 0..WRITERS {
            // With no room in the channel, a server that is too slow holds up the pace.
            let (sender, inbox) = mpsc::sync_channel::<&T>(0);
            writers.push(sender);
            scope.spawn(|| inbox.into_iter().for_each(&write));
        }
        spread(changes.len(), span, |number| {
            let sent = writers[number % WRITERS].send(&changes[number]);
            sent.expect("a writer ends only if it panics");
        })
    })
}

/// Calls `change` with each number below `count`, evenly over `span`. It fails if it cannot keep up,
/// since the host would then be measured at a lower rate than the row says.
pub fn spread(count: usize, span: Duration, mut change: impl FnMut(usize)) -> Result<()> {
    let start = Instant::now();
    for number in 0..count {
        change(number);
        let next = start + span.mul_f64((number + 1) as f64 / count as f64);
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    let took = start.elapsed();
    ensure!(
        took <= span.mul_f64(1.05).max(ALWAYS_ALLOWED),
        "the machine is too busy: changes that were to take {span:?} took {took:?}"
    );
    Ok(())
}
