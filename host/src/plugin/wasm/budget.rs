//! What an instance may use.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::limits;
use crate::base::meter::Meter;
use crate::config::Limits;

/// Several ticks of the epoch.
const LONGEST_SLICE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Budget {
    pub memory: usize,
    /// For each call.
    pub time: Duration,
    /// That of its Pipeline, if it is a tenant's.
    pub meter: Option<Arc<Meter>>,
}

impl From<Limits> for Budget {
    fn from(set: Limits) -> Self {
        Self {
            memory: set.memory.map_or(limits::DEFAULT_MEMORY, |size| size.0),
            time: set.timeout.map_or(limits::DEFAULT_CALL_TIME, |span| span.0),
            meter: None,
        }
    }
}

/// The CPU time that this thread has used since it last asked.
fn cpu_since_last_look() -> Duration {
    thread_local! {
        static LAST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    }
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    let used = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
    used.saturating_sub(LAST.replace(used))
}

pub(super) fn out_of_memory() -> wasmtime::Error {
    wasmtime::format_err!("the Pipeline is over its memory limit")
}

impl Budget {
    pub(super) fn out_of_time(&self) -> wasmtime::Error {
        wasmtime::format_err!(
            "timed out: over the time limit of {:?} for one call (limits.timeout)",
            self.time
        )
    }

    /// For each tick of the epoch that a call lives to see. It ends the call if that is due, and has a
    /// tenant's calls sleep so that together they take one core.
    pub(super) fn on_tick(&self, deadline: Instant) -> wasmtime::Result<()> {
        let left = deadline.checked_duration_since(Instant::now());
        let left = left.ok_or_else(|| self.out_of_time())?;
        if let Some(meter) = &self.meter {
            if meter.is_overrun() {
                return Err(out_of_memory());
            }
            // The thread may have done other work since its last tick, which is not held against this call.
            let used = cpu_since_last_look().min(LONGEST_SLICE);
            std::thread::sleep(meter.cpu.spend(used).min(left));
        }
        Ok(())
    }
}
