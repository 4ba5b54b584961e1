//! The worlds `handler` and `filter`, behind the pipeline's ports.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{ComponentType, Lift, Lower, TypedFunc};

use super::imports::types;
use super::instance::Instance;
use super::log::PluginLog;
use super::{Budget, Plugin, World};
use crate::cache::{ChangeKind, Object};
use crate::effect::{Call, Effects, Series};
use crate::pipeline::{Filter, Handler, Outcome, Reply, Trap, Verdict};
use crate::projection::Fields;
use crate::queue::{Event, Setback, Watch};
use crate::{limits, text};

// The bindings are generated for the world `handler`, which does not use these two.
#[derive(ComponentType, Lower)]
#[component(record)]
struct Candidate {
    watch: String,
    key: String,
    object: String,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
enum WitVerdict {
    #[component(name = "keep")]
    Keep,
    #[component(name = "drop")]
    Drop,
    #[component(name = "error")]
    Error(String),
}

type Handle = TypedFunc<(Vec<types::Event>, bool, String), (types::Outcomes,)>;
type Keep = TypedFunc<(Vec<Candidate>, String), (Vec<WitVerdict>,)>;

/// An instance that is only asked what it is and what it wants. It has no effects at all.
pub struct Probe(Instance);

fn bounded(json: String) -> Result<String, Trap> {
    if json.len() > limits::ANSWER_BYTES {
        Err(Trap(format!(
            "its answer is over the limit of {}",
            text::size(limits::ANSWER_BYTES)
        )))
    } else {
        Ok(json)
    }
}

impl Probe {
    pub fn new(plugin: &Arc<Plugin>, budget: Budget) -> Result<Self, Trap> {
        let mut instance = Instance::new(plugin, budget, &PluginLog::new("", false))?;
        match plugin.world {
            World::Handler => instance.export("handle").map(|_: Handle| ())?,
            World::Filter => instance.export("keep").map(|_: Keep| ())?,
        }
        Ok(Self(instance))
    }

    pub fn describe(&mut self) -> Result<String, Trap> {
        self.0.describe().and_then(bounded)
    }

    pub fn init(&mut self, config: &str, context: &str) -> Result<Result<String, String>, Trap> {
        match self.0.init(config, context)? {
            Ok(answer) => bounded(answer).map(Ok),
            refused => Ok(refused),
        }
    }
}

/// All that it takes to start an instance.
#[derive(Clone)]
pub struct Launch {
    pub plugin: Arc<Plugin>,
    pub budget: Budget,
    pub config: String,
    pub context: String,
}

impl Launch {
    fn start(&self, log: &Arc<PluginLog>, series: &Arc<Series>) -> Result<Instance, Trap> {
        let mut instance = Instance::new(&self.plugin, self.budget, log)?;
        instance
            .init(&self.config, &self.context)?
            .map_err(|why| Trap(format!("`init` failed: {why}")))?;
        instance.state().series = Some(series.clone());
        Ok(instance)
    }
}

fn check_count(answered: usize, asked: usize, what: &str) -> Result<(), Trap> {
    if answered == asked {
        Ok(())
    } else {
        Err(Trap(format!(
            "wrong number of {what}: {answered} for a batch of {asked}"
        )))
    }
}

pub struct WasmHandler {
    launch: Launch,
    effects: Arc<Effects>,
    watches: Arc<[Watch]>,
    log: Arc<PluginLog>,
    running: Option<(Instance, Handle)>,
}

impl WasmHandler {
    pub fn new(launch: Launch, effects: Arc<Effects>) -> Self {
        let watches = effects.pipeline.queue.lock().watches().clone();
        Self {
            log: PluginLog::new(&effects.pipeline.name, true),
            launch,
            effects,
            watches,
            running: None,
        }
    }

    fn lower(&self, event: &Event) -> types::Event {
        let watch = &self.watches[event.key.watch];
        let show = |object: &Object| object.shown(&watch.fields).into_owned();
        let (object, old) = (show(&event.object), event.old.as_deref().map(show));
        types::Event {
            watch: watch.name.clone(),
            key: event.key.name.to_string(),
            id: format!("{:032x}", event.id),
            cause: event.cause.as_str().to_owned(),
            attempt: event.attempt,
            change: match (event.kind, old) {
                (ChangeKind::Deleted, old) => {
                    types::Change::Deleted(types::Deletion { old, object })
                }
                (ChangeKind::Updated, Some(old)) => {
                    types::Change::Updated(types::Update { old, object })
                }
                _ => types::Change::Added(object),
            },
        }
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(if seconds > 0.0 {
        seconds.min(limits::LONGEST_WAIT.as_secs_f64())
    } else {
        0.0
    })
}

impl Handler for WasmHandler {
    fn start(&mut self) -> Result<(), Trap> {
        self.stop();
        self.effects.series.forget_gauges();
        let mut instance = self.launch.start(&self.log, &self.effects.series)?;
        let handle = instance.export("handle")?;
        self.running = Some((instance, handle));
        Ok(())
    }

    fn handle(&mut self, events: &[Event], synced: bool) -> Result<Reply, Trap> {
        let lowered = events.iter().map(|event| self.lower(event)).collect();
        let (mut instance, handle) = self
            .running
            .take()
            .ok_or_else(|| Trap("there is no instance".to_owned()))?;
        instance.state().call = Some(Call::new(self.effects.clone(), events));
        let (outcomes,) = instance.call(&handle, (lowered, synced, self.launch.context.clone()))?;
        check_count(outcomes.events.len(), events.len(), "outcomes")?;
        let (paused, staged) = instance
            .state()
            .call
            .take()
            .map(|call| (call.paused, call.staged))
            .unwrap_or_default();
        self.running = Some((instance, handle));

        let lift = |outcome| match outcome {
            types::Outcome::Done => Outcome::Done,
            types::Outcome::Requeue(after) => Outcome::Requeue(seconds(after)),
            types::Outcome::Reject(message) => {
                Outcome::Failed(Setback::Reject, text::message(&message))
            }
            types::Outcome::Retry(types::Retry { message, after }) => {
                let after = after.map_or(Duration::ZERO, seconds);
                Outcome::Failed(
                    paused.map_or(Setback::Retry { after }, |until| Setback::Pause { until }),
                    text::message(&message),
                )
            }
        };
        Ok(Reply {
            events: outcomes.events.into_iter().map(lift).collect(),
            flush: lift(outcomes.flush),
            staged,
        })
    }

    fn stop(&mut self) {
        self.running = None;
    }
}

pub struct WasmFilter {
    launch: Launch,
    fields: Arc<Fields>,
    watches: Arc<[Watch]>,
    series: Arc<Series>,
    log: Arc<PluginLog>,
    running: Option<(Instance, Keep)>,
}

impl WasmFilter {
    pub fn new(launch: Launch, fields: Arc<Fields>, effects: &Effects) -> Self {
        let watches = effects.pipeline.queue.lock().watches().clone();
        Self {
            launch,
            fields,
            watches,
            series: effects.series.clone(),
            log: PluginLog::new(&effects.pipeline.name, true),
            running: None,
        }
    }
}

impl Filter for WasmFilter {
    fn keep(&mut self, objects: &[(usize, Arc<Object>)]) -> Result<Vec<Verdict>, Trap> {
        let (mut instance, keep) = match self.running.take() {
            Some(running) => running,
            None => {
                let mut instance = self.launch.start(&self.log, &self.series)?;
                let keep = instance.export("keep")?;
                (instance, keep)
            }
        };
        let candidates = objects.iter().map(|(watch, object)| Candidate {
            watch: self.watches[*watch].name.clone(),
            key: object.key().to_string(),
            object: object.shown(&self.fields).into_owned(),
        });
        let (verdicts,) =
            instance.call(&keep, (candidates.collect(), self.launch.context.clone()))?;
        check_count(verdicts.len(), objects.len(), "verdicts")?;
        self.running = Some((instance, keep));
        let lift = |verdict| match verdict {
            WitVerdict::Keep => Verdict::Keep,
            WitVerdict::Drop => Verdict::Drop,
            WitVerdict::Error(message) => Verdict::Error(text::message(&message)),
        };
        Ok(verdicts.into_iter().map(lift).collect())
    }
}
