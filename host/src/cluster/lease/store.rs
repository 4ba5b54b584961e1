//! Reading and writing one Lease.

use http::Method;
use serde_json::Value;

use crate::cluster::{ApiError, Cluster};

pub trait LeaseStore {
    /// `None` if there is no such Lease.
    fn read(&self) -> impl Future<Output = Result<Option<Value>, ApiError>> + Send;

    /// Fails with 409 if the Lease exists.
    fn create(&self, lease: &Value) -> impl Future<Output = Result<Value, ApiError>> + Send;

    /// Fails with 409 unless `lease` has the resourceVersion that is stored.
    fn update(&self, lease: &Value) -> impl Future<Output = Result<Value, ApiError>> + Send;
}

/// A Lease on the API server.
pub struct ClusterLease {
    cluster: Cluster,
    collection_path: String,
    path: String,
}

impl ClusterLease {
    pub fn new(cluster: Cluster, namespace: &str, name: &str) -> Self {
        let collection_path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        Self {
            cluster,
            path: format!("{collection_path}/{name}"),
            collection_path,
        }
    }

    async fn write(&self, method: Method, path: &str, lease: &Value) -> Result<Value, ApiError> {
        let content = ("application/json", lease.to_string().into_bytes());
        self.cluster.request(method, path, Some(content)).await
    }
}

impl LeaseStore for ClusterLease {
    async fn read(&self) -> Result<Option<Value>, ApiError> {
        match self.cluster.get::<Value>(&self.path).await {
            Ok(lease) if lease["metadata"].is_object() => Ok(Some(lease)),
            Ok(_) => Err(ApiError::Transport(
                "the server's answer is not a Lease".to_owned(),
            )),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn create(&self, lease: &Value) -> Result<Value, ApiError> {
        self.write(Method::POST, &self.collection_path, lease).await
    }

    async fn update(&self, lease: &Value) -> Result<Value, ApiError> {
        self.write(Method::PUT, &self.path, lease).await
    }
}
