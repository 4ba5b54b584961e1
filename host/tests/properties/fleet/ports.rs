//! What a replica's pipeline is connected to. Each port fails at random.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use informlet::engine::cache::Cause;
use informlet::engine::pipeline::{
    Answer, CallError, Commit, Filter, GrantName, Handler, Outcome, Reply, Routes, Sink, Staged,
    StoreError, Trap, Verdict,
};
use informlet::engine::queue::{Event, FailureKind};
use informlet::model::Object;
use informlet::state::{Cost, Storage};
use parking_lot::Mutex;

use super::server::Spec;
use super::{Sabotage, World};

/// One pipeline's view of the world.
#[derive(Clone)]
pub struct Port {
    pub world: Arc<Mutex<World>>,
    /// The number of the pipeline's start that it belongs to.
    pub term: u32,
    pub routes: Routes,
}

/// Two grants lead to the catalog, and an object changes between them with its value.
pub fn grant_of(value: u32) -> GrantName {
    GrantName::Http(format!("catalog-{}", value % 2))
}

impl Port {
    /// Posts one event. Returns what the grant answered, unless the replica's effects are cut off.
    fn post(&self, event: &Event, is_paused: bool) -> Option<Answer> {
        let world = &mut *self.world.lock();
        if world.term != Some(self.term) {
            return None;
        }
        if is_paused {
            return Some(Answer::NotSent);
        }
        world.catalog.check(event, &world.server);
        if world.catalog.outage.is_some() {
            return world.catalog.outage;
        }
        world.catalog.accept(event);
        let is_answer_lost = world.fails();
        Some(if is_answer_lost {
            Answer::Unavailable
        } else {
            Answer::Served
        })
    }
}

impl Handler for Port {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(
        &mut self,
        events: &[Event],
        _synced: bool,
        paused: Vec<GrantName>,
    ) -> Result<Reply, CallError> {
        let mut reply = Reply {
            events: vec![Outcome::Done; events.len()],
            flush: Outcome::Done,
            staged: Staged::default(),
            answers: Vec::new(),
        };
        let Some(event) = events.first().filter(|event| event.cause != Cause::Replay) else {
            return Ok(reply);
        };
        let has_routes = self.routes.count() > 1;
        let grant = grant_of(if has_routes {
            Spec::of(&event.object).value
        } else {
            0
        });
        let answer = match self.routes.of(&grant) == event.route {
            true => self.post(event, paused.contains(&grant)),
            false => Some(Answer::Diverted),
        };
        let mut world = self.world.lock();
        if world.fails() {
            return Err(CallError::Trap(Trap("trap".to_owned())));
        }
        if answer == Some(Answer::Served) {
            world.acknowledged_in_term.push(event.id);
        } else {
            // As the SDK does, it takes a 404 for the event's own fault.
            let failure = match answer {
                Some(Answer::Refused) => FailureKind::Reject,
                _ => FailureKind::RETRY,
            };
            reply.events[0] = Outcome::Failed(failure, "no".to_owned());
        }
        reply.answers.extend(answer.map(|answer| (grant, answer)));
        Ok(reply)
    }

    fn has_new_credentials(&self, _: &GrantName) -> bool {
        false
    }

    fn stop(&mut self) {}
}

impl Filter for Port {
    fn keep(&mut self, objects: &[(usize, Arc<Object>)]) -> Result<Vec<Verdict>, Trap> {
        let mut verdicts = Vec::new();
        for (_, object) in objects {
            verdicts.push(if self.world.lock().fails() {
                Verdict::Error("no".to_owned())
            } else if Spec::of(object).kept {
                Verdict::Keep
            } else {
                Verdict::Drop
            });
        }
        Ok(verdicts)
    }
}

impl Sink for Port {
    fn begin_instance(&mut self) {}

    fn commit(&mut self, _: &mut Commit) -> Result<(), String> {
        Ok(())
    }
}

/// The bytes of the state that all replicas share.
#[derive(Default)]
pub struct Disk {
    /// What the writer takes to be stored.
    pub written: Vec<u8>,
    /// What the next reader finds.
    pub durable: Vec<u8>,
    writer: Option<u32>,
}

impl Port {
    /// A write that reports a failure may or may not have been applied.
    fn write(&self, change: impl FnOnce(&mut Vec<u8>)) -> Result<Cost, StoreError> {
        let world = &mut *self.world.lock();
        if world.disk.writer != Some(self.term) {
            return Err(StoreError::Superseded("taken over".to_owned()));
        }
        let fails = world.fails();
        if !fails || world.random.bool() {
            change(&mut world.disk.written);
        }
        if world.sabotage != Sabotage::OfferBeforeSaving {
            world.disk.durable.clone_from(&world.disk.written);
        }
        if fails {
            return Err(StoreError::Other("the disk is full".to_owned()));
        }
        let rest = Duration::from_millis([0, 0, 280][world.random.usize(..3)]);
        Ok(Cost { bytes: 0, rest })
    }
}

impl Storage for Port {
    fn name(&self) -> String {
        "memory".to_owned()
    }

    fn folder(&self) -> Option<&Path> {
        None
    }

    /// A log this short is often written anew.
    fn limit(&self) -> Option<usize> {
        Some(2_500)
    }

    fn lock(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, StoreError> {
        let mut world = self.world.lock();
        if world.fails() {
            return Err(StoreError::Other("cannot read".to_owned()));
        }
        Ok(Some(world.disk.durable.clone()).filter(|bytes| !bytes.is_empty()))
    }

    fn claim(&mut self) -> Result<(), StoreError> {
        let world = &mut *self.world.lock();
        if world.term != Some(self.term) {
            return Err(StoreError::Superseded("not the leader".to_owned()));
        }
        world.disk.writer = Some(self.term);
        world.disk.written.clone_from(&world.disk.durable);
        Ok(())
    }

    fn replace(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        self.write(|log| *log = [preamble, frame].concat())
    }

    fn append(&mut self, preamble: &[u8], frame: &[u8]) -> Result<Cost, StoreError> {
        self.write(|log| *log = [preamble, &log[preamble.len()..], frame].concat())
    }

    fn is_damaged(&mut self, _: bool) -> bool {
        self.world.lock().fails()
    }

    fn remove(&mut self) -> Result<bool, StoreError> {
        unreachable!("a pipeline never removes its state")
    }
}
