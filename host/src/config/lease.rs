//! The `lease` key: where the Leases are, what they are called, and which hosts share them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::short_digest;
use crate::model::{Tenant, is_dns_name};

/// The chart sets this variable to the name of its release.
const RELEASE_VARIABLE: &str = "INFORMLET_RELEASE";
const DEFAULT_PREFIX: &str = "informlet";
const LONGEST_LABEL_VALUE: usize = 63;

/// Where the host keeps its Leases, and the Secrets of `state: cluster`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lease {
    /// The namespace that holds them. `"."` is the current one.
    pub namespace: String,
    /// How their names begin: a pipeline's Lease is `PREFIX-PIPELINE`. Without the Helm chart, Pods that
    /// set the same prefix are replicas of each other.
    /// Default: `informlet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<String>,
    #[serde(skip)]
    release: Option<String>,
}

fn release() -> Option<String> {
    let name = std::env::var(RELEASE_VARIABLE).ok();
    name.filter(|name| !name.is_empty())
}

/// Whether the chart has started this process, or it is to act as if so.
pub fn is_in_a_release() -> bool {
    release().is_some()
}

impl Default for Lease {
    fn default() -> Self {
        Self {
            namespace: ".".to_owned(),
            prefix: None,
            release: release(),
        }
    }
}

impl Lease {
    pub fn namespace<'a>(&'a self, current: &'a str) -> &'a str {
        if self.namespace == "." {
            current
        } else {
            &self.namespace
        }
    }

    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or(DEFAULT_PREFIX)
    }

    /// A pipeline's name may have characters that a Lease's may not. A digest keeps such names apart.
    pub fn name(&self, pipeline: &str) -> String {
        let plain = pipeline.to_lowercase().replace(['_', '.'], "-");
        if plain == pipeline {
            return format!("{}-{plain}", self.prefix());
        }
        format!("{}-{plain}-{}", self.prefix(), short_digest(pipeline))
    }

    /// How the names of the Leases of Pipeline objects begin. The object's UID follows. No other pipeline's
    /// Lease has a `.` behind the prefix.
    pub fn tenants_prefix(&self) -> String {
        format!("{}.pipeline-", self.prefix())
    }

    pub fn name_of_tenant(&self, tenant: &Tenant) -> String {
        format!("{}{}", self.tenants_prefix(), tenant.uid)
    }

    /// Whether the file names a prefix, and so says which Pods are replicas of each other.
    pub fn has_prefix(&self) -> bool {
        self.prefix.is_some()
    }

    /// What the replicas have in common: the chart's release, or else the prefix. It can be a label's
    /// value, and a part of an object's name.
    pub fn group(&self) -> String {
        let name = self.release.as_deref().unwrap_or(self.prefix());
        if is_dns_name(name) && name.len() <= LONGEST_LABEL_VALUE {
            return name.to_owned();
        }
        let mut plain = name.to_ascii_lowercase();
        plain.retain(|c| c.is_ascii_alphanumeric());
        plain.truncate(LONGEST_LABEL_VALUE - 8);
        format!("{plain}{}", short_digest(name))
    }
}
