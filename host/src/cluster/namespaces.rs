//! Questions about namespaces, from a client that may have no right to read them.

use serde::de::IgnoredAny;

use super::discovery::read_document;
use super::{ApiError, Cluster, Right};
use crate::model::Feed;

/// `None` if the server will not say.
pub async fn namespace_exists(cluster: &Cluster, name: &str) -> Option<bool> {
    let path = format!("/api/v1/namespaces/{name}");
    let found: Option<IgnoredAny> = read_document(cluster, &path).await.ok()?;
    Some(found.is_some())
}

/// Whether we may list the objects of `feed` in all namespaces. It is false only if the server says so.
pub async fn may_list_everywhere(cluster: &Cluster, feed: &Feed) -> Result<bool, ApiError> {
    let right = Right {
        verb: "list",
        resource: feed.resource.clone(),
        namespace: None,
        name: feed.selectors.only_name().map(str::to_owned),
    };
    right.is_granted(cluster).await
}
