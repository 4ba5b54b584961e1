//! `rbac`: the least Roles and bindings for a configuration that the chart runs.

use std::sync::Arc;

use anyhow::bail;
use serde_json::json;

use super::pipelines::PipelineArgs;
use super::print::{print, print_documents};
use super::roles::{self, Roles};
use crate::base::task::blocking;
use crate::engine::RunMode;
use crate::model::is_dns_name;
use crate::plan::{Site, rbac_rules};
use crate::plugin::Loader;

/// Stands for the current namespace in values, which any release in any namespace may be given.
const RELEASE_NAMESPACE: &str = "namespace-of-the-helm-release";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Values,
}

#[derive(clap::Args)]
pub struct RbacArgs {
    /// The ServiceAccount that gets the roles. Its namespace counts as the current one
    #[arg(long, value_name = "NS/NAME", default_value = "default/informlet")]
    service_account: String,
    /// Print `yaml` for kubectl apply, or `values` for the Helm chart
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    pipelines: PipelineArgs,
}

pub async fn run(args: RbacArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let (account_namespace, account) = match args.service_account.split_once('/') {
        Some((namespace, name)) if is_dns_name(namespace) && is_dns_name(name) => (namespace, name),
        _ => bail!("--service-account takes NAMESPACE/NAME"),
    };
    let setup = args.pipelines.load(RunMode::PLAN)?;
    let lease = setup.config.lease.clone();
    let has_tenants = setup.config.tenants.is_some();
    let own_namespace = match args.output {
        Format::Yaml => account_namespace,
        Format::Values => RELEASE_NAMESPACE,
    };
    let mut planner = args.pipelines.planner(loader, RunMode::PLAN, own_namespace);
    planner.site = Some(Site::Chart);
    let plans = blocking(move || planner.plan_all_offline(setup, |_| None)).await?;

    plans.iter().for_each(roles::warn_of_gaps);
    let roles = roles::of(rbac_rules(&plans, &lease, has_tenants, own_namespace)?);
    match args.output {
        Format::Yaml => {
            let name = format!("informlet:{account_namespace}:{account}");
            print_documents(&roles::objects(roles, &name, account_namespace, account))
        }
        Format::Values => print_values(roles),
    }
}

fn print_values(roles: Roles) -> anyhow::Result<()> {
    // These rules have what Leases and states need, so the chart need not guess.
    let mut rbac =
        json!({ "automatic": false, "clusterRules": [], "rules": [], "namespaceRules": {} });
    for (namespace, rules) in roles {
        let key = match namespace.as_deref() {
            None => &mut rbac["clusterRules"],
            Some(RELEASE_NAMESPACE) => &mut rbac["rules"],
            Some(other) => &mut rbac["namespaceRules"][other],
        };
        *key = rules.into();
    }
    print(serde_saphyr::to_string(&json!({ "rbac": rbac }))?)
}
