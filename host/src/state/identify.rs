//! Asking a cluster which one it is.

use super::ClusterMarks;
use crate::cluster::Cluster;
use crate::engine::pipeline::StoreError;

/// What the kubeconfig or the Pod says of the cluster. It sends nothing.
pub fn configured_marks(cluster: &Cluster) -> ClusterMarks {
    ClusterMarks {
        address: cluster.address().to_owned(),
        authorities: cluster.authorities().to_vec(),
        uid: None,
        namespace: Some(cluster.namespace().to_owned()),
    }
}

/// With the UID too, unless the host may not read that.
pub async fn all_marks(cluster: &Cluster) -> Result<ClusterMarks, StoreError> {
    let uid = cluster.uid().await.map_err(|error| {
        StoreError::Other(format!(
            "cannot read the namespace kube-system, which tells the state's cluster from others: {error}"
        ))
    })?;
    Ok(ClusterMarks {
        uid,
        ..configured_marks(cluster)
    })
}
