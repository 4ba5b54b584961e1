//! The made-up cluster of one history, with one pipeline watching it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::history::Step;
use super::{Outputs, Played, Simulator};
use crate::base::clock::{Clock, rfc3339};
use crate::base::console::Console;
use crate::effect::Backends;
use crate::engine::RunMode;
use crate::engine::cache::Cause;
use crate::engine::pipeline::Next;
use crate::model::mock_cluster::{Change, Id, MockCluster, finalizers, id_of};
use crate::offline::input::InputEvent;
use crate::offline::replay::Replay;
use crate::supervisor::RunFailure;

/// Fake time for the three tries of a failing event.
const RETRY_TIME: Duration = Duration::from_millis(50);
/// Past this many steps in one history, a plugin is taken never to come to rest.
const MAX_STEPS: usize = 200_000;
/// How often a write may lead to another write, with no time passing.
const MAX_WRITE_ROUNDS: usize = 50;

/// What it means when a history has an object that the plugin has made.
#[derive(Clone, Copy, PartialEq)]
pub enum OnPluginsObject {
    /// Someone edits it.
    Edit,
    /// Someone's own object takes its place.
    Replace,
}

pub struct SimulatedCluster {
    replay: Replay,
    objects: Arc<Mutex<MockCluster>>,
    printed: Arc<Mutex<Vec<u8>>>,
    clock: Clock,
    started: Instant,
    /// The names of the pipeline's own finalizers.
    finalizers: Vec<String>,
    on_plugins_object: OnPluginsObject,
    /// The objects that the history has put and not deleted, as it put them.
    given: BTreeMap<Id, Arc<Value>>,
    edited: BTreeSet<Id>,
    /// Changes reach the pipeline only with the next list.
    is_watch_down: bool,
    steps: usize,
}

fn list(cluster: &mut MockCluster) -> Vec<Arc<Value>> {
    cluster.changes.clear();
    let objects = cluster.ids().filter_map(|id| cluster.watched(id));
    objects.map(Arc::new).collect()
}

impl SimulatedCluster {
    /// Syncs the pipeline with the `initial` objects.
    pub fn start(
        simulator: &Simulator,
        initial: &[Arc<Value>],
        on_plugins_object: OnPluginsObject,
    ) -> anyhow::Result<Self> {
        let plan = &simulator.plan;
        let clock = Clock::fake_from(simulator.times.start);
        let mut objects = MockCluster::default();
        objects.pipeline = plan.name().to_owned();
        objects.stamps = simulator.stamps;
        objects.now = rfc3339(clock.wall_time(), 0);
        for object in initial {
            objects.put(Value::clone(object));
        }
        let listed = list(&mut objects);
        let objects = Arc::new(Mutex::new(objects));

        let printed = Arc::<Mutex<Vec<u8>>>::default();
        let backends = Backends {
            simulated: Some(objects.clone()),
            ..Backends::new(RunMode::SIMULATION, Console::Memory(printed.clone()), None)
        };
        let plans = std::slice::from_ref(plan);
        let watches = plan.watches.iter();
        let mut cluster = Self {
            replay: Replay::new(plans, &backends, clock.clone(), listed)?,
            objects,
            printed,
            started: clock.now(),
            clock,
            finalizers: watches.filter_map(|it| it.finalizer.clone()).collect(),
            on_plugins_object,
            given: initial.iter().map(|it| (id_of(it), it.clone())).collect(),
            edited: BTreeSet::new(),
            is_watch_down: false,
            steps: 0,
        };
        cluster.settle(RETRY_TIME)?;
        Ok(cluster)
    }

    pub fn play(&mut self, step: &Step) -> anyhow::Result<()> {
        match step {
            Step::Event {
                event,
                missed,
                rushed,
            } => {
                if let Some(at) = event.at
                    && let Some(wait) = (self.started + at).checked_duration_since(self.clock.now())
                {
                    self.settle(wait)?;
                }
                self.is_watch_down |= missed;
                self.store(event);
                self.show_changes(event.cause);
                if *rushed {
                    return Ok(());
                }
            }
            Step::Relist => self.relist(),
            Step::Restart => self.replay.restart(),
        }
        self.settle(RETRY_TIME)
    }

    /// Lets the pipeline catch up, and `final_wait` pass.
    pub fn finish(mut self, final_wait: Duration) -> anyhow::Result<Played> {
        if self.is_watch_down {
            self.relist();
        }
        self.settle(RETRY_TIME + final_wait)?;
        let outputs = Outputs::of(&self.replay, &self.objects.lock(), &self.given);
        Ok(Played {
            printed: String::from_utf8_lossy(&self.printed.lock()).into_owned(),
            outputs,
            failed: !self.replay.finish().is_empty(),
            edited: self.edited,
        })
    }

    fn store(&mut self, event: &InputEvent) {
        let id = id_of(&event.object);
        let earlier = self.given.remove(&id);
        let objects = self.objects.clone();
        let objects = &mut *objects.lock();
        objects.now = rfc3339(self.clock.wall_time(), 0);
        let is_edit = earlier.is_none()
            && objects.is_ours(&id)
            && self.on_plugins_object == OnPluginsObject::Edit;
        if is_edit {
            self.edited.insert(id.clone());
        }
        if event.deleted {
            return self.delete(objects, &id, &event.object);
        }
        if !is_edit {
            self.given.insert(id.clone(), event.object.clone());
        }
        match earlier {
            // The cluster keeps a status and finalizers for the plugin's sake, but not the history's own.
            Some(earlier) => {
                objects.put(Value::clone(&event.object));
                self.drop_finalizers(objects, &id, &finalizers(&event.object));
                if earlier.get("status").is_some() && event.object.get("status").is_none() {
                    objects.patch(&id, &json!({ "status": null }), false);
                }
            }
            None => {
                if !is_edit {
                    objects.remove(&id);
                }
                objects.put(Value::clone(&event.object));
            }
        }
    }

    /// The history says that the object is gone, so only the pipeline's own finalizer can hold it.
    fn delete(&self, objects: &mut MockCluster, id: &Id, last_state: &Value) {
        let held_by = objects.get(id).map(finalizers).unwrap_or_default();
        if held_by.iter().any(|name| self.is_own_finalizer(name)) {
            self.drop_finalizers(objects, id, &[]);
            return objects.delete(id);
        }
        let first_change = objects.changes.len();
        objects.remove(id);
        // A deleted object is shown in its last state, unless the cluster has named it.
        if let Some(Change { object, .. }) = objects.changes.get_mut(first_change)
            && object["metadata"]["uid"] == last_state["metadata"]["uid"]
        {
            object.clone_from(last_state);
        }
    }

    fn is_own_finalizer(&self, name: &Value) -> bool {
        self.finalizers.iter().any(|own| name == own)
    }

    /// Removes each finalizer that is neither the pipeline's nor among those to `keep`.
    fn drop_finalizers(&self, objects: &mut MockCluster, id: &Id, keep: &[Value]) {
        for name in objects.get(id).map(finalizers).unwrap_or_default() {
            if !keep.contains(&name) && !self.is_own_finalizer(&name) {
                objects.set_finalizer(id, name.as_str().unwrap_or_default(), false);
            }
        }
    }

    fn relist(&mut self) {
        self.is_watch_down = false;
        let listed = list(&mut self.objects.lock());
        self.replay.informers.list(listed);
    }

    /// Hands the cluster's changes to the watches. Returns whether there were any to show.
    fn show_changes(&mut self, cause: Cause) -> bool {
        let changes = std::mem::take(&mut self.objects.lock().changes);
        if self.is_watch_down || changes.is_empty() {
            return false;
        }
        for Change {
            object, is_delete, ..
        } in changes
        {
            self.replay.informers.apply(&InputEvent {
                deleted: is_delete,
                cause,
                ..InputEvent::put(Arc::new(object))
            });
        }
        true
    }

    /// Lets `time` pass, and then as much more as it takes for the plugin to stop writing. Its writes
    /// come back through its watches whenever it has nothing else to do.
    fn settle(&mut self, time: Duration) -> anyhow::Result<()> {
        let mut until = self.clock.now() + time;
        let mut write_rounds = 0;
        while self.steps < MAX_STEPS && write_rounds < MAX_WRITE_ROUNDS {
            self.steps += 1;
            match self.replay.step_first() {
                Next::Now => {}
                _ if self.show_changes(Cause::Live) => {
                    write_rounds += 1;
                    until = until.max(self.clock.now() + RETRY_TIME);
                }
                Next::At(at) if at <= until => {
                    write_rounds = 0;
                    self.clock.wait_until(at);
                }
                Next::At(_) | Next::Idle => {
                    self.clock.wait_until(until);
                    return Ok(());
                }
            }
        }
        let message = "the plugin never comes to rest: it keeps requeueing, enqueueing or writing";
        bail!(RunFailure(message.to_owned()))
    }
}
