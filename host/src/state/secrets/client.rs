//! Reading and conditionally writing the Secrets of one state. Each call blocks.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Method;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::cluster::lease::GROUP_LABEL;
use crate::cluster::{ApiError, Cluster};
use crate::engine::pipeline::StoreError;
use crate::model::secret::STATE_SECRET_TYPE;

/// An annotation that tells hosts apart. It also makes each host's write a change.
const WRITER: &str = "informlet.dev/writer";
/// A label that finds all the Secrets of one state.
const LEASE_LABEL: &str = "informlet.dev/lease";
const LONGEST_LABEL_VALUE: usize = 63;

/// `name` is a Lease's, and so is ASCII.
fn label_value(name: &str) -> String {
    if name.len() <= LONGEST_LABEL_VALUE {
        return name.to_owned();
    }
    let digest = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32;
    format!("{name:.0$}{digest:08x}", LONGEST_LABEL_VALUE - 8)
}

#[derive(Deserialize)]
pub struct Secret {
    metadata: Metadata,
    #[serde(default)]
    r#type: String,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Secret {
    /// Empty if there is no such key.
    pub fn value(&self, key: &str) -> Vec<u8> {
        let encoded = self.data.get(key).map_or("", String::as_str);
        BASE64_STANDARD.decode(encoded).unwrap_or_default()
    }
}

pub struct Client {
    cluster: Cluster,
    runtime: Handle,
    pub namespace: String,
    labels: Value,
    writer: String,
    /// The resourceVersion of each Secret, as it was last read or written. A write fails with 409
    /// unless the Secret still has that, or is still missing.
    versions: HashMap<String, String>,
}

impl Client {
    /// Call it inside the async runtime.
    pub fn new(cluster: Cluster, namespace: &str, lease: &str, group: &str) -> Self {
        Self {
            cluster,
            runtime: Handle::current(),
            namespace: namespace.to_owned(),
            labels: json!({ GROUP_LABEL: group, LEASE_LABEL: label_value(lease) }),
            writer: format!("{:016x}", fastrand::u64(..)),
            versions: HashMap::new(),
        }
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.versions.contains_key(name)
    }

    pub fn was_written_by_us(&self, secret: &Secret) -> bool {
        secret.metadata.annotations.get(WRITER) == Some(&self.writer)
    }

    /// `name` may have a query after it.
    fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        name: &str,
        content: Option<(&str, Vec<u8>)>,
    ) -> Result<T, ApiError> {
        let path = format!("/api/v1/namespaces/{}/secrets/{name}", self.namespace);
        self.runtime
            .block_on(self.cluster.request(method, &path, content))
    }

    fn failed(&self, verb: &str, name: &str, error: &ApiError) -> StoreError {
        let help = match error.code() {
            Some(403) => "; `informlet rbac` prints the rules that are needed",
            _ => "",
        };
        let namespace = &self.namespace;
        StoreError::Other(format!(
            "cannot {verb} the state's Secret {namespace}/{name}: {error}{help}"
        ))
    }

    pub fn get(&mut self, name: &str) -> Result<Option<Secret>, StoreError> {
        self.versions.remove(name);
        let secret: Secret = match self.request(Method::GET, name, None) {
            Ok(secret) => secret,
            Err(error) if error.code() == Some(404) => return Ok(None),
            Err(error) => return Err(self.failed("read", name, &error)),
        };
        if secret.r#type != STATE_SECRET_TYPE {
            return Err(StoreError::Other(format!(
                "the Secret {}/{name} is in the way of the state, and is left alone: its type is not {STATE_SECRET_TYPE}",
                self.namespace
            )));
        }
        self.versions
            .insert(name.to_owned(), secret.metadata.resource_version.clone());
        Ok(Some(secret))
    }

    pub fn put(&mut self, name: &str, values: &[(&str, &[u8])]) -> Result<(), StoreError> {
        let version = self.versions.get(name);
        let encoded = values
            .iter()
            .map(|(key, value)| (*key, BASE64_STANDARD.encode(value)));
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": STATE_SECRET_TYPE,
            "metadata": {
                "name": name,
                // A create ignores it, and conflicts if someone else has created the Secret.
                "resourceVersion": version.map_or("1", String::as_str),
                "labels": self.labels,
                "annotations": { WRITER: self.writer },
            },
            "data": BTreeMap::from_iter(encoded),
        });
        let body = secret.to_string().into_bytes();
        let written: Result<Secret, _> = match version {
            Some(_) => self.request(Method::PUT, name, Some(("application/json", body))),
            // RBAC can limit a create to some names only if it comes as an apply.
            None => {
                let apply = format!("{name}?fieldManager=informlet");
                self.request(
                    Method::PATCH,
                    &apply,
                    Some(("application/apply-patch+yaml", body)),
                )
            }
        };
        let written = written.map_err(|error| self.failed("write", name, &error))?;
        self.versions
            .insert(name.to_owned(), written.metadata.resource_version);
        Ok(())
    }

    /// Deletes a Secret that was read or written.
    pub fn delete(&mut self, name: &str) -> Result<(), StoreError> {
        let options = json!({ "preconditions": { "resourceVersion": self.versions.get(name) } });
        let content = ("application/json", options.to_string().into_bytes());
        match self.request(Method::DELETE, name, Some(content)) {
            Err(error) if error.code() != Some(404) => {
                return Err(self.failed("delete", name, &error));
            }
            Ok(IgnoredAny) | Err(_) => {}
        }
        self.versions.remove(name);
        Ok(())
    }
}
