//! An API server that only copies prepared bytes, so that it is never what is measured.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use informlet_tests::objects::kubeconfig;
use informlet_tests::server::{Connection, Listener, Request};
use informlet_tests::wait::{patience, poll};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::objects::{Kind, NAMESPACE, World, apps};

const PAGE_SIZE: usize = 500;

/// A whole list, as the bodies of its pages.
pub struct List {
    kind: Kind,
    pages: Vec<Vec<u8>>,
}

impl List {
    pub fn of(world: &World) -> Arc<Self> {
        let kind = if world.kind == Kind::Pod {
            "Pod"
        } else {
            "Node"
        };
        let count = world.count().div_ceil(PAGE_SIZE).max(1);
        let page = |number: usize| {
            let mut meta = json!({"resourceVersion": world.version.to_string()});
            if number + 1 < count {
                meta["continue"] = (number + 1).to_string().into();
            }
            let item = |index| {
                // The items of a list have no kind or apiVersion.
                let mut json = world.json(index);
                json.drain(1..format!(r#"{{"kind":"{kind}","apiVersion":"v1","#).len());
                json
            };
            let indexes = number * PAGE_SIZE..world.count().min((number + 1) * PAGE_SIZE);
            let items = indexes.map(item).collect::<Vec<_>>().join(&b',');
            let head =
                format!(r#"{{"kind":"{kind}List","apiVersion":"v1","metadata":{meta},"items":["#);
            [head.as_bytes(), &items, b"]}\n"].concat()
        };
        Arc::new(Self {
            kind: world.kind,
            pages: (0..count).map(page).collect(),
        })
    }

    /// Every contender must ask for the same thing.
    fn is_asked_for_by(&self, request: &Request) -> bool {
        let (path, selector) = match self.kind {
            Kind::Node => ("/api/v1/nodes".to_owned(), String::new()),
            Kind::Pod => (
                format!("/api/v1/namespaces/{NAMESPACE}/pods"),
                format!("appin({})", apps().join(",")),
            ),
        };
        request.path == path
            && request.param("labelSelector").replace(' ', "") == selector
            && (request.param("watch") == "true" || request.param("limit") == PAGE_SIZE.to_string())
    }
}

type Order = Box<dyn FnOnce(&mut Connection) -> io::Result<()> + Send>;

#[derive(Default)]
struct State {
    lists: usize,
    /// Every watch that was opened, oldest first.
    watches: Vec<mpsc::Sender<Order>>,
    refused: Option<String>,
}

pub struct Server {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start(list: &Arc<List>) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let (list, shared) = (list.clone(), state.clone());
        let listener = Listener::http(move |request, connection| {
            // After an empty list, informlet asks whether the namespace exists.
            if request.path == format!("/api/v1/namespaces/{NAMESPACE}") {
                return connection.respond(200, &[], b"{}");
            }
            // Without a version, informlet asks for JSON in the pages that the others ask for.
            if request.path == "/version" {
                return connection.respond(404, &[], b"{}");
            }
            let page = list
                .pages
                .get(request.param("continue").parse().unwrap_or(0));
            let Some(page) = page.filter(|_| list.is_asked_for_by(&request)) else {
                shared.lock().refused = Some(format!("{} {:?}", request.path, request.query));
                return connection.respond(400, &[], b"{}");
            };
            if request.param("watch") != "true" {
                shared.lock().lists += usize::from(request.param("continue").is_empty());
                return connection.respond(200, &[], page);
            }
            connection.start_stream()?;
            let (sender, orders) = mpsc::channel::<Order>();
            shared.lock().watches.push(sender);
            orders.into_iter().try_for_each(|order| order(connection))?;
            Err(io::ErrorKind::ConnectionAborted.into())
        });
        Self { listener, state }
    }

    pub fn kubeconfig(&self) -> Value {
        kubeconfig(json!({"server": self.listener.url()}), json!({}))
    }

    pub fn lists(&self) -> usize {
        self.state.lock().lists
    }

    pub fn watches(&self) -> usize {
        self.state.lock().watches.len()
    }

    /// Fails if the contender has asked for anything but what the others ask for.
    pub fn check_requests(&self) -> Result<()> {
        match &self.state.lock().refused {
            Some(request) => bail!("unexpected request {request}"),
            None => Ok(()),
        }
    }

    /// Waits until `count` watches have been opened.
    pub fn wait_for_watch(&self, count: usize) -> Result<()> {
        let opened = poll(patience(), || (self.watches() >= count).then_some(()));
        self.check_requests()?;
        opened.context("no watch was opened")
    }

    /// Has the newest watch's own thread run `order`, and waits for it.
    fn on_watch<T: Send + 'static>(
        &self,
        order: impl FnOnce(&mut Connection) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        let order: Order = Box::new(move |connection| {
            let _ = reply.send(order(connection)?);
            Ok(())
        });
        if let Some(watch) = self.state.lock().watches.last() {
            let _ = watch.send(order);
        }
        answer
            .recv_timeout(patience())
            .context("the watch is closed or is not read")
    }

    /// Sends HTTP chunks as fast as the contender takes them.
    pub fn send(&self, wire: &Arc<Vec<u8>>) -> Result<()> {
        let wire = wire.clone();
        self.on_watch(move |connection| connection.send(&wire))
    }

    /// Sends one of `events` each `interval`. Returns when each was about to be written.
    pub fn send_paced(
        &self,
        events: &Arc<Vec<Vec<u8>>>,
        interval: Duration,
    ) -> Result<Vec<Instant>> {
        let events = events.clone();
        self.on_watch(move |connection| {
            let mut due = Instant::now();
            let send = |event: &Vec<u8>| {
                due += interval;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                let now = Instant::now();
                connection.send(event).map(|()| now)
            };
            events.iter().map(send).collect()
        })
    }

    /// Ends the watch with 410 Gone, so that the contender lists again.
    pub fn expire(&self) -> Result<()> {
        let status = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": "too old resource version", "reason": "Expired", "code": 410});
        let event = format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n");
        self.on_watch(move |connection| connection.chunk(event.as_bytes()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Ends the watches' threads, which hold the state too.
        self.state.lock().watches.clear();
    }
}
