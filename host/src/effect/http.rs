//! The `http` import: requests below a granted URL. Neither the plugin nor the log sees the URL or
//! its credentials.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::excerpt;
use super::sending::{Backend, CredentialFiles};
use super::{Backends, Call, Gate, Refusal, history, parse_options};
use crate::base::http_client::{self, Client, Response};
use crate::base::pace::Pace;
use crate::base::{headers, limits, text};
use crate::engine::pipeline::history::{Sent, SentFor, Status};
use crate::engine::pipeline::{Answer, GrantName, Routes};
use crate::engine::queue::{Event, Route};
use crate::grant::http::{
    HttpGrant, RESERVED_HEADERS, RequestError, check_path, missing, parse_header, parse_method,
};
use crate::grant::route::Rate;
use crate::grant::{Grantee, Grants};

/// Response headers that may give away the URL or a session.
const HIDDEN_HEADERS: [&str; 4] = ["location", "content-location", "set-cookie", "link"];

/// The host adds this response header to a refusal: the start of its body, fit for a log.
const EXCERPT_HEADER: &str = "informlet-excerpt";

pub struct Http {
    grantee: Grantee,
    endpoints: BTreeMap<String, Endpoint>,
    backend: Backend,
}

struct Endpoint {
    grant: HttpGrant,
    route: Route,
    client: Client,
    pace: Pace,
    /// A request may hold Secret values, which an answer may repeat.
    is_sensitive: bool,
    /// It may hold these too: the settings that came from `fromEnv` and `fromFile`.
    secret_settings: Vec<String>,
    /// Set by a `Retry-After`.
    paused_until: Mutex<Option<Instant>>,
    credentials: CredentialFiles,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SendOptions {
    method: Option<String>,
    path: String,
    headers: BTreeMap<String, String>,
    events: Option<Vec<String>>,
}

/// What a plugin asks to send, checked.
struct PluginRequest {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Vec<u8>,
    sent_for: SentFor,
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
    fn new(call: &Call, body: Vec<u8>, options: Option<&str>) -> Result<Self, Refusal> {
        let options: SendOptions = parse_options(options)?;
        let method =
            parse_method(options.method.as_deref().unwrap_or("POST")).map_err(Refusal::invalid)?;
        check_path(&options.path)?;
        if options.path.contains(char::is_control) {
            return Err(Refusal::invalid("the path has a control character"));
        }
        if options.headers.len() > limits::HEADERS {
            return Err(Refusal::limit(format!(
                "over the limit of {} headers in one request",
                limits::HEADERS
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
            sent_for: history::sent_for(call, options.events.as_deref())?,
        })
    }
}

/// The event's id, with a number for each request after its first. A flush has no id, and in a
/// batch only the plugin knows which event a request is for.
fn idempotency_key(call: &Call) -> Option<HeaderValue> {
    let [Event { id, .. }] = call.events[..] else {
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
    pub(super) fn new(
        grants: &Grants,
        secret_settings: &[String],
        backends: &Backends,
        gate: &Arc<Gate>,
        routes: &Routes,
    ) -> Self {
        let mut endpoints = BTreeMap::new();
        for (name, grant) in &grants.http {
            let endpoint = Endpoint {
                grant: grant.clone(),
                route: routes.of(&GrantName::Http(name.clone())),
                client: Client::default(),
                pace: Pace::new(Rate::interval(grant.per_second)),
                is_sensitive: backends.is_sensitive(grants),
                secret_settings: secret_settings.to_vec(),
                paused_until: Mutex::default(),
                credentials: CredentialFiles::new(grant.files()),
            };
            endpoints.insert(name.clone(), endpoint);
        }
        Self {
            grantee: grants.grantee.clone(),
            endpoints,
            backend: Backend::new(grants, backends, gate),
        }
    }

    /// Whether a file of the grant `name` has changed since its last request.
    pub fn has_new_credentials(&self, name: &str) -> bool {
        let endpoint = self.endpoints.get(name);
        endpoint.is_some_and(|it| it.credentials.have_changed_since_use())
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
        let mut request = PluginRequest::new(call, body, options)?;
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
            Backend::Preview(printer, stubs) => {
                let details = json!({
                    "grant": name,
                    "method": request.method.as_str(),
                    "path": request.path,
                    "body": printer.shown(&request.body),
                });
                printer.print("http", &details)?;
                let Some(stubs) = stubs else {
                    return Ok(no_content());
                };
                let answer = stubs.answer(name, &request.method, &request.path);
                answer.map_err(Refusal::unavailable)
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
        let grant = GrantName::Http(name.to_owned());
        call.check_route(&grant, self.route)?;
        call.check_not_paused(&grant)?;
        self.check_not_busy(name, call)?;
        let turn = async {
            self.pace.wait_for_turn().await;
            Ok(())
        };
        gate.run(turn).await?;
        // Another call may have met a `Retry-After` meanwhile.
        self.check_not_busy(name, call)?;

        self.credentials.note_use();
        let is_delete = request.method == Method::DELETE;
        let mut sent = Sent::new(grant.clone(), Status::NO_ANSWER);
        sent.method = Some(request.method.clone());
        let sent_for = request.sent_for.clone();
        let result = self.exchange(request, gate, &mut sent.status).await;
        self.pace.note_answer();
        call.note_sent(sent_for, sent);
        match &result {
            Ok(response) => call.note_answer(&grant, self.answer_of(response, is_delete)),
            Err(refusal) if refusal.is_unavailable() => {
                call.note_answer(&grant, Answer::Unavailable)
            }
            Err(_) => {}
        }
        result.map_err(|refusal| Refusal {
            message: format!("{name:?}: {}", refusal.message),
            ..refusal
        })
    }

    fn check_not_busy(&self, name: &str, call: &mut Call) -> Result<(), Refusal> {
        let paused_until = *self.paused_until.lock();
        let Some(until) = paused_until.filter(|until| *until > Instant::now()) else {
            return Ok(());
        };
        call.note_answer(&GrantName::Http(name.to_owned()), Answer::Busy { until });
        Err(Refusal::unavailable(format!(
            "the grant {name:?} is paused by a Retry-After"
        )))
    }

    /// Sets `status` if there is an answer, even one that is too large to read.
    async fn exchange(
        &self,
        request: PluginRequest,
        gate: &Gate,
        status: &mut Status,
    ) -> Result<Response, Refusal> {
        let request =
            self.grant
                .request(request.method, &request.path, request.headers, request.body)?;
        let sent = excerpt::Sent::of(&request);
        let exchange = async { Ok(self.client.send(request, limits::RESPONSE_BYTES).await) };
        let result = gate.run(exchange).await?;
        if let Ok(Response { status: code, .. })
        | Err(http_client::Error::TooLarge { status: code, .. }) = &result
        {
            *status = Status::Http(code.as_u16());
        }
        let mut response = result?;
        for name in HIDDEN_HEADERS {
            response.headers.remove(name);
        }
        response.headers.remove(EXCERPT_HEADER);
        if !response.status.is_success() && !self.is_sensitive {
            let excerpt = sent.excerpt_of(&response.body, &self.secret_settings);
            if let Ok(excerpt) = HeaderValue::from_bytes(excerpt.as_bytes()) {
                response.headers.insert(EXCERPT_HEADER, excerpt);
            }
        }
        Ok(response)
    }

    /// Also begins the pause that the response asks for.
    fn answer_of(&self, response: &Response, is_delete: bool) -> Answer {
        let is_busy = matches!(
            response.status,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        );
        if is_busy
            && let Some(wait) = headers::retry_after(&response.headers)
            && !wait.is_zero()
        {
            let until = Instant::now() + wait;
            *self.paused_until.lock() = Some(until);
            return Answer::Busy { until };
        }
        match response.status.as_u16() {
            404 | 410 if is_delete => Answer::Absent,
            403 | 404 => Answer::Refused,
            401 => Answer::Unauthorized,
            408 | 429 | 500.. => Answer::Unavailable,
            _ => Answer::Served,
        }
    }
}
