//! The `http` import: requests below a granted URL. Neither the plugin nor the log sees the URL or
//! its credentials.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{Backends, Call, Gate, Printer, Refusal, parse_options};
use crate::base::http_client::{self, Response};
use crate::base::{limits, text};
use crate::grant::http::{
    HttpGrant, RequestError, check_path, missing, parse_header, parse_method,
};
use crate::grant::{Grantee, Grants};

const MAX_HEADERS: usize = 100;
/// Request headers that say where a request goes, or how it is framed.
const RESERVED_HEADERS: [&str; 8] = [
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
const HIDDEN_HEADERS: [&str; 4] = ["location", "content-location", "set-cookie", "link"];

pub struct Http {
    grantee: Grantee,
    endpoints: BTreeMap<String, Endpoint>,
    backend: Backend,
}

enum Backend {
    Network(Arc<Gate>),
    Preview(Printer),
}

struct Endpoint {
    grant: HttpGrant,
    /// Set by a `Retry-After`.
    paused_until: Mutex<Option<Instant>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SendOptions {
    method: Option<String>,
    path: String,
    headers: BTreeMap<String, String>,
}

/// What a plugin asks to send, checked.
struct PluginRequest {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl From<RequestError> for Refusal {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::BadGrant(message) => Self::unavailable(message),
            RequestError::NotCovered(message) => Self::denied(message),
        }
    }
}

impl From<http_client::Error> for Refusal {
    fn from(error: http_client::Error) -> Self {
        match error {
            // An oversized 5xx is worth a retry. Any other oversized response would come again.
            http_client::Error::TooLarge { status, .. } if !status.is_server_error() => {
                Self::limit(error.to_string())
            }
            _ => Self::unavailable(error.to_string()),
        }
    }
}

impl PluginRequest {
    fn new(body: Vec<u8>, options: Option<&str>) -> Result<Self, Refusal> {
        let options: SendOptions = parse_options(options)?;
        let method =
            parse_method(options.method.as_deref().unwrap_or("POST")).map_err(Refusal::invalid)?;
        check_path(&options.path)?;
        if options.path.contains(char::is_control) {
            return Err(Refusal::invalid("the path has a control character"));
        }
        if options.headers.len() > MAX_HEADERS {
            return Err(Refusal::limit(format!(
                "over the limit of {MAX_HEADERS} headers in one request"
            )));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &options.headers {
            let (name, value) = parse_header(name, value).map_err(Refusal::invalid)?;
            if RESERVED_HEADERS.contains(&name.as_str()) {
                return Err(Refusal::denied(format!(
                    "the header {name} is the host's to set"
                )));
            }
            headers.insert(name, value);
        }
        Ok(Self {
            method,
            path: options.path,
            headers,
            body,
        })
    }
}

/// The event's id, with a number for each request after its first. A flush has no id.
fn idempotency_key(call: &Call) -> Option<HeaderValue> {
    let [id] = call.event_ids[..] else {
        return None;
    };
    let key = match call.http_requests {
        1 => format!("{id:032x}"),
        number => format!("{id:032x}-{number}"),
    };
    key.try_into().ok()
}

/// What a plugin is told of a request that is not sent.
fn no_content() -> Response {
    Response {
        status: StatusCode::NO_CONTENT,
        headers: HeaderMap::new(),
        body: Vec::new(),
    }
}

impl Http {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>) -> Self {
        let mut endpoints = BTreeMap::new();
        for (name, grant) in &grants.http {
            let endpoint = Endpoint {
                grant: grant.clone(),
                paused_until: Mutex::default(),
            };
            endpoints.insert(name.clone(), endpoint);
        }
        let backend = if backends.mode.sends_requests() {
            Backend::Network(gate.clone())
        } else {
            Backend::Preview(Printer::new(grants, backends))
        };
        Self {
            grantee: grants.grantee.clone(),
            endpoints,
            backend,
        }
    }

    /// Sends a request under the grant `name`.
    pub async fn send(
        &self,
        call: &mut Call,
        name: &str,
        body: Vec<u8>,
        options: Option<&str>,
    ) -> Result<Response, Refusal> {
        let Some(endpoint) = self.endpoints.get(name) else {
            return Err(Refusal::denied(
                self.grantee.denial(&missing(&text::message(name))),
            ));
        };
        let mut request = PluginRequest::new(body, options)?;
        call.http_requests += 1;
        if let Some(key) = idempotency_key(call) {
            request.headers.entry("idempotency-key").or_insert(key);
        }
        call.count_request(request.body.len())?;
        if call.is_replay {
            return Ok(no_content());
        }
        match &self.backend {
            Backend::Network(gate) => endpoint.send(name, request, call, gate).await,
            Backend::Preview(printer) => {
                let details = json!({
                    "grant": name,
                    "method": request.method.as_str(),
                    "path": request.path,
                    "body": printer.shown(&request.body),
                });
                printer.print("http", &details)?;
                Ok(no_content())
            }
        }
    }
}

impl Endpoint {
    async fn send(
        &self,
        name: &str,
        request: PluginRequest,
        call: &mut Call,
        gate: &Gate,
    ) -> Result<Response, Refusal> {
        let paused_until = self
            .paused_until
            .lock()
            .filter(|until| *until > Instant::now());
        if paused_until.is_some() {
            call.paused_until = call.paused_until.max(paused_until);
            let name = text::message(name);
            return Err(Refusal::unavailable(format!(
                "the grant {name:?} is paused by a Retry-After"
            )));
        }

        let request =
            self.grant
                .request(request.method, &request.path, request.headers, request.body)?;
        let exchange = async { Ok(http_client::send(request, limits::RESPONSE_BYTES).await?) };
        let mut response = gate.run(exchange).await?;

        let is_busy = matches!(
            response.status,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        );
        if is_busy
            && let Some(wait) = http_client::retry_after(&response.headers)
            && !wait.is_zero()
        {
            call.paused_until = Some(Instant::now() + wait);
            *self.paused_until.lock() = call.paused_until;
        }
        for name in HIDDEN_HEADERS {
            response.headers.remove(name);
        }
        Ok(response)
    }
}
