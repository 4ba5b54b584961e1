//! A pipeline's store, and when it may next be written.
//!
//! The pipeline's own thread saves a step before it offers it. Acknowledgements are saved by
//! `Shared::save_if_changed` from another thread, since the pipeline's may be in a long call.

use std::sync::OnceLock;
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Attempts, Store};
use crate::engine::RunMode;
use crate::engine::queue::Queue;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// That other thread. It is unparked around each step, and when this is dropped.
#[derive(Default)]
pub struct SavingThread(OnceLock<Thread>);

impl SavingThread {
    pub fn set(&self, thread: Thread) {
        self.0.get_or_init(|| thread);
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = self.0.get() {
            thread.unpark();
        }
    }
}

impl Drop for SavingThread {
    fn drop(&mut self) {
        self.wake();
    }
}

pub(super) struct Saver {
    pub store: Box<dyn Store>,
    /// Set while the last save has worked: until when the store would like to be left alone. Nothing is
    /// delivered while it is not set.
    pub rests_until: Option<Instant>,
    pub attempts: Attempts,
}

impl Saver {
    pub fn new(store: Box<dyn Store>, mode: RunMode) -> Self {
        Self {
            store,
            rests_until: None,
            attempts: Attempts::new(FIRST_DELAY, LONGEST_DELAY, mode),
        }
    }

    pub fn works(&self) -> bool {
        self.rests_until.is_some()
    }

    /// When the pipeline's own thread must save: at first, after a failure, and when a step waits for it.
    pub fn due(&self, queue: &Mutex<Queue>, now: Instant) -> Option<Instant> {
        match self.rests_until {
            Some(until) => queue.lock().awaits_save().then_some(until),
            None => self.attempts.next(now),
        }
    }
}
