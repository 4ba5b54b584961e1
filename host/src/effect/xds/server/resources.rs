//! The four xDS resources that lead a gRPC client from a name to its addresses: listener, routes,
//! cluster and endpoints. Each is named like the address set.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::cluster::v3::{Cluster, cluster};
use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::config::endpoint::v3 as endpoint;
use envoy_types::pb::envoy::config::listener::v3::{ApiListener, Listener};
use envoy_types::pb::envoy::config::route::v3 as route;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3 as manager;
use envoy_types::pb::google::protobuf::{Any, UInt32Value};
use prost::Message;

use crate::effect::xds::registry::Found;

#[derive(Clone, Copy)]
pub struct ResourceType {
    pub url: &'static str,
    content: Content,
}

#[derive(Clone, Copy)]
enum Content {
    /// It only leads to the next resource, so the name is all that it takes.
    Link(fn(&str) -> Vec<u8>),
    Endpoints,
}

impl ResourceType {
    /// The resource of this type to send for one name, if any. `is_held` if the client has one.
    ///
    /// A set that goes is emptied, and its listener stays with the clients that hold it. One with
    /// `ignore_resource_deletion` would go on calling the old addresses of a listener that was only
    /// deleted, and grpc-js never takes a deleted listener back.
    pub fn resource(&self, name: &str, found: &Found, is_held: bool) -> Option<Any> {
        let value = match (self.content, found) {
            (Content::Link(_), Found::Nothing) if !is_held => return None,
            (Content::Link(encode), _) => encode(name),
            (Content::Endpoints, Found::Addresses(served)) => {
                let encode = || encoded_addresses(&served.set.addresses);
                endpoints(name, served.encoded.get_or_init(encode))
            }
            (Content::Endpoints, Found::Nothing) => endpoints(name, &[]),
            // A client keeps the endpoints that an answer lacks, unlike a listener or a cluster.
            (Content::Endpoints, Found::NotYet) => return None,
        };
        Some(Any {
            type_url: self.url.to_owned(),
            value,
        })
    }
}

/// In the order that updates are sent, so that nothing refers to what a client lacks.
pub const RESOURCE_TYPES: [ResourceType; 4] = [
    ResourceType {
        url: "type.googleapis.com/envoy.config.cluster.v3.Cluster",
        content: Content::Link(cluster),
    },
    ResourceType {
        url: "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
        content: Content::Endpoints,
    },
    ResourceType {
        url: "type.googleapis.com/envoy.config.listener.v3.Listener",
        content: Content::Link(listener),
    },
    ResourceType {
        url: "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        content: Content::Link(routes),
    },
];

/// Packs the configuration of one of Envoy's filters.
fn filter_config(name: &str, message: &impl Message) -> Any {
    Any {
        type_url: format!("type.googleapis.com/envoy.extensions.filters.{name}"),
        value: message.encode_to_vec(),
    }
}

/// Says that the next resource comes on the same stream.
fn same_stream() -> Option<core::ConfigSource> {
    Some(core::ConfigSource {
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::Ads(
            core::AggregatedConfigSource {},
        )),
        resource_api_version: core::ApiVersion::V3.into(),
        ..Default::default()
    })
}

fn listener(name: &str) -> Vec<u8> {
    let rds = manager::Rds {
        config_source: same_stream(),
        route_config_name: name.to_owned(),
    };
    let router = manager::HttpFilter {
        name: "router".to_owned(),
        config_type: Some(manager::http_filter::ConfigType::TypedConfig(
            filter_config("http.router.v3.Router", &Router::default()),
        )),
        ..Default::default()
    };
    let manager = manager::HttpConnectionManager {
        route_specifier: Some(manager::http_connection_manager::RouteSpecifier::Rds(rds)),
        http_filters: vec![router],
        ..Default::default()
    };
    let api_listener = Some(filter_config(
        "network.http_connection_manager.v3.HttpConnectionManager",
        &manager,
    ));
    Listener {
        name: name.to_owned(),
        api_listener: Some(ApiListener { api_listener }),
        ..Default::default()
    }
    .encode_to_vec()
}

fn routes(name: &str) -> Vec<u8> {
    let everything = route::RouteMatch {
        path_specifier: Some(route::route_match::PathSpecifier::Prefix(String::new())),
        ..Default::default()
    };
    let action = route::RouteAction {
        cluster_specifier: Some(route::route_action::ClusterSpecifier::Cluster(
            name.to_owned(),
        )),
        ..Default::default()
    };
    let route = route::Route {
        r#match: Some(everything),
        action: Some(route::route::Action::Route(action)),
        ..Default::default()
    };
    let host = route::VirtualHost {
        name: name.to_owned(),
        domains: vec!["*".to_owned()],
        routes: vec![route],
        ..Default::default()
    };
    route::RouteConfiguration {
        name: name.to_owned(),
        virtual_hosts: vec![host],
        ..Default::default()
    }
    .encode_to_vec()
}

fn cluster(name: &str) -> Vec<u8> {
    Cluster {
        name: name.to_owned(),
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(
            cluster::DiscoveryType::Eds.into(),
        )),
        eds_cluster_config: Some(cluster::EdsClusterConfig {
            eds_config: same_stream(),
            service_name: name.to_owned(),
        }),
        lb_policy: cluster::LbPolicy::RoundRobin.into(),
        ..Default::default()
    }
    .encode_to_vec()
}

/// In protobuf, two messages in a row are one message with the fields of both.
fn endpoints(name: &str, encoded_addresses: &[u8]) -> Vec<u8> {
    let named = endpoint::ClusterLoadAssignment {
        cluster_name: name.to_owned(),
        ..Default::default()
    };
    [&named.encode_to_vec(), encoded_addresses].concat()
}

/// The endpoints resource, less its name.
fn encoded_addresses(addresses: &[SocketAddr]) -> Vec<u8> {
    let backend = |address: &SocketAddr| {
        let port_specifier = Some(core::socket_address::PortSpecifier::PortValue(
            address.port().into(),
        ));
        let socket = core::SocketAddress {
            address: address.ip().to_string(),
            port_specifier,
            ..Default::default()
        };
        let address = Some(core::Address {
            address: Some(core::address::Address::SocketAddress(socket)),
        });
        let host = endpoint::lb_endpoint::HostIdentifier::Endpoint(endpoint::Endpoint {
            address,
            ..Default::default()
        });
        endpoint::LbEndpoint {
            host_identifier: Some(host),
            ..Default::default()
        }
    };
    // gRPC ignores a locality that has no name or no weight.
    let locality = endpoint::LocalityLbEndpoints {
        locality: Some(core::Locality {
            region: "cluster".to_owned(),
            ..Default::default()
        }),
        load_balancing_weight: Some(UInt32Value { value: 1 }),
        lb_endpoints: addresses.iter().map(backend).collect(),
        ..Default::default()
    };
    let endpoints = if addresses.is_empty() {
        Vec::new()
    } else {
        vec![locality]
    };
    endpoint::ClusterLoadAssignment {
        endpoints,
        ..Default::default()
    }
    .encode_to_vec()
}
