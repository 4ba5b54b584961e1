//! A TCP proxy that cuts and stalls connections, and makes watches lag.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::server::Listener;

/// The proxy cannot read TLS. So it takes for a watch's events what comes this long after a request.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

pub struct Proxy {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    refusing: bool,
    lags_until: Option<Instant>,
    links: Vec<Weak<Link>>,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    stalled: AtomicBool,
    last_request: Mutex<Instant>,
}

impl Link {
    fn note_request(&self) {
        *self.last_request.lock().unwrap() = Instant::now();
    }

    fn wait_out_lag(&self, state: &Mutex<State>) {
        let lags_until = state.lock().unwrap().lags_until;
        let is_of_watch = self.last_request.lock().unwrap().elapsed() > TIME_TO_ANSWER;
        if is_of_watch && let Some(end) = lags_until {
            thread::sleep(end.saturating_duration_since(Instant::now()));
        }
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, before_write: impl Fn()) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            before_write();
            if !self.stalled.load(Ordering::SeqCst) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        // A stalled link does not even pass on that the other side has gone.
        if !self.stalled.load(Ordering::SeqCst) {
            self.close();
        }
    }

    fn close(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}

impl Proxy {
    pub fn to(upstream: SocketAddr) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let listener = Listener::start(move |client| {
            let Ok(server) = TcpStream::connect(upstream) else {
                return;
            };
            let _ = server.set_nodelay(true);
            let link = Arc::new(Link {
                client,
                server,
                stalled: AtomicBool::new(false),
                last_request: Mutex::new(Instant::now()),
            });
            {
                let mut state = shared.lock().unwrap();
                if state.refusing {
                    return;
                }
                state.links.retain(|link| link.strong_count() > 0);
                state.links.push(Arc::downgrade(&link));
            }
            thread::scope(|scope| {
                scope.spawn(|| link.pump(&link.client, &link.server, || link.note_request()));
                link.pump(&link.server, &link.client, || link.wait_out_lag(&shared));
            });
        });
        Self { listener, state }
    }

    pub fn addr(&self) -> SocketAddr {
        self.listener.addr()
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.state
            .lock()
            .unwrap()
            .links
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// Closes the open connections. New ones work.
    pub fn cut(&self) {
        for link in self.links() {
            link.close();
        }
    }

    /// The open connections go silent for good, with no reset. New ones work.
    pub fn stall(&self) {
        for link in self.links() {
            link.stalled.store(true, Ordering::SeqCst);
        }
    }

    /// Holds back the events of every watch for this long, while other requests are answered.
    pub fn lag_for(&self, time: Duration) {
        self.state.lock().unwrap().lags_until = Some(Instant::now() + time);
    }

    /// Closes the open connections, and each new one until [`Self::restore`].
    pub fn refuse(&self) {
        self.state.lock().unwrap().refusing = true;
        self.cut();
    }

    pub fn restore(&self) {
        self.state.lock().unwrap().refusing = false;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
    }
}
