//! `rbac`: the least Roles and bindings for a configuration that the chart runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::bail;
use serde_json::{Value, json};
use tracing::warn;

use super::pipelines::PipelineArgs;
use super::print;
use crate::base::task::blocking;
use crate::engine::RunMode;
use crate::grant::Subject;
use crate::model::is_dns_name;
use crate::plan::{Plan, Site, rbac_advice, rbac_rules};
use crate::plugin::Loader;

const GROUP: &str = "rbac.authorization.k8s.io";
/// Stands for the current namespace in values, which any release in any namespace may be given.
const RELEASE_NAMESPACE: &str = "namespace-of-the-helm-release";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Values,
}

/// The rules for each namespace, and with `None` for the whole cluster.
type Roles = Vec<(Option<String>, Vec<Value>)>;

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

fn rule(subject: &Subject, verbs: &BTreeSet<&str>) -> Value {
    let mut rule =
        json!({ "apiGroups": [subject.group], "resources": [subject.resource], "verbs": verbs });
    if !subject.names.is_empty() {
        rule["resourceNames"] = json!(subject.names);
    }
    rule
}

/// A namespace that is deleted loses its Roles at once, and waits for the finalizers on its objects.
fn warn_of_finalizers_under_roles(plan: &Plan) {
    let mut watches = plan.watches.iter().zip(&plan.caches);
    let is_under_role = watches.any(|(watch, cache)| {
        watch.finalizer.is_some() && cache.feeds.iter().any(|feed| feed.namespace.is_some())
    });
    if is_under_role {
        warn!(
            pipeline = plan.name(),
            "a Role goes with its namespace, and the finalizer can then keep that from being deleted; \
             delete the objects first, or watch all namespaces"
        );
    }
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

    for plan in &plans {
        warn_of_finalizers_under_roles(plan);
        for advice in rbac_advice(plan) {
            warn!(pipeline = plan.name(), "{advice}");
        }
    }

    let mut roles = Roles::new();
    for (namespace, rules) in rbac_rules(&plans, &lease, has_tenants, own_namespace)?.into_roles() {
        let rules = rules.iter().map(|(subject, verbs)| rule(subject, verbs));
        roles.push((namespace, rules.collect()));
    }
    match args.output {
        Format::Yaml => print_manifests(roles, account_namespace, account),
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

fn print_manifests(roles: Roles, account_namespace: &str, account: &str) -> anyhow::Result<()> {
    let name = format!("informlet:{account_namespace}:{account}");
    for (namespace, rules) in roles {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({ "name": name, "namespace": namespace })),
            None => ("ClusterRole", json!({ "name": name })),
        };
        let role = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": kind,
            "metadata": metadata,
            "rules": rules,
        });
        let binding = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": { "apiGroup": GROUP, "kind": kind, "name": name },
            "subjects": [{ "kind": "ServiceAccount", "namespace": account_namespace, "name": account }],
        });
        for document in [role, binding] {
            print(format!("---\n{}", serde_saphyr::to_string(&document)?))?;
        }
    }
    Ok(())
}
