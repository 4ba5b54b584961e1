//! A reconciler that reads what each object asks for, fails at random, and keeps what it was answered.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use informlet::effect::{Call, view};
use informlet::engine::cache::{Cause, ChangeKind};
use informlet::engine::pipeline::{
    CallError, Filter, GrantName, Handler, Outcome, Reply, Trap, Verdict, View,
};
use informlet::engine::queue::{Event, FailureKind};
use informlet::model::Object;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// The watch whose objects say what to read, and the one that is mostly read.
pub const WATCHES: [&str; 2] = ["Thing", "Part"];

/// A fault in how the reads reach the host, which the checks must catch.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    None,
    /// A `get` of what is absent is not noted.
    IgnoreAbsent,
    /// All the reads of a batch are noted for its first key.
    BlameFirstKey,
}

/// A read, as `{"watch", "get": KEY}` or `{"watch", "list": OPTIONS}`, and the objects that it gave.
pub type Answered = (Value, Vec<Value>);

pub struct World {
    pub random: Rng,
    pub sabotage: Sabotage,
    /// One in so many of everything fails; zero for none.
    pub faults: u32,
    /// Whether the plugin says which event it reads for.
    pub tells_reads_apart: bool,
    /// What each key's last call has read, and the replays since.
    pub answers: BTreeMap<String, Vec<Answered>>,
    pub of_flush: Option<Answered>,
    pub events: usize,
    pub events_of_parts: usize,
}

impl World {
    fn fails(&mut self) -> bool {
        self.faults > 0 && self.random.u32(..self.faults) == 0
    }
}

/// An object as it is compared. Its resourceVersion may be of a change to fields that are not shown.
pub fn content(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([metadata["uid"], metadata["labels"], object["spec"]])
}

#[derive(Clone)]
pub struct Reconciler {
    pub world: Arc<Mutex<World>>,
    pub view: View,
}

impl Reconciler {
    /// A list takes a page for each object. A read has no answer while a filter fails on an object of it.
    fn read(&self, call: &mut Call, read: &Value, sabotage: Sabotage) -> Option<Answered> {
        let watch = read["watch"].as_str().unwrap();
        let mut found = Vec::new();
        if let Some(key) = read["get"].as_str() {
            let is_absent = || self.view.get(usize::from(watch == "Part"), key).is_none();
            if sabotage != Sabotage::IgnoreAbsent || !is_absent() {
                found.extend(view::get(&self.view, call, watch, key).ok()?);
            }
        } else {
            let mut options = read["list"].clone();
            options["limit"] = 1.into();
            loop {
                let page = view::list(&self.view, call, watch, Some(&options.to_string())).ok()?;
                found.extend(page.entries.into_iter().map(|(_, object)| object));
                let Some(next) = page.next else { break };
                options["after"] = next.into();
            }
        }
        let parse = |json: &String| content(&serde_json::from_str(json).unwrap());
        Some((read.clone(), found.iter().map(parse).collect()))
    }

    fn reconcile(&self, call: &mut Call, event: &Event, world: &mut World) -> Outcome {
        let object: Value = serde_json::from_str(event.object.json()).unwrap();
        let mut reads = &object["spec"]["reads"].as_array().unwrap()[..];
        let answers = world.answers.entry(event.key.name.to_string()).or_default();
        if event.cause == Cause::Replay {
            reads = &reads[1..];
        } else {
            answers.clear();
        }
        for read in reads {
            match self.read(call, read, world.sabotage) {
                Some(answer) => answers.push(answer),
                None => return Outcome::Failed(FailureKind::RETRY, "not known".to_owned()),
            }
        }
        // Nothing but a change of what it has read brings a rejected key back.
        let lacks_something = answers.iter().any(|(_, found)| found.is_empty());
        let is_live = event.kind != ChangeKind::Deleted && event.cause != Cause::Replay;
        if world.fails() {
            Outcome::Failed(FailureKind::RETRY, "no".to_owned())
        } else if is_live && lacks_something && object["spec"]["value"] == 0 {
            Outcome::Failed(FailureKind::Reject, "it is missing".to_owned())
        } else {
            Outcome::Done
        }
    }
}

impl Handler for Reconciler {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(
        &mut self,
        events: &[Event],
        synced: bool,
        _: Vec<GrantName>,
    ) -> Result<Reply, CallError> {
        let world = &mut *self.world.lock();
        let mut call = Call::new(events, Vec::new(), usize::MAX);
        let mut outcomes = Vec::new();
        for event in events {
            world.events += 1;
            if event.key.watch == 1 {
                world.events_of_parts += 1;
                outcomes.push(Outcome::Done);
                continue;
            }
            if world.tells_reads_apart {
                let is_sabotaged = world.sabotage == Sabotage::BlameFirstKey;
                let id = if is_sabotaged { events[0].id } else { event.id };
                view::read_for(&self.view, &mut call, Some(&format!("{id:032x}"))).unwrap();
            }
            outcomes.push(self.reconcile(&mut call, event, world));
            if world.fails() {
                return Err(CallError::Trap(Trap("trap".to_owned())));
            }
        }
        if synced {
            view::read_for(&self.view, &mut call, None).unwrap();
            let read = json!({"watch": "Part", "list": {"fields": {"spec.value": 1}}});
            world.of_flush = self.read(&mut call, &read, world.sabotage);
        }
        Ok(Reply {
            events: outcomes,
            flush: Outcome::Done,
            staged: call.staged,
            answers: Vec::new(),
        })
    }

    fn has_new_credentials(&self, _: &GrantName) -> bool {
        false
    }

    fn stop(&mut self) {}
}

/// Keeps the objects that have `kept`.
pub struct Gatekeeper(pub Arc<Mutex<World>>);

impl Filter for Gatekeeper {
    fn keep(&mut self, objects: &[(usize, Arc<Object>)]) -> Result<Vec<Verdict>, Trap> {
        let verdict = |(_, object): &(usize, Arc<Object>)| {
            if self.0.lock().fails() {
                Verdict::Error("no".to_owned())
            } else if object.json().contains(r#""kept":true"#) {
                Verdict::Keep
            } else {
                Verdict::Drop
            }
        };
        Ok(objects.iter().map(verdict).collect())
    }
}
