//! The `tenants` key: which namespaces may have Pipelines, and what those may reach and use.

use schemars::JsonSchema;
use serde::Deserialize;

use super::tenant_urls::{Prefix, TenantUrls};
use crate::base::diagnostic::{Diagnostics, Origin};
use crate::base::limits::{CLUSTER_STATE_BYTES, CONCURRENCY, MIB};
use crate::base::text;
use crate::base::units::Size;
use crate::model::{DEFAULT_NAMESPACE, Selectors, Tenant};

/// Lets teams add pipelines as Pipeline objects. Each acts as the ServiceAccount `informlet-tenant` of its
/// namespace.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tenants {
    /// The labels of the namespaces whose Pipelines run, written as for `kubectl -l`. `"*"` is all of them.
    /// Example: `informlet.dev/tenant`
    pub namespace_selector: String,
    /// The URLs that a Pipeline's `http` and `nats` grants may lie under. The path of a NATS URL is how its
    /// subjects must begin, and `NAMESPACE` in a path stands for the Pipeline's own.
    /// Default: none.
    /// Example: `["https://hooks.example.com/services/", "nats://nats:4222/teams.NAMESPACE"]`
    #[serde(default)]
    pub urls: Vec<String>,
    /// What Pipelines may use.
    #[serde(default)]
    pub limits: TenantLimits,
}

impl Tenants {
    /// `origin` is the key `tenants`.
    pub(super) fn check(&self, origin: &Origin) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        let selected = match self.namespace_selector.as_str() {
            "*" => Ok(()),
            empty if empty.trim().is_empty() => Err("it is empty".to_owned()),
            labels => Selectors::default().add_labels(labels),
        };
        if let Err(why) = selected {
            let message = format!("`tenants.namespaceSelector`: {why}");
            let help =
                "name a label, as in informlet.dev/tenant, or write \"*\" for all namespaces";
            let error = origin.get("namespaceSelector").error(message);
            errors.push(error.help(help.to_owned()));
        }
        for (index, entry) in self.urls.iter().enumerate() {
            if let Err(why) = Prefix::parse(entry, DEFAULT_NAMESPACE) {
                let message = format!("`tenants.urls[{index}]`: {why}");
                errors.push(origin.get("urls").get(index).error(message));
            }
        }
        errors.extend(self.limits.errors(&origin.get("limits")));
        errors.into_result(())
    }

    pub(super) fn urls_for(&self, namespace: &str) -> TenantUrls {
        let parse = |entry: &String| Prefix::parse(entry, namespace).ok();
        TenantUrls(self.urls.iter().filter_map(parse).collect())
    }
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
    /// Default: half of the container's limit, or of the machine's memory if it has none.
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

impl TenantLimits {
    fn errors(&self, origin: &Origin) -> Diagnostics {
        let mut errors = Diagnostics::default();
        let mut require = |is_met: bool, key: &str, what: &str| {
            if !is_met {
                let message = format!("`tenants.limits.{key}` must be {what}");
                errors.push(origin.get(key).error(message));
            }
        };
        require(self.pipelines > 0, "pipelines", "at least 1");
        require(
            (1..=CONCURRENCY).contains(&self.concurrency),
            "concurrency",
            &format!("from 1 to {CONCURRENCY}"),
        );
        // Anything less is a number that has lost its unit.
        require(self.memory.0 >= MIB, "memory", "at least 1Mi");
        let is_total_enough = self.total_memory.is_none_or(|it| it.0 >= MIB);
        require(is_total_enough, "totalMemory", "at least 1Mi");
        require(
            (1024..=CLUSTER_STATE_BYTES).contains(&self.state.0),
            "state",
            &format!("from 1 KiB to {}", text::size(CLUSTER_STATE_BYTES)),
        );
        errors
    }
}

/// What a pipeline from a Pipeline object runs under.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenancy {
    pub tenant: Tenant,
    pub limits: TenantLimits,
}
