//! Whether a namespace exists, for a client that may have no right to read namespaces.

use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Cluster;
use super::discovery::read_document;
use crate::model::Resource;

/// `None` if the server will not say.
pub async fn namespace_exists(cluster: &Cluster, name: &str) -> Option<bool> {
    let path = format!("/api/v1/namespaces/{name}");
    let found: Option<IgnoredAny> = read_document(cluster, &path).await.ok()?;
    Some(found.is_some())
}

/// Whether the server says that we may not list `resource` in all namespaces. The right to list it in
/// one then comes from a binding there, which proves that the namespace exists.
pub async fn is_granted_only_by_namespace(cluster: &Cluster, resource: &Resource) -> bool {
    let attributes =
        json!({"verb": "list", "group": resource.group(), "resource": resource.plural});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let content = ("application/json", review.to_string().into_bytes());
    let answer = cluster
        .request::<Value>(Method::POST, path, Some(content))
        .await;
    answer.is_ok_and(|answer| answer["status"]["allowed"] == false)
}
