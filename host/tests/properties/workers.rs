//! Calls in flight that run, and end, in a random order.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use informlet::engine::pipeline::{Finished, Handler, Job, Next, Pipeline, Worker, Workers};
use informlet::engine::queue::Key;

pub struct Shuffled {
    capacity: usize,
    worker: Worker,
    random: Rng,
    waiting: Vec<Job>,
    finished: Vec<Finished>,
    keys: BTreeSet<Key>,
    /// Set if two calls in flight ever have the same key.
    overlap: Arc<AtomicBool>,
}

impl Shuffled {
    /// One time in three there are none, and the pipeline makes its calls itself.
    pub fn perhaps(
        handler: Box<dyn Handler>,
        random: &mut Rng,
        overlap: &Arc<AtomicBool>,
    ) -> Option<Box<dyn Workers>> {
        let capacity = [None, Some(2), Some(8)][random.usize(..3)]?;
        Some(Self::boxed(capacity, handler, random, overlap))
    }

    pub fn boxed(
        capacity: usize,
        handler: Box<dyn Handler>,
        random: &mut Rng,
        overlap: &Arc<AtomicBool>,
    ) -> Box<dyn Workers> {
        Box::new(Self {
            capacity,
            worker: Worker::new(handler),
            random: random.fork(),
            waiting: Vec::new(),
            finished: Vec::new(),
            keys: BTreeSet::new(),
            overlap: overlap.clone(),
        })
    }
}

fn take_any<T>(items: &mut Vec<T>, random: &mut Rng) -> Option<T> {
    let index = random.choice(0..items.len())?;
    Some(items.swap_remove(index))
}

impl Workers for Shuffled {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn begin(&mut self, job: Job) {
        for event in &job.events {
            let is_free = self.keys.insert(event.key.clone());
            self.overlap.fetch_or(!is_free, Ordering::Relaxed);
        }
        self.waiting.push(job);
    }

    fn take_finished(&mut self, patience: Duration) -> Option<Finished> {
        let waits = !patience.is_zero();
        if (waits || self.random.u8(..3) == 0)
            && let Some(job) = take_any(&mut self.waiting, &mut self.random)
        {
            self.finished.push(self.worker.run(job));
        }
        if !waits && self.random.u8(..3) > 0 {
            return None;
        }
        let finished = take_any(&mut self.finished, &mut self.random)?;
        for event in &finished.events {
            self.keys.remove(&event.key);
        }
        Some(finished)
    }
}

/// One step, or if there is nothing else to do, the end of one call in flight.
pub fn step_or_settle(pipeline: &mut Pipeline) -> Next {
    match pipeline.step() {
        next if next != Next::Now && pipeline.settle_call(Duration::MAX) => Next::Now,
        next => next,
    }
}
