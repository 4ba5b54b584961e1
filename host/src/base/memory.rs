//! Keeping the allocator from holding on to what a compile or a sync has freed.

use std::time::Instant;

use parking_lot::Mutex;

/// Call before any thread starts.
pub fn tune() {
    // Each thread would get an arena of its own, and freed memory would be stranded in it.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only sets allocator parameters.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// Gives free pages back to the system.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` touches free memory only, under the allocator's locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// As [`release`], unless another thread has done this after `freed_at`. Each time walks the whole heap.
pub fn release_once_after(freed_at: Instant) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    if *last < Some(freed_at) {
        *last = Some(Instant::now());
        drop(last);
        release();
    }
}
