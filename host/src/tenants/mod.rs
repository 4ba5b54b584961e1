//! Pipeline objects as a source of pipelines.
//!
//! Each replica watches the names of all Pipelines and of the selected Namespaces (`listed`), and decides which
//! Pipelines are admitted (`roster`). It has the supervisor stand for the Lease of each. While it holds one, a
//! `keeper` reads that Pipeline and its Secrets, tells the supervisor what to run, and writes the status.

mod budget;
mod dismissal;
mod install;
mod keeper;
mod listed;
mod observed;
mod release;
mod report;
mod roster;
mod secrets;
mod stored;
mod sweep;
mod version;

use std::sync::Arc;

pub use install::Install;

use crate::supervisor::Snapshots;

/// Runs until the supervisor stops. It sends no request while the configuration has no `tenants`.
pub async fn serve(install: Install, mut snapshots: Snapshots) {
    let install = Arc::new(install);
    let observing = observed::publish(&install.observers, snapshots.clone(), install.times);
    tokio::select! {
        () = roster::follow(&install) => {}
        () = observing => {}
        _ = snapshots.wait_for(Option::is_none) => {}
    }
}
