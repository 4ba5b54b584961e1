//! Finding a kind that is not built in. One broken API group hides only its own kinds.

use std::time::Duration;

use serde::Deserialize;

use super::resource::{api_path, is_dns_name};
use super::{ApiError, Cluster, KindRef, Lookup, Resource, builtin};

/// How long one group may take when all are searched.
const GROUP_TIME: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    name: String,
    singular_name: String,
    kind: String,
    namespaced: bool,
    short_names: Option<Vec<String>>,
    verbs: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<Served>>,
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

async fn search(
    cluster: &Cluster,
    api_version: &str,
    wanted: &KindRef,
) -> Result<Option<Resource>, ApiError> {
    let list: ResourceList = match cluster.get(&api_path(api_version)).await {
        Err(error) if error.code() == Some(404) => return Ok(None),
        other => other?,
    };
    Ok(list.resources.into_iter().flatten().find_map(|served| {
        let watchable = is_dns_name(&served.name)
            && served
                .verbs
                .is_none_or(|verbs| verbs.iter().any(|verb| verb == "watch"));
        let resource = Resource {
            api_version: api_version.to_owned(),
            kind: served.kind,
            plural: served.name,
            namespaced: served.namespaced,
        };
        let names: Vec<_> = served
            .short_names
            .into_iter()
            .flatten()
            .chain([served.singular_name])
            .collect();
        (watchable && wanted.matches(&resource, &names)).then_some(resource)
    }))
}

pub async fn discover(cluster: &Cluster, wanted: &KindRef) -> Lookup {
    if let Some(resource) = builtin::find(wanted) {
        return Lookup::Found(resource);
    }
    let failed =
        |error: ApiError| Lookup::Later(format!("cannot look up the kind {wanted}: {error}"));
    if let Some(api_version) = &wanted.api_version {
        return match search(cluster, api_version, wanted).await {
            Ok(Some(resource)) => Lookup::Found(resource),
            Ok(None) if builtin::has_group(api_version) => Lookup::unknown(wanted),
            Ok(None) => Lookup::Later(format!("waiting for the kind {wanted} to be installed")),
            Err(error) => failed(error),
        };
    }
    let groups = match cluster.get::<GroupList>("/apis").await {
        Ok(list) => list.groups,
        Err(error) => return failed(error),
    };
    let searches = groups.into_iter().map(|group| async move {
        let mut versions: Vec<_> = group
            .preferred_version
            .into_iter()
            .chain(group.versions)
            .map(|version| version.group_version)
            .collect();
        versions.dedup();
        for version in versions.iter().filter(|version| wanted.may_be_in(version)) {
            if let Ok(Ok(Some(resource))) =
                tokio::time::timeout(GROUP_TIME, search(cluster, version, wanted)).await
            {
                return Some(resource);
            }
        }
        None
    });
    let found = futures_util::future::join_all(searches)
        .await
        .into_iter()
        .flatten()
        .collect();
    Lookup::among(wanted, found).unwrap_or_else(|| Lookup::unknown(wanted))
}
