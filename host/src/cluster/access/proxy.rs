//! Which proxy leads to the API server, by the rules of Go's `net/http`.

use std::net::IpAddr;

use anyhow::bail;
use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Https,
    Socks5,
}

pub struct Proxy {
    pub protocol: Protocol,
    /// With its port, and without the login.
    pub address: Uri,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

/// The value of `name`, or else of the same in lower case.
fn variable(name: &str) -> String {
    [name.to_owned(), name.to_lowercase()]
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|value| !value.is_empty())
        .unwrap_or_default()
}

impl Proxy {
    /// A kubeconfig's `proxy_url` holds for any server. Without one, the environment decides.
    pub fn choose(proxy_url: &str, server: &Uri) -> anyhow::Result<Option<Self>> {
        if !proxy_url.is_empty() {
            return Self::parse(proxy_url, "the kubeconfig's `proxy-url`").map(Some);
        }
        let (name, default_port) = match server.scheme_str() {
            Some("https") => ("HTTPS_PROXY", 443),
            _ => ("HTTP_PROXY", 80),
        };
        let host = server.host().unwrap_or_default();
        let host = host.trim_matches(['[', ']']).to_lowercase();
        let port = server.port_u16().unwrap_or(default_port);
        let is_exempt = is_loopback(&host)
            || variable("NO_PROXY")
                .split(',')
                .any(|entry| exempts(&entry.trim().to_lowercase(), &host, port));
        let url = variable(name);
        if url.is_empty() || is_exempt {
            return Ok(None);
        }
        let scheme = if url.contains("://") { "" } else { "http://" };
        Self::parse(&format!("{scheme}{url}"), name).map(Some)
    }

    /// The error names `source`, since the URL may hold a password.
    fn parse(url: &str, source: &str) -> anyhow::Result<Self> {
        match Url::parse(url).ok().and_then(|url| Self::at(&url)) {
            Some(proxy) => Ok(proxy),
            None => bail!("{source} is not an http, https or socks5 URL"),
        }
    }

    fn at(url: &Url) -> Option<Self> {
        let (protocol, default_port) = match url.scheme() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return None,
        };
        let port = url.port().unwrap_or(default_port);
        let address = format!("{}://{}:{port}", url.scheme(), url.host_str()?);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (
            decode(url.username()),
            decode(url.password().unwrap_or_default()),
        );
        Some(Self {
            protocol,
            address: address.parse().ok()?,
            login: Some(login).filter(|(user, _)| !user.is_empty()),
        })
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whether one entry of `NO_PROXY` covers the server. Both are in lower case.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    let ip = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    if let Ok(address) = entry.parse::<IpAddr>() {
        return ip == Some(address);
    }
    let name = match entry.rsplit_once(':') {
        Some((name, only_port)) if only_port == port.to_string() => name,
        Some(_) => return false,
        None => entry,
    };
    if ip.is_some() {
        return name.trim_matches(['[', ']']).parse().ok() == ip;
    }
    // `example.com` covers itself and the names below it. With `.` or `*.` before it, only those.
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}
