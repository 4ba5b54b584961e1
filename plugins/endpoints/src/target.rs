//! The spellings of a target.

use informlet_plugin_shared_sets::{Port, is_dns_label, without_cluster_suffix};
use informlet_sdk::prelude::*;

pub const EVERY_SERVICE: &str = "*";

#[derive(Debug, PartialEq)]
pub struct Spec {
    pub service: String,
    pub namespace: String,
    pub port: Option<Port>,
}

impl Spec {
    pub fn parse(text: &str, current_namespace: &str) -> Result<Self> {
        let (authority, rest) = match text.strip_prefix("kubernetes://") {
            Some(url) => url.split_once('/').ok_or_else(malformed)?,
            None => ("", text),
        };
        let (host, port) = rest
            .split_once(':')
            .map_or((rest, None), |(host, port)| (host, Some(port)));
        let host = without_cluster_suffix(host);
        let (service, namespace) = match (host.split_once('.'), authority) {
            (Some(both), "") => both,
            (Some((service, namespace)), _) if namespace == authority => (service, namespace),
            (Some(_), _) => return Err(Error::reject("it names two namespaces")),
            (None, "") => (host, current_namespace),
            (None, _) => (host, authority),
        };
        if !(service == EVERY_SERVICE || is_dns_label(service)) || !is_dns_label(namespace) {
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
