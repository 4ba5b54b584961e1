//! `rbac`: the least Roles and bindings for a configuration.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::pipelines::PipelineArgs;
use super::print;
use crate::config::{Lease, RunOn};
use crate::plan::{Plan, Services};
use crate::source::{Resource, builtin, is_dns_name};

const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub struct RbacArgs {
    /// Whom to bind; its namespace is also the current one
    #[arg(long, value_name = "NS/NAME", default_value = "default/informlet")]
    service_account: String,
    #[command(flatten)]
    pipelines: PipelineArgs,
}

/// Verbs by group, resource and, for a Lease, name.
type Rules = BTreeMap<(String, String, Option<String>), BTreeSet<&'static str>>;

/// By namespace; `None` is the whole cluster.
fn rules(
    plans: &[Plan],
    lease: &Lease,
    current: &str,
) -> anyhow::Result<BTreeMap<Option<String>, Rules>> {
    let mut all: BTreeMap<Option<String>, Rules> = BTreeMap::new();
    let mut add = |namespace: Option<&str>,
                   group: &str,
                   resource: &str,
                   name: Option<String>,
                   verbs: &[&'static str]| {
        all.entry(namespace.map(str::to_owned))
            .or_default()
            .entry((group.to_owned(), resource.to_owned(), name))
            .or_default()
            .extend(verbs);
    };
    for plan in plans {
        let config = &plan.spec().config;
        // A guessed plural would give a rule that looks right and grants nothing.
        let check = |resource: &Resource| {
            let declared = config.kinds().any(|watch| {
                watch.resource.as_ref() == Some(&resource.plural) && watch.namespaced.is_some()
            });
            if !declared && builtin::by_kind(&resource.qualified()).is_none() {
                bail!(
                    "the kind {} is not built in\nhelp: give its entry in `watch` or `allow.apply` the keys `resource` (its plural) and `namespaced`",
                    resource.kind
                );
            }
            Ok(())
        };
        for feed in plan.watches.iter().flat_map(|watch| &watch.feeds) {
            check(&feed.resource)?;
            add(
                feed.namespace.as_deref(),
                feed.resource.group(),
                &feed.resource.plural,
                None,
                &["list", "watch"],
            );
        }
        for grant in &plan.apply {
            check(&grant.resource)?;
            for namespace in grant.namespaces.as_ref().map_or_else(
                || vec![None],
                |names| names.iter().map(|name| Some(name.as_str())).collect(),
            ) {
                add(
                    namespace,
                    grant.resource.group(),
                    &grant.resource.plural,
                    None,
                    &["get", "create", "patch", "delete"],
                );
            }
        }
        if config.run_on == Some(RunOn::Leader) {
            let namespace = Some(if lease.namespace == "." {
                current
            } else {
                &lease.namespace
            });
            // RBAC cannot limit a create to one name.
            add(
                namespace,
                "coordination.k8s.io",
                "leases",
                None,
                &["create"],
            );
            add(
                namespace,
                "coordination.k8s.io",
                "leases",
                Some(lease.name(&plan.spec().name)),
                &["get", "update"],
            );
        }
    }
    let everywhere = all.get(&None).cloned().unwrap_or_default();
    for (_, rules) in all.iter_mut().filter(|(namespace, _)| namespace.is_some()) {
        rules.retain(|subject, verbs| {
            verbs.retain(|verb| {
                !everywhere
                    .get(subject)
                    .is_some_and(|granted| granted.contains(verb))
            });
            !verbs.is_empty()
        });
    }
    all.retain(|_, rules| !rules.is_empty());
    Ok(all)
}

pub async fn run(mut args: RbacArgs, mut services: Services) -> anyhow::Result<()> {
    args.pipelines.sends_nothing = true;
    let account = args
        .service_account
        .split_once('/')
        .filter(|(namespace, name)| is_dns_name(namespace) && is_dns_name(name));
    let (current, account) =
        account.ok_or_else(|| anyhow!("--service-account takes NAMESPACE/NAME"))?;
    current.clone_into(&mut services.namespace);
    let (plans, lease) = super::run::check(&args.pipelines, services).await?;
    let name = format!("informlet:{current}:{account}");
    for (namespace, rules) in rules(&plans, &lease, current)? {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({ "name": name, "namespace": namespace })),
            None => ("ClusterRole", json!({ "name": name })),
        };
        let rule = |((group, resource, name), verbs): (
            (String, String, Option<String>),
            BTreeSet<&str>,
        )| {
            let mut rule = json!({ "apiGroups": [group], "resources": [resource], "verbs": verbs });
            if let Some(name) = name {
                rule["resourceNames"] = json!([name]);
            }
            rule
        };
        let role = json!({ "apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "rules": rules.into_iter().map(rule).collect::<Value>() });
        let binding = json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": { "apiGroup": GROUP, "kind": kind, "name": name },
            "subjects": [{ "kind": "ServiceAccount", "namespace": current, "name": account }],
        });
        print(format!(
            "---\n{}---\n{}",
            serde_saphyr::to_string(&role)?,
            serde_saphyr::to_string(&binding)?
        ))?;
    }
    Ok(())
}
