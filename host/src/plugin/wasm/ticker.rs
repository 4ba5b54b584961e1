//! A thread that advances wasmtime's epoch, which is how a plugin's endless loop is interrupted.
//! The thread sleeps while no call runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Thread;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(25);

pub struct Ticker {
    /// How many calls into plugins are running.
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going until it is dropped.
pub struct Ticking<'a>(&'a Ticker);

impl Ticker {
    pub fn start(engine: &wasmtime::Engine) -> std::io::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let handle = std::thread::Builder::new()
            .name("epoch".to_owned())
            .spawn({
                let engine = engine.weak();
                let calls = calls.clone();
                move || tick(&engine, &calls)
            })?;
        Ok(Self {
            calls,
            thread: handle.thread().clone(),
        })
    }

    pub fn during_call(&self) -> Ticking<'_> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Ticking(self)
    }
}

fn tick(engine: &wasmtime::EngineWeak, calls: &AtomicUsize) {
    loop {
        if calls.load(Ordering::SeqCst) == 0 {
            std::thread::park();
        }
        std::thread::sleep(TICK);
        let Some(engine) = engine.upgrade() else {
            return;
        };
        engine.increment_epoch();
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::SeqCst);
    }
}
