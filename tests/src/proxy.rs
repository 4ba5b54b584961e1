//! A TCP proxy that cuts and stalls connections, and makes watches lag.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::server::Listener;

pub struct Proxy {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    refusing: bool,
    /// A resource, like `pods`, and until when its watches are held back.
    lag: Option<(&'static str, Instant)>,
    links: Vec<Weak<Link>>,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    stalled: AtomicBool,
    /// The first line of what the client sent last.
    last_request: Mutex<String>,
}

impl Link {
    fn note_request(&self, bytes: &[u8]) {
        let line = bytes.split(|byte| *byte == b'\n').next().unwrap();
        *self.last_request.lock().unwrap() = String::from_utf8_lossy(line).into_owned();
    }

    fn wait_out_lag(&self, state: &Mutex<State>) {
        let is_held = |(resource, end): (&str, Instant)| {
            let request = self.last_request.lock().unwrap();
            let is_watch = request.contains("watch=true");
            is_watch && request.contains(&format!("/{resource}?")) && Instant::now() < end
        };
        let lag = || state.lock().unwrap().lag;
        while lag().is_some_and(is_held) {
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, before_write: impl Fn(&[u8])) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            before_write(&buffer[..count]);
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
                last_request: Mutex::default(),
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
                scope.spawn(|| {
                    link.pump(&link.client, &link.server, |bytes| link.note_request(bytes))
                });
                link.pump(&link.server, &link.client, |_| link.wait_out_lag(&shared));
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

    /// Holds back the watches of `resource` for this long, as a server's watch cache may. The proxy
    /// must be able to read the requests, so they must be plain HTTP. A later call replaces this one.
    pub fn lag_for(&self, resource: &'static str, time: Duration) {
        self.state.lock().unwrap().lag = Some((resource, Instant::now() + time));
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
        self.state.lock().unwrap().lag = None;
        self.refuse();
    }
}
