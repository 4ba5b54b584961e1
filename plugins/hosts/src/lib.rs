//! Keeps a hosts file of the cluster's Nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use informlet_sdk::prelude::*;

const HEADER: &str = "# Kubernetes nodes. Written by informlet; changes will be overwritten.\n";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The file to write, in the granted folder.
    file: String,
    /// In order of preference: a node gets its addresses of the first type that it has.
    #[schemars(length(min = 1))]
    address_types: Vec<String>,
    /// Puts NAME.DOMAIN before each node's name.
    domain: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            file: "hosts".into(),
            address_types: vec!["InternalIP".into(), "ExternalIP".into()],
            domain: None,
        }
    }
}

#[derive(Deserialize)]
struct Node {
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    addresses: Option<Vec<Address>>,
}

#[derive(Deserialize)]
struct Address {
    r#type: Option<String>,
    address: Option<String>,
}

struct Hosts {
    config: Config,
    /// Each node's finished lines, by name, so that a flush only joins them.
    lines: BTreeMap<String, String>,
    changed: bool,
}

impl Handler for Hosts {
    type Config = Config;
    type Object = Node;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(mut config: Config, watches: &mut Watches) -> Result<Self> {
        const TYPES: [&str; 5] = [
            "InternalIP",
            "ExternalIP",
            "Hostname",
            "InternalDNS",
            "ExternalDNS",
        ];
        if let Some(unknown) = config
            .address_types
            .iter()
            .find(|name| !TYPES.contains(&name.as_str()))
        {
            return Err(Error::reject(format!(
                "addressTypes: {unknown:?} is not one of {}",
                TYPES.join(", ")
            )));
        }
        config.domain = config
            .domain
            .map(|domain| domain.trim_matches('.').to_owned())
            .filter(|domain| !domain.is_empty());
        if let Some(domain) = config
            .domain
            .as_ref()
            .filter(|domain| !is_host_name(domain))
        {
            return Err(Error::reject(format!(
                "domain: {domain:?} is not a DNS name"
            )));
        }
        watches.add("v1", "Node").fields(["status.addresses"]);
        Ok(Self {
            config,
            lines: BTreeMap::new(),
            changed: true,
        })
    }

    fn added(&mut self, cx: &mut Context, node: Node) -> Result<()> {
        let name = cx.key();
        if !is_host_name(name) {
            return Err(Error::reject("the node's name is not a DNS name"));
        }
        let names = match &self.config.domain {
            Some(domain) => format!("{name}.{domain} {name}"),
            None => name.to_owned(),
        };
        let lines: String = self
            .addresses(node)
            .iter()
            .map(|address| format!("{address}\t\t{names}\n"))
            .collect();
        // A resync mends a file that someone else has changed.
        if self.lines.get(name) != Some(&lines) || cx.cause() == Cause::Resync {
            self.lines.insert(name.to_owned(), lines);
            self.changed = true;
        }
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: Node) -> Result<()> {
        self.changed |= self.lines.remove(cx.key()).is_some();
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if self.changed {
            let mut text = HEADER.to_owned();
            text.extend(self.lines.values().map(String::as_str));
            cx.write_file(&self.config.file, text)?;
            self.changed = false;
        }
        Ok(())
    }
}

impl Hosts {
    /// The first IPv4 and the first IPv6 address, of the first type that has a valid one.
    fn addresses(&self, node: Node) -> Vec<IpAddr> {
        let listed = node
            .status
            .and_then(|status| status.addresses)
            .unwrap_or_default();
        let of_type = |wanted: &String| {
            let valid = (listed.iter())
                .filter(|entry| entry.r#type.as_ref() == Some(wanted))
                .filter_map(|entry| entry.address.as_ref()?.parse::<IpAddr>().ok());
            let per_family = [
                valid.clone().find(IpAddr::is_ipv4),
                valid.clone().find(IpAddr::is_ipv6),
            ];
            per_family.into_iter().flatten().collect::<Vec<_>>()
        };
        self.config
            .address_types
            .iter()
            .map(of_type)
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }
}

/// White space or `#` in a name would add a name or a line of the object's choosing.
fn is_host_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_'))
}

export_handler!(Hosts);

#[cfg(test)]
mod tests;
