//! Calls that are in flight while the pipeline goes on: `concurrency`, and one for each route.
//!
//! Such a call never flushes. The pipeline's own instance does that afterwards, so that flushes are
//! committed in the order in which they read the view.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{CallError, Finalizers, GrantName, Handler, Reply};
use crate::engine::queue::{Duty, Event, Route};

/// A batch of events, or one duty of a finalizer.
pub struct Job {
    pub events: Vec<Event>,
    paused: Vec<GrantName>,
    /// Set if it is the duty of a finalizer.
    finalizers: Option<Arc<dyn Finalizers>>,
    started: Instant,
}

impl Job {
    pub fn route(&self) -> Route {
        self.events[0].route
    }
}

pub struct Finished {
    pub events: Vec<Event>,
    pub(super) result: Result<Reply, CallError>,
    pub(super) started: Instant,
}

/// Runs calls beside the pipeline's thread, each on an instance of its own.
pub trait Workers: Send {
    /// The most jobs that may be in flight on each route.
    fn capacity(&self) -> usize;

    /// An instance only ever takes the jobs of one route. When the job has ended, the reader of the pipeline's
    /// inbox is woken.
    fn begin(&mut self, job: Job);

    /// A job that has ended, or that ends within `patience`.
    fn take_finished(&mut self, patience: Duration) -> Option<Finished>;
}

/// One instance of a plugin that is stateless or routes, which is started when it is first needed and after each trap.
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
    /// For each route.
    in_flight: Vec<usize>,
    /// That of the last call that has begun.
    pub last_route: Route,
}

impl Calls {
    pub fn new(
        workers: Option<Box<dyn Workers>>,
        finalizers: Option<Arc<dyn Finalizers>>,
        routes: usize,
    ) -> Self {
        Self {
            workers,
            finalizers,
            in_flight: vec![0; routes],
            last_route: Route::COMMON,
        }
    }

    pub fn has_workers(&self) -> bool {
        self.workers.is_some()
    }

    pub fn is_any_in_flight(&self) -> bool {
        self.in_flight.iter().any(|calls| *calls > 0)
    }

    pub fn is_in_flight_on(&self, route: Route) -> bool {
        self.in_flight[route.0] > 0
    }

    /// Whether another batch of this route could be delivered now.
    pub fn has_room(&self, route: Route) -> bool {
        let workers = self.workers.as_ref();
        workers.is_none_or(|workers| self.in_flight[route.0] < workers.capacity())
    }

    pub fn begin(&mut self, events: Vec<Event>, paused: Vec<GrantName>, started: Instant) {
        let is_for_host = events[0].duty != Duty::Handle;
        let job = Job {
            events,
            paused,
            finalizers: self.finalizers.clone().filter(|_| is_for_host),
            started,
        };
        self.last_route = job.route();
        self.in_flight[job.route().0] += 1;
        self.workers.as_mut().expect("it has workers").begin(job);
    }

    /// A call that has ended, or that ends within `patience`.
    pub fn take_finished(&mut self, patience: Duration) -> Option<Finished> {
        if !self.is_any_in_flight() {
            return None;
        }
        let finished = self.workers.as_mut()?.take_finished(patience)?;
        self.in_flight[finished.events[0].route.0] -= 1;
        Some(finished)
    }
}
