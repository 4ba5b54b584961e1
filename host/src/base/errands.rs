//! Short work on a disk that may never answer. Each errand has a thread, so none holds up another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::warn;

const PATIENCE: Duration = Duration::from_secs(2);

/// The errands that have not ended, by name.
#[derive(Default)]
struct Running {
    awaited: BTreeSet<String>,
    /// No one waits for these a second time.
    overdue: BTreeSet<String>,
}

#[derive(Default)]
pub struct Errands {
    running: Mutex<Running>,
    ended: Condvar,
}

impl Errands {
    /// Starts `work`, unless an errand of this name still runs. The name says what it does.
    pub fn start(self: &Arc<Self>, name: String, work: impl FnOnce() + Send + 'static) {
        let mut running = self.running.lock();
        if running.overdue.contains(&name) || !running.awaited.insert(name.clone()) {
            return;
        }
        drop(running);
        let (errands, errand) = (self.clone(), name.clone());
        let thread = std::thread::Builder::new().name("errand".to_owned());
        let started = thread.spawn(move || {
            work();
            errands.end(&errand);
        });
        if let Err(error) = started {
            warn!(task = name, %error, "cannot start a thread");
            self.end(&name);
        }
    }

    fn end(&self, name: &str) {
        let mut running = self.running.lock();
        running.awaited.remove(name);
        running.overdue.remove(name);
        self.ended.notify_all();
    }

    /// Blocks until all errands have ended, or for a short while.
    pub fn wait(&self) {
        let mut running = self.running.lock();
        let any_awaited = |running: &mut Running| !running.awaited.is_empty();
        self.ended
            .wait_while_for(&mut running, any_awaited, PATIENCE);
        let late = std::mem::take(&mut running.awaited);
        running.overdue.extend(late.iter().cloned());
        drop(running);
        for task in late {
            warn!(task, "the disk does not answer; other pipelines go on");
        }
    }
}
