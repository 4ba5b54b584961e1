//! The threads behind `concurrency` and routes. Each has an instance of the plugin, serves one route, and is
//! started only when all others of that route are busy.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tracing::warn;

use crate::engine::cache::Inbox;
use crate::engine::pipeline::{Finished, Job, Worker, Workers};
use crate::engine::queue::Route;
use crate::plugin::WasmHandler;

/// The number of a thread, and how its job has ended. An error is a panic of the host's own code.
type Report = (Option<usize>, std::thread::Result<Finished>);

pub struct WorkerThreads {
    pipeline: String,
    capacity: usize,
    handler: WasmHandler,
    inbox: Arc<Inbox>,
    /// A thread ends when its sender is dropped.
    threads: Vec<(Route, Sender<Job>)>,
    /// The last was busy most recently, so a light load keeps to few instances.
    idle: Vec<usize>,
    reporter: Sender<Report>,
    reports: Receiver<Report>,
}

impl WorkerThreads {
    /// Each thread gets a sibling of `handler`.
    pub fn new(pipeline: &str, capacity: usize, handler: WasmHandler, inbox: Arc<Inbox>) -> Self {
        let (reporter, reports) = channel();
        Self {
            pipeline: pipeline.to_owned(),
            capacity,
            handler,
            inbox,
            threads: Vec::new(),
            idle: Vec::new(),
            reporter,
            reports,
        }
    }

    fn new_worker(&self) -> Worker {
        Worker::new(Box::new(self.handler.sibling()))
    }

    /// Returns the number of the new thread.
    fn spawn(&mut self, route: Route) -> std::io::Result<usize> {
        let number = self.threads.len();
        let (sender, jobs) = channel();
        let mut worker = self.new_worker();
        let (reporter, inbox) = (self.reporter.clone(), self.inbox.clone());
        let thread = std::thread::Builder::new().name(self.pipeline.clone());
        thread.spawn(move || {
            for job in jobs {
                let finished = catch_unwind(AssertUnwindSafe(|| worker.run(job)));
                // The pipeline may be gone.
                let _ = reporter.send((Some(number), finished));
                inbox.wake_reader();
            }
        })?;
        self.threads.push((route, sender));
        Ok(number)
    }
}

impl Workers for WorkerThreads {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn begin(&mut self, job: Job) {
        let route = job.route();
        let idle = self
            .idle
            .iter()
            .rposition(|it| self.threads[*it].0 == route);
        let idle = idle.map(|place| self.idle.remove(place));
        match idle.map_or_else(|| self.spawn(route), Ok) {
            Ok(number) => self.threads[number].1.send(job).expect("its thread waits"),
            Err(error) => {
                self.capacity = self.threads.len().clamp(1, self.capacity);
                warn!(pipeline = self.pipeline, %error, concurrency = self.capacity, "cannot start a thread");
                let report = (None, Ok(self.new_worker().run(job)));
                self.reporter.send(report).expect("the receiver is ours");
            }
        }
    }

    fn take_finished(&mut self, patience: Duration) -> Option<Finished> {
        let (thread, finished) = self.reports.recv_timeout(patience).ok()?;
        self.idle.extend(thread);
        Some(finished.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}
