//! Parses a target: `service[.namespace][:port]`, alone or in a `kubernetes://` URL.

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
            // The target is the URL's path, or with no path its authority.
            Some(url) => {
                let url = url.strip_suffix('/').unwrap_or(url);
                url.split_once('/').unwrap_or(("", url))
            }
            None if text.contains("://") => {
                return Err(Error::reject(
                    "the only scheme that a target may have is kubernetes://",
                ));
            }
            None => ("", text),
        };
        let (host, port) = match rest.split_once(':') {
            Some((host, port)) => (host, Some(port)),
            None => (rest, None),
        };
        let host = without_cluster_suffix(host).trim_end_matches('.');
        let labels: Vec<&str> = host.split('.').collect();
        let (service, namespace) = match labels[..] {
            [service] if url_namespace.is_empty() => (service, current_namespace),
            [service] => (service, url_namespace),
            // Whatever follows `svc` is the cluster's domain.
            [service, namespace] | [service, namespace, "svc", ..] => (service, namespace),
            _ => return Err(malformed()),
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
