//! Calls that are in flight while the pipeline goes on: `concurrency`.
//!
//! Such a call never flushes. The pipeline's own instance does that afterwards, so that flushes are
//! committed in the order in which they read the view.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{CallError, Finalizers, GrantName, Handler, Reply};
use crate::engine::queue::{Duty, Event};

/// A batch of events, or one duty of a finalizer.
pub struct Job {
    pub events: Vec<Event>,
    paused: Vec<GrantName>,
    /// Set if it is the duty of a finalizer.
    finalizers: Option<Arc<dyn Finalizers>>,
    started: Instant,
}

pub struct Finished {
    pub events: Vec<Event>,
    pub(super) result: Result<Reply, CallError>,
    pub(super) started: Instant,
}

/// Runs calls beside the pipeline's thread, each on an instance of its own.
pub trait Workers: Send {
    /// The most jobs that may be in flight.
    fn capacity(&self) -> usize;

    /// When the job has ended, the reader of the pipeline's inbox is woken.
    fn begin(&mut self, job: Job);

    /// A job that has ended, or that ends within `patience`.
    fn take_finished(&mut self, patience: Duration) -> Option<Finished>;
}

/// One instance of a stateless plugin, which is started when it is first needed and after each trap.
pub struct Worker {
    handler: Box<dyn Handler>,
    is_running: bool,
}

impl Worker {
    pub fn new(handler: Box<dyn Handler>) -> Self {
        Self {
            handler,
            is_running: false,
        }
    }

    pub fn run(&mut self, job: Job) -> Finished {
        let result = match &job.finalizers {
            Some(finalizers) => Ok(finalizers.write(&job.events[0], job.paused)),
            None => self.handle(&job.events, job.paused),
        };
        Finished {
            events: job.events,
            result,
            started: job.started,
        }
    }

    fn handle(&mut self, events: &[Event], paused: Vec<GrantName>) -> Result<Reply, CallError> {
        if !self.is_running {
            self.handler.start().map_err(CallError::Trap)?;
        }
        let result = self.handler.handle(events, false, paused);
        self.is_running = result.is_ok();
        result
    }
}

/// The calls that a pipeline has in flight.
pub(super) struct Calls {
    /// `None` if its own instance takes every call.
    workers: Option<Box<dyn Workers>>,
    pub finalizers: Option<Arc<dyn Finalizers>>,
    in_flight: usize,
}

impl Calls {
    pub fn new(workers: Option<Box<dyn Workers>>, finalizers: Option<Arc<dyn Finalizers>>) -> Self {
        Self {
            workers,
            finalizers,
            in_flight: 0,
        }
    }

    pub fn has_workers(&self) -> bool {
        self.workers.is_some()
    }

    pub fn is_any_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    /// Whether another batch could be delivered now.
    pub fn has_room(&self) -> bool {
        let workers = self.workers.as_ref();
        workers.is_none_or(|workers| self.in_flight < workers.capacity())
    }

    pub fn begin(&mut self, events: Vec<Event>, paused: Vec<GrantName>, started: Instant) {
        let is_for_host = events[0].duty != Duty::Handle;
        let job = Job {
            events,
            paused,
            finalizers: self.finalizers.clone().filter(|_| is_for_host),
            started,
        };
        self.workers.as_mut().expect("it has workers").begin(job);
        self.in_flight += 1;
    }

    /// A call that has ended, or that ends within `patience`.
    pub fn take_finished(&mut self, patience: Duration) -> Option<Finished> {
        let workers = self.workers.as_mut().filter(|_| self.in_flight > 0)?;
        let finished = workers.take_finished(patience)?;
        self.in_flight -= 1;
        Some(finished)
    }
}
