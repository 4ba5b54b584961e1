//! `allow.http`: requests below a URL, with credentials that the plugin never sees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Uri};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::route::{PROXY_FROM_ENVIRONMENT, Rate, Tls, read_route};
use super::{Missing, STAND_IN, Text};
use crate::base::headers::basic_login;
use crate::base::http_client::Request;
use crate::base::units::Span;
use crate::base::{limits, text};

/// Request headers that say where a request goes, or how it is framed.
pub const RESERVED_HEADERS: [&str; 8] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "trailer",
    "expect",
];

/// An entry of `allow.http`: a server that the plugin may send requests to. The plugin sees none of these
/// settings.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpGrant {
    /// The URL. The plugin may add to its path, but cannot leave it.
    /// Example: `https://hooks.example.com/informlet`
    pub url: Text,
    /// Headers that the host adds to each request, by name. A file holds the whole value, such as `Bearer abc123`.
    /// Example: `{Authorization: {fromFile: ./token}}`
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    /// A user name and password for each request.
    pub basic_auth: Option<BasicAuth>,
    /// The certificates for an `https` URL.
    #[serde(default)]
    pub tls: Tls,
    /// The `http`, `https` or `socks5` URL of a proxy, or `env` to use `HTTPS_PROXY`, `HTTP_PROXY` and
    /// `ALL_PROXY`. Loopback and the hosts in `NO_PROXY` are never proxied.
    /// Default: no proxy.
    pub proxy: Option<Text>,
    /// How long one request may take.
    /// Default: `30s`.
    pub timeout: Option<Span>,
    /// The most requests that the pipeline sends in a second, evenly spaced. It may be as low as 0.01.
    /// Default: no limit.
    pub per_second: Option<Rate>,
}

/// A login for HTTP basic authentication.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    /// The user name.
    pub username: Text,
    /// The password.
    /// Example: `{fromEnv: PASSWORD}`
    pub password: Text,
}

/// Why no request could be made under a grant. No message holds the URL or a credential.
#[derive(Debug)]
pub enum RequestError {
    /// The grant's own URL or credentials cannot be read, or are not valid.
    BadGrant(String),
    /// The request would leave what was granted.
    NotCovered(String),
}

impl std::fmt::Display for RequestError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::BadGrant(message) | Self::NotCovered(message)) = self;
        f.write_str(message)
    }
}

/// A `name` that looks like a URL is not quoted, since a webhook's URL is often its credential.
pub fn missing(name: &str) -> Missing {
    if name.contains([':', '/']) {
        return Missing::new(
            "send requests, and gives a URL where the name of a grant is expected",
            "http: { NAME: { url: URL } }",
        );
    }
    Missing::new(
        format!("send requests to {name:?}"),
        format!("http: {{ {name}: {{ url: URL }} }}"),
    )
}

/// An empty `name` is met by any grant.
pub(super) fn check_need(grants: &BTreeMap<String, HttpGrant>, name: &str) -> Result<(), Missing> {
    if name.is_empty() && grants.is_empty() {
        Err(Missing::new(
            "send requests",
            "http: { NAME: { url: URL } }",
        ))
    } else if !name.is_empty() && !grants.contains_key(name) {
        Err(missing(name))
    } else {
        Ok(())
    }
}

/// A new URL withdraws the old one, unless that lies below it. New credentials do not.
pub(super) fn keeps(
    now: &BTreeMap<String, HttpGrant>,
    earlier: &BTreeMap<String, HttpGrant>,
) -> bool {
    earlier
        .iter()
        .all(|(name, then)| now.get(name).is_some_and(|now| covers(&now.url, &then.url)))
}

/// Whether every request below `earlier` is also below `now`. It reads no file or variable.
fn covers(now: &Text, earlier: &Text) -> bool {
    let written_out = |text: &Text| match text {
        Text::Plain(url) => Url::parse(url.trim()).ok(),
        Text::Env { .. } | Text::File { .. } => None,
    };
    let (Some(wide), Some(narrow)) = (written_out(now), written_out(earlier)) else {
        return now == earlier;
    };
    let is_below = narrow
        .path()
        .strip_prefix(wide.path().trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    is_below && wide.origin() == narrow.origin() && wide.query() == narrow.query()
}

pub fn parse_method(name: &str) -> Result<Method, String> {
    match name.to_ascii_uppercase().as_str() {
        "GET" => Ok(Method::GET),
        "HEAD" => Ok(Method::HEAD),
        "POST" => Ok(Method::POST),
        "PUT" => Ok(Method::PUT),
        "PATCH" => Ok(Method::PATCH),
        "DELETE" => Ok(Method::DELETE),
        _ => Err(format!(
            "unknown method {:?}; use GET, HEAD, POST, PUT, PATCH or DELETE",
            text::message(name)
        )),
    }
}

pub fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name)
        .map_err(|_| format!("{:?} is not the name of a header", text::message(name)))?;
    let value = HeaderValue::try_from(value)
        .map_err(|_| format!("the header {name} has a line break or another control character"))?;
    Ok((name, value))
}

/// Refuses a path that any server might read as one outside the granted URL.
pub fn check_path(path: &str) -> Result<(), RequestError> {
    let route = path.split('?').next().unwrap_or_default().to_lowercase();
    // Some servers drop what follows a `;` in a segment.
    let is_parent = |segment: &str| segment.split(';').next() == Some("..");
    let climbs = route.replace("%2e", ".").split('/').any(is_parent);
    let hides_a_slash = ["\\", "%2f", "%5c", "%25"]
        .iter()
        .any(|escape| route.contains(escape));
    let names_a_host = route.starts_with("//") || route.contains("://");
    if climbs || hides_a_slash || names_a_host {
        let message = format!("the path {:?} leaves the granted URL", text::message(path));
        return Err(RequestError::NotCovered(message));
    }
    Ok(())
}

impl HttpGrant {
    fn texts(&self) -> Vec<&Text> {
        let mut texts = vec![&self.url];
        texts.extend(self.headers.values().chain(&self.proxy));
        if let Some(login) = &self.basic_auth {
            texts.extend([&login.username, &login.password]);
        }
        texts
    }

    /// The files that it reads.
    pub fn files(&self) -> Vec<PathBuf> {
        let of_texts = self.texts().into_iter().filter_map(Text::file);
        of_texts.chain(self.tls.files().cloned()).collect()
    }

    /// Whether it can be checked with no file or variable.
    pub fn is_written_out(&self) -> bool {
        let is_plain = |text: &&Text| matches!(text, Text::Plain(_));
        self.texts().iter().all(is_plain) && self.tls.files().next().is_none()
    }

    /// Makes every file's path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.url.anchor(folder);
        for value in self.headers.values_mut().chain(&mut self.proxy) {
            value.anchor(folder);
        }
        if let Some(login) = &mut self.basic_auth {
            login.username.anchor(folder);
            login.password.anchor(folder);
        }
        self.tls.anchor(folder);
    }

    /// Puts something valid in place of each value that this machine lacks, so that the rest can be
    /// checked. Returns what was lacking.
    pub fn pass_over_missing(&mut self) -> Vec<String> {
        let mut missing = Vec::new();
        missing.extend(self.url.pass_over(&format!("https://{STAND_IN}")));
        for value in self.headers.values_mut() {
            missing.extend(value.pass_over(STAND_IN));
        }
        if let Some(login) = &mut self.basic_auth {
            missing.extend(login.username.pass_over(STAND_IN));
            missing.extend(login.password.pass_over(STAND_IN));
        }
        if let Some(proxy) = &mut self.proxy {
            missing.extend(proxy.pass_over(PROXY_FROM_ENVIRONMENT));
        }
        missing.extend(self.tls.pass_over_missing());
        missing
    }

    /// Checks that the URL and the credentials can be read, and are valid.
    pub fn check(&self) -> Result<(), RequestError> {
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            let message = "`timeout` must be more than zero";
            return Err(RequestError::BadGrant(message.to_owned()));
        }
        let request = self.request(Method::POST, "", HeaderMap::new(), Vec::new())?;
        if self.tls != Tls::default() {
            request.route.open().map_err(RequestError::BadGrant)?;
        }
        Ok(())
    }

    /// A request to `path`, which must have passed [`check_path`]. The URL and the credentials are
    /// read afresh, and the grant's headers win over the given ones.
    pub fn request(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Request, RequestError> {
        let url = join(self.base_url().map_err(RequestError::BadGrant)?, path)?;
        // `Url` accepts more than can be sent, such as the host `${HOST}`.
        let Ok(server) = url.as_str().parse::<Uri>() else {
            let message = "the URL is too long, or its host has a character such as `{`";
            return Err(RequestError::BadGrant(message.to_owned()));
        };
        let route =
            read_route(&server, &self.tls, self.proxy.as_ref()).map_err(RequestError::BadGrant)?;
        self.add_headers(&mut headers)
            .map_err(RequestError::BadGrant)?;
        if let Some(login) = route.forwarding_proxy().and_then(|it| it.authorization()) {
            headers.insert(header::PROXY_AUTHORIZATION, login);
        }
        if !body.is_empty() {
            let json = HeaderValue::from_static("application/json");
            headers.entry(header::CONTENT_TYPE).or_insert(json);
        } else if method != Method::GET && method != Method::HEAD {
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        Ok(Request {
            method,
            url,
            headers,
            body,
            route,
            timeout: self.timeout.map_or(limits::REQUEST_TIME, |span| span.0),
        })
    }

    pub fn base_url(&self) -> Result<Url, String> {
        let mut url = match Url::parse(self.url.read()?.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => return Err("the URL is not one that starts with http:// or https://".to_owned()),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL holds a user or password; put those in `basicAuth`".to_owned());
        }
        url.set_fragment(None);
        Ok(url)
    }

    fn add_headers(&self, headers: &mut HeaderMap) -> Result<(), String> {
        for (name, value) in &self.headers {
            let (name, value) = parse_header(name, &value.read()?)?;
            headers.insert(name, value);
        }
        if let Some(login) = &self.basic_auth {
            let value = basic_login(&login.username.read()?, &login.password.read()?);
            headers.insert(header::AUTHORIZATION, value);
        }
        Ok(())
    }
}

/// Adds the route and the query of `path` to those of the granted `url`.
fn join(mut url: Url, path: &str) -> Result<Url, RequestError> {
    let (route, query) = path.split_once('?').unwrap_or((path, ""));
    if !route.is_empty() {
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{base}/{}", route.trim_start_matches('/')));
    }
    if query.is_empty() {
        return Ok(url);
    }
    for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
        if url.query_pairs().any(|(granted, _)| granted == name) {
            let message = "the query repeats a parameter of the granted URL";
            return Err(RequestError::NotCovered(message.to_owned()));
        }
    }
    let joined = match url.query() {
        Some(granted) => format!("{granted}&{query}"),
        None => query.to_owned(),
    };
    url.set_query(Some(&joined));
    Ok(url)
}
