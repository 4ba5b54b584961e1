//! The host's own objects of one kind, such as its Leases, which a label finds.

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::encoding::JSON;
use super::{ApiError, Cluster};

const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone)]
pub struct Collection {
    pub cluster: Cluster,
    /// Such as `/api/v1/namespaces/shop/secrets`.
    path: String,
    label_selector: String,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Value,
    items: Option<Vec<T>>,
}

impl Collection {
    pub fn new(cluster: Cluster, path: String, label: &str, value: &str) -> Self {
        Self {
            cluster,
            path,
            label_selector: format!("{label}={value}"),
        }
    }

    fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    /// The path of those that have the label.
    pub(super) fn selection(&self, parameters: &[(&str, &str)]) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.append_pair("labelSelector", &self.label_selector);
        format!("{}?{}", self.path, query.extend_pairs(parameters).finish())
    }

    /// Those that have the label, as they were at one moment, and that moment's resourceVersion.
    pub async fn list<T: DeserializeOwned>(
        &self,
        page_size: &str,
    ) -> Result<(Vec<T>, String), ApiError> {
        let (mut items, mut next_page) = (Vec::new(), String::new());
        loop {
            let path = self.selection(&[("limit", page_size), ("continue", &next_page)]);
            let page: Page<T> = self.cluster.get(&path).await?;
            items.extend(page.items.into_iter().flatten());
            let text = |key: &str| page.metadata[key].as_str().unwrap_or("").to_owned();
            next_page = text("continue");
            if next_page.is_empty() {
                return Ok((items, text("resourceVersion")));
            }
        }
    }

    /// Only their `metadata`. With a resourceVersion that it is `not_older_than`, the server's cache may answer.
    pub async fn list_metadata<T: DeserializeOwned>(
        &self,
        not_older_than: Option<&str>,
    ) -> Result<Vec<T>, ApiError> {
        let version = not_older_than.map(|version| ("resourceVersion", version));
        let path = self.selection(version.as_slice());
        let page: Page<T> = self.cluster.list_metadata(&path).await?;
        Ok(page.items.unwrap_or_default())
    }

    /// Whether or not it has the label.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ApiError> {
        ApiError::unless_missing(self.cluster.get(&self.path_of(name)).await)
    }

    pub async fn create<T: DeserializeOwned>(&self, object: &Value) -> Result<T, ApiError> {
        self.send(Method::POST, &self.path, JSON, object).await
    }

    pub async fn replace<T: DeserializeOwned>(
        &self,
        name: &str,
        object: &Value,
    ) -> Result<T, ApiError> {
        self.send(Method::PUT, &self.path_of(name), JSON, object)
            .await
    }

    pub async fn patch(&self, name: &str, patch: &Value) -> Result<Value, ApiError> {
        self.send(Method::PATCH, &self.path_of(name), MERGE_PATCH, patch)
            .await
    }

    /// It conflicts unless the object still has this resourceVersion. One that is gone already is no error.
    pub async fn delete(&self, name: &str, version: Option<&String>) -> Result<(), ApiError> {
        let options = json!({ "preconditions": { "resourceVersion": version } });
        let path = self.path_of(name);
        let deleted = self.send::<Value>(Method::DELETE, &path, JSON, &options);
        ApiError::unless_missing(deleted.await).map(drop)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<T, ApiError> {
        let content = (content_type, body.to_string().into_bytes());
        self.cluster.request(method, path, Some(content)).await
    }
}
