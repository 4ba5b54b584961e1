//! `--listen`: health, metrics, status, and the questions that an operator asks.
//!
//! Every route reads the supervisor's newest snapshot, and none waits for the supervisor.

mod about;
pub mod concern;
pub mod explain;
pub mod history;
mod keys_meant;
mod metrics;
mod plugin_metrics;
pub mod resend;
mod routes;
pub mod status;
mod whereabouts;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
pub use routes::Redriven;
use routes::{Routes, is_over_loopback};
use tokio::net::TcpListener;

use crate::base::descriptors;
use crate::base::listener::Listener;
use crate::supervisor::Snapshots;

/// For a client that does not read its answer. hyper ends one that sends no request after 30 s.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

/// With `is_status_public`, the routes that name objects answer everyone.
pub async fn serve(socket: TcpListener, snapshots: Snapshots, is_status_public: bool) {
    let routes = Arc::new(Routes::new(snapshots, is_status_public));
    let mut listener = Listener::new("--listen", socket, descriptors::for_admin(), IDLE_LIMIT);
    loop {
        let (connection, peer) = listener.accept().await;
        let is_local = connection
            .local_addr()
            .is_ok_and(|own| is_over_loopback(peer, own));
        let requests = connection.requests.clone();
        let routes = routes.clone();
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| async {
                let _serving = requests.begin();
                routes.answer(request, is_local).await.into_response()
            });
            // An error concerns only this client, which has gone or does not speak HTTP.
            let _ = hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(connection), service)
                .await;
        });
    }
}
