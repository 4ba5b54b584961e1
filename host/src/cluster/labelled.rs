//! Asking for the metadata of objects that have a label.

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::encoding::METADATA_IN_JSON;
use super::{ApiError, Cluster, objects_of};
use crate::model::Feed;

/// Up to `limit` objects of the feed's kind and namespace that match `selector`, with only their metadata.
pub async fn list_labelled(
    cluster: &Cluster,
    feed: &Feed,
    selector: &str,
    limit: u32,
) -> Result<Vec<Box<RawValue>>, ApiError> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Box<RawValue>>>,
    }
    let params = ListParams::default().labels(selector).limit(limit);
    let request = objects_of(&feed.resource, feed.namespace.as_deref()).list(&params)?;
    let list: List = cluster.request_as(request, METADATA_IN_JSON).await?;
    Ok(list.items.unwrap_or_default())
}
