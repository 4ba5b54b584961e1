//! Letting the bytes of a long list gather in the socket.
//!
//! A server writes a list object by object. A thread that waits on the socket is woken for each, and
//! that costs both sides more than reading it does. An async sleep is no help, since the runtime
//! would still wait on the socket.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// While a long list is open, whatever else arrives for the thread may wait this long too.
const PAUSE: Duration = Duration::from_millis(3);

/// A list is long from this many bytes of one page on.
pub(super) const LONG_LIST_BYTES: usize = 256 * 1024;

static ARRIVING_LISTS: AtomicUsize = AtomicUsize::new(0);

/// A long list counts as arriving while this lives.
pub(super) struct Arriving(());

impl Arriving {
    pub fn begin() -> Self {
        ARRIVING_LISTS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        ARRIVING_LISTS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// For the runtime to call when it has nothing left to do but wait.
pub fn let_lists_gather() {
    if ARRIVING_LISTS.load(Ordering::Relaxed) > 0 {
        std::thread::sleep(PAUSE);
    }
}
