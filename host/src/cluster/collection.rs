//! The host's own objects of one kind, such as its Leases, which a label finds.

use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::api::{Preconditions, WatchParams};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::encoding::METADATA_IN_JSON;
use super::{ApiError, Cluster, Objects, Request, objects_of};
use crate::model::builtin;

/// How long the server lets a watch last.
const WATCH_SECONDS: u32 = 3600;

#[derive(Clone)]
pub struct Collection {
    pub cluster: Cluster,
    objects: Objects,
    label_selector: String,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Value,
    items: Option<Vec<T>>,
}

/// `kind` must be built in.
pub(super) fn built_in(kind: &str, namespace: &str) -> Objects {
    let resource = builtin::by_kind(kind).expect("the kind is built in");
    objects_of(&resource, Some(namespace))
}

impl Collection {
    pub fn new(cluster: Cluster, kind: &str, namespace: &str, label: &str, value: &str) -> Self {
        Self {
            cluster,
            objects: built_in(kind, namespace),
            label_selector: format!("{label}={value}"),
        }
    }

    /// A watch of those that have the label.
    pub(super) fn watch_request(&self, version: &str) -> Result<Request, ApiError> {
        let params = WatchParams::default().labels(&self.label_selector);
        let params = params.disable_bookmarks().timeout(WATCH_SECONDS);
        Ok(self.objects.watch(&params, version)?)
    }

    /// Those that have the label, as they were at one moment, and that moment's resourceVersion.
    pub async fn list<T: DeserializeOwned>(
        &self,
        page_size: u32,
    ) -> Result<(Vec<T>, String), ApiError> {
        let params = ListParams::default().labels(&self.label_selector);
        let mut params = params.limit(page_size);
        let mut items = Vec::new();
        loop {
            let page: Page<T> = self.cluster.request(self.objects.list(&params)?).await?;
            items.extend(page.items.into_iter().flatten());
            let text = |key: &str| page.metadata[key].as_str().unwrap_or("");
            if text("continue").is_empty() {
                return Ok((items, text("resourceVersion").to_owned()));
            }
            params = params.continue_token(text("continue"));
        }
    }

    /// Only their `metadata`. With a resourceVersion that it is `not_older_than`, the server's cache may answer.
    pub async fn list_metadata<T: DeserializeOwned>(
        &self,
        not_older_than: Option<&str>,
    ) -> Result<Vec<T>, ApiError> {
        let mut params = ListParams::default().labels(&self.label_selector);
        params.resource_version = not_older_than.map(str::to_owned);
        let request = self.objects.list(&params)?;
        let page: Page<T> = self.cluster.request_as(request, METADATA_IN_JSON).await?;
        Ok(page.items.unwrap_or_default())
    }

    /// Whether or not it has the label.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.cluster.read(&self.objects, name).await
    }

    pub async fn create<T: DeserializeOwned>(&self, object: &Value) -> Result<T, ApiError> {
        let body = object.to_string().into_bytes();
        let request = self.objects.create(&PostParams::default(), body)?;
        self.cluster.request(request).await
    }

    pub async fn replace<T: DeserializeOwned>(
        &self,
        name: &str,
        object: &Value,
    ) -> Result<T, ApiError> {
        let body = object.to_string().into_bytes();
        let request = self.objects.replace(name, &PostParams::default(), body)?;
        self.cluster.request(request).await
    }

    pub async fn patch(&self, name: &str, patch: &Value) -> Result<Value, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let request = self.objects.patch(name, &params, &patch)?;
        self.cluster.request(request).await
    }

    /// It conflicts unless the object still has this resourceVersion. One that is gone already is no error.
    pub async fn delete(&self, name: &str, version: Option<&String>) -> Result<(), ApiError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version: version.cloned(),
            uid: None,
        });
        let request = self.objects.delete(name, &params)?;
        ApiError::unless_missing(self.cluster.request::<IgnoredAny>(request).await).map(drop)
    }
}
