//! The made-up cluster of one history, with one pipeline watching it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use parking_lot::Mutex;
use serde_json::Value;

use super::history::{Name, Step, name_of};
use super::{Outputs, Played};
use crate::base::clock::Clock;
use crate::base::console::Console;
use crate::effect::{Backends, Effects};
use crate::engine::RunMode;

use crate::offline::input::InputEvent;
use crate::offline::replay::Replay;
use crate::plan::Plan;
use crate::supervisor::RunFailure;

/// Fake time for the three tries of a failing event.
const RETRY_TIME: Duration = Duration::from_millis(50);
/// Past this many steps in one history, a plugin is taken never to come to rest.
const MAX_STEPS: usize = 200_000;
/// How often an apply may lead to another apply.
const MAX_APPLY_ROUNDS: usize = 20;

pub struct SimulatedCluster {
    replay: Replay,
    effects: Arc<Effects>,
    printed: Arc<Mutex<Vec<u8>>>,
    clock: Clock,
    started: Instant,
    objects: BTreeMap<Name, Arc<Value>>,
    /// The plugin's applied objects, as its watches were last shown them.
    applied: BTreeMap<String, Value>,
    /// Changes reach the pipeline only with the next list.
    is_watch_down: bool,
    steps: usize,
}

impl SimulatedCluster {
    /// Syncs the pipeline with the `initial` objects.
    pub fn start(plan: &Plan, initial: &[Arc<Value>]) -> anyhow::Result<Self> {
        let printed = Arc::<Mutex<Vec<u8>>>::default();
        let backends = Backends::new(RunMode::Simulation, Console::Memory(printed.clone()), None);
        let clock = Clock::fake();
        let replay = Replay::new(
            std::slice::from_ref(plan),
            &backends,
            clock.clone(),
            initial,
        )?;
        let mut cluster = Self {
            effects: replay.effects[0].clone(),
            replay,
            printed,
            started: clock.now(),
            clock,
            objects: initial
                .iter()
                .map(|object| (name_of(object), object.clone()))
                .collect(),
            applied: BTreeMap::new(),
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
                if !self.is_watch_down {
                    self.replay.apply(event);
                }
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
        Ok(Played {
            printed: String::from_utf8_lossy(&self.printed.lock()).into_owned(),
            outputs: Outputs::of(&self.effects),
            failed: !self.replay.finish().is_empty(),
        })
    }

    fn store(&mut self, event: &InputEvent) {
        let name = name_of(&event.object);
        if !event.deleted {
            self.objects.insert(name, event.object.clone());
            return;
        }
        self.objects.remove(&name);
        let (kind, key) = name;
        if kind == "Namespace" {
            self.effects.apply.forget_namespace(&key);
        }
    }

    fn relist(&mut self) {
        self.is_watch_down = false;
        self.replay
            .list(&Vec::from_iter(self.objects.values().cloned()));
    }

    /// Lets `time` pass, and then as much more as it takes for the plugin to stop applying.
    fn settle(&mut self, time: Duration) -> anyhow::Result<()> {
        let mut until = self.clock.now() + time;
        for _ in 0..MAX_APPLY_ROUNDS {
            let has_steps_left = || {
                self.steps += 1;
                self.steps < MAX_STEPS
            };
            if !self.replay.settle(Some(until), has_steps_left) {
                break;
            }
            if !self.show_applied_objects() {
                return Ok(());
            }
            until += RETRY_TIME;
        }
        let message = "the plugin never comes to rest: it keeps requeueing, enqueueing or applying";
        bail!(RunFailure(message.to_owned()))
    }

    /// What the plugin applies comes back through its watches, as in a cluster. Returns whether there
    /// was any change to show.
    fn show_applied_objects(&mut self) -> bool {
        let now = self.effects.apply.previewed();
        let before = std::mem::replace(&mut self.applied, now.clone());
        let mut events = Vec::new();
        for (name, object) in &before {
            if !now.contains_key(name) {
                events.push(InputEvent::delete(Arc::new(object.clone())));
            }
        }
        for (name, object) in &now {
            if before.get(name) != Some(object) {
                events.push(InputEvent::put(Arc::new(object.clone())));
            }
        }
        for event in &events {
            self.store(event);
            self.replay.apply(event);
        }
        !events.is_empty()
    }
}
