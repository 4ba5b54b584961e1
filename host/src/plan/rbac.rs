//! The RBAC rules that planned pipelines need.

use super::{Plan, PlannedWatch, kinds};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::cluster::CacheRequest;
use crate::config::Lease;
use crate::grant::Rules;
use crate::grant::subresources::{Subresource, signer_of};
use crate::model::{Resource, TENANT_ACCOUNT, builtin};
use crate::state::Location;

/// For Leases and states, whose names depend on the replicas and on the size of each state. The chart's
/// `rbac.yaml` has the same rules.
const ALL_VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

/// For what the pipelines watch and write.
pub fn rules_of_pipelines(plans: &[Plan]) -> Result<Rules, Diagnostics> {
    let mut rules = Rules::default();
    for plan in plans {
        let watched = plan.watches.iter().map(|watch| &watch.resource);
        for resource in watched.chain(plan.grants.applied_resources()) {
            check_not_guessed(plan, resource)?;
        }
        for feed in plan.caches.iter().flat_map(CacheRequest::all_feeds) {
            let names = feed.selectors.only_name().map(str::to_owned);
            rules.allow_named(
                feed.namespace.as_deref(),
                &feed.resource,
                names.into_iter().collect(),
                &["list", "watch"],
            );
        }
        for (watch, cache) in plan.watches.iter().zip(&plan.caches) {
            for feed in &cache.feeds {
                let has_finalizer = watch.finalizer.is_some();
                plan.grants
                    .add_rbac_for_feed(feed, has_finalizer, &mut rules);
            }
        }
        plan.grants.add_rbac(&mut rules);
        allow_blocking_owners(plan, &mut rules);
    }
    Ok(rules)
}

/// All that a host needs. `namespace` is the current one.
pub fn rbac_rules(
    plans: &[Plan],
    lease: &Lease,
    has_tenants: bool,
    namespace: &str,
) -> Result<Rules, Diagnostics> {
    let mut rules = rules_of_pipelines(plans)?;
    if has_tenants {
        allow_running_tenants(&mut rules);
    }
    let own = Some(lease.namespace(namespace));
    if has_tenants || plans.iter().any(|plan| plan.placement.needs_lease) {
        let leases = Resource::guessed("coordination.k8s.io/v1", "Lease", true);
        rules.allow(own, &leases, &ALL_VERBS);
    }
    let has_state = |plan: &Plan| matches!(plan.placement.state, Some(Location::Cluster { .. }));
    if has_tenants || plans.iter().any(has_state) {
        rules.allow(own, &Resource::guessed("v1", "Secret", true), &ALL_VERBS);
    }
    Ok(rules)
}

/// What the host does in its own name for Pipeline objects. All that their plugins read and write is judged
/// by the roles of the account that it impersonates. The chart's `_tenants.tpl` has the same rules.
fn allow_running_tenants(rules: &mut Rules) {
    let pipelines = Resource::guessed("informlet.dev/v1alpha1", "Pipeline", true);
    // `patch` is for the finalizer.
    rules.allow(None, &pipelines, &["get", "list", "watch", "patch"]);
    rules.allow(None, &pipelines.subresource("status"), &["patch"]);
    let namespaces = Resource::guessed("v1", "Namespace", false);
    rules.allow(None, &namespaces, &["list", "watch"]);
    let events = Resource::guessed("events.k8s.io/v1", "Event", true);
    rules.allow(None, &events, &["create", "patch"]);
    let accounts = Resource::guessed("v1", "ServiceAccount", true);
    let names = vec![TENANT_ACCOUNT.to_owned()];
    rules.allow_named(None, &accounts, names, &["impersonate"]);
}

/// Some clusters let only those set `blockOwnerDeletion` who may update the owner's finalizers. The operator
/// of a custom kind may own objects that it does not watch as such, and so may one that watches all that it
/// has applied.
///
/// A tenant's references do without that flag if they must, and a namespace's `admin` could not give the right.
/// So a tenant gets it only for a kind of its plugin's own, which the cluster's administrator installs anyway.
fn allow_blocking_owners(plan: &Plan, rules: &mut Rules) {
    let applied = Vec::from_iter(plan.grants.applied_resources());
    let is_applied = |watch: &&PlannedWatch| applied.iter().any(|it| it.is(&watch.resource));
    let owned = plan.watches.iter().filter(is_applied);
    let named_owners = Vec::from_iter(owned.filter_map(|watch| watch.owner));
    let is_operator = plan.calls.reconciles && !applied.is_empty();
    let follows_applied = plan.watches.iter().any(|watch| watch.applied);
    for (index, (watch, cache)) in plan.watches.iter().zip(&plan.caches).enumerate() {
        let is_custom = !builtin::has_group(&watch.resource.api_version);
        let is_subject = !watch.lookup && !watch.applied;
        let may_own = named_owners.contains(&index)
            || (is_operator && is_subject && (is_custom || follows_applied));
        let is_left_out =
            plan.spec().tenancy.is_some() && !plan.custom_kinds.contains(&watch.resource);
        if !may_own || is_left_out {
            continue;
        }
        for feed in &cache.feeds {
            let finalizers = feed.resource.subresource("finalizers");
            rules.allow(feed.namespace.as_deref(), &finalizers, &["update"]);
        }
    }
}

/// What the operator may have to add to the rules. Each rule names objects that only the plugin knows,
/// and without their names it would let the host give itself any right.
pub fn rbac_advice(plan: &Plan) -> Vec<&'static str> {
    const BIND: &str = "the server lets the host bind a role only if it has that role's rights itself; \
        to have the rule for any other printed, name it in the grant, as in `roles: [ClusterRole/view]`";
    const ESCALATE: &str = "the server lets the host put into a role only the rights that it has itself; \
        give it those too, or add the rule {apiGroups: [rbac.authorization.k8s.io], \
        resources: [roles, clusterroles], verbs: [escalate], resourceNames: [ROLE]}";
    const APPROVE: &str = "an approval needs the right to approve for its signer; give the watch \
        `fieldSelector: spec.signerName=SIGNER`, or add the rule {apiGroups: [certificates.k8s.io], \
        resources: [signers], verbs: [approve], resourceNames: [SIGNER]}";
    let applies = |ending: &str| {
        let mut applied = plan.grants.applied_resources();
        applied.any(|it| it.group() == "rbac.authorization.k8s.io" && it.kind.ends_with(ending))
    };
    let lacks_signer = plan.grants.objects.subresources.iter().any(|entry| {
        let mut feeds = plan.caches.iter().flat_map(|cache| &cache.feeds);
        entry.names.contains(&Subresource::Approval)
            && feeds.any(|it| it.resource.is(&entry.scope.resource) && signer_of(it).is_none())
    });
    let advice = [
        (applies("RoleBinding") && plan.grants.apply.binding.is_empty()).then_some(BIND),
        applies("Role").then_some(ESCALATE),
        lacks_signer.then_some(APPROVE),
    ];
    advice.into_iter().flatten().collect()
}

/// A guessed plural would give a rule that looks right and grants nothing.
fn check_not_guessed(plan: &Plan, resource: &Resource) -> Result<(), Diagnostic> {
    let is_declared = kinds::declared(&plan.spec().config)
        .any(|entry| entry.plural == Some(&resource.plural) && entry.namespaced.is_some());
    let is_defined = plan.custom_kinds.contains(resource);
    if is_declared || is_defined || builtin::by_kind(&resource.qualified()).is_some() {
        return Ok(());
    }
    let help =
        "give its entry in `watch` or `allow` the keys `resource` (its plural) and `namespaced`";
    Err(
        Diagnostic::new(format!("the kind {} is not built in", resource.kind))
            .help(help.to_owned()),
    )
}
