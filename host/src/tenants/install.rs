//! This host, as all its Pipelines see it.

use tokio::sync::Semaphore;

use super::observed::Observers;
use crate::base::machine;
use crate::cluster::Cluster;
use crate::cluster::lease::LeaseTimes;
use crate::config::Lease;
use crate::supervisor::{Link, Order};

pub struct Install {
    /// With the host's own identity.
    pub(super) cluster: Cluster,
    pub(super) link: Link,
    pub(super) lease: Lease,
    pub(super) lease_namespace: String,
    /// Every wait in this layer is one of these, so that a short Lease makes all of them short.
    pub(super) times: LeaseTimes,
    /// What a status says in `host`. It tells two installs in one cluster apart.
    pub(super) name: String,
    /// What a status says in `replica`.
    pub(super) replica: Option<String>,
    /// None of them is ever a tenant.
    pub(super) own_namespaces: [String; 3],
    pub(super) observers: Observers,
    /// Specs are checked one at a time, so that a burst of them takes one thread.
    pub(super) checking: Semaphore,
    /// So are the Pipelines told that are not admitted, however many there are.
    pub(super) dismissing: Semaphore,
}

impl Install {
    /// `namespace` is the host's current one.
    pub fn new(
        cluster: Cluster,
        link: Link,
        lease: &Lease,
        namespace: &str,
        times: LeaseTimes,
    ) -> Self {
        let lease_namespace = lease.namespace(namespace);
        Self {
            name: format!("{lease_namespace}/{}", lease.group()),
            replica: machine::name(),
            own_namespaces: [namespace, lease_namespace, cluster.namespace()].map(str::to_owned),
            lease_namespace: lease_namespace.to_owned(),
            lease: lease.clone(),
            cluster,
            link,
            times,
            observers: Observers::default(),
            checking: Semaphore::new(1),
            dismissing: Semaphore::new(1),
        }
    }

    pub(super) fn order(&self, order: Order) {
        // It fails only when the supervisor is stopping.
        let _ = self.link.orders.send(order);
    }
}
