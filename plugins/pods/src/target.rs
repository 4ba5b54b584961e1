//! The two forms of a target.

use informlet_plugin_shared_sets::{
    Port, Target, dial_names, is_dns_label, without_cluster_suffix,
};
use informlet_sdk::prelude::*;

const DEFAULT_PORT: &str = "8080";

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(
    untagged,
    expecting = "invalid type: neither form, expected app.namespace[:port] or {name, namespace, labelSelector, port}"
)]
pub enum TargetConfig {
    /// app.namespace[:port]: the Pods with that app label, at port 8080 by default.
    Short(String),
    Long(LongForm),
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LongForm {
    /// The name of this group in records, in the file and for gRPC clients.
    name: String,
    /// The Pods' namespace.
    /// Default: the current one.
    namespace: Option<String>,
    /// The Pods' labels, written as for `kubectl -l`.
    label_selector: String,
    /// The port's number, or the name of a container's port.
    /// Default: `8080`.
    port: Option<PortConfig>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(untagged)]
enum PortConfig {
    Number(i64),
    Name(String),
}

pub enum Selector {
    /// The short form: the value of the label `app`.
    App(String),
    /// The long form: a label selector.
    Labels(String),
}

pub struct ParsedTarget {
    pub target: Target,
    pub selector: Selector,
    pub port: Port,
}

impl TargetConfig {
    pub fn name(&self) -> &str {
        match self {
            Self::Short(text) => text,
            Self::Long(long) => &long.name,
        }
    }

    pub fn parse(&self, current_namespace: &str) -> Result<ParsedTarget> {
        let parsed = match self {
            Self::Short(text) => parse_short(text, current_namespace)?,
            Self::Long(long) => long.parse(current_namespace)?,
        };
        let namespace = &parsed.target.namespace;
        if !is_dns_label(namespace) {
            return Err(Error::reject(format!(
                "{namespace:?} cannot name a namespace"
            )));
        }
        Ok(parsed)
    }
}

fn parse_short(text: &str, current_namespace: &str) -> Result<ParsedTarget> {
    let (host, written_port) = match text.split_once(':') {
        Some((host, port)) => (host, Some(port)),
        None => (text, None),
    };
    let host = without_cluster_suffix(host);
    // Split at the last dot: the value of `app` may hold dots, and a namespace may not.
    let (app, namespace) = host.rsplit_once('.').unwrap_or((host, current_namespace));
    let is_label_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
    if app.is_empty() || !app.bytes().all(is_label_byte) {
        return Err(Error::reject("write it as app.namespace[:port]"));
    }
    let port = Port::parse(written_port.unwrap_or(DEFAULT_PORT))?;
    let mut names = vec![text.to_owned()];
    names.extend(dial_names(app, namespace, Some(&port)));
    if written_port.is_none() {
        names.extend(dial_names(app, namespace, None));
    }
    let target = Target {
        name: text.to_owned(),
        namespace: namespace.to_owned(),
        dial_names: names,
    };
    Ok(ParsedTarget {
        target,
        selector: Selector::App(app.to_owned()),
        port,
    })
}

impl LongForm {
    fn parse(&self, current_namespace: &str) -> Result<ParsedTarget> {
        if self.name.is_empty() {
            return Err(Error::reject("its name is empty"));
        }
        let namespace = match self.namespace.as_deref() {
            None | Some(".") => current_namespace,
            Some(namespace) => namespace,
        };
        let port = match &self.port {
            None => Port::parse(DEFAULT_PORT)?,
            Some(PortConfig::Number(number)) => Port::parse(&number.to_string())?,
            Some(PortConfig::Name(name)) => Port::parse(name)?,
        };
        let target = Target {
            name: self.name.clone(),
            namespace: namespace.to_owned(),
            dial_names: vec![self.name.clone()],
        };
        Ok(ParsedTarget {
            target,
            selector: Selector::Labels(self.label_selector.trim().to_owned()),
            port,
        })
    }
}
