//! The grants by kind that a plugin needs: what it asks for, in the namespaces where it watches.

use super::InitAnswer;
use super::request::Request;
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::text;
use crate::base::yaml::flow;
use crate::grant::subresources::Subresource;
use crate::grant::{Grants, KindGrant, KindScope, Missing, Namespaces, Resolver, roles};
use crate::model::{FieldPath, Resource, builtin};

#[derive(Clone)]
pub enum Write {
    Apply {
        adopt: bool,
        /// What its bindings hand out. Empty if only the objects tell, and any named roles will do.
        roles: Option<Vec<String>>,
    },
    Patch(Vec<FieldPath>),
    Delete,
    Finalize,
    Subresources(Vec<Subresource>),
}

/// One entry of `allow`.
pub struct Wanted {
    pub write: Write,
    pub resource: Resource,
    /// Where the plugin may come to write.
    pub namespaces: Namespaces,
    /// Those of them where it is sure to. Of the others, one will do.
    certain: Namespaces,
}

fn nowhere() -> Namespaces {
    Namespaces::Only([].into())
}

fn union<'a>(all: impl IntoIterator<Item = &'a Namespaces>) -> Namespaces {
    let mut union = nowhere();
    for namespaces in all {
        union.unite(namespaces);
    }
    union
}

/// Works out a plugin's entries from its watches.
pub struct Wants<'a> {
    pub requests: &'a [Request],
    pub resolver: &'a Resolver<'a>,
    /// Where errors in what the plugin asks for point.
    pub origin: &'a Origin,
}

impl Wants<'_> {
    /// A plugin that needs `apply`, and names no kind for it, is taken to apply those that it owns.
    pub fn of(&self, answer: &InitAnswer) -> Result<Vec<Wanted>, Diagnostic> {
        let asked = &answer.asked;
        let mut all = Vec::new();
        for entry in &asked.apply {
            let (resource, named) = self.look_up(&entry.kind)?;
            let (adopt, roles) = (entry.adopt, entry.roles.clone());
            if let Some(roles) = &roles {
                roles::check_names(roles, &resource, &self.origin.without_node())?;
            }
            all.push(self.to_apply(resource, named, Write::Apply { adopt, roles }));
        }
        if asked.apply.is_empty() && answer.has_need("apply") {
            for owned in self.requests.iter().filter(|it| it.owner.is_some()) {
                let (adopt, roles) = (false, None);
                all.push(self.to_apply(
                    owned.resource.clone(),
                    None,
                    Write::Apply { adopt, roles },
                ));
            }
        }
        for entry in &asked.patch {
            let paths = entry.fields.iter().map(|field| FieldPath::parse(field));
            let paths = paths.collect::<Result<_, _>>();
            let paths = paths.map_err(|why| self.origin.error(why))?;
            all.push(self.to_change(&entry.kind, Write::Patch(paths))?);
        }
        for entry in &asked.delete {
            all.push(self.to_change(entry, Write::Delete)?);
        }
        for entry in &asked.subresources {
            all.push(self.to_change(&entry.kind, Write::Subresources(entry.names.clone()))?);
        }
        for watch in self.requests.iter().filter(|it| it.finalizer.is_some()) {
            all.push(Wanted {
                write: Write::Finalize,
                resource: watch.resource.clone(),
                namespaces: watch.namespaces.clone(),
                certain: watch.namespaces.clone(),
            });
        }
        all.retain(|wanted| !wanted.namespaces.is_empty());
        Ok(all)
    }

    /// The kind of an entry, and the namespaces if it names any.
    fn look_up(&self, entry: &KindGrant) -> Result<(Resource, Option<Namespaces>), Diagnostic> {
        let resource = self.resolver.resource(&entry.kind_ref(), self.origin)?;
        let names = entry.namespaces.as_deref();
        let names = names.filter(|names| resource.namespaced && !names.is_empty());
        let named = names.map(|names| self.resolver.namespaces(names, self.origin));
        Ok((resource, named.transpose()?))
    }

    /// Whether the plugin has work in each namespace of `watch`. Which of them a selector chooses, or
    /// where the objects of an owner that is in no namespace are, is not known here.
    fn works_throughout(&self, watch: &Request) -> bool {
        let has_work = match watch.owner {
            Some(owner) => self.requests[owner].resource.namespaced && !watch.optional,
            None => watch.is_main(),
        };
        has_work && watch.namespace_labels.is_empty()
    }

    /// Where any of `watches` has objects, and where the plugin is sure to have work for them.
    fn places(&self, watches: &[&Request]) -> (Namespaces, Namespaces) {
        let certain = watches.iter().filter(|it| self.works_throughout(it));
        (
            union(watches.iter().map(|it| &it.namespaces)),
            union(certain.map(|it| &it.namespaces)),
        )
    }

    /// An owned kind is applied where it is watched, and any other beside the objects that give events.
    fn to_apply(&self, resource: Resource, named: Option<Namespaces>, write: Write) -> Wanted {
        let is_owned = |it: &&Request| it.owner.is_some() && it.resource.is(&resource);
        let mut watches = Vec::from_iter(self.requests.iter().filter(is_owned));
        if watches.is_empty() {
            let is_main = |it: &&Request| it.is_main() && it.resource.namespaced;
            watches.extend(self.requests.iter().filter(is_main));
        }
        let (watched, certain) = self.places(&watches);
        let follows_grant = self.requests.iter().any(|it| it.applied);
        let (namespaces, certain) = match named {
            Some(Namespaces::Only(names)) => {
                (Namespaces::Only(names.clone()), Namespaces::Only(names))
            }
            _ if watches.is_empty() || !resource.namespaced => (Namespaces::All, nowhere()),
            // Its objects are watched wherever they are granted, which need not be beside those others.
            Some(Namespaces::All) if follows_grant => (Namespaces::All, nowhere()),
            Some(Namespaces::All) => (Namespaces::All, certain),
            None => (watched, certain),
        };
        Wanted {
            write,
            resource,
            namespaces,
            certain,
        }
    }

    /// For a write that reaches only watched objects.
    fn to_change(&self, entry: &KindGrant, write: Write) -> Result<Wanted, Diagnostic> {
        let (resource, named) = self.look_up(entry)?;
        let watches = self
            .requests
            .iter()
            .filter(|it| it.resource.is(&resource) && !it.applied);
        let (mut namespaces, mut certain) = self.places(&Vec::from_iter(watches));
        if let Some(named) = named {
            namespaces.intersect(&named);
            certain.intersect(&named);
        }
        Ok(Wanted {
            write,
            resource,
            namespaces,
            certain,
        })
    }
}

impl Wanted {
    /// Its key in `allow`.
    pub fn key(&self) -> &'static str {
        match self.write {
            Write::Apply { .. } => "apply",
            Write::Patch(_) => "patch",
            Write::Delete => "delete",
            Write::Finalize => "finalize",
            Write::Subresources(_) => "subresources",
        }
    }

    fn covered_by<'a>(&self, scopes: impl IntoIterator<Item = &'a KindScope>) -> Namespaces {
        let scopes = scopes.into_iter();
        let of_kind = scopes.filter(|scope| scope.resource.is(&self.resource));
        union(of_kind.map(|scope| &scope.namespaces))
    }

    /// Those of its namespaces where `grants` allow all of it.
    pub fn granted(&self, grants: &Grants) -> Namespaces {
        let mut granted = self.namespaces.clone();
        let objects = &grants.objects;
        match &self.write {
            Write::Apply { adopt, roles } => {
                let apply = &grants.apply;
                let scopes = if *adopt {
                    &apply.adopting
                } else {
                    &apply.scopes
                };
                // An apply is granted at one version.
                let is_at_version =
                    |it: &&KindScope| it.resource.api_version == self.resource.api_version;
                granted.intersect(&self.covered_by(scopes.iter().filter(is_at_version)));
                if roles.is_some() {
                    let entries = apply.binding.iter().filter(|it| !it.roles.is_empty());
                    granted.intersect(&self.covered_by(entries.map(|it| &it.scope)));
                }
                for role in roles.iter().flatten() {
                    let entries = apply.binding.iter().filter(|it| it.roles.contains(role));
                    granted.intersect(&self.covered_by(entries.map(|it| &it.scope)));
                }
            }
            Write::Patch(paths) => {
                for FieldPath { keys } in paths {
                    let entries = objects.patch.iter();
                    let entries = entries.filter(|it| it.paths.iter().any(|p| keys.starts_with(p)));
                    granted.intersect(&self.covered_by(entries.map(|it| &it.scope)));
                }
            }
            Write::Delete => granted.intersect(&self.covered_by(&objects.delete)),
            Write::Finalize => granted.intersect(&self.covered_by(&objects.finalize)),
            Write::Subresources(names) => {
                for name in names {
                    let entries = objects.subresources.iter();
                    let entries = entries.filter(|it| it.names.contains(name));
                    granted.intersect(&self.covered_by(entries.map(|it| &it.scope)));
                }
            }
        }
        granted
    }

    pub fn is_served_by(&self, grants: &Grants) -> bool {
        let granted = self.granted(grants);
        !granted.is_empty() && granted.covers(&self.certain)
    }

    /// The entry as YAML. The namespace `current` is written as `.`.
    pub fn entry(&self, current: Option<&str>) -> String {
        let resource = &self.resource;
        let mut keys = vec![format!("kind: {}", flow::scalar(&resource.kind))];
        if builtin::by_kind(&resource.kind).as_ref() != Some(resource) {
            let api_version = flow::scalar(&resource.api_version);
            keys.push(format!("apiVersion: {api_version}"));
        }
        if resource.namespaced {
            let scopes = self.namespaces.scopes().into_iter();
            let names = scopes.map(|scope| match scope {
                None => "*",
                _ if scope == current => ".",
                Some(name) => name,
            });
            keys.push(format!("namespaces: {}", flow::list(names)));
        }
        match &self.write {
            Write::Apply { adopt, roles } => {
                keys.extend(adopt.then(|| "adopt: true".to_owned()));
                keys.extend(roles.as_deref().map(|roles| match roles {
                    [] => "roles: [ClusterRole/NAME]".to_owned(),
                    named => format!("roles: {}", flow::list(named)),
                }));
            }
            Write::Patch(paths) => {
                let fields = flow::list(paths.iter().map(FieldPath::to_string));
                keys.push(format!("fields: {fields}"));
            }
            Write::Subresources(names) => {
                keys.push(format!(
                    "names: {}",
                    flow::list(names.iter().map(|it| it.name()))
                ));
            }
            Write::Delete | Write::Finalize => {}
        }
        format!("{{ {} }}", keys.join(", "))
    }

    pub fn missing(&self) -> Missing {
        let verb = match &self.write {
            Write::Apply {
                roles: Some(roles), ..
            } => match roles.as_slice() {
                [] => "bind the roles that you name, with".to_owned(),
                named => format!("bind {} with", text::message(&named.join(", "))),
            },
            Write::Apply { adopt: true, .. } => "apply and adopt".to_owned(),
            Write::Patch(paths) => {
                let fields = Vec::from_iter(paths.iter().map(FieldPath::to_string));
                format!("patch {} of", fields.join(", "))
            }
            Write::Subresources(names) => {
                let names = Vec::from_iter(names.iter().map(|it| it.name()));
                format!("write to the {} of", names.join(", "))
            }
            Write::Apply { .. } | Write::Delete | Write::Finalize => self.key().to_owned(),
        };
        let place = match &self.namespaces {
            _ if !self.resource.namespaced => String::new(),
            Namespaces::All => " in any namespace".to_owned(),
            named => format!(" in {}", named.names().join(", ")),
        };
        Missing::new(
            format!("{verb} {}{place}", text::one(&self.resource.kind)),
            format!("{}: [{}]", self.key(), self.entry(None)),
        )
    }
}
