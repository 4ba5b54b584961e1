//! Collecting the least RBAC rules.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Resource;

/// What a rule is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub group: String,
    pub resource: String,
    /// The names of its objects. With none, it is about all.
    pub names: Vec<String>,
}

/// The verbs of one Role or ClusterRole.
type RbacRole = BTreeMap<Subject, BTreeSet<&'static str>>;

/// Roles by namespace, where `None` is the ClusterRole.
#[derive(Default)]
pub struct Rules(BTreeMap<Option<String>, RbacRole>);

impl Rules {
    pub fn allow(&mut self, namespace: Option<&str>, resource: &Resource, verbs: &[&'static str]) {
        self.allow_named(namespace, resource, Vec::new(), verbs);
    }

    pub fn allow_named(
        &mut self,
        namespace: Option<&str>,
        resource: &Resource,
        names: Vec<String>,
        verbs: &[&'static str],
    ) {
        let subject = Subject {
            group: resource.group().to_owned(),
            resource: resource.plural.clone(),
            names,
        };
        let role = self.0.entry(namespace.map(str::to_owned)).or_default();
        role.entry(subject).or_default().extend(verbs);
    }

    /// The roles, without what the ClusterRole allows in every namespace anyway.
    pub fn into_roles(mut self) -> BTreeMap<Option<String>, RbacRole> {
        let cluster_role = self.0.remove(&None).unwrap_or_default();
        for role in self.0.values_mut() {
            for (subject, everywhere) in &cluster_role {
                if let Some(verbs) = role.get_mut(subject) {
                    verbs.retain(|verb| !everywhere.contains(verb));
                }
            }
            role.retain(|_, verbs| !verbs.is_empty());
        }
        self.0.insert(None, cluster_role);
        self.0.retain(|_, role| !role.is_empty());
        self.0
    }
}
