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
pub enum Written {
    /// app.namespace[:port]: the Pods with that app label, at port 8080 by default.
    Short(String),
    Long(Long),
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Long {
    /// What records, the file and gRPC clients call the set.
    name: String,
    /// The default is the current one.
    namespace: Option<String>,
    /// As for kubectl -l.
    label_selector: String,
    /// A number, or a container port's name. The default is 8080.
    port: Option<WrittenPort>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(untagged)]
enum WrittenPort {
    Number(i64),
    Name(String),
}

pub enum Selector {
    App(String),
    Labels(String),
}

pub struct Spec {
    pub target: Target,
    pub selector: Selector,
    pub port: Port,
}

impl Written {
    pub fn label(&self) -> &str {
        match self {
            Self::Short(text) => text,
            Self::Long(long) => &long.name,
        }
    }

    pub fn parse(&self, current_namespace: &str) -> Result<Spec> {
        let spec = match self {
            Self::Short(text) => parse_short(text, current_namespace)?,
            Self::Long(long) => long.parse(current_namespace)?,
        };
        match is_dns_label(&spec.target.namespace) {
            true => Ok(spec),
            false => Err(Error::reject(format!(
                "{:?} cannot name a namespace",
                spec.target.namespace
            ))),
        }
    }
}

fn parse_short(text: &str, current_namespace: &str) -> Result<Spec> {
    let (host, written_port) = text
        .split_once(':')
        .map_or((text, None), |(host, port)| (host, Some(port)));
    let host = without_cluster_suffix(host);
    // A label's value may hold dots, and a namespace may not.
    let (app, namespace) = host.rsplit_once('.').unwrap_or((host, current_namespace));
    if app.is_empty()
        || !app
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
    {
        return Err(Error::reject("write it as app.namespace[:port]"));
    }
    let port = Port::parse(written_port.unwrap_or(DEFAULT_PORT))?;
    let mut names = vec![text.to_owned()];
    names.extend(dial_names(app, namespace, Some(&port)));
    if written_port.is_none() {
        names.extend(dial_names(app, namespace, None));
    }
    let target = Target {
        label: text.to_owned(),
        namespace: namespace.to_owned(),
        dial_names: names,
    };
    Ok(Spec {
        target,
        selector: Selector::App(app.to_owned()),
        port,
    })
}

impl Long {
    fn parse(&self, current_namespace: &str) -> Result<Spec> {
        if self.name.is_empty() {
            return Err(Error::reject("its name is empty"));
        }
        let namespace = self
            .namespace
            .as_deref()
            .filter(|namespace| *namespace != ".")
            .unwrap_or(current_namespace);
        let port = match &self.port {
            None => Port::parse(DEFAULT_PORT)?,
            Some(WrittenPort::Number(number)) => Port::parse(&number.to_string())?,
            Some(WrittenPort::Name(name)) => Port::parse(name)?,
        };
        let target = Target {
            label: self.name.clone(),
            namespace: namespace.to_owned(),
            dial_names: vec![self.name.clone()],
        };
        Ok(Spec {
            target,
            selector: Selector::Labels(self.label_selector.trim().to_owned()),
            port,
        })
    }
}
