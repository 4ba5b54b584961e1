//! Which hosts run a pipeline, and where its state is kept.

use std::path::PathBuf;

use crate::config::{Lease, RunOn, Spec, State};
use crate::engine::{Extent, RunMode};
use crate::state::Location;

/// What a pipeline got, for this host and this kind of run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Whether it runs only while this host holds its Lease.
    pub needs_lease: bool,
    /// It runs only while this host holds its lock in this folder. A state's folder has a lock of its own.
    pub lock_folder: Option<PathBuf>,
    pub state: Option<Location>,
}

impl std::fmt::Display for Placement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.lock_folder, &self.state) {
            _ if self.needs_lease => f.write_str("runs on the leader")?,
            (Some(folder), _) => write!(f, "runs on the host that locks {}", folder.display())?,
            (None, Some(Location::Folder(_))) => {
                f.write_str("runs on the host that locks its state")?
            }
            (None, _) => f.write_str("runs on every host")?,
        }
        match &self.state {
            Some(state) => write!(f, "; state in {state}"),
            None => f.write_str("; no state"),
        }
    }
}

/// `namespace` is the current one.
pub fn place(spec: &Spec, lease: &Lease, namespace: &str, mode: RunMode) -> Placement {
    let config = &spec.config;
    let state = config.state.as_ref().map(|state| match state {
        State::Folder { dir } => Location::Folder(dir.clone()),
        State::Cluster(_) => Location::Cluster {
            namespace: lease.namespace(namespace).to_owned(),
            lease: lease.name(&spec.name),
        },
    });
    let is_in_cluster = matches!(state, Some(Location::Cluster { .. }));
    let has_leader = is_in_cluster || config.run_on == Some(RunOn::Leader);
    let needs_lease = match mode.extent {
        Extent::Plan | Extent::Validate { .. } => has_leader,
        Extent::Live => has_leader && mode.sends_requests(),
        Extent::Once => is_in_cluster && mode.sends_requests() && !mode.reads_files(),
    };
    Placement {
        needs_lease,
        lock_folder: None,
        state,
    }
}
