//! `roles` in an entry of `allow.apply`: the roles that the pipeline's bindings may hand out.
//!
//! The server lets an account bind a role only if it has that role's rights, or the verb `bind` on it. With
//! no name, that verb would let the host give itself any right. So the operator names each role.

use super::kinds::entry_for;
use super::{KindScope, Missing, Rules};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::text;
use crate::base::yaml::flow;
use crate::model::Resource;

const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// An entry of `allow.apply` that has `roles`, looked up.
#[derive(Clone, Debug)]
pub struct RoleScope {
    pub scope: KindScope,
    /// Each is `Role/NAME` or `ClusterRole/NAME`.
    pub roles: Vec<String>,
}

pub fn is_binding(resource: &Resource) -> bool {
    resource.group() == "rbac.authorization.k8s.io" && resource.kind.ends_with("RoleBinding")
}

/// Refuses `roles` that a `binding` cannot refer to. `origin` is where they were written.
pub fn check_names(
    roles: &[String],
    binding: &Resource,
    origin: &Origin,
) -> Result<(), Diagnostic> {
    if !is_binding(binding) {
        let error = origin.error(format!("{} binds no role", text::one(&binding.kind)));
        return Err(error.help("give `roles` to the entry of RoleBinding".to_owned()));
    }
    for (index, role) in roles.iter().enumerate() {
        let fault = match role.split_once('/') {
            Some((_, "*")) => "would be every role; name each one",
            Some(("Role", _)) if !binding.namespaced => "cannot be bound by a ClusterRoleBinding",
            Some(("Role" | "ClusterRole", name)) if !name.is_empty() => continue,
            _ => "is not a role; write ClusterRole/NAME or Role/NAME",
        };
        let message = format!("{:?} {fault}", text::message(role));
        return Err(origin.get(index).error(message));
    }
    Ok(())
}

/// Once any entry has `roles`, the pipeline may bind no others. Until then, that is up to the server.
pub fn check(
    granted: &[RoleScope],
    binding: &Resource,
    namespace: Option<&str>,
    role: &str,
) -> Result<(), Missing> {
    let allows = |it: &RoleScope| {
        it.scope.covers(binding, namespace) && it.roles.iter().any(|named| named == role)
    };
    if granted.is_empty() || granted.iter().any(allows) {
        return Ok(());
    }
    let role = text::message(role);
    let (entry, roles) = (entry_for(binding, namespace), flow::list([role.as_str()]));
    Err(Missing::new(
        format!("bind {role}"),
        format!("apply: [{{ {entry}, roles: {roles} }}]"),
    ))
}

impl RoleScope {
    /// The server looks for `bind` in the binding's namespace, also for a ClusterRole.
    pub(super) fn add_rbac(&self, rules: &mut Rules) {
        for (kind, name) in self.roles.iter().filter_map(|role| role.split_once('/')) {
            let resource = Resource::guessed(API_VERSION, kind, kind == "Role");
            for namespace in self.scope.namespaces.scopes() {
                rules.allow_named(namespace, &resource, vec![name.to_owned()], &["bind"]);
            }
        }
    }
}
