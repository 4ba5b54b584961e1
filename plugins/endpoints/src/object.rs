//! EndpointSlices and Endpoints, read into one shape.

use std::num::NonZeroU16;
use std::rc::Rc;

use informlet_plugin_shared_sets::{Port, address};
use informlet_sdk::prelude::*;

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

/// An EndpointSlice or an Endpoints. `subsets` belongs to Endpoints, and the other optional fields
/// to EndpointSlice.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    metadata: Meta,
    address_type: Option<String>,
    ports: Option<Vec<ListedPort>>,
    endpoints: Option<Vec<Endpoint>>,
    subsets: Option<Vec<Subset>>,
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

/// Ready IPs that serve the same ports: a slice, or a subset.
pub struct Group {
    ips: Vec<String>,
    /// Each port by its name (or by its number, if it has no name), and its number.
    ports: Vec<(Port, NonZeroU16)>,
}

impl Object {
    pub fn slice_service(&self) -> Option<&str> {
        self.metadata.labels.as_ref()?.service.as_deref()
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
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
            let name = listed.name.and_then(|name| Port::parse(&name).ok());
            Some((name.unwrap_or(Port::Number(number)), number))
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

    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().map(|(port, _)| port)
    }

    pub fn has_port(&self, port: &Port) -> bool {
        let matches =
            |(name, number): &(Port, NonZeroU16)| name == port || Port::Number(*number) == *port;
        self.ports.iter().any(matches)
    }

    /// The addresses at `port` (by default the first), unless the group lacks it.
    pub fn addresses(&self, port: Option<&Port>) -> Option<Vec<Rc<str>>> {
        let number = match port {
            None => self.ports.first()?.1,
            Some(Port::Number(number)) => *number,
            Some(named) => self.ports.iter().find(|(port, _)| port == named)?.1,
        };
        let addresses = self.ips.iter().filter_map(|ip| address(ip, number));
        Some(addresses.collect())
    }
}
