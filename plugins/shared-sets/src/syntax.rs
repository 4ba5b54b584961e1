//! How targets, ports and addresses are written.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::rc::Rc;

use informlet_sdk::prelude::*;

const CLUSTER_SUFFIX: &str = ".svc.cluster.local";

/// A port as a target names it.
#[derive(Debug, Clone, PartialEq)]
pub enum Port {
    Number(NonZeroU16),
    Name(String),
}

impl Port {
    pub fn parse(text: &str) -> Result<Self> {
        let is_number = text
            .trim_start_matches('-')
            .bytes()
            .all(|byte| byte.is_ascii_digit());
        let port = if is_number {
            text.parse().ok().map(Self::Number)
        } else {
            is_dns_label(text).then(|| Self::Name(text.to_owned()))
        };
        port.ok_or_else(|| {
            Error::reject(format!(
                "the port {text:?} is neither a name nor a number from 1 to 65535"
            ))
        })
    }

    /// The number in an object's port field, if it is from 1 to 65535.
    pub fn number(number: Option<i64>) -> Option<NonZeroU16> {
        NonZeroU16::new(number?.try_into().ok()?)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// `10.0.0.1:80` or `[fd00::1]:80`, if `ip` is an IP address.
pub fn address(ip: &str, port: NonZeroU16) -> Option<Rc<str>> {
    let ip: IpAddr = ip.parse().ok()?;
    Some(SocketAddr::new(ip, port.get()).to_string().into())
}

/// `name.namespace[:port]`, without and with the cluster's DNS suffix.
pub fn dial_names(name: &str, namespace: &str, port: Option<&Port>) -> [String; 2] {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    ["", CLUSTER_SUFFIX].map(|suffix| format!("{name}.{namespace}{suffix}{port}"))
}

pub fn without_cluster_suffix(host: &str) -> &str {
    host.trim_end_matches('.')
        .strip_suffix(CLUSTER_SUFFIX)
        .unwrap_or(host)
}

/// Whether `text` can name a namespace, a Service or a port.
pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}
