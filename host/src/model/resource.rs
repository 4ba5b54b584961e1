//! Kinds: how users spell them, and where the API serves them.

use serde::{Deserialize, Serialize};

use super::is_dns_name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    /// As in a URL or an RBAC rule.
    pub plural: String,
    pub namespaced: bool,
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Where the API serves `api_version`. The core group, which has no name, has a root of its own.
pub fn api_path(api_version: &str) -> String {
    if api_version.contains('/') {
        format!("/apis/{api_version}")
    } else {
        format!("/api/{api_version}")
    }
}

/// The plural that English, and so most CRDs, would give a kind.
fn regular_plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    if let Some(stem) = lower.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        format!("{stem}ies")
    } else if ["s", "x", "ch", "sh"]
        .iter()
        .any(|end| lower.ends_with(end))
    {
        format!("{lower}es")
    } else {
        format!("{lower}s")
    }
}

impl Resource {
    /// A resource whose plural is guessed, for a kind that no server has described.
    pub fn guessed(api_version: &str, kind: &str, namespaced: bool) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: regular_plural(kind),
            namespaced,
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether the two are one kind, at whatever version.
    pub fn is(&self, other: &Resource) -> bool {
        self.kind == other.kind && self.group() == other.group()
    }

    pub fn is_namespace(&self) -> bool {
        self.api_version == "v1" && self.kind == "Namespace"
    }

    pub fn is_secret(&self) -> bool {
        self.group().is_empty() && (self.plural == "secrets" || self.kind == "Secret")
    }

    /// One of its subresources, as the subject of an RBAC rule.
    pub fn subresource(&self, name: &str) -> Self {
        Self {
            plural: format!("{}/{name}", self.plural),
            ..self.clone()
        }
    }

    /// As kubectl and RBAC errors write it: `deployments.apps`.
    pub fn qualified(&self) -> String {
        match self.group() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }

    pub fn path(&self, namespace: Option<&str>) -> String {
        let scope = namespace
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        format!("{}{scope}/{}", api_path(&self.api_version), self.plural)
    }
}

/// A kind as a user or a plugin wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KindRef {
    pub api_version: Option<String>,
    /// `Deployment`, `deployments`, `deploy` or `deployments.apps`.
    pub kind: String,
}

impl KindRef {
    /// An empty `api_version` counts as none.
    pub fn new(api_version: &Option<String>, kind: &str) -> Self {
        Self {
            api_version: api_version.clone().filter(|version| !version.is_empty()),
            kind: kind.to_owned(),
        }
    }

    /// `deployments` in `deployments.apps`.
    pub fn name(&self) -> &str {
        self.kind
            .split_once('.')
            .map_or(self.kind.as_str(), |(name, _)| name)
    }

    /// The group, or `version.group`, that follows the name.
    fn qualifier(&self) -> Option<&str> {
        self.kind.split_once('.').map(|(_, qualifier)| qualifier)
    }

    /// Whether the kind may be served at `api_version`.
    pub fn may_be_in(&self, api_version: &str) -> bool {
        if self
            .api_version
            .as_deref()
            .is_some_and(|wanted| wanted != api_version)
        {
            return false;
        }
        let Some(qualifier) = self.qualifier() else {
            return true;
        };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        qualifier == group || qualifier == format!("{version}.{group}")
    }

    pub fn matches(&self, resource: &Resource, short_names: &[impl AsRef<str>]) -> bool {
        let mut names = [resource.kind.as_str(), &resource.plural]
            .into_iter()
            .chain(short_names.iter().map(AsRef::as_ref));
        self.may_be_in(&resource.api_version)
            && names.any(|name| name.eq_ignore_ascii_case(self.name()))
    }

    /// Whether this is the kind or the plural of `resource`, whose short names are not known.
    pub fn names(&self, resource: &Resource) -> bool {
        let no_short_names: &[&str] = &[];
        self.matches(resource, no_short_names)
    }

    pub fn check(&self) -> Result<(), String> {
        if let Some(version) = &self.api_version
            && !is_api_version(version)
        {
            return Err(format!(
                "{version:?} is not an apiVersion; write one like v1 or apps/v1"
            ));
        }
        if !is_dns_name(&self.kind.to_ascii_lowercase()) {
            return Err(format!("{:?} is not the name of a kind", self.kind));
        }
        Ok(())
    }
}

fn is_api_version(text: &str) -> bool {
    text.split('/').count() <= 2 && text.split('/').all(is_dns_name)
}

impl std::fmt::Display for KindRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.kind)?;
        if let Some(version) = &self.api_version {
            write!(f, " in {version}")?;
        }
        Ok(())
    }
}
