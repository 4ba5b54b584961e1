//! Keeps a hosts file of the cluster's Nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use informlet_plugin_shared_settings::file_options;
use informlet_sdk::prelude::*;

const HEADER: &str = "# Kubernetes nodes. Written by informlet; changes will be overwritten.\n";
const ADDRESS_TYPES: [&str; 5] = [
    "InternalIP",
    "ExternalIP",
    "Hostname",
    "InternalDNS",
    "ExternalDNS",
];

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The file to write, in the folder of `allow.dir`.
    file: String,
    /// The types of Node address to use, in order of preference. A Node is listed with the first type that
    /// it has.
    #[schemars(length(min = 1))]
    address_types: Vec<String>,
    /// Also gives each Node the name `NAME.DOMAIN`.
    /// Example: `nodes.internal`
    domain: Option<String>,
    /// The file's permissions, in octal and in quotes.
    /// Default: `"0644"`.
    mode: Option<String>,
    /// Writes only a marked block in the file, and leaves its other lines alone.
    block: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            file: "hosts".into(),
            address_types: vec!["InternalIP".into(), "ExternalIP".into()],
            domain: None,
            mode: None,
            block: false,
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

impl Address {
    fn ip(&self) -> Option<IpAddr> {
        self.address.as_ref()?.parse().ok()
    }
}

struct Hosts {
    config: Config,
    options: FileOptions,
    /// Each node's finished lines, by name, so that a flush only joins them.
    lines: BTreeMap<String, String>,
    /// Whether the next flush must write the file.
    changed: bool,
}

impl Handler for Hosts {
    type Config = Config;
    type Object = Node;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(mut config: Config, watches: &mut Watches) -> Result<Self> {
        check_address_types(&config.address_types)?;
        config.domain = normalize_domain(config.domain.as_deref())?;
        watches.add("v1", "Node").fields(["status.addresses"]);
        Ok(Self {
            options: file_options(config.mode.as_deref(), config.block)?,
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
        if self.lines.get(name) != Some(&lines) {
            self.lines.insert(name.to_owned(), lines);
            self.changed = true;
        }
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: Node) -> Result<()> {
        if self.lines.remove(cx.key()).is_some() {
            self.changed = true;
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if self.changed {
            let mut text = HEADER.to_owned();
            text.extend(self.lines.values().map(String::as_str));
            cx.write_file_with(&self.config.file, text, &self.options)?;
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
        for wanted in &self.config.address_types {
            let ips = listed
                .iter()
                .filter(|entry| entry.r#type.as_ref() == Some(wanted))
                .filter_map(Address::ip);
            let ipv4 = ips.clone().find(IpAddr::is_ipv4);
            let ipv6 = ips.clone().find(IpAddr::is_ipv6);
            if ipv4.is_some() || ipv6.is_some() {
                return [ipv4, ipv6].into_iter().flatten().collect();
            }
        }
        Vec::new()
    }
}

fn check_address_types(types: &[String]) -> Result<()> {
    for name in types {
        if !ADDRESS_TYPES.contains(&name.as_str()) {
            return Err(Error::reject(format!(
                "addressTypes: {name:?} is not one of {}",
                ADDRESS_TYPES.join(", ")
            )));
        }
    }
    Ok(())
}

/// The domain without dots at its ends, or `None` if that leaves nothing.
fn normalize_domain(domain: Option<&str>) -> Result<Option<String>> {
    let domain = domain.unwrap_or_default().trim_matches('.');
    if domain.is_empty() {
        return Ok(None);
    }
    if !is_host_name(domain) {
        return Err(Error::reject(format!(
            "domain: {domain:?} is not a DNS name"
        )));
    }
    Ok(Some(domain.to_owned()))
}

/// Whether `name` is safe to write in a hosts file. With white space or `#` in its name, a Node
/// could add names or lines of its own choosing.
fn is_host_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_'))
}

export_handler!(Hosts);

#[cfg(test)]
mod tests;
