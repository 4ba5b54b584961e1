//! From a request to its answer.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{explain, history, metrics, resend, status};
use crate::base::task::blocking;
use crate::supervisor::{Snapshot, Snapshots};

/// How long `redrive` waits for a pipeline that is busy.
const REDRIVE_WAIT: Duration = Duration::from_secs(5);
const MOST_SUGGESTED: usize = 5;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Redriven {
    pub redriven: usize,
    pub busy_pipelines: usize,
    /// The pipelines for which this host is a standby, each with where to ask.
    pub elsewhere: BTreeMap<String, String>,
}

pub struct Reply {
    status: StatusCode,
    content_type: &'static str,
    body: String,
}

impl Reply {
    fn text(status: StatusCode, line: &str) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{line}\n"),
        }
    }

    fn json(value: &impl Serialize) -> Self {
        let json = serde_json::to_string(value).expect("the answers are plain structs");
        Self {
            status: StatusCode::OK,
            content_type: "application/json",
            body: json + "\n",
        }
    }

    fn metrics(body: String) -> Self {
        Self {
            status: StatusCode::OK,
            content_type: "text/plain; version=0.0.4; charset=utf-8",
            body,
        }
    }

    pub fn into_response(self) -> http::Result<Response<Full<Bytes>>> {
        Response::builder()
            .status(self.status)
            .header("content-type", self.content_type)
            .body(self.body.into())
    }
}

pub struct Routes {
    snapshots: Snapshots,
    is_status_public: bool,
    /// Held while a report is made, so that a flood of requests takes one thread and no more.
    reporting: Arc<tokio::sync::Mutex<()>>,
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(uri.query()?.as_bytes());
    let (_, value) = pairs.find(|(key, _)| key == name)?;
    Some(value.into_owned())
}

/// Both ends count: a service mesh's sidecar hands on the requests of other Pods from a loopback
/// address, but to the Pod's own.
pub fn is_over_loopback(peer: SocketAddr, own: SocketAddr) -> bool {
    [peer, own]
        .iter()
        .all(|end| end.ip().to_canonical().is_loopback())
}

/// A page in a browser on this machine reaches loopback too. Its request has `Origin`, or else a `Host`
/// with the page's own domain, which its owner has pointed at loopback.
fn is_from_web_page(headers: &HeaderMap) -> bool {
    let host = headers.get("host").and_then(|value| value.to_str().ok());
    let url = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let domain = url.as_ref().and_then(Url::domain);
    headers.contains_key("origin") || domain.is_some_and(|name| name != "localhost")
}

impl Routes {
    pub fn new(snapshots: Snapshots, is_status_public: bool) -> Self {
        Self {
            snapshots,
            is_status_public,
            reporting: Default::default(),
        }
    }

    /// Why this client may not ask for this route, if it may not. A route is closed unless it is
    /// opened here.
    fn refusal(&self, request: &Request<Incoming>, is_local: bool) -> Option<&'static str> {
        let is_operator = is_local && !is_from_web_page(request.headers());
        match request.uri().path() {
            _ if is_operator => None,
            "/healthz" | "/readyz" | "/metrics" => None,
            "/status" | "/explain" | "/history" if self.is_status_public => None,
            "/redrive" => Some("redrive is taken from loopback only"),
            "/resend" => Some("resend is taken from loopback only"),
            _ => Some(
                "only /healthz, /readyz and /metrics are answered beyond loopback; \
                 ask localhost on the host's machine, as with kubectl exec or port-forward, \
                 or start it with --public-status to open /status, /explain and /history",
            ),
        }
    }

    /// `is_local` says that the request came over loopback.
    pub async fn answer(&self, request: Request<Incoming>, is_local: bool) -> Reply {
        if let Some(why) = self.refusal(&request, is_local) {
            return Reply::text(StatusCode::FORBIDDEN, why);
        }
        let Some(snapshot) = self.snapshots.borrow().clone() else {
            return Reply::text(StatusCode::SERVICE_UNAVAILABLE, "stopping");
        };
        let only = parameter(request.uri(), "pipeline");
        if let Some(name) = &only
            && !snapshot.pipelines.contains_key(name)
        {
            return no_such_pipeline(&snapshot, name);
        }
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        match request.uri().path() {
            "/healthz" if is_read => health(&snapshot),
            "/readyz" if is_read => readiness(&snapshot),
            "/metrics" if is_read => {
                self.report(move || Reply::metrics(metrics::render(&snapshot)))
                    .await
            }
            "/status" if is_read => {
                self.report(move || Reply::json(&status::Status::of(&snapshot, only.as_deref())))
                    .await
            }
            "/explain" if is_read => {
                let Some(key) = parameter(request.uri(), "key") else {
                    return Reply::text(StatusCode::BAD_REQUEST, "give ?key=NAMESPACE/NAME");
                };
                self.report(move || {
                    Reply::json(&explain::explain(&snapshot, &key, only.as_deref()))
                })
                .await
            }
            "/history" if is_read => {
                let key = parameter(request.uri(), "key");
                self.report(move || {
                    Reply::json(&history::history(
                        &snapshot,
                        key.as_deref(),
                        only.as_deref(),
                    ))
                })
                .await
            }
            "/redrive" if request.method() == Method::POST => {
                redrive(&snapshot, only.as_deref()).await
            }
            "/resend" if request.method() == Method::POST => {
                let key = parameter(request.uri(), "key");
                let all = parameter(request.uri(), "all").is_some_and(|it| it == "true");
                let resend =
                    move || resend::resend(&snapshot, key.as_deref(), all, only.as_deref());
                match blocking(resend).await {
                    Ok(answer) => Reply::json(&answer),
                    Err(why) => Reply::text(StatusCode::BAD_REQUEST, &why),
                }
            }
            "/healthz" | "/readyz" | "/metrics" | "/status" | "/explain" | "/history"
            | "/redrive" | "/resend" => Reply::text(StatusCode::METHOD_NOT_ALLOWED, "wrong method"),
            _ => Reply::text(
                StatusCode::NOT_FOUND,
                "try /healthz, /readyz, /metrics or /status",
            ),
        }
    }

    /// A report can be long, and takes the lock of each queue, so it is made off the watches' thread.
    async fn report(&self, make: impl FnOnce() -> Reply + Send + 'static) -> Reply {
        let turn = self.reporting.clone().lock_owned().await;
        // The turn goes with the work, which runs on even if its client has gone.
        blocking(move || {
            let _turn = turn;
            make()
        })
        .await
    }
}

/// A team knows its Pipeline by the name without the namespace.
fn no_such_pipeline(snapshot: &Snapshot, name: &str) -> Reply {
    let ending = format!("/{name}");
    let names = snapshot.pipelines.keys().map(String::as_str);
    let alike = Vec::from_iter(
        names
            .filter(|it| it.ends_with(&ending))
            .take(MOST_SUGGESTED),
    );
    let mut line = "there is no such pipeline".to_owned();
    if !alike.is_empty() {
        line += &format!("; did you mean {}?", alike.join(" or "));
    }
    Reply::text(StatusCode::NOT_FOUND, &line)
}

/// Fails only if a pipeline's thread has died. Neither an outage of the API server nor a tenant must restart
/// the Pod.
fn health(snapshot: &Snapshot) -> Reply {
    let mut running = snapshot
        .pipelines
        .values()
        .filter(|pipeline| pipeline.seat.is_none())
        .filter_map(|pipeline| pipeline.running.as_ref());
    if running.all(|running| running.handle.is_alive()) {
        Reply::text(StatusCode::OK, "ok")
    } else {
        Reply::text(
            StatusCode::INTERNAL_SERVER_ERROR,
            "a pipeline's thread has died",
        )
    }
}

fn readiness(snapshot: &Snapshot) -> Reply {
    let unready = status::unready(snapshot);
    if unready.is_empty() {
        Reply::text(StatusCode::OK, "ok")
    } else {
        let line = format!("not synced: {}", unready.join(", "));
        Reply::text(StatusCode::SERVICE_UNAVAILABLE, &line)
    }
}

async fn redrive(snapshot: &Snapshot, only: Option<&str>) -> Reply {
    let mut answers = Vec::new();
    let mut elsewhere = BTreeMap::new();
    for (name, pipeline) in snapshot.select(only) {
        elsewhere.extend(status::referral(pipeline).map(|it| (name.clone(), it)));
        if let Some(running) = &pipeline.running {
            answers.push(running.handle.redrive());
        }
    }
    let deadline = tokio::time::Instant::now() + REDRIVE_WAIT;
    let (mut redriven, mut busy) = (0, 0);
    for answer in answers {
        match tokio::time::timeout_at(deadline, answer).await {
            // A pipeline that has ended meanwhile gives no count.
            Ok(count) => redriven += count.unwrap_or(0),
            Err(_) => busy += 1,
        }
    }
    Reply::json(&Redriven {
        redriven,
        busy_pipelines: busy,
        elsewhere,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_over_loopback_if_both_its_ends_are() {
        let is =
            |peer: &str, own: &str| is_over_loopback(peer.parse().unwrap(), own.parse().unwrap());
        for end in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(is(end, end), "{end}");
        }
        for end in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            assert!(!is(end, "127.0.0.1:1") && !is("127.0.0.6:1", end), "{end}");
        }
    }
}
