//! Where a pipeline's state is kept.

use crate::config::{Lease, Spec, State};
use crate::state::Location;

/// `namespace` is the current one.
pub fn locate_state(spec: &Spec, lease: &Lease, namespace: &str) -> Option<Location> {
    Some(match spec.config.state.as_ref()? {
        State::Folder { dir } => Location::Folder(dir.clone()),
        State::Cluster(_) => Location::Cluster {
            namespace: lease.namespace(namespace).to_owned(),
            lease: lease.name(&spec.name),
        },
    })
}
