//! What a tenant is told of a 403: the rule that its team can add, or that the fault is the host's.

use super::ApiError;
use crate::model::{Resource, TENANT_ACCOUNT, Tenant};

const HOST_MAY_NOT: &str = "the host may not act as the ServiceAccount";

/// A request that the server's authorizer has refused.
struct Refused<'a> {
    verb: &'a str,
    /// With its subresource, as in `pods/status`.
    resource: &'a str,
    group: &'a str,
    namespace: Option<&'a str>,
}

impl<'a> Refused<'a> {
    /// The server words this alike for every authorizer. A policy's or a quota's 403 gives `None`.
    fn of(message: &'a str) -> Option<Self> {
        let (_, rest) = message.split_once(" is forbidden: User \"")?;
        let (_, rest) = rest.split_once("\" cannot ")?;
        let (verb, rest) = rest.split_once(" resource \"")?;
        let (resource, rest) = rest.split_once("\" in API group \"")?;
        let (group, rest) = rest.split_once('"')?;
        let namespace = rest.strip_prefix(" in the namespace \"");
        Some(Self {
            verb,
            resource,
            group,
            namespace: namespace.and_then(|it| it.split('"').next()),
        })
    }
}

fn rule(
    tenant: &Tenant,
    verbs: &[&str],
    group: &str,
    resource: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> String {
    let names = name.map_or(String::new(), |it| format!(", resourceNames: [{it}]"));
    let (verbs, own) = (verbs.join(", "), &tenant.namespace);
    let role = match namespace {
        Some(namespace) => format!("a Role in the namespace {namespace}, with a RoleBinding"),
        None => "a ClusterRole, with a ClusterRoleBinding".to_owned(),
    };
    format!(
        "add the rule {{apiGroups: [{group:?}], resources: [{resource}]{names}, verbs: [{verbs}]}} to {role} \
         for the ServiceAccount {own}/{TENANT_ACCOUNT}"
    )
}

/// Says how to let `tenant` use `verbs` in this namespace, or with `None` in the whole cluster. With a `name`,
/// the rule is for that object alone.
pub fn rule_to_add(
    tenant: &Tenant,
    verbs: &[&str],
    resource: &Resource,
    namespace: Option<&str>,
    name: Option<&str>,
) -> String {
    rule(
        tenant,
        verbs,
        resource.group(),
        &resource.plural,
        namespace,
        name,
    )
}

/// The server's `message`, unless it refuses the impersonation. That one names the host's user, and no
/// rule of the team's would help.
pub fn for_tenant(tenant: &Tenant, message: &str) -> String {
    if Refused::of(message).is_none_or(|it| it.verb != "impersonate") {
        return message.to_owned();
    }
    format!(
        "{HOST_MAY_NOT} {}/{TENANT_ACCOUNT}; that is for the host's administrator to put right, \
         and no Role of the team's helps",
        tenant.namespace
    )
}

impl ApiError {
    /// Whether the server has refused the host, and not the tenant that it wanted to act as.
    pub fn is_refused_impersonation(&self) -> bool {
        matches!(self, Self::Status { code: 403, message, .. } if message.starts_with(HOST_MAY_NOT))
    }
}

/// The rule that `tenant` lacks, if the server's `message` says that it lacks one.
pub(super) fn missing_rule(tenant: &Tenant, message: &str, together: &[&str]) -> Option<String> {
    let Refused {
        verb,
        resource,
        group,
        namespace,
    } = Refused::of(message)?;
    let alone = [verb];
    let is_together = together.contains(&verb) && !resource.contains('/');
    let verbs = if is_together { together } else { &alone[..] };
    Some(rule(tenant, verbs, group, resource, namespace, None))
}
