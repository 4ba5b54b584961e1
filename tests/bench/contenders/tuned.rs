//! What an expert would write with kube-rs: a watcher with no store, over structs that name only
//! the fields that the job reads. Even `ObjectMeta` is not decoded, since it holds managedFields.

mod job;

use std::borrow::Cow;
use std::net::IpAddr;

use clap::Parser;
use k8s_openapi::api::core::v1 as core;
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource};
use kube_runtime::{WatchStreamExt, watcher};
use serde::Deserialize;
use serde::de::IgnoredAny;

use job::{AddressSets, HostsFile, Job, follow, preferred_addresses};

#[derive(Clone, Debug, Deserialize)]
struct Slim<Status> {
    metadata: Meta,
    status: Option<Status>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireMeta")]
struct Meta {
    /// The name and the resourceVersion, for the watcher.
    object: ObjectMeta,
    app: Option<String>,
    terminating: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMeta {
    name: Option<String>,
    resource_version: Option<String>,
    labels: Option<Labels>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Labels {
    app: Option<String>,
}

impl From<WireMeta> for Meta {
    fn from(wire: WireMeta) -> Self {
        Self {
            object: ObjectMeta {
                name: wire.name,
                resource_version: wire.resource_version,
                ..ObjectMeta::default()
            },
            app: wire.labels.and_then(|labels| labels.app),
            terminating: wire.deletion_timestamp.is_some(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
struct PodStatus {
    phase: Option<Word>,
    #[serde(default)]
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    ip: Option<IpAddr>,
    #[serde(default, rename = "podIPs")]
    ips: Vec<PodIp>,
}

#[derive(Clone, Debug, Deserialize)]
struct PodIp {
    ip: IpAddr,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: Word,
    status: Word,
}

/// A string that is only compared, and so need not be allocated.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(field_identifier)]
enum Word {
    Running,
    Ready,
    True,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Deserialize)]
struct NodeStatus {
    #[serde(default)]
    addresses: Vec<core::NodeAddress>,
}

/// Gives a slim struct the URL of a built-in kind.
macro_rules! stands_for {
    ($status:ty, $full:ty) => {
        impl Resource for Slim<$status> {
            type DynamicType = ();
            type Scope = <$full as Resource>::Scope;

            fn kind(_: &()) -> Cow<'_, str> {
                <$full>::kind(&())
            }
            fn group(_: &()) -> Cow<'_, str> {
                <$full>::group(&())
            }
            fn version(_: &()) -> Cow<'_, str> {
                <$full>::version(&())
            }
            fn plural(_: &()) -> Cow<'_, str> {
                <$full>::plural(&())
            }
            fn meta(&self) -> &ObjectMeta {
                &self.metadata.object
            }
            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata.object
            }
        }
    };
}
stands_for!(PodStatus, core::Pod);
stands_for!(NodeStatus, core::Node);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let job = Job::parse();
    let client = Client::try_default().await?;
    match job {
        Job::Pods { namespace, apps } => {
            let api = Api::<Slim<PodStatus>>::namespaced(client, &namespace);
            let events = watcher(api, AddressSets::watch(&apps)).default_backoff();
            follow(events, AddressSets::new(&namespace, &apps), |sets, pod| {
                let is_ready = |status: &&PodStatus| !pod.metadata.terminating && status.is_ready();
                let status = pod.status.as_ref().filter(is_ready)?;
                let others = status.ips.iter().map(|entry| entry.ip);
                sets.share(
                    pod.metadata.app.as_ref()?,
                    status.ip.into_iter().chain(others),
                )
            })
            .await
        }
        Job::Hosts { file } => {
            let api = Api::<Slim<NodeStatus>>::all(client);
            let events = watcher(api, Default::default()).default_backoff();
            follow(events, HostsFile::new(file), |_, node| {
                let listed = node.status.as_ref()?.addresses.iter();
                preferred_addresses(listed.map(|entry| (&*entry.type_, &*entry.address)))
            })
            .await
        }
    }
}

impl PodStatus {
    fn is_ready(&self) -> bool {
        let says_ready = |it: &Condition| it.r#type == Word::Ready && it.status == Word::True;
        self.phase == Some(Word::Running) && self.conditions.iter().any(says_ready)
    }
}
