//! Connects a pipeline to the store that its plan names.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tracing::warn;

use crate::base::clock::Clock;
use crate::effect::{Backends, Gate};
use crate::engine::pipeline::{Shared, Store};
use crate::plan::Plan;
use crate::state::{FolderStorage, Location, SecretStorage, Source, StateStore, Storage};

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
    let Some(location) = plan.state.as_ref().filter(|_| mode.uses_state()) else {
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
    if mode.saves_state() {
        let shared = Arc::downgrade(shared);
        let thread = std::thread::Builder::new().name("state".to_owned());
        thread.spawn(move || save_until_dropped(&shared))?;
    }
    let source = match cluster {
        Some(cluster) => Source::Cluster {
            address: cluster.address().to_owned(),
            authorities: cluster.authorities().to_vec(),
        },
        None => Source::Files,
    };
    let store = StateStore::new(
        plan.name(),
        shared.watches.clone(),
        source,
        storage,
        mode,
        clock,
    );
    Ok(Some(Box::new(store)))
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
