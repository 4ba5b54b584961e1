//! EndpointSlices and Endpoints, read into one shape, and the ports of a Service.

use std::num::NonZeroU16;
use std::rc::Rc;

use informlet_plugin_shared_sets::{Port, address, is_dns_label};
use informlet_sdk::prelude::*;
use serde::de::IgnoredAny;

pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

pub const SLICE_FIELDS: [&str; 6] = [
    r#"metadata.labels."kubernetes.io/service-name""#,
    "addressType",
    "ports.name",
    "ports.port",
    "endpoints.addresses",
    "endpoints.conditions.ready",
];

pub const ENDPOINTS_FIELDS: [&str; 3] = [
    "subsets.addresses.ip",
    "subsets.ports.name",
    "subsets.ports.port",
];

pub const SERVICE_FIELDS: [&str; 3] = ["spec.ports.name", "spec.ports.port", "spec.selector"];

/// An EndpointSlice, an Endpoints or a Service. `subsets` belongs to Endpoints, `spec` to Service, and
/// the other optional fields to EndpointSlice.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    metadata: Meta,
    address_type: Option<String>,
    ports: Option<Vec<ListedPort>>,
    endpoints: Option<Vec<Endpoint>>,
    subsets: Option<Vec<Subset>>,
    spec: Option<ServiceSpec>,
}

#[derive(Default, Deserialize)]
struct ServiceSpec {
    selector: Option<IgnoredAny>,
    ports: Option<Vec<ListedPort>>,
}

#[derive(Deserialize)]
struct Meta {
    name: String,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "kubernetes.io/service-name")]
    service: Option<String>,
}

#[derive(Deserialize)]
struct ListedPort {
    name: Option<String>,
    port: Option<i64>,
}

#[derive(Deserialize)]
struct Endpoint {
    addresses: Option<Vec<String>>,
    conditions: Option<Conditions>,
}

#[derive(Deserialize)]
struct Conditions {
    ready: Option<bool>,
}

#[derive(Deserialize)]
struct Subset {
    addresses: Option<Vec<SubsetAddress>>,
    ports: Option<Vec<ListedPort>>,
}

#[derive(Deserialize)]
struct SubsetAddress {
    ip: Option<String>,
}

/// The ports of a Service.
#[derive(Clone, PartialEq)]
pub struct ServicePorts {
    /// Each port's name and the Service's own number, in the order of its `spec`. An only port may have
    /// an empty name.
    pub ports: Vec<(String, Option<NonZeroU16>)>,
    /// The Service has a selector, so a controller keeps its slices in step with it.
    pub have_a_controller: bool,
}

/// Ready IPs that serve the same ports: a slice, or a subset.
pub struct Group {
    ips: Vec<String>,
    /// Each port's name, which may be empty or all digits, and its number on the Pods.
    ports: Vec<(String, NonZeroU16)>,
}

impl Object {
    pub fn slice_service(&self) -> Option<&str> {
        self.metadata.labels.as_ref()?.service.as_deref()
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn into_service_ports(self) -> ServicePorts {
        let spec = self.spec.unwrap_or_default();
        let ports = spec.ports.into_iter().flatten();
        ServicePorts {
            ports: ports
                .map(|port| (port.name.unwrap_or_default(), Port::number(port.port)))
                .collect(),
            have_a_controller: spec.selector.is_some(),
        }
    }

    pub fn into_groups(self) -> Vec<Group> {
        if let Some(subsets) = self.subsets {
            return subsets.into_iter().map(Subset::into_group).collect();
        }
        if self.address_type.as_deref() == Some("FQDN") {
            return Vec::new();
        }
        let endpoints = self.endpoints.unwrap_or_default();
        let ips = endpoints
            .into_iter()
            .filter(Endpoint::is_ready)
            .filter_map(Endpoint::into_ip);
        vec![Group::new(ips, self.ports)]
    }
}

impl Endpoint {
    /// The API says to take an unknown readiness as ready.
    fn is_ready(&self) -> bool {
        let ready = self
            .conditions
            .as_ref()
            .and_then(|conditions| conditions.ready);
        ready.unwrap_or(true)
    }

    /// The first address. The API gives no meaning to any further one.
    fn into_ip(self) -> Option<String> {
        self.addresses?.into_iter().next()
    }
}

impl Subset {
    fn into_group(self) -> Group {
        let addresses = self.addresses.unwrap_or_default();
        let ips = addresses.into_iter().filter_map(|address| address.ip);
        Group::new(ips, self.ports)
    }
}

impl Group {
    fn new(ips: impl Iterator<Item = String>, ports: Option<Vec<ListedPort>>) -> Self {
        let usable = |listed: ListedPort| {
            let number = Port::number(listed.port)?;
            let name = listed.name.filter(|name| is_dns_label(name));
            Some((name.unwrap_or_default(), number))
        };
        Self {
            ips: ips.collect(),
            ports: ports.into_iter().flatten().filter_map(usable).collect(),
        }
    }

    /// Whether this is the empty slice that Kubernetes keeps for a Service with no Pods. It lists
    /// no ports, which does not mean that the Service lacks them.
    pub fn is_placeholder(&self) -> bool {
        self.ips.is_empty() && self.ports.is_empty()
    }

    /// Each port by its name, or by its number if it has none, and its number.
    pub fn ports(&self) -> impl Iterator<Item = (Port, NonZeroU16)> {
        self.ports.iter().map(|(name, number)| match name.as_str() {
            "" => (Port::Number(*number), *number),
            _ => (Port::Name(name.clone()), *number),
        })
    }

    pub fn port_named(&self, name: &str) -> Option<NonZeroU16> {
        let (_, number) = self.ports.iter().find(|(own, _)| own == name)?;
        Some(*number)
    }

    /// Each port's name, and its number on the Pods.
    pub fn named_ports(&self) -> &[(String, NonZeroU16)] {
        &self.ports
    }

    /// The one port whose name the Service lacks, if there is just one. The Service and its slices do
    /// not change at one moment, so this is a port that is being renamed.
    pub fn port_being_renamed(&self, service: &ServicePorts) -> Option<NonZeroU16> {
        let mut strange = self
            .ports
            .iter()
            .filter(|(name, _)| service.ports.iter().all(|(own, _)| own != name));
        match (strange.next(), strange.next()) {
            (Some((_, number)), None) if service.have_a_controller => Some(*number),
            _ => None,
        }
    }

    /// The listed port that a `*` target means by `port`. A name may be all digits, and then goes first.
    pub fn listed_port(&self, port: &Port) -> Option<NonZeroU16> {
        let mut numbers = self.ports.iter().map(|(_, number)| *number);
        self.port_named(&port.to_string())
            .or_else(|| numbers.find(|number| Port::Number(*number) == *port))
    }

    pub fn addresses(&self, port: NonZeroU16) -> Vec<Rc<str>> {
        self.ips.iter().filter_map(|ip| address(ip, port)).collect()
    }
}
