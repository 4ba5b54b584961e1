//! Deleting the Leases and states of Pipelines that have gone, also while no host ran.
//!
//! An owner reference cannot do that, since they are in another namespace than their Pipeline.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use super::Install;
use super::listed::{Identity, Listing, present_uids};
use crate::cluster::Collection;
use crate::cluster::lease::GROUP_LABEL;
use crate::config::Pipeline;

const UID_LENGTH: usize = 36;
/// It rests this many times as long as a sweep took.
const REST_FACTOR: u32 = 10;

#[derive(Deserialize)]
struct Owned {
    metadata: Identity,
}

/// Sweeps at the start, whenever a Pipeline is `gone`, and now and then.
pub async fn keep_sweeping(
    install: Arc<Install>,
    mut pipelines: watch::Receiver<Listing>,
    gone: Arc<Notify>,
) {
    let times = install.times;
    let _ = pipelines.wait_for(|it| it.objects.is_some()).await;
    let mut last_error = None;
    loop {
        // The replica that ran a Pipeline gets time to stop.
        tokio::time::sleep(times.grace).await;
        let began = Instant::now();
        let swept = sweep(&install, &pipelines).await;
        tokio::time::sleep(began.elapsed() * REST_FACTOR).await;
        let error = swept.as_ref().err().cloned();
        if error.is_some() && error != last_error {
            warn!(
                error,
                "cannot delete the Leases and states of deleted Pipelines"
            );
        }
        last_error = error;
        // A replica that was slow to stop may have written them again, so it goes on until it finds none.
        if swept == Ok(0) {
            let _ = tokio::time::timeout(times.retry, gone.notified()).await;
        }
    }
}

/// Returns how many objects it deleted.
async fn sweep(install: &Install, pipelines: &watch::Receiver<Listing>) -> Result<usize, String> {
    let (prefix, group) = (install.lease.tenants_prefix(), install.lease.group());
    let mut suspects = Vec::new();
    for kind in ["Secret", "Lease"] {
        let (cluster, namespace) = (install.cluster.clone(), &install.lease_namespace);
        let collection = Collection::new(cluster, kind, namespace, GROUP_LABEL, &group);
        let listed = collection.list_metadata::<Owned>(None).await;
        let listed = listed.map_err(|error| format!("cannot list each {kind}: {error}"))?;
        let pipelines = pipelines.borrow();
        let watched = pipelines.objects.iter().flat_map(|it| it.values());
        let watched = BTreeSet::from_iter(watched.map(|it| it.uid.as_str()));
        for Owned { metadata } in listed {
            let rest = metadata.name.strip_prefix(&prefix);
            if let Some(uid) = rest.and_then(|it| it.get(..UID_LENGTH))
                && !watched.contains(uid)
            {
                suspects.push((uid.to_owned(), collection.clone(), metadata.name));
            }
        }
    }
    if suspects.is_empty() {
        return Ok(0);
    }
    // The watch may lag behind another replica's. Only a list that begins after those above proves a delete.
    let present = present_uids::<Pipeline>(&install.cluster).await;
    let present = present.map_err(|why| format!("cannot list Pipelines: {why}"))?;
    suspects.retain(|(uid, ..)| !present.contains(uid));
    for (_, collection, name) in &suspects {
        let deleted = collection.delete(name, None).await;
        deleted.map_err(|error| format!("cannot delete {name}: {error}"))?;
        info!(name, "deleted, since its Pipeline has gone");
    }
    Ok(suspects.len())
}
