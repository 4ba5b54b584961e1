//! Running planned pipelines: for as long as the host lives, once, or over a file.

mod feeds;
mod horizon;
mod lease;
pub mod live;
pub mod once;
pub mod replay;
mod watch_config;

use std::sync::Arc;
use std::time::Duration;

pub use feeds::Feeds;
use tokio::signal::unix::{SignalKind, signal};
use tracing::error;

use crate::config::{Config, Diagnostic, Diagnostics, Spec};
use crate::pipeline::Pipeline;
use crate::plan::{Draft, Kinds, Plan, Services};
use crate::source::{Cluster, KindRef, Lookup, discover};

/// How often a kind that is not installed is looked for.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

/// A failure while running, as opposed to one in what the user gave: exit status 1, not 2.
#[derive(Debug)]
pub struct RunFailure(pub String);

impl std::error::Error for RunFailure {}

impl std::fmt::Display for RunFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Listens from now on, and ends at SIGTERM, at SIGINT, or when stdout is closed.
pub fn shutdown() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = crate::effect::stdout_closed() => {}
        }
    })
}

/// Runs what blocks, such as a plugin, off the thread that serves the watches.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

async fn draft(spec: Spec, services: &Arc<Services>) -> Result<Draft, Diagnostics> {
    let services = services.clone();
    blocking(move || Draft::new(spec, &services)).await
}

/// Plans every pipeline with no cluster to ask, and returns all their errors at once.
pub async fn plan_offline(
    config: Config,
    services: &Arc<Services>,
    known: impl Fn(&KindRef) -> Option<Lookup>,
) -> Result<Vec<Plan>, Diagnostics> {
    let (mut errors, mut plans) = (Diagnostics::default(), Vec::new());
    for entry in config.pipelines.into_values() {
        let Some(spec) = errors.take(entry.spec) else {
            continue;
        };
        plans.extend(
            errors.take(
                draft(spec, services)
                    .await
                    .and_then(|draft| draft.plan_offline(&known)),
            ),
        );
    }
    errors.or(plans)
}

/// Looks up the draft's kinds. The inner error says what it must wait for.
async fn plan_online(
    draft: &Draft,
    cluster: &Cluster,
) -> Result<Result<Plan, String>, Diagnostics> {
    let mut kinds = Kinds::new();
    for kind in draft.kinds() {
        kinds.insert(kind.clone(), discover(cluster, &kind).await);
    }
    let unknown = kinds
        .values()
        .any(|lookup| matches!(lookup, Lookup::Unknown { .. }));
    match kinds
        .values()
        .filter_map(|lookup| {
            if let Lookup::Later(why) = lookup {
                Some(why)
            } else {
                None
            }
        })
        .min()
    {
        Some(why) if !unknown => Ok(Err(why.clone())),
        _ => draft.clone().plan(&kinds).map(Ok),
    }
}

/// Plans one pipeline against a cluster, telling `waiting` whenever the reason to wait is a new one.
pub async fn prepare(
    spec: Spec,
    services: &Arc<Services>,
    mut waiting: impl FnMut(&str),
) -> Result<Plan, Diagnostics> {
    let cluster = services
        .cluster
        .as_ref()
        .ok_or_else(|| Diagnostic::new("no cluster is configured"))?;
    let draft = draft(spec, services).await?;
    let mut last = String::new();
    loop {
        match plan_online(&draft, cluster).await? {
            Ok(plan) => return Ok(plan),
            Err(why) if why == last => {}
            Err(why) => {
                tracing::warn!(pipeline = draft.spec.name, "{why}");
                waiting(&why);
                last = why;
            }
        }
        tokio::time::sleep(DISCOVERY_INTERVAL).await;
    }
}

/// Whether a pipeline whose run has ended has nothing left undone. If it has, says what.
fn succeeded(pipeline: &Pipeline) -> bool {
    let shared = pipeline.shared();
    if let Some(problem) = pipeline.problem() {
        error!(pipeline = shared.name, "{problem}");
    }
    pipeline.problem().is_none() && shared.stats.lock().dead_letters == 0
}

fn verdict(mut failed: Vec<String>) -> Result<(), RunFailure> {
    failed.sort();
    failed.dedup();
    if failed.is_empty() {
        Ok(())
    } else {
        Err(RunFailure(format!(
            "these pipelines had failures: {}",
            failed.join(", ")
        )))
    }
}
