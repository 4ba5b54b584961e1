//! The world `filter`, behind the pipeline's port.

use std::sync::Arc;

use wasmtime::component::{ComponentType, Lift, Lower, TypedFunc};

use super::instance::Instance;
use super::launch::{Launch, check_count};
use super::log::PluginLog;
use crate::base::text;
use crate::effect::metrics::Metrics;
use crate::engine::pipeline::{Filter, Shared, Trap, Verdict, View};
use crate::model::{Fields, Object};

// The bindings are generated for the world `handler`, which does not use these two types.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Candidate {
    watch: String,
    key: String,
    object: String,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub(super) enum WitVerdict {
    #[component(name = "keep")]
    Keep,
    #[component(name = "drop")]
    Drop,
    #[component(name = "error")]
    Error(String),
}

pub(super) type Keep = TypedFunc<(Vec<Candidate>, String), (Vec<WitVerdict>,)>;

pub struct WasmFilter {
    launch: Launch,
    fields: Arc<Fields>,
    view: View,
    metrics: Arc<Metrics>,
    log: Arc<PluginLog>,
    running: Option<(Instance, Keep)>,
}

impl WasmFilter {
    pub fn new(
        launch: Launch,
        pipeline: &Arc<Shared>,
        fields: Arc<Fields>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            log: PluginLog::new(pipeline, &launch.secrets),
            launch,
            fields,
            view: View::of(pipeline),
            metrics,
            running: None,
        }
    }

    fn start(&self) -> Result<(Instance, Keep), Trap> {
        let mut instance = self
            .launch
            .start(&self.log, &self.metrics, self.view.clock())?;
        let keep = instance.export("keep")?;
        Ok((instance, keep))
    }
}

impl Filter for WasmFilter {
    fn keep(&mut self, objects: &[(usize, Arc<Object>)]) -> Result<Vec<Verdict>, Trap> {
        // The instance is put back only if the call returns, so a trap drops it.
        let (mut instance, keep) = match self.running.take() {
            Some(running) => running,
            None => self.start()?,
        };
        let candidates = objects.iter().map(|(watch, object)| Candidate {
            watch: self.view.watches()[*watch].name.clone(),
            key: object.key().to_string(),
            object: object.shown(&self.fields).into_owned(),
        });
        let (verdicts,) =
            instance.call(&keep, (candidates.collect(), self.launch.context.clone()))?;
        check_count(verdicts.len(), objects.len(), "verdicts")?;
        self.running = Some((instance, keep));

        let from_wit = |verdict| match verdict {
            WitVerdict::Keep => Verdict::Keep,
            WitVerdict::Drop => Verdict::Drop,
            WitVerdict::Error(message) => Verdict::Error(text::message(&message)),
        };
        Ok(verdicts.into_iter().map(from_wit).collect())
    }
}
