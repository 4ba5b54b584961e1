//! Which proxy leads to a server. `NO_PROXY` is read by the rules of Go's `net/http`.

use std::net::IpAddr;

use http::{HeaderValue, Uri};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use super::headers::basic_login;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Https,
    Socks5,
}

#[derive(Clone, PartialEq)]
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

/// The variable that names the proxy for `server`.
pub fn variable_for(server: &Uri) -> &'static str {
    match server.scheme_str() {
        Some("https") => "HTTPS_PROXY",
        _ => "HTTP_PROXY",
    }
}

/// Whether `server` is on loopback, or is listed in `NO_PROXY`.
pub fn is_exempt(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    let host = host.trim_matches(['[', ']']).to_lowercase();
    let is_https = server.scheme_str() == Some("https");
    let port = server.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    is_loopback(&host)
        || variable("NO_PROXY")
            .split(',')
            .any(|entry| exempts(&entry.trim().to_lowercase(), &host, port))
}

impl Proxy {
    /// The proxy in the first of the variables `names` that is set, unless `server` is exempt.
    pub fn from_environment(names: &[&str], server: &Uri) -> Result<Option<Self>, String> {
        if is_exempt(server) {
            return Ok(None);
        }
        for name in names {
            let url = variable(name);
            if !url.is_empty() {
                let scheme = if url.contains("://") { "" } else { "http://" };
                return Self::parse(&format!("{scheme}{url}"), name).map(Some);
            }
        }
        Ok(None)
    }

    /// The error names `source`, since the URL may hold a password.
    pub fn parse(url: &str, source: &str) -> Result<Self, String> {
        let proxy = Url::parse(url).ok().and_then(|url| Self::at(&url));
        proxy.ok_or_else(|| format!("{source} is not an http, https or socks5 URL"))
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.login.as_ref()?;
        Some(basic_login(user, password))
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

/// `host` is as in a URL, so an IPv6 address may be in brackets.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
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
