//! The world `handler`, behind the pipeline's port.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::TypedFunc;

use super::imports::types;
use super::instance::Instance;
use super::launch::{Launch, check_count};
use super::log::PluginLog;
use super::store::ActiveCall;
use crate::base::clock::rfc3339;
use crate::base::meter::{Charge, Part};
use crate::base::{limits, text};
use crate::effect::metrics::Metrics;
use crate::effect::{Call, Effects};
use crate::engine::cache::ChangeKind;
use crate::engine::pipeline::{CallError, GrantName, Handler, Outcome, Reply, Shared, Trap, View};
use crate::engine::queue::{Event, FailureKind, Reader};

pub(super) type Handle = TypedFunc<(Vec<types::Event>, bool, String), (types::Outcomes,)>;

pub struct WasmHandler {
    launch: Launch,
    effects: Arc<Effects>,
    view: View,
    metrics: Arc<Metrics>,
    log: Arc<PluginLog>,
    running: Option<(Instance, Handle)>,
    gauges: Gauges,
}

/// What becomes of the pipeline's gauges from one instance to the next.
#[derive(Clone, Copy, PartialEq)]
enum Gauges {
    /// A replay sets again those that still apply.
    Forget,
    /// For a plugin that gets no replay. Its first instance drops the gauges of the version before
    /// it. Later ones keep what is there, since nothing would set it again.
    ForgetOnce,
    Keep,
}

impl WasmHandler {
    pub fn new(
        launch: Launch,
        pipeline: &Arc<Shared>,
        effects: Arc<Effects>,
        metrics: Arc<Metrics>,
        replays: bool,
    ) -> Self {
        Self {
            log: PluginLog::new(pipeline, &launch.secrets),
            launch,
            effects,
            view: View::of(pipeline),
            metrics,
            running: None,
            gauges: if replays {
                Gauges::Forget
            } else {
                Gauges::ForgetOnce
            },
        }
    }

    /// A handler for one more instance of the same plugin, with the same effects.
    pub fn sibling(&self) -> Self {
        Self {
            launch: self.launch.clone(),
            effects: self.effects.clone(),
            view: self.view.clone(),
            metrics: self.metrics.clone(),
            log: self.log.sibling(),
            running: None,
            gauges: Gauges::Keep,
        }
    }

    /// The context of `init`, with the time, what sort of run it is, and what only a flush is told.
    fn context(&self, flushes: bool) -> String {
        let after_brace = &self.launch.context[1..];
        let now = rfc3339(self.view.clock().wall_time(), 3);
        let news = if flushes && self.view.announces_first_list() {
            r#""listDelivered":true,"#
        } else {
            ""
        };
        let dry_run = if self.view.is_dry_run() {
            r#""dryRun":true,"#
        } else {
            ""
        };
        let no_timers = if self.view.fires_timers() {
            ""
        } else {
            r#""noTimers":true,"#
        };
        format!(r#"{{"now":"{now}",{news}{dry_run}{no_timers}{after_brace}"#)
    }

    fn event_to_wit(&self, event: &Event) -> types::Event {
        let watch = &self.view.watches()[event.key.watch];
        let object = event.object.shown(&watch.fields).into_owned();
        let old = event
            .old
            .as_ref()
            .map(|old| old.shown(&watch.fields).into_owned());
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

/// A plugin's number of seconds. One that is negative or not a number is zero.
fn duration(seconds: f64) -> Duration {
    if seconds > 0.0 {
        Duration::from_secs_f64(seconds.min(limits::LONGEST_WAIT.as_secs_f64()))
    } else {
        Duration::ZERO
    }
}

fn outcome_from_wit(outcome: types::Outcome, secrets: &[String]) -> Outcome {
    let shown = |message: &str| text::without_secrets(&text::message(message), secrets);
    match outcome {
        types::Outcome::Done => Outcome::Done,
        types::Outcome::Requeue(after) => Outcome::Requeue(duration(after)),
        types::Outcome::Reject(message) => Outcome::Failed(FailureKind::Reject, shown(&message)),
        types::Outcome::Retry(types::Retry { message, after }) => {
            let kind = FailureKind::retry(duration(after.unwrap_or(0.0)));
            Outcome::Failed(kind, shown(&message))
        }
    }
}

impl Handler for WasmHandler {
    fn start(&mut self) -> Result<(), Trap> {
        self.stop();
        if self.gauges == Gauges::ForgetOnce {
            self.gauges = Gauges::Keep;
        }
        let mut instance = self
            .launch
            .start(&self.log, &self.metrics, self.view.clock())?;
        let handle = instance.export("handle")?;
        self.running = Some((instance, handle));
        Ok(())
    }

    fn handle(
        &mut self,
        events: &[Event],
        synced: bool,
        paused: Vec<GrantName>,
    ) -> Result<Reply, CallError> {
        // The instance is put back only if the call returns, so a trap drops it.
        let Some((mut instance, handle)) = self.running.take() else {
            return Err(CallError::Trap(Trap("there is no instance".to_owned())));
        };
        let mut call = Call::new(events, paused, self.launch.budget.memory);
        call.staged.charge = Charge::new(self.launch.budget.meter.as_ref(), Part::Output, 0);
        // A plugin from before tracked reads enqueues what it needs, and had to list whole watches. Each
        // change would wake all its keys, and have them repeat their requests.
        if !self.launch.plugin.has_read_for {
            call.reader = Some(Reader::Flush);
        }
        instance.data().call = Some(ActiveCall {
            effects: self.effects.clone(),
            view: self.view.clone(),
            call,
        });
        let batch = events
            .iter()
            .map(|event| self.event_to_wit(event))
            .collect();
        let share_before = instance.share_of_memory();
        let result = instance.call(&handle, (batch, synced, self.context(synced)));
        let ActiveCall { mut call, .. } = instance.data().call.take().expect("it was set above");
        self.view.note_call(events, std::mem::take(&mut call.notes));
        let (outcomes,) = match result {
            Ok(outcomes) => outcomes,
            Err(Trap(message)) if instance.share_of_memory() > 1.0 => {
                return Err(CallError::OutOfMemory {
                    message,
                    share_before,
                });
            }
            Err(trap) => return Err(CallError::Trap(trap)),
        };
        check_count(outcomes.events.len(), events.len(), "outcomes").map_err(CallError::Trap)?;
        self.running = Some((instance, handle));
        if synced {
            self.metrics.after_flush(&mut call);
        }

        let from_wit = |outcome| outcome_from_wit(outcome, &self.launch.secrets);
        Ok(Reply {
            events: outcomes.events.into_iter().map(from_wit).collect(),
            flush: from_wit(outcomes.flush),
            staged: call.staged,
            answers: call.answers,
        })
    }

    fn has_new_credentials(&self, grant: &GrantName) -> bool {
        match grant {
            GrantName::Http(name) => self.effects.http.has_new_credentials(name),
            GrantName::Nats(name) => self.effects.nats.has_new_credentials(name),
            _ => false,
        }
    }

    fn stop(&mut self) {
        self.running = None;
        if self.gauges != Gauges::Keep {
            self.metrics.retire_gauges();
        }
    }
}
