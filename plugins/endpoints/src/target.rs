//! Parses a target: `service[.namespace][:port]`, alone or after `kubernetes://[namespace]/`.

use informlet_plugin_shared_sets::{Port, is_dns_label, without_cluster_suffix};
use informlet_sdk::prelude::*;

pub const EVERY_SERVICE: &str = "*";

#[derive(Debug, PartialEq)]
pub struct ParsedTarget {
    pub service: String,
    pub namespace: String,
    pub port: Option<Port>,
}

impl ParsedTarget {
    pub fn parse(text: &str, current_namespace: &str) -> Result<Self> {
        let (url_namespace, rest) = match text.strip_prefix("kubernetes://") {
            Some(url) => url.split_once('/').ok_or_else(malformed)?,
            None => ("", text),
        };
        let (host, port) = match rest.split_once(':') {
            Some((host, port)) => (host, Some(port)),
            None => (rest, None),
        };
        let host = without_cluster_suffix(host);
        let (service, namespace) = match host.split_once('.') {
            Some((service, namespace)) => (service, namespace),
            None if url_namespace.is_empty() => (host, current_namespace),
            None => (host, url_namespace),
        };
        if !url_namespace.is_empty() && namespace != url_namespace {
            return Err(Error::reject("it names two namespaces"));
        }
        let is_service = service == EVERY_SERVICE || is_dns_label(service);
        if !is_service || !is_dns_label(namespace) {
            return Err(malformed());
        }
        Ok(Self {
            service: service.to_owned(),
            namespace: namespace.to_owned(),
            port: port.map(Port::parse).transpose()?,
        })
    }
}

fn malformed() -> Error {
    Error::reject("write it as service[.namespace][:port] or *.namespace")
}
