//! `allow.http`: requests below a URL, with credentials that the plugin never sees.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Uri};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Missing, Text};
use crate::base::http_client::Request;
use crate::base::text;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpGrant {
    pub url: Text,
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    pub basic_auth: Option<BasicAuth>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: Text,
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

pub fn missing(name: &str) -> Missing {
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
    pub fn texts(&self) -> Vec<&Text> {
        let mut texts = vec![&self.url];
        texts.extend(self.headers.values());
        if let Some(login) = &self.basic_auth {
            texts.extend([&login.username, &login.password]);
        }
        texts
    }

    /// A digest of what its files hold now, which changes when a credential is renewed.
    pub fn digest_of_files(&self) -> u64 {
        let files = self
            .texts()
            .into_iter()
            .filter(|text| text.file().is_some());
        let contents: Vec<_> = files.filter_map(|text| text.read().ok()).collect();
        xxhash_rust::xxh3::xxh3_64(contents.join("\n").as_bytes())
    }

    /// Makes every file's path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.url.anchor(folder);
        for value in self.headers.values_mut() {
            value.anchor(folder);
        }
        if let Some(login) = &mut self.basic_auth {
            login.username.anchor(folder);
            login.password.anchor(folder);
        }
    }

    /// Checks that the URL and the credentials can be read, and are valid.
    pub fn check(&self) -> Result<(), RequestError> {
        self.request(Method::POST, "", HeaderMap::new(), Vec::new())?;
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
        if url.as_str().parse::<Uri>().is_err() {
            let message = "the URL is too long, or its host has a character such as `{`";
            return Err(RequestError::BadGrant(message.to_owned()));
        }
        self.add_headers(&mut headers)
            .map_err(RequestError::BadGrant)?;
        if !body.is_empty() {
            let json = HeaderValue::from_static("application/json");
            headers.entry(header::CONTENT_TYPE).or_insert(json);
        } else if method != Method::GET && method != Method::HEAD {
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let mut request = Request::new(method, url);
        *request.headers_mut() = headers;
        *request.body_mut() = Some(body.into());
        Ok(request)
    }

    fn base_url(&self) -> Result<Url, String> {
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
            let pair = format!("{}:{}", login.username.read()?, login.password.read()?);
            let encoded = base64::prelude::BASE64_STANDARD.encode(pair);
            let (name, value) = parse_header("authorization", &format!("Basic {encoded}"))?;
            headers.insert(name, value);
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
