//! A web server on loopback that remembers its requests.

use std::io;
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;
use informlet_tests::server::{Connection, Listener, Request};

pub struct Endpoint {
    listener: Listener,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Endpoint {
    /// `answer` is also told how many requests came before this one.
    pub fn start(
        answer: impl Fn(&Request, usize, &mut Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let listener = Listener::http(move |request, connection| {
            let earlier = {
                let mut seen = seen.lock().unwrap();
                seen.push(request.clone());
                seen.len() - 1
            };
            answer(&request, earlier, connection)
        });
        Self { listener, requests }
    }

    /// Answers with nothing but a status.
    pub fn with_status(status: impl Fn(&Request, usize) -> u16 + Send + Sync + 'static) -> Self {
        Self::start(move |request, earlier, connection| {
            connection.respond(status(request, earlier), &[], b"")
        })
    }

    pub fn healthy() -> Self {
        Self::with_status(|_, _| 200)
    }

    /// Redirects each request to `other`.
    pub fn redirecting(status: u16, other: &Self) -> Self {
        let location = other.url();
        Self::start(move |_, _, connection| {
            connection.respond(status, &[("Location", &location)], b"")
        })
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    pub fn addr(&self) -> String {
        self.listener.addr().to_string()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Waits for at least `count` requests, and gives all so far.
    #[track_caller]
    pub fn wait_requests(&self, host: &Host, count: usize) -> Vec<Request> {
        host.wait_until(&format!("{count} requests"), || self.count() >= count);
        self.requests()
    }
}

pub fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}
