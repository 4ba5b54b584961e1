//! `manifests`: what to apply to a cluster to run a plugin as a Pipeline.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use kube::Resource as _;
use serde_json::{Value, json};
use tracing::warn;

use super::pipelines::SettingArgs;
use super::print::{print, print_documents};
use super::roles::{self, Roles};
use crate::base::limits::OBJECT_NAME_CHARS;
use crate::base::task::blocking;
use crate::config::{OCI_SCHEME, OnePipeline, Pipeline, Scope, pipeline_crd, secrets_named};
use crate::engine::RunMode;
use crate::model::{Resource, TENANT_ACCOUNT, Tenant, is_dns_name};
use crate::plan::{ObjectProposal, ObjectProposer, Planner, rules_of_pipelines};
use crate::plugin::Loader;

#[derive(clap::Args)]
pub struct ManifestsArgs {
    /// The plugin: a bundled name or oci://REF
    #[arg(required_unless_present = "crd", requires = "namespace")]
    plugin: Option<String>,
    /// The namespace of the Pipeline, in which its plugin works
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Let the plugin work in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The name of the Pipeline [default: the plugin's]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// A kind to watch, for a plugin that names none. Repeat the flag for more kinds
    #[arg(long, value_name = "KIND")]
    kind: Vec<String>,
    #[command(flatten)]
    settings: SettingArgs,
    /// More keys for the Pipeline's spec, as in `{resync: 1h, allow: {events: true}}`. The roles cover them too
    #[arg(long, value_name = "YAML")]
    spec: Option<String>,
    /// Refuse a plugin in a registry unless it is signed with a cosign public key in this file
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Print only the CustomResourceDefinition of the kind Pipeline
    #[arg(long, conflicts_with_all = ["plugin", "namespace", "all_namespaces", "name", "kind", "set", "spec", "key"])]
    crd: bool,
}

impl ManifestsArgs {
    fn tenant(&self, pipeline: &OnePipeline) -> anyhow::Result<Tenant> {
        let namespace = self.namespace.clone().unwrap_or_default();
        ensure!(
            is_dns_name(&namespace) && !namespace.contains('.'),
            "-n: {namespace:?} is not the name of a namespace"
        );
        let default = || pipeline.name().to_lowercase().replace(['_', '.'], "-");
        let name = self.name.clone().unwrap_or_else(default);
        ensure!(
            is_dns_name(&name) && name.len() <= OBJECT_NAME_CHARS,
            "--name: {name:?} cannot be the name of a Pipeline\n\
             help: use up to {OBJECT_NAME_CHARS} lowercase letters, digits, `-` and `.`"
        );
        Ok(Tenant {
            namespace,
            name,
            uid: String::new(),
        })
    }
}

pub async fn run(args: ManifestsArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let Some(plugin) = args.plugin.clone() else {
        return print_documents(&[pipeline_crd()]);
    };
    if !plugin.starts_with(OCI_SCHEME) && plugin.contains(['/', '.']) {
        bail!(
            "a Pipeline cannot run a file, since its host does not have it\n\
             help: push it with `informlet plugin push FILE oci://HOST/REPOSITORY:TAG`, and give that name"
        );
    }
    let pipeline = OnePipeline {
        plugin,
        scope: Scope {
            kinds: Vec::from_iter(
                args.kind
                    .iter()
                    .flat_map(|it| it.split(',').map(str::to_owned)),
            ),
            ..Scope::default()
        },
        settings: args.settings.set.clone(),
        state: None,
    };
    let tenant = args.tenant(&pipeline)?;
    let spec = pipeline.object_spec(args.spec.as_deref())?;
    let printed = blocking(move || {
        let proposer = ObjectProposer {
            planner: &Planner::new(loader, RunMode::PLAN, tenant.namespace.clone()),
            tenant: &tenant,
            is_everywhere: args.all_namespaces,
            key: args.key.as_deref(),
        };
        let proposal = proposer.propose(spec).map_err(|errors| {
            anyhow!("{errors}\n\nnote: --set gives the Pipeline a setting, --kind a watch, and --spec any other key")
        })?;
        let preface = how_to_uninstall(&proposal, &tenant);
        anyhow::Ok((preface, documents(proposal, &tenant)?))
    });
    let (preface, documents) = printed.await?;
    if let Some(preface) = preface {
        print(preface)?;
    }
    print_documents(&documents)
}

/// A comment for a Pipeline with finalizers. `kubectl delete -f` waits for nothing until it has deleted
/// everything, so no order of the documents would keep the roles for long enough.
fn how_to_uninstall(proposal: &ObjectProposal, tenant: &Tenant) -> Option<String> {
    let (group, name, namespace) = (Pipeline::group(&()), &tenant.name, &tenant.namespace);
    (!proposal.plan.finalized().is_empty()).then(|| {
        format!(
            "# To uninstall, delete the Pipeline first, since it needs these roles to take its finalizers off:\n\
             #   kubectl delete pipelines.{group} {name} -n {namespace}\n\
             #   kubectl delete --ignore-not-found -f THIS_FILE\n"
        )
    })
}

/// In the order in which they must be applied.
fn documents(proposal: ObjectProposal, tenant: &Tenant) -> anyhow::Result<Vec<Value>> {
    let Tenant {
        namespace, name, ..
    } = tenant;
    let group = Pipeline::group(&());
    ensure!(
        !proposal.crds.iter().any(|it| it["spec"]["group"] == *group),
        "the plugin defines a kind in the group {group}, which is informlet's own"
    );
    let mut rules = rules_of_pipelines(std::slice::from_ref(&proposal.plan))?;
    let secrets = Resource::guessed("v1", "Secret", true);
    for secret in secrets_named(&proposal.spec) {
        rules.allow_named(Some(namespace), &secrets, vec![secret.name], &["get"]);
    }
    let roles = roles::of(rules);
    roles::warn_of_gaps(&proposal.plan);
    warn_of_rights_elsewhere(&roles, namespace);
    if let Some(first) = proposal.urls.first() {
        let flags = proposal.urls.iter();
        let flags = String::from_iter(flags.map(|it| format!(" --from-literal={}=URL", it.key)));
        warn!(
            "the Pipeline starts once its URLs are in a Secret: kubectl create secret generic {} -n {namespace}{flags}",
            first.name
        );
    }

    let mut documents = proposal.crds;
    documents.push(json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": { "name": TENANT_ACCOUNT, "namespace": namespace },
    }));
    // Neither part can have a colon, so no two Pipelines share a role.
    let role = format!("{TENANT_ACCOUNT}:{namespace}:{name}");
    documents.extend(roles::objects(roles, &role, namespace, TENANT_ACCOUNT));
    documents.push(json!({
        "apiVersion": Pipeline::api_version(&()),
        "kind": Pipeline::kind(&()),
        "metadata": { "name": name, "namespace": namespace },
        "spec": proposal.spec,
    }));
    Ok(documents)
}

fn warn_of_rights_elsewhere(roles: &Roles, own: &str) {
    let mut places = Vec::new();
    for (namespace, _) in roles {
        match namespace {
            None => places.push("the whole cluster"),
            Some(other) if other != own => places.push(other),
            Some(_) => {}
        }
    }
    if !places.is_empty() {
        warn!(
            "these roles give rights in {}; whoever can create a Pod or a Pipeline in {own} gets those rights",
            places.join(" and ")
        );
    }
}
