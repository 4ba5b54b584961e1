//! The RBAC rules that planned pipelines need.

use super::{Plan, kinds};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::cluster::CacheRequest;
use crate::config::Lease;
use crate::grant::Rules;
use crate::model::{Resource, builtin};
use crate::state::Location;

/// For Leases and states, whose names depend on the replicas and on the size of each state. The chart's
/// `rbac.yaml` has the same rules.
const ALL_VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

/// `namespace` is the current one.
pub fn rbac_rules(plans: &[Plan], lease: &Lease, namespace: &str) -> Result<Rules, Diagnostics> {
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
        let own = Some(lease.namespace(namespace));
        if plan.placement.needs_lease {
            let leases = Resource::guessed("coordination.k8s.io/v1", "Lease", true);
            rules.allow(own, &leases, &ALL_VERBS);
        }
        if matches!(plan.placement.state, Some(Location::Cluster { .. })) {
            rules.allow(own, &Resource::guessed("v1", "Secret", true), &ALL_VERBS);
        }
    }
    Ok(rules)
}

/// A guessed plural would give a rule that looks right and grants nothing.
fn check_not_guessed(plan: &Plan, resource: &Resource) -> Result<(), Diagnostic> {
    let is_declared = kinds::declared(&plan.spec().config)
        .any(|entry| entry.plural == Some(&resource.plural) && entry.namespaced.is_some());
    if is_declared || builtin::by_kind(&resource.qualified()).is_some() {
        return Ok(());
    }
    let help =
        "give its entry in `watch` or `allow` the keys `resource` (its plural) and `namespaced`";
    Err(
        Diagnostic::new(format!("the kind {} is not built in", resource.kind))
            .help(help.to_owned()),
    )
}
