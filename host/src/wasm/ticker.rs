//! Advances wasmtime's epoch, which is how a loop is interrupted. It sleeps while no call runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Thread;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(25);

pub struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going.
pub struct Ticking<'a>(&'a Ticker);

impl Ticker {
    pub fn start(engine: &wasmtime::Engine) -> std::io::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let (engine, running) = (engine.weak(), calls.clone());
        let tick = move || {
            loop {
                if running.load(Ordering::SeqCst) == 0 {
                    std::thread::park();
                }
                std::thread::sleep(TICK);
                let Some(engine) = engine.upgrade() else {
                    return;
                };
                engine.increment_epoch();
            }
        };
        Ok(Self {
            calls,
            thread: std::thread::Builder::new()
                .name("epoch".to_owned())
                .spawn(tick)?
                .thread()
                .clone(),
        })
    }

    pub fn during_call(&self) -> Ticking<'_> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Ticking(self)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::SeqCst);
    }
}
