//! A TCP proxy that cuts and stalls connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crate::server::Listener;

pub struct Proxy {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    refusing: bool,
    links: Vec<Weak<Link>>,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    stalled: AtomicBool,
}

impl Link {
    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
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
                scope.spawn(|| link.pump(&link.client, &link.server));
                link.pump(&link.server, &link.client);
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
