//! A thread per pipeline, so that no plugin, disk or webhook holds up a watch or another pipeline.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Next, Pipeline};

/// After this long with nothing to do, memory that a burst left free goes back to the system.
const QUIET: Duration = Duration::from_millis(250);
/// How many steps make a burst.
const BURST: u32 = 8;

/// Returns the pipeline to go on with, or `None` to end the thread.
type Command = Box<dyn FnOnce(Pipeline) -> Option<Pipeline> + Send>;

/// Commands run between steps, in order. Dropping the handle ends the thread.
pub struct PipelineThread {
    commands: Sender<Command>,
    thread: JoinHandle<()>,
}

impl PipelineThread {
    /// `build` runs on the new thread.
    pub fn spawn(
        name: &str,
        build: impl FnOnce() -> Pipeline + Send + 'static,
    ) -> std::io::Result<Self> {
        let (commands, receiver) = channel();
        let thread = std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || run(build(), &receiver))?;
        Ok(Self { commands, thread })
    }

    fn send(&self, command: Command) {
        // The thread is gone only after `stop` or a panic, which `is_alive` tells.
        let _ = self.commands.send(command);
        self.thread.thread().unpark();
    }

    pub fn is_alive(&self) -> bool {
        !self.thread.is_finished()
    }

    pub fn with<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Pipeline) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (answer, answered) = oneshot::channel();
        self.send(Box::new(move |mut pipeline| {
            let _ = answer.send(action(&mut pipeline));
            Some(pipeline)
        }));
        answered
    }

    pub fn replace(&self, build: impl FnOnce(Pipeline) -> Pipeline + Send + 'static) {
        self.send(Box::new(move |pipeline| Some(build(pipeline))));
    }

    /// Delivers until `deadline` at most, and answers whether all that was handled is committed.
    pub fn stop(&self, deadline: Instant) -> oneshot::Receiver<bool> {
        let (answer, answered) = oneshot::channel();
        self.send(Box::new(move |mut pipeline| {
            let committed = pipeline.finish(deadline);
            drop(pipeline);
            let _ = answer.send(committed);
            None
        }));
        answered
    }
}

impl Drop for PipelineThread {
    fn drop(&mut self) {
        self.send(Box::new(|_| None));
    }
}

fn run(mut pipeline: Pipeline, commands: &Receiver<Command>) {
    let mut inbox = pipeline.inbox.clone();
    inbox.wake(std::thread::current());
    let mut steps = BURST;
    loop {
        match commands.try_recv() {
            Ok(command) => {
                let Some(next) = command(pipeline) else {
                    return;
                };
                pipeline = next;
                if !Arc::ptr_eq(&inbox, &pipeline.inbox) {
                    inbox = pipeline.inbox.clone();
                    inbox.wake(std::thread::current());
                }
                continue;
            }
            Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) => {}
        }
        let wait = match pipeline.step() {
            Next::Now => {
                steps = steps.saturating_add(1);
                continue;
            }
            Next::At(at) => at.saturating_duration_since(Instant::now()),
            Next::Idle => crate::limits::LONGEST_WAIT,
        };
        if steps < BURST || wait < QUIET {
            std::thread::park_timeout(wait);
            continue;
        }
        let parked = Instant::now();
        std::thread::park_timeout(QUIET);
        if parked.elapsed() >= QUIET {
            steps = 0;
            crate::memory::release();
        }
    }
}
