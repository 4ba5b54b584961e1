//! The usual kube-rs program: a reflector of typed objects.

mod job;

use clap::Parser;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt};
use kube_runtime::{WatchStreamExt, reflector, watcher};

use job::{AddressSets, HostsFile, Job, follow, preferred_addresses};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let job = Job::parse();
    let client = Client::try_default().await?;
    match job {
        Job::Pods { namespace, apps } => {
            let api = Api::<Pod>::namespaced(client, &namespace);
            let (_store, writer) = reflector::store();
            let events = watcher(api, AddressSets::watch(&apps)).default_backoff();
            let sets = AddressSets::new(&namespace, &apps);
            follow(events.reflect(writer), sets, |sets, pod| {
                let status = pod.status.as_ref().filter(|_| is_ready(pod))?;
                let others = status.pod_ips.iter().flatten().map(|entry| &entry.ip);
                let ips = status.pod_ip.iter().chain(others);
                sets.share(
                    pod.labels().get("app")?,
                    ips.filter_map(|ip| ip.parse().ok()),
                )
            })
            .await
        }
        Job::Hosts { file } => {
            let (_store, writer) = reflector::store();
            let events = watcher(Api::<Node>::all(client), Default::default()).default_backoff();
            follow(events.reflect(writer), HostsFile::new(file), |_, node| {
                let listed = node.status.as_ref()?.addresses.as_ref()?.iter();
                preferred_addresses(listed.map(|entry| (&*entry.type_, &*entry.address)))
            })
            .await
        }
    }
}

fn is_ready(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none()
        && pod.status.as_ref().is_some_and(|status| {
            let mut conditions = status.conditions.iter().flatten();
            status.phase.as_deref() == Some("Running")
                && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        })
}
