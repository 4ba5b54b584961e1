//! Servers that are slow to start, and that tests therefore share.

use std::sync::{Arc, Mutex, Once, PoisonError, Weak};

/// Keeps each shared value alive until the process exits.
static KEPT: Mutex<Vec<Arc<dyn Send + Sync>>> = Mutex::new(Vec::new());

/// A value for a `static`. It is made on first use, and dropped when the tests have ended, which
/// stops its processes and removes its folders.
pub struct Shared<T> {
    make: fn() -> T,
    made: Mutex<Weak<T>>,
}

impl<T: Send + Sync + 'static> Shared<T> {
    pub const fn new(make: fn() -> T) -> Self {
        let made = Mutex::new(Weak::new());
        Self { make, made }
    }

    pub fn get(&self) -> Arc<T> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.upgrade().unwrap_or_else(|| {
            let value = Arc::new((self.make)());
            *made = Arc::downgrade(&value);
            keep_until_exit(value.clone());
            value
        })
    }
}

fn keep_until_exit(value: Arc<dyn Send + Sync>) {
    extern "C" fn drop_all() {
        KEPT.lock().unwrap().clear();
    }
    static REGISTER: Once = Once::new();
    // SAFETY: `drop_all` is a plain function, which stays valid for as long as the process.
    REGISTER.call_once(|| assert_eq!(unsafe { libc::atexit(drop_all) }, 0));
    KEPT.lock().unwrap().push(value);
}
