//! What the supervisor publishes after each change, for the admin routes to read.
//!
//! A snapshot says which pipelines and watches there are. Their counters change too often to copy,
//! so it holds the means to read those, none of which waits for the supervisor or for a plugin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::doubts::Doubts;
use super::thread::PipelineHandle;
use super::{Obstacle, SeatSnapshot};
use crate::cluster::{Informer, Subscribed};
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
    /// Whether the configuration has `tenants`.
    pub has_tenants: bool,
    /// Why Pipeline objects or their Namespaces cannot be watched.
    pub tenants_error: Option<String>,
    pub pipelines: BTreeMap<String, PipelineSnapshot>,
    pub informers: Vec<Arc<Informer>>,
    /// How many Pipeline objects are stopped for the limit on the memory of all.
    pub crowded_out: usize,
}

pub struct PipelineSnapshot {
    /// As the configuration names it.
    pub plugin: String,
    /// That of the version that runs, or else of the newest that is planned.
    pub plan: Option<Arc<Plan>>,
    /// What a new version waits for, if one is on its way.
    pub waits_for: Option<String>,
    /// Why the newest version is refused, if it is.
    pub refusal: Option<String>,
    pub running: Option<RunningPipeline>,
    /// The version that runs has lost a grant. It calls nothing, and queues changes for its replacement.
    pub lost_grant: bool,
    /// It needs a Lease that this host does not hold.
    pub is_standby: bool,
    /// The Pod or machine that holds that Lease, if one is known to.
    pub holder: Option<String>,
    /// What keeps a planned version from starting.
    pub obstacle: Option<Obstacle>,
    pub readiness: Readiness,
    /// For a Pipeline object whose Lease this host holds.
    pub seat: Option<SeatSnapshot>,
}

/// Whether the host's readiness waits for a pipeline.
#[derive(Clone, Copy)]
pub enum Readiness {
    Awaited,
    /// A dropped pipeline that was there at the start is awaited until then, unless it is failing.
    AwaitedUntil(Instant),
    /// It has been ready once, or came after the start. So no edit, dropped file or move from another
    /// replica makes the host unready.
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
}

impl PipelineSnapshot {
    /// A standby is ready once it knows the holder, and that it could take over. A pipeline that is
    /// refused or stopped is not waited for.
    pub fn is_ready(&self) -> bool {
        match &self.running {
            Some(running) => self.lost_grant || running.shared.stats().synced,
            None => self.waits_for.is_none() || (self.holder.is_some() && self.obstacle.is_none()),
        }
    }
}

impl Snapshot {
    /// The pipeline named `only`, or with `None` all of them.
    pub fn select(&self, only: Option<&str>) -> impl Iterator<Item = (&String, &PipelineSnapshot)> {
        let pipelines = self.pipelines.iter();
        pipelines.filter(move |(name, _)| only.is_none_or(|only| only == *name))
    }
}
