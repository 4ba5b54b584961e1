//! A thread per pipeline, so that no plugin, disk or webhook holds up a watch or another pipeline.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::StopFlag;
use crate::base::{limits, memory};
use crate::engine::pipeline::{Next, Pipeline};

/// After this long with nothing to do, memory that a burst left free goes back to the system.
const QUIET_TIME: Duration = Duration::from_millis(250);
/// How many steps make a burst.
const BURST_STEPS: u32 = 8;

enum Command {
    Act(Box<dyn FnOnce(&mut Pipeline) + Send>),
    Replace(Box<dyn FnOnce(Pipeline) -> Pipeline + Send>),
    /// Drain until the deadline or the flag, answer whether all is committed and saved, and end.
    Finish(Instant, StopFlag, oneshot::Sender<bool>),
    End,
}

/// Sends commands to a pipeline's thread, which runs them between steps, in order.
#[derive(Clone)]
pub struct PipelineHandle {
    commands: Sender<Command>,
    thread: Arc<JoinHandle<()>>,
}

impl PipelineHandle {
    fn send(&self, command: Command) {
        // The thread is gone only after it was ended, or after a panic, which `is_alive` tells.
        let _ = self.commands.send(command);
        self.thread.thread().unpark();
    }

    pub fn is_alive(&self) -> bool {
        !self.thread.is_finished()
    }

    pub(super) fn tell(&self, action: impl FnOnce(&mut Pipeline) + Send + 'static) {
        self.send(Command::Act(Box::new(action)));
    }

    /// Has the dead letters tried again, and answers how many there were.
    pub fn redrive(&self) -> oneshot::Receiver<usize> {
        let (answer, answered) = oneshot::channel();
        self.tell(|pipeline| {
            // Whoever asked may have stopped waiting.
            let _ = answer.send(pipeline.redrive());
        });
        answered
    }
}

/// Owns the thread: dropping it ends the pipeline after its current step.
pub struct PipelineThread(PipelineHandle);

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
        let thread = Arc::new(thread);
        Ok(Self(PipelineHandle { commands, thread }))
    }

    pub fn handle(&self) -> PipelineHandle {
        self.0.clone()
    }

    /// `build` is given the running pipeline, and returns the one to go on with.
    pub fn replace(&self, build: impl FnOnce(Pipeline) -> Pipeline + Send + 'static) {
        self.0.send(Command::Replace(Box::new(build)));
    }

    /// Delivers until `deadline` or `cut_short` at most, and answers whether all that was handled is
    /// committed and saved.
    pub fn finish(&self, deadline: Instant, cut_short: StopFlag) -> oneshot::Receiver<bool> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Command::Finish(deadline, cut_short, answer));
        answered
    }
}

impl Drop for PipelineThread {
    fn drop(&mut self) {
        self.0.send(Command::End);
    }
}

fn wake_on_changes(pipeline: &Pipeline) {
    pipeline.shared().inbox.set_reader(std::thread::current());
}

fn run(mut pipeline: Pipeline, commands: &Receiver<Command>) {
    wake_on_changes(&pipeline);
    // The first sync counts as a burst.
    let mut steps_since_release = BURST_STEPS;
    loop {
        match commands.try_recv() {
            Ok(Command::Act(action)) => action(&mut pipeline),
            Ok(Command::Replace(build)) => {
                pipeline = build(pipeline);
                wake_on_changes(&pipeline);
            }
            Ok(Command::Finish(deadline, cut_short, answer)) => {
                pipeline.drain(deadline, || cut_short.is_set());
                let has_closed = pipeline.close();
                drop(pipeline);
                let _ = answer.send(has_closed);
                return;
            }
            Ok(Command::End) | Err(TryRecvError::Disconnected) => {
                pipeline.close();
                return;
            }
            Err(TryRecvError::Empty) => match pipeline.step() {
                Next::Now => steps_since_release = steps_since_release.saturating_add(1),
                Next::At(at) => rest(
                    at.saturating_duration_since(Instant::now()),
                    &mut steps_since_release,
                ),
                Next::Idle => rest(limits::LONGEST_WAIT, &mut steps_since_release),
            },
        }
    }
}

/// Parks for `wait` at most. A change or a command ends it early.
fn rest(wait: Duration, steps_since_release: &mut u32) {
    if *steps_since_release < BURST_STEPS || wait < QUIET_TIME {
        std::thread::park_timeout(wait);
        return;
    }
    let parked = Instant::now();
    std::thread::park_timeout(QUIET_TIME);
    if parked.elapsed() >= QUIET_TIME {
        *steps_since_release = 0;
        memory::release_once_after(parked);
    }
}
