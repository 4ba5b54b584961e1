//! Finding a kind that is not built in. One broken API group hides only its own kinds.

use std::time::Duration;

use serde::Deserialize;

use super::{ApiError, Cluster};
use crate::model::{KindRef, Lookup, Resource, api_path, builtin, is_dns_name};

/// How long one version of a group may take to answer, when all groups are searched.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiResource {
    name: String,
    singular_name: String,
    kind: String,
    namespaced: bool,
    short_names: Option<Vec<String>>,
    verbs: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<ApiResource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    group_version: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    preferred_version: Option<Version>,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct GroupList {
    #[serde(default)]
    groups: Vec<Group>,
}

impl ApiResource {
    /// Subresources such as `pods/log` are listed too, and are told by the slash in their name.
    fn is_watchable(&self) -> bool {
        let allows_watch = |verbs: &Vec<String>| verbs.iter().any(|verb| verb == "watch");
        is_dns_name(&self.name) && self.verbs.as_ref().is_none_or(allows_watch)
    }
}

pub async fn discover(cluster: &Cluster, wanted: &KindRef) -> Lookup {
    if let Some(resource) = builtin::find(wanted) {
        return Lookup::Found(resource);
    }
    let lookup = match &wanted.api_version {
        Some(api_version) => look_up_at(cluster, api_version, wanted).await,
        None => look_up_in_all_groups(cluster, wanted).await,
    };
    lookup
        .unwrap_or_else(|error| Lookup::Later(format!("cannot look up the kind {wanted}: {error}")))
}

async fn look_up_at(
    cluster: &Cluster,
    api_version: &str,
    wanted: &KindRef,
) -> Result<Lookup, ApiError> {
    Ok(match search_version(cluster, api_version, wanted).await? {
        Some(resource) => Lookup::Found(resource),
        None if builtin::has_group(api_version) => Lookup::unknown(wanted),
        None => Lookup::Later(format!("waiting for the kind {wanted} to be installed")),
    })
}

async fn look_up_in_all_groups(cluster: &Cluster, wanted: &KindRef) -> Result<Lookup, ApiError> {
    let groups = cluster.get::<GroupList>("/apis").await?.groups;
    let searches = groups
        .into_iter()
        .map(|group| search_group(cluster, group, wanted));
    let results = futures_util::future::join_all(searches).await;
    let found = results.into_iter().flatten().collect();
    Ok(Lookup::among(wanted, found).unwrap_or_else(|| Lookup::unknown(wanted)))
}

/// Tries the preferred version first. A version that fails or hangs counts as lacking the kind.
async fn search_group(cluster: &Cluster, group: Group, wanted: &KindRef) -> Option<Resource> {
    let mut api_versions: Vec<_> = group
        .preferred_version
        .into_iter()
        .chain(group.versions)
        .map(|version| version.group_version)
        .collect();
    api_versions.dedup();
    api_versions.retain(|api_version| wanted.may_be_in(api_version));
    for api_version in &api_versions {
        let search = search_version(cluster, api_version, wanted);
        if let Ok(Ok(Some(resource))) = tokio::time::timeout(GROUP_TIMEOUT, search).await {
            return Some(resource);
        }
    }
    None
}

async fn search_version(
    cluster: &Cluster,
    api_version: &str,
    wanted: &KindRef,
) -> Result<Option<Resource>, ApiError> {
    let list: ResourceList = match cluster.get(&api_path(api_version)).await {
        Err(error) if error.code() == Some(404) => return Ok(None),
        other => other?,
    };
    for served in list.resources.unwrap_or_default() {
        if !served.is_watchable() {
            continue;
        }
        let mut other_names = served.short_names.unwrap_or_default();
        other_names.push(served.singular_name);
        let resource = Resource {
            api_version: api_version.to_owned(),
            kind: served.kind,
            plural: served.name,
            namespaced: served.namespaced,
        };
        if wanted.matches(&resource, &other_names) {
            return Ok(Some(resource));
        }
    }
    Ok(None)
}
