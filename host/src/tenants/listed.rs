//! Watching which objects of a kind there are, with kube-runtime.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Resource};
use kube_runtime::watcher::{self, Event};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep_until;
use tracing::{error, info};

use crate::base::backoff::Backoff;
use crate::base::text;
use crate::cluster::{Cluster, HOW_TO_GRANT};
use crate::model::Tenant;

/// kube reads a page whole, and the metadata of one object can take a megabyte.
const PAGE_SIZE: u32 = 25;
/// A list does not show that the watch is allowed. One that lasts this long does.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Backoff = Backoff {
    first: Duration::from_millis(200),
    longest: Duration::from_secs(15),
};

/// The part of an object's metadata whose size and depth its author does not choose.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(default)]
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
}

impl Identity {
    pub fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }

    /// For a Pipeline.
    pub fn tenant(&self) -> Tenant {
        Tenant {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
        }
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Identity,
}

/// Stands in for kube's `PartialObjectMeta`, which parses `managedFields`. Those are as deep as the spec, so one
/// Pipeline could make every list fail.
#[derive(Clone, Deserialize)]
#[serde(from = "Wire", bound = "")]
struct Listed<K> {
    identity: Identity,
    /// What the watcher reads.
    metadata: ObjectMeta,
    kind: PhantomData<K>,
}

impl<K> From<Wire> for Listed<K> {
    fn from(Wire { metadata }: Wire) -> Self {
        Self {
            metadata: ObjectMeta {
                resource_version: Some(metadata.resource_version.clone()),
                ..ObjectMeta::default()
            },
            identity: metadata,
            kind: PhantomData,
        }
    }
}

impl<K> Debug for Listed<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.identity.name)
    }
}

pub trait Kind: Resource<DynamicType = ()> + Clone + Send + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + Send + 'static> Kind for K {}

impl<K: Kind> Resource for Listed<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// By namespace and name.
pub type Objects = BTreeMap<(String, String), Identity>;

#[derive(Default)]
pub struct Listing {
    /// `None` before the first whole list. A later list that fails changes nothing.
    pub objects: Option<Objects>,
    /// Why they cannot be listed or watched now.
    pub problem: Option<String>,
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 403 => format!("403 Forbidden; {HOW_TO_GRANT}"),
        kube::Error::Api(status) if status.code == 404 => {
            "the cluster lacks their definition, which `informlet manifests --crd` prints"
                .to_owned()
        }
        other => text::message(&other.to_string()),
    }
}

/// Keeps `listing` equal to the objects that `selector` matches, for ever. What it holds from another selector
/// stays only until the first list has worked or failed.
pub async fn follow<K: Kind>(
    cluster: Cluster,
    selector: Option<String>,
    listing: watch::Sender<Listing>,
) {
    let config = watcher::Config {
        label_selector: selector,
        page_size: Some(PAGE_SIZE),
        ..watcher::Config::default().timeout(cluster.timeout.as_secs().clamp(1, 290) as u32)
    };
    let (mut failures, mut has_listed) = (0, false);
    loop {
        let began = Instant::now();
        let ended = list_and_watch::<K>(&cluster, config.clone(), &listing, &mut has_listed).await;
        if !has_listed {
            listing.send_modify(|it| it.objects = None);
        }
        failures = if began.elapsed() < AFTER_FAILURE.longest {
            failures + 1
        } else {
            1
        };
        let problem = ended.map(|why| format!("cannot watch {}: {why}", K::plural(&())));
        if problem.is_some() && problem != listing.borrow().problem {
            error!(error = problem, "changes to Pipelines go unnoticed");
            listing.send_modify(|it| it.problem = problem);
        }
        tokio::time::sleep(AFTER_FAILURE.delay(failures, &mut fastrand::Rng::new())).await;
    }
}

/// Ends at the first error, and says why unless that is routine. The watcher would go on by itself, but with
/// no pause, and from a version that the server may never accept.
async fn list_and_watch<K: Kind>(
    cluster: &Cluster,
    config: watcher::Config,
    listing: &watch::Sender<Listing>,
    has_listed: &mut bool,
) -> Option<String> {
    let api = Api::<Listed<K>>::all(cluster.client());
    let mut events = std::pin::pin!(watcher::watcher(api, config));
    let mut unfinished: Option<Objects> = None;
    let mut is_well_at: Option<Instant> = None;
    loop {
        let event = tokio::select! {
            event = events.next() => event?,
            () = tokio::time::sleep(cluster.timeout), if unfinished.is_some() => {
                return Some("the list timed out".to_owned());
            }
            () = sleep_until(is_well_at.unwrap_or_else(Instant::now).into()), if is_well_at.is_some() => {
                is_well_at = None;
                if listing.send_if_modified(|it| it.problem.take().is_some()) {
                    info!("{} can be watched again", K::plural(&()));
                }
                continue;
            }
        };
        let edit = |change: &dyn Fn(&mut Objects)| {
            listing.send_modify(|it| it.objects.iter_mut().for_each(change));
        };
        match event {
            Ok(Event::Init) => unfinished = Some(Objects::new()),
            Ok(Event::InitApply(Listed { identity, .. })) => {
                (unfinished.get_or_insert_default()).insert(identity.key(), identity);
            }
            Ok(Event::InitDone) => {
                listing.send_modify(|it| it.objects = unfinished.take());
                *has_listed = true;
                is_well_at = Some(Instant::now() + SHORTEST_WATCH);
            }
            Ok(Event::Apply(Listed { identity, .. })) => {
                edit(&|all| drop(all.insert(identity.key(), identity.clone())));
            }
            Ok(Event::Delete(Listed { identity, .. })) => {
                edit(&|all| drop(all.remove(&identity.key())));
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => return None,
            Err(
                watcher::Error::InitialListFailed(error)
                | watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error),
            ) => return Some(describe(&error)),
            Err(other) => return Some(text::message(&other.to_string())),
        }
    }
}

/// The UIDs of all objects of the kind, from a list that begins now.
pub async fn present_uids<K: Kind>(cluster: &Cluster) -> Result<BTreeSet<String>, String> {
    let api = Api::<Listed<K>>::all(cluster.client());
    let mut params = ListParams::default().limit(PAGE_SIZE);
    let mut uids = BTreeSet::new();
    loop {
        let page = tokio::time::timeout(cluster.timeout, api.list(&params)).await;
        let page = page.map_err(|_| "the list timed out".to_owned())?;
        let page = page.map_err(|error| describe(&error))?;
        uids.extend(page.items.into_iter().map(|it| it.identity.uid));
        params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            return Ok(uids);
        }
    }
}
