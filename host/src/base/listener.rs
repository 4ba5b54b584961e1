//! Listening for TCP connections.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tracing::warn;

use super::connection::Connection;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let mut bound = TcpListener::bind(address).await;
    // `[::]` takes both families, but a machine may have no IPv6.
    if bound.is_err() && address.ip() == Ipv6Addr::UNSPECIFIED {
        bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    bound.with_context(|| format!("cannot listen on {address}"))
}

/// Accepts no more than so many connections at a time. At that limit the one that has been idle
/// longest gives way to a new one, and if none is idle the new one waits.
pub struct Listener {
    /// Which server this is, for the log.
    server: &'static str,
    socket: TcpListener,
    limit: usize,
    idle_limit: Duration,
    places: Arc<Semaphore>,
    room_wanted: Arc<Notify>,
    warned_at: Option<Instant>,
}

impl Listener {
    /// A connection ends when it has been idle for `idle_limit`.
    pub fn new(
        server: &'static str,
        socket: TcpListener,
        limit: usize,
        idle_limit: Duration,
    ) -> Self {
        Self {
            server,
            socket,
            limit,
            idle_limit,
            places: Arc::new(Semaphore::new(limit)),
            room_wanted: Arc::default(),
            warned_at: None,
        }
    }

    pub async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (stream, peer) = self.next_stream().await;
        // Send each small message at once. A failure only costs latency.
        let _ = stream.set_nodelay(true);
        if self.places.available_permits() == 0 {
            if self.is_warning_due() {
                warn!(
                    server = self.server,
                    limit = self.limit,
                    "at the limit of connections, so idle ones end and new ones wait; it follows from `ulimit -n`"
                );
            }
            self.room_wanted.notify_one();
        }
        let place = self.places.clone().acquire_owned().await;
        let place = place.expect("the semaphore is never closed");
        let connection = Connection::new(stream, place, self.idle_limit, self.room_wanted.clone());
        (connection, peer)
    }

    /// An error most likely means that the process is out of descriptors, and trying again at once
    /// would spin.
    async fn next_stream(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let error = match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(error) => error,
            };
            if self.is_warning_due() {
                warn!(server = self.server, %error, "cannot accept a connection");
            }
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
        }
    }

    fn is_warning_due(&mut self) -> bool {
        let is_due = self
            .warned_at
            .is_none_or(|at| at.elapsed() >= WARNING_INTERVAL);
        if is_due {
            self.warned_at = Some(Instant::now());
        }
        is_due
    }
}
