//! Requests below a granted URL. Neither the plugin nor the log sees the URL or its credentials.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use base64::Engine;
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{Call, Refusal, options};
use crate::config::HttpGrant;
use crate::{limits, text};

/// Headers that say where a request goes, or how it is framed.
const HOSTS_OWN: [&str; 8] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "trailer",
    "expect",
];
/// Response headers that may give away the URL or a session.
const HIDDEN: [&str; 4] = ["location", "content-location", "set-cookie", "link"];

static CLIENT: LazyLock<Client<HttpsConnector<HttpConnector>, Full<Bytes>>> = LazyLock::new(|| {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    // A machine with no CA roots can still speak plain HTTP.
    let tls = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider.clone())
        .unwrap_or_else(|_| {
            let config = rustls::ClientConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions();
            let config = config
                .expect("ring supports the default versions")
                .with_root_certificates(rustls::RootCertStore::empty());
            HttpsConnectorBuilder::new().with_tls_config(config.with_no_client_auth())
        });
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(tls.https_or_http().enable_http1().wrap_connector(tcp))
});

pub struct Endpoint {
    grant: HttpGrant,
    paused_until: Mutex<Option<Instant>>,
}

impl Endpoint {
    pub fn new(grant: HttpGrant) -> Self {
        Self {
            grant,
            paused_until: Mutex::default(),
        }
    }
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SendOptions {
    method: Option<String>,
    path: String,
    headers: BTreeMap<String, String>,
}

pub(super) fn method(name: &str) -> Result<Method, String> {
    let known = [
        Method::GET,
        Method::HEAD,
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::DELETE,
    ];
    let found = known
        .into_iter()
        .find(|method| method.as_str().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        format!(
            "unknown method {:?}; use GET, HEAD, POST, PUT, PATCH or DELETE",
            text::message(name)
        )
    })
}

fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name)
        .map_err(|_| format!("{:?} is not the name of a header", text::message(name)))?;
    let value = HeaderValue::try_from(value)
        .map_err(|_| format!("the header {name} has a line break or another control character"))?;
    Ok((name, value))
}

fn check_path(path: &str) -> Result<(), Refusal> {
    let route = path.split('?').next().unwrap_or_default().to_lowercase();
    let climbs = route
        .replace("%2e", ".")
        .split('/')
        .any(|segment| segment.split(';').next() == Some(".."));
    let hides_a_slash = ["\\", "%2f", "%5c", "%25"]
        .iter()
        .any(|odd| route.contains(odd));
    if climbs || hides_a_slash || route.starts_with("//") || route.contains("://") {
        return Err(Refusal::denied(format!(
            "the path {:?} leaves the granted URL",
            text::message(path)
        )));
    }
    if path.contains(char::is_control) {
        return Err(Refusal::invalid("the path has a control character"));
    }
    Ok(())
}

/// Reads the URL and the credentials afresh. The grant's headers win over the given ones.
pub(super) fn request(
    grant: &HttpGrant,
    method: Method,
    path: &str,
    mut headers: HeaderMap,
    body: Vec<u8>,
) -> Result<Request<Full<Bytes>>, Refusal> {
    let bad_url =
        || Refusal::unavailable("the URL is not one that starts with http:// or https://");
    let mut url = url::Url::parse(grant.url.read().map_err(Refusal::unavailable)?.trim())
        .map_err(|_| bad_url())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(bad_url());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Refusal::unavailable(
            "the URL holds a user or password; put those in `basicAuth`",
        ));
    }
    let (route, query) = path.split_once('?').unwrap_or((path, ""));
    if !route.is_empty() {
        url.set_path(&format!(
            "{}/{}",
            url.path().trim_end_matches('/'),
            route.trim_start_matches('/')
        ));
    }
    if !query.is_empty() {
        let fixed: Vec<_> = url
            .query_pairs()
            .map(|(name, _)| name.into_owned())
            .collect();
        if url::form_urlencoded::parse(query.as_bytes())
            .any(|(name, _)| fixed.iter().any(|fixed| *fixed == name))
        {
            return Err(Refusal::denied(
                "the query repeats a parameter of the granted URL",
            ));
        }
        url.set_query(Some(
            &url.query()
                .map_or_else(|| query.to_owned(), |own| format!("{own}&{query}")),
        ));
    }
    url.set_fragment(None);

    for (name, value) in &grant.headers {
        let (name, value) = value
            .read()
            .and_then(|value| parse_header(name, &value))
            .map_err(Refusal::unavailable)?;
        headers.insert(name, value);
    }
    if let Some(login) = &grant.basic_auth {
        let pair = login
            .username
            .read()
            .and_then(|user| Ok(format!("{user}:{}", login.password.read()?)));
        let basic = pair.and_then(|pair| {
            parse_header(
                "authorization",
                &format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair)),
            )
        });
        let (name, value) = basic.map_err(Refusal::unavailable)?;
        headers.insert(name, value);
    }
    headers
        .entry(header::USER_AGENT)
        .or_insert(HeaderValue::from_static(concat!(
            "informlet/",
            env!("CARGO_PKG_VERSION")
        )));
    if !body.is_empty() {
        headers
            .entry(header::CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));
    } else if method != Method::GET && method != Method::HEAD {
        headers.insert(header::CONTENT_LENGTH, 0.into());
    }
    let mut request = Request::builder()
        .method(method)
        .uri(url.as_str())
        .body(Full::from(body))
        .map_err(|_| bad_url())?;
    *request.headers_mut() = headers;
    Ok(request)
}

pub fn check_http_grant(grant: &HttpGrant) -> Result<(), String> {
    request(grant, Method::POST, "", HeaderMap::new(), Vec::new())
        .map(drop)
        .map_err(|refusal| refusal.message)
}

pub async fn send(
    request: Request<Full<Bytes>>,
    time: Duration,
    most_bytes: usize,
) -> Result<Response, Refusal> {
    let host = request.uri().host().unwrap_or_default().to_owned();
    let failed = |error: &dyn std::error::Error| {
        Refusal::unavailable(format!(
            "the request failed: {}",
            text::chain(error).replace(&host, "the host")
        ))
    };
    let exchange = async {
        let (head, mut stream) = CLIENT
            .request(request)
            .await
            .map_err(|error| failed(&error))?
            .into_parts();
        let mut body = Vec::new();
        while let Some(frame) = stream.frame().await {
            body.extend_from_slice(
                &frame
                    .map_err(|error| failed(&error))?
                    .into_data()
                    .unwrap_or_default(),
            );
            if body.len() > most_bytes {
                let message = format!(
                    "the response ({}) is over the limit of {}",
                    head.status,
                    text::size(most_bytes)
                );
                return Err(if head.status.is_server_error() {
                    Refusal::unavailable(message)
                } else {
                    Refusal::limit(message)
                });
            }
        }
        Ok(Response {
            status: head.status,
            headers: head.headers,
            body,
        })
    };
    tokio::time::timeout(time, exchange)
        .await
        .map_err(|_| Refusal::unavailable(format!("the request timed out after {time:.0?}")))?
}

impl Call {
    pub async fn send(
        &mut self,
        name: &str,
        body: Vec<u8>,
        given: Option<&str>,
    ) -> Result<Response, Refusal> {
        let effects = self.effects.clone();
        let shown = text::message(name);
        let denied = || {
            effects.denial(
                &format!("send requests to {shown:?}"),
                &format!("http: {{ {shown}: {{ url: URL }} }}"),
            )
        };
        let endpoint = effects.http.get(name).ok_or_else(denied)?;
        let SendOptions {
            method: verb,
            path,
            headers: asked,
        } = options(given)?;
        let verb = method(verb.as_deref().unwrap_or("POST")).map_err(Refusal::invalid)?;
        check_path(&path)?;
        if asked.len() > 100 {
            return Err(Refusal::limit(
                "over the limit of 100 headers in one request",
            ));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &asked {
            let (name, value) = parse_header(name, value).map_err(Refusal::invalid)?;
            if HOSTS_OWN.contains(&name.as_str()) {
                return Err(Refusal::denied(format!(
                    "the header {name} is the host's to set"
                )));
            }
            headers.insert(name, value);
        }
        self.sends += 1;
        let suffix = match self.sends {
            1 => String::new(),
            count => format!("-{count}"),
        };
        if let [id] = self.ids[..]
            && let Ok(key) = HeaderValue::try_from(format!("{id:032x}{suffix}"))
        {
            headers.entry("idempotency-key").or_insert(key);
        }
        self.spend_request(body.len())?;

        if self.is_replay || !effects.performs.requests {
            if !self.is_replay {
                effects.preview("http", &json!({ "grant": name, "method": verb.as_str(), "path": path, "body": effects.shown(&body) }))?;
            }
            return Ok(Response {
                status: StatusCode::NO_CONTENT,
                headers: HeaderMap::new(),
                body: Vec::new(),
            });
        }
        let paused = endpoint
            .paused_until
            .lock()
            .filter(|until| *until > Instant::now());
        if paused.is_some() {
            self.paused = self.paused.max(paused);
            return Err(Refusal::unavailable(format!(
                "the grant {shown:?} is paused by a Retry-After"
            )));
        }
        let request = request(&endpoint.grant, verb, &path, headers, body)?;
        let exchange = send(request, limits::REQUEST_TIME, limits::RESPONSE_BYTES);
        let mut response = effects.gate.admit(exchange).await?;
        let asks_for_a_pause = matches!(
            response.status,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        );
        if let Some(wait) = crate::source::retry_after(&response.headers)
            .filter(|wait| asks_for_a_pause && !wait.is_zero())
        {
            self.paused = Some(Instant::now() + wait);
            *endpoint.paused_until.lock() = self.paused;
        }
        HIDDEN
            .iter()
            .for_each(|name| drop(response.headers.remove(*name)));
        Ok(response)
    }
}
