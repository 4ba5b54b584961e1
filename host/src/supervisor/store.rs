//! Connects a pipeline to the store that its plan names.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tracing::warn;

use crate::base::clock::Clock;
use crate::cluster::Cluster;
use crate::effect::{Backends, Gate};
use crate::engine::RunMode;
use crate::engine::pipeline::{Shared, Store};
use crate::model::secret::Redaction;
use crate::plan::Plan;
use crate::state::{
    self, FindSource, FolderStorage, Location, Owner, SecretStorage, Source, StateStore, Storage,
};

/// How late an acknowledgement is saved.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);

/// `None` if the pipeline has no state, or none that this run can use. It opens nothing.
pub fn store_of(
    plan: &Plan,
    backends: &Backends,
    shared: &Arc<Shared>,
    gate: &Arc<Gate>,
    clock: Clock,
) -> std::io::Result<Option<Box<dyn Store>>> {
    let mode = backends.mode;
    let Some(location) = plan
        .placement
        .state
        .as_ref()
        .filter(|_| !mode.is_simulation())
    else {
        return Ok(None);
    };
    let cluster = backends.cluster.as_ref().filter(|_| !mode.reads_files());
    let storage: Box<dyn Storage> = match (location, cluster) {
        (Location::Folder(folder), _) => Box::new(FolderStorage::new(folder, plan.name())),
        (Location::Cluster { namespace, lease }, Some(cluster)) => {
            let gate = gate.clone();
            let leads = move || gate.time_left().is_ok();
            Box::new(SecretStorage::new(cluster.clone(), namespace, lease, leads))
        }
        (Location::Cluster { .. }, None) => {
            warn!(
                pipeline = plan.name(),
                "--from does not use `state: cluster`, so every object is new"
            );
            return Ok(None);
        }
    };
    let only_reads = !mode.writes_files() || only_prints_requests(plan, mode);
    if !only_reads {
        let shared = Arc::downgrade(shared);
        let thread = std::thread::Builder::new().name("state".to_owned());
        thread.spawn(move || save_until_dropped(&shared))?;
    } else if mode.writes_files() {
        warn!(
            pipeline = plan.name(),
            "requests are only printed, so the state is read and not saved; --live-effects sends them and saves it"
        );
    }
    let owner = Owner {
        pipeline: plan.name().to_owned(),
        watches: shared.watches.clone(),
        redaction: Redaction::except(&plan.grants.secret_annotations),
        find_source: source_finder(cluster.cloned(), location),
        only_reads,
    };
    Ok(Some(Box::new(StateStore::new(owner, storage, clock))))
}

/// A saved event counts as sent, and would not come again in a run that does send.
fn only_prints_requests(plan: &Plan, mode: RunMode) -> bool {
    plan.spec().config.allow.may_send() && !mode.sends_requests()
}

/// Call it inside the async runtime.
fn source_finder(cluster: Option<Cluster>, location: &Location) -> FindSource {
    match (cluster, location) {
        (None, _) => Box::new(|| Ok(Source::Files)),
        // A state in a cluster cannot be another's, so the cluster is not asked.
        (Some(cluster), Location::Cluster { .. }) => {
            Box::new(move || Ok(Source::Cluster(state::configured_marks(&cluster))))
        }
        (Some(cluster), Location::Folder(_)) => {
            let runtime = tokio::runtime::Handle::current();
            Box::new(move || {
                runtime
                    .block_on(state::all_marks(&cluster))
                    .map(Source::Cluster)
            })
        }
    }
}

fn save_until_dropped(pipeline: &Weak<Shared>) {
    loop {
        std::thread::sleep(SAVE_INTERVAL);
        let Some(pipeline) = pipeline.upgrade() else {
            return;
        };
        pipeline.save_if_changed();
    }
}
