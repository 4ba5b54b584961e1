//! An accepted connection, which ends if it stays idle.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, MaybeDone, maybe_done};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedSemaphorePermit, watch};

/// How long a client has to make its request before its connection may give way to a new one.
const GRACE: Duration = Duration::from_millis(100);

/// Counts the requests that are being served on one connection. With none, it is idle.
#[derive(Clone, Default)]
pub struct Requests(watch::Sender<usize>);

/// Keeps its connection from being idle.
pub struct Serving(Requests);

impl Requests {
    pub fn begin(&self) -> Serving {
        self.0.send_modify(|count| *count += 1);
        Serving(self.clone())
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let Self(Requests(count)) = self;
        count.send_modify(|count| *count -= 1);
    }
}

/// Once it has ended, reads and writes fail, which makes its server drop it.
pub struct Connection {
    stream: TcpStream,
    pub requests: Requests,
    ended: MaybeDone<BoxFuture<'static, ()>>,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    /// It ends when it has been idle for `idle_limit`, or is idle and woken by `room_wanted`.
    pub(super) fn new(
        stream: TcpStream,
        place: OwnedSemaphorePermit,
        idle_limit: Duration,
        room_wanted: Arc<Notify>,
    ) -> Self {
        let requests = Requests::default();
        let ended = idle_too_long(requests.clone(), idle_limit, room_wanted);
        Self {
            stream,
            requests,
            ended: maybe_done(ended.boxed()),
            _place: place,
        }
    }

    pub fn local_addr(&self) -> io::Result<std::net::SocketAddr> {
        self.stream.local_addr()
    }

    /// Also has the task woken when the connection ends.
    fn open_stream(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.ended.poll_unpin(context) {
            Poll::Ready(()) => Err(io::ErrorKind::TimedOut.into()),
            Poll::Pending => Ok(Pin::new(&mut self.stream)),
        }
    }
}

async fn idle_too_long(requests: Requests, idle_limit: Duration, room_wanted: Arc<Notify>) {
    let mut count = requests.0.subscribe();
    loop {
        let is_idle = *count.borrow_and_update() == 0;
        let gives_way = async {
            tokio::time::sleep(GRACE).await;
            room_wanted.notified().await;
        };
        tokio::select! {
            biased;
            _ = count.changed() => {}
            () = gives_way, if is_idle => return,
            () = tokio::time::sleep(idle_limit), if is_idle => return,
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.open_stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.open_stream(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open_stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open_stream(context)?.poll_shutdown(context)
    }
}
