//! `--listen`: health, metrics, status, and the questions that an operator asks.
//!
//! Every route reads the supervisor's newest snapshot, and none waits for the supervisor.

pub mod explain;
mod metrics;
mod routes;
pub mod status;

use std::sync::Arc;

use hyper_util::rt::{TokioIo, TokioTimer};
use routes::Routes;
use tokio::net::TcpListener;

use crate::base::listener;
use crate::supervisor::Snapshots;

pub async fn serve(listener: TcpListener, snapshots: Snapshots) {
    let routes = Arc::new(Routes::new(snapshots));
    loop {
        let (stream, peer) = listener::accept(&listener).await;
        let routes = routes.clone();
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| async {
                routes.answer(request, peer).await.into_response()
            });
            // An error concerns only this client, which has gone or does not speak HTTP.
            let _ = hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service)
                .await;
        });
    }
}
