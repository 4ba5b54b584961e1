//! What the supervisor publishes after each change, for the admin routes to read.
//!
//! A snapshot says which pipelines and watches there are. Their counters change too often to copy,
//! so it holds the means to read those, none of which waits for the supervisor or for a plugin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::LeaseHealth;
use super::doubts::Doubts;
use super::thread::PipelineHandle;
use crate::cluster::{Informer, Subscribed};
use crate::effect::Gate;
use crate::effect::files::ReloadError;
use crate::effect::metrics::Series;
use crate::engine::pipeline::Shared;
use crate::plan::Plan;

/// The newest snapshot, or `None` once the host is stopping.
pub type Snapshots = watch::Receiver<Option<Arc<Snapshot>>>;

#[derive(Default)]
pub struct Snapshot {
    /// Why the newest version of the `-c` file is refused as a whole.
    pub config_error: Option<String>,
    /// The warnings about the configuration that belong to no pipeline.
    pub config_warnings: Vec<String>,
    pub pipelines: BTreeMap<String, PipelineSnapshot>,
    pub informers: Vec<Arc<Informer>>,
}

pub struct PipelineSnapshot {
    /// As the configuration names it.
    pub plugin: String,
    /// What a new version waits for, if one is on its way.
    pub waits_for: Option<String>,
    /// Why the newest version is refused, if it is.
    pub refusal: Option<String>,
    pub running: Option<RunningPipeline>,
    /// The version that runs has lost a grant. It calls nothing, and queues changes for its replacement.
    pub lost_grant: bool,
    pub lease: Option<LeaseHealth>,
    pub readiness: Readiness,
}

/// Whether the host's readiness waits for a pipeline.
#[derive(Clone, Copy)]
pub enum Readiness {
    Awaited,
    /// A dropped pipeline that was there at the start is awaited until then, unless it is failing.
    AwaitedUntil(Instant),
    /// Whoever can drop a file must not be able to make the host unready.
    NotAwaited,
}

/// The version of a pipeline that runs.
#[derive(Clone)]
pub struct RunningPipeline {
    pub plan: Arc<Plan>,
    pub shared: Arc<Shared>,
    pub series: Arc<Series>,
    pub reload_error: ReloadError,
    pub doubts: Doubts,
    pub informers: Subscribed,
    pub handle: PipelineHandle,
    pub(super) gate: Arc<Gate>,
}

impl Snapshot {
    /// The pipeline named `only`, or with `None` all of them.
    pub fn select(&self, only: Option<&str>) -> impl Iterator<Item = (&String, &PipelineSnapshot)> {
        let pipelines = self.pipelines.iter();
        pipelines.filter(move |(name, _)| only.is_none_or(|only| only == *name))
    }
}
