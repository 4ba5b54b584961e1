//! The `tenants` key: which namespaces may have Pipelines, and what those may reach and use.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::limits::MIB;
use crate::base::units::Size;
use crate::model::Tenant;

/// Lets teams add pipelines as Pipeline objects. Each acts as the ServiceAccount `informlet-tenant` of its
/// namespace.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tenants {
    /// The labels of the namespaces whose Pipelines run, written as for `kubectl -l`. `"*"` is all of them.
    /// Example: `informlet.dev/tenant`
    pub namespace_selector: String,
    /// The URLs that a Pipeline's `http` and `nats` grants may lie under. The path of a NATS URL is how its
    /// subjects must begin, and `NAMESPACE` there stands for the Pipeline's own.
    /// Default: none.
    /// Example: `["https://hooks.example.com/services/", "nats://nats:4222/teams.NAMESPACE"]`
    #[serde(default)]
    pub urls: Vec<String>,
    /// What Pipelines may use.
    #[serde(default)]
    pub limits: TenantLimits,
}

/// The limits on Pipeline objects.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TenantLimits {
    /// How many Pipelines of one namespace may run. The oldest do.
    /// Default: `20`.
    pub pipelines: usize,
    /// The memory of one Pipeline: its plugins' instances, its cache and its queue together.
    /// Default: `128Mi`.
    pub memory: Size,
    /// How many calls to one Pipeline's plugin may run at once.
    /// Default: `8`.
    pub concurrency: usize,
    /// The size of one Pipeline's state.
    /// Default: `4Mi`.
    pub state: Size,
    /// The memory of all Pipelines on one replica. Past it, the largest is stopped.
    /// Default: half of the container's limit.
    pub total_memory: Option<Size>,
}

impl Default for TenantLimits {
    fn default() -> Self {
        Self {
            pipelines: 20,
            memory: Size(128 * MIB),
            concurrency: 8,
            state: Size(4 * MIB),
            total_memory: None,
        }
    }
}

/// What a pipeline from a Pipeline object runs under.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenancy {
    pub tenant: Tenant,
    pub limits: TenantLimits,
}
