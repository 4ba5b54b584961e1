//! Reading and conditionally writing the Secrets of one state. Each call blocks.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;

use super::layout::Names;
use crate::base::text::short_digest;
use crate::cluster::lease::GROUP_LABEL;
use crate::cluster::{ApiError, Cluster, Collection, HOW_TO_GRANT};
use crate::engine::pipeline::StoreError;
use crate::model::secret::STATE_SECRET_TYPE;

/// An annotation, `HOST-COUNT`, that tells hosts apart. The count makes each write a change, so that none
/// that is late can land after it.
const WRITER: &str = "informlet.dev/writer";
/// A label that finds all the Secrets of one state.
const LEASE_LABEL: &str = "informlet.dev/lease";
const LONGEST_LABEL_VALUE: usize = 63;
/// This many of the largest Secrets fit into one answer.
const PAGE_SIZE: u32 = 10;

/// `name` is a Lease's, and so is ASCII.
fn label_value(name: &str) -> String {
    if name.len() <= LONGEST_LABEL_VALUE {
        return name.to_owned();
    }
    let digest = short_digest(name);
    format!("{name:.0$}{digest}", LONGEST_LABEL_VALUE - 8)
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
    name: String,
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
    secrets: Collection,
    runtime: Handle,
    pub namespace: String,
    names: Names,
    lease_label: String,
    group: String,
    host: String,
    writes: u64,
    /// The resourceVersion of each Secret, as it was last read or written. A write fails with 409
    /// unless the Secret still has that, or is still missing.
    versions: HashMap<String, String>,
}

impl Client {
    /// Call it inside the async runtime.
    pub fn new(cluster: Cluster, namespace: &str, lease: &str, group: &str, names: Names) -> Self {
        let lease_label = label_value(lease);
        Self {
            secrets: Collection::new(cluster, "Secret", namespace, LEASE_LABEL, &lease_label),
            runtime: Handle::current(),
            namespace: namespace.to_owned(),
            names,
            lease_label,
            group: group.to_owned(),
            host: format!("{:016x}", fastrand::u64(..)),
            writes: 0,
            versions: HashMap::new(),
        }
    }

    pub fn was_written_by_us(&self, secret: &Secret) -> bool {
        let writer = secret.metadata.annotations.get(WRITER);
        writer.is_some_and(|writer| writer.starts_with(&self.host))
    }

    /// The Secrets that were read or written: the head first, and the parts of a bank in order.
    pub fn known(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.versions.keys().cloned());
        names.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    fn failed(&self, verb: &str, name: &str, error: &ApiError) -> StoreError {
        let help = match error.code() {
            Some(403) => format!("; {HOW_TO_GRANT}"),
            _ => String::new(),
        };
        let namespace = &self.namespace;
        StoreError::Other(format!(
            "cannot {verb} the state's Secret {namespace}/{name}: {error}{help}"
        ))
    }

    fn remember(&mut self, secret: &Secret) -> Result<(), StoreError> {
        let Metadata {
            name,
            resource_version,
            ..
        } = &secret.metadata;
        if secret.r#type != STATE_SECRET_TYPE {
            return Err(StoreError::Other(format!(
                "the Secret {}/{name} is in the way of the state, and is left alone: its type is not {STATE_SECRET_TYPE}",
                self.namespace
            )));
        }
        self.versions.insert(name.clone(), resource_version.clone());
        Ok(())
    }

    /// The state's Secrets that have its label, by name, as they were at one moment. All others are forgotten.
    pub fn list(&mut self) -> Result<HashMap<String, Secret>, StoreError> {
        self.versions.clear();
        let listed = self
            .runtime
            .block_on(self.secrets.list::<Secret>(PAGE_SIZE));
        let (listed, _) = listed.map_err(|error| self.failed("read", &self.names.head, &error))?;
        let mut secrets = HashMap::new();
        for secret in listed {
            if self.names.contains(&secret.metadata.name) {
                self.remember(&secret)?;
                secrets.insert(secret.metadata.name.clone(), secret);
            }
        }
        Ok(secrets)
    }

    /// Whether the server says that one of these Secrets is gone, or is older than it was. Unless the answer
    /// must be `current`, it may come from the server's cache.
    pub fn has_lost_any(&self, names: &[String], current: bool) -> bool {
        let not_older_than = self.versions.get(&self.names.head).filter(|_| !current);
        let listing = self
            .secrets
            .list_metadata::<Secret>(not_older_than.map(String::as_str));
        let Ok(listed) = self.runtime.block_on(listing) else {
            return false;
        };
        let listed = listed.into_iter().map(|it| it.metadata);
        let listed: HashMap<_, _> = listed.map(|it| (it.name, it.resource_version)).collect();
        let number = |version: Option<&String>| version.map(|it| it.parse::<u64>().ok());
        let is_lost = |name| number(listed.get(name)) < number(self.versions.get(name));
        names.iter().any(is_lost)
    }

    pub fn get(&mut self, name: &str) -> Result<Option<Secret>, StoreError> {
        let secret = self.runtime.block_on(self.secrets.get(name));
        let secret = secret.map_err(|error| self.failed("read", name, &error))?;
        if let Some(secret) = &secret {
            self.remember(secret)?;
        }
        Ok(secret)
    }

    pub fn put(&mut self, name: &str, values: &[(&str, &[u8])]) -> Result<(), StoreError> {
        self.writes += 1;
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
                "resourceVersion": version,
                "labels": { GROUP_LABEL: self.group, LEASE_LABEL: self.lease_label },
                "annotations": { WRITER: format!("{}-{}", self.host, self.writes) },
                // This has the server keep none, which would be half of a small write.
                "managedFields": [{}],
            },
            "data": BTreeMap::from_iter(encoded),
        });
        let written = match version {
            Some(_) => self.runtime.block_on(self.secrets.replace(name, &secret)),
            None => self.runtime.block_on(self.secrets.create(&secret)),
        };
        self.remember(&written.map_err(|error| self.failed("write", name, &error))?)
    }

    /// Deletes a Secret that was read or written.
    pub fn delete(&mut self, name: &str) -> Result<(), StoreError> {
        let deleted = self
            .runtime
            .block_on(self.secrets.delete(name, self.versions.get(name)));
        deleted.map_err(|error| self.failed("delete", name, &error))?;
        self.versions.remove(name);
        Ok(())
    }
}
