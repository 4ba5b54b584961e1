//! RBAC rules as the objects that give them to a ServiceAccount.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tracing::warn;

use crate::grant::{Rules, Subject};
use crate::plan::{Plan, rbac_advice};

const GROUP: &str = "rbac.authorization.k8s.io";

/// The rules for each namespace, and with `None` for the whole cluster.
pub type Roles = Vec<(Option<String>, Vec<Value>)>;

fn rule(subject: &Subject, verbs: &BTreeSet<&str>) -> Value {
    let mut rule =
        json!({ "apiGroups": [subject.group], "resources": [subject.resource], "verbs": verbs });
    if !subject.names.is_empty() {
        rule["resourceNames"] = json!(subject.names);
    }
    rule
}

pub fn of(rules: Rules) -> Roles {
    let mut roles = Roles::new();
    for (namespace, rules) in rules.into_roles() {
        let rules = rules.iter().map(|(subject, verbs)| rule(subject, verbs));
        roles.push((namespace, rules.collect()));
    }
    roles
}

/// Each role and its binding, all called `name`.
pub fn objects(roles: Roles, name: &str, account_namespace: &str, account: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for (namespace, rules) in roles {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({ "name": name, "namespace": namespace })),
            None => ("ClusterRole", json!({ "name": name })),
        };
        objects.push(json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": kind,
            "metadata": metadata,
            "rules": rules,
        }));
        objects.push(json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": { "apiGroup": GROUP, "kind": kind, "name": name },
            "subjects": [{ "kind": "ServiceAccount", "namespace": account_namespace, "name": account }],
        }));
    }
    objects
}

/// Logs what the printed roles cannot do for `plan`.
pub fn warn_of_gaps(plan: &Plan) {
    let mut watches = plan.watches.iter().zip(&plan.caches);
    // A namespace that is deleted loses its Roles at once, and waits for the finalizers on its objects.
    let has_finalizer_under_role = watches.any(|(watch, cache)| {
        watch.finalizer.is_some() && cache.feeds.iter().any(|feed| feed.namespace.is_some())
    });
    if has_finalizer_under_role {
        warn!(
            pipeline = plan.name(),
            "a Role goes with its namespace, and the finalizer can then keep that from being deleted; \
             delete the objects first, or watch all namespaces"
        );
    }
    for advice in rbac_advice(plan) {
        warn!(pipeline = plan.name(), "{advice}");
    }
}
