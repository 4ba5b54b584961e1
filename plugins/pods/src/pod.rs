//! The fields of a Pod that this plugin reads.

use std::num::NonZeroU16;
use std::rc::Rc;

use informlet_plugin_shared_sets::{Port, address};
use informlet_sdk::prelude::*;

pub const RUNNING_FIELDS: [&str; 3] = ["status.phase", "status.podIP", "status.podIPs"];
pub const READY_FIELDS: [&str; 3] = [
    "metadata.deletionTimestamp",
    "status.conditions.type",
    "status.conditions.status",
];
/// An init container that keeps running, a sidecar, can serve a port too.
pub const PORT_FIELDS: [&str; 5] = [
    "spec.containers.ports.name",
    "spec.containers.ports.containerPort",
    "spec.initContainers.restartPolicy",
    "spec.initContainers.ports.name",
    "spec.initContainers.ports.containerPort",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    labels: Labels,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
struct Labels {
    app: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    restart_policy: Option<Keyword>,
    ports: Vec<ContainerPort>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    name: Option<String>,
    container_port: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Option<Keyword>,
    #[serde(rename = "podIP")]
    ip: Option<String>,
    #[serde(rename = "podIPs")]
    ips: Option<Vec<PodIp>>,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct PodIp {
    ip: Option<String>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Option<Keyword>,
    status: Option<Keyword>,
}

/// The values of a phase, a restart policy, and a condition's type and status, that this plugin looks for.
/// Unlike a `String`, this is decoded with no allocation.
#[derive(Deserialize, PartialEq)]
#[serde(field_identifier)]
enum Keyword {
    Running,
    Ready,
    True,
    Always,
    #[serde(other)]
    Other,
}

impl Pod {
    pub fn app(&self) -> Option<&str> {
        self.metadata.labels.app.as_deref()
    }

    pub fn is_running(&self) -> bool {
        self.status.phase == Some(Keyword::Running)
    }

    pub fn is_ready(&self) -> bool {
        let says_ready = |condition: &Condition| {
            condition.r#type == Some(Keyword::Ready) && condition.status == Some(Keyword::True)
        };
        self.is_running()
            && self.metadata.deletion_timestamp.is_none()
            && self.status.conditions.iter().any(says_ready)
    }

    /// The number of `port`. `None` if it is a name that none of the Pod's containers has.
    pub fn port(&self, port: &Port) -> Option<NonZeroU16> {
        match port {
            Port::Number(number) => Some(*number),
            Port::Name(name) => {
                let is_sidecar = |it: &&Container| it.restart_policy == Some(Keyword::Always);
                let sidecars = self.spec.init_containers.iter().filter(is_sidecar);
                let containers = self.spec.containers.iter().chain(sidecars);
                let mut ports = containers.flat_map(|container| &container.ports);
                let named = ports.find(|port| port.name.as_ref() == Some(name))?;
                Port::number(named.container_port)
            }
        }
    }

    /// The Pod's addresses at `port`: one for each IP family.
    pub fn addresses(&self, port: NonZeroU16) -> Vec<Rc<str>> {
        let primary = self.status.ip.as_ref();
        let listed = self.status.ips.iter().flatten();
        // `podIPs` repeats `podIP`.
        let others = listed
            .filter_map(|entry| entry.ip.as_ref())
            .filter(|ip| Some(*ip) != primary);
        let ips = primary.into_iter().chain(others);
        ips.filter_map(|ip| address(ip, port)).collect()
    }
}
