//! `--listen`: health, metrics, status, and the questions that an operator asks.

pub mod explain;
mod metrics;
pub mod status;

use std::net::SocketAddr;
use std::time::Duration;

use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::Serialize;
use tokio::net::TcpListener;

use crate::pipeline::Pipeline;
use crate::run::live::HostHandle;

const TEXT: &str = "text/plain; charset=utf-8";
/// How long `redrive` waits for a pipeline that is busy.
const BUSY: Duration = Duration::from_secs(5);

type Reply = (StatusCode, &'static str, String);

fn text(status: StatusCode, line: &str) -> Reply {
    (status, TEXT, format!("{line}\n"))
}

fn json(value: &impl Serialize) -> Option<Reply> {
    Some((
        StatusCode::OK,
        "application/json",
        serde_json::to_string(value).ok()? + "\n",
    ))
}

pub async fn serve(listener: TcpListener, host: HostHandle) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let host = host.clone();
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| async {
                let stopping = || text(StatusCode::SERVICE_UNAVAILABLE, "stopping");
                let (status, content_type, body) =
                    route(request, peer, &host).await.unwrap_or_else(stopping);
                Response::builder()
                    .status(status)
                    .header("content-type", content_type)
                    .body(Full::<Bytes>::from(body))
            });
            let _ = hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service)
                .await;
        });
    }
}

/// A page in a browser on this machine is no operator, and browsers always send `Origin`.
fn is_operator(peer: SocketAddr, headers: &HeaderMap) -> bool {
    peer.ip().to_canonical().is_loopback() && !headers.contains_key("origin")
}

/// `None` once the host is stopping.
async fn route(request: Request<Incoming>, peer: SocketAddr, host: &HostHandle) -> Option<Reply> {
    let parameter = |name: &str| {
        url::form_urlencoded::parse(request.uri().query()?.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    };
    let only = parameter("pipeline");
    if let Some(name) = only.clone()
        && !host.ask(move |host| host.slots.contains_key(&name)).await?
    {
        return Some(text(StatusCode::NOT_FOUND, "there is no such pipeline"));
    }
    let reads = [Method::GET, Method::HEAD].contains(request.method());
    Some(match request.uri().path() {
        "/healthz" if reads => {
            // A restart mends a thread that has died. It does nothing for a server that is away.
            let alive = host
                .ask(|host| {
                    host.slots
                        .values()
                        .flat_map(|slot| &slot.running)
                        .all(|running| running.thread.is_alive())
                })
                .await?;
            if alive {
                text(StatusCode::OK, "ok")
            } else {
                text(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "a pipeline's thread has died",
                )
            }
        }
        "/readyz" if reads => match &host.ask(|host| status::unready(host).join(", ")).await?[..] {
            "" => text(StatusCode::OK, "ok"),
            names => text(
                StatusCode::SERVICE_UNAVAILABLE,
                &format!("not synced: {names}"),
            ),
        },
        "/metrics" if reads => (
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            host.ask(|host| metrics::render(host)).await?,
        ),
        "/status" if reads => json(&host.ask(|host| status::Status::of(host)).await?)?,
        "/explain" if reads => match parameter("key") {
            Some(key) => json(
                &host
                    .ask(move |host| explain::explain(host, &key, only.as_deref()))
                    .await?,
            )?,
            None => text(StatusCode::BAD_REQUEST, "give ?key=NAMESPACE/NAME"),
        },
        "/redrive" if !is_operator(peer, request.headers()) => {
            text(StatusCode::FORBIDDEN, "redrive is taken from loopback only")
        }
        "/redrive" if request.method() == Method::POST => {
            let ask = move |host: &mut crate::run::live::Host| {
                let slots = host
                    .slots
                    .iter()
                    .filter(|(name, _)| only.as_ref().is_none_or(|only| only == *name));
                slots
                    .flat_map(|(_, slot)| &slot.running)
                    .map(|running| running.thread.with(Pipeline::redrive))
                    .collect::<Vec<_>>()
            };
            let counts = futures_util::future::join_all(
                host.ask(ask)
                    .await?
                    .into_iter()
                    .map(|count| tokio::time::timeout(BUSY, count)),
            )
            .await;
            let busy = counts.iter().filter(|count| count.is_err()).count();
            json(
                &serde_json::json!({ "redriven": counts.into_iter().flatten().flatten().sum::<usize>(), "busyPipelines": busy }),
            )?
        }
        "/healthz" | "/readyz" | "/metrics" | "/status" | "/explain" | "/redrive" => {
            text(StatusCode::METHOD_NOT_ALLOWED, "wrong method")
        }
        _ => text(
            StatusCode::NOT_FOUND,
            "try /healthz, /readyz, /metrics or /status",
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_peer_on_loopback_may_redrive() {
        let may = |peer: &str| is_operator(peer.parse().unwrap(), &HeaderMap::new());
        assert!(may("127.0.0.1:1") && may("[::1]:1") && may("[::ffff:127.0.0.1]:1"));
        assert!(!may("192.0.2.1:1") && !may("[2001:db8::1]:1") && !may("[::ffff:192.0.2.1]:1"));
    }
}
