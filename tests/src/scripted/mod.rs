//! An API server for what the real one will not do on demand: any fault, and any rate.
//!
//! Left alone it is a faithful read-only server: discovery, paged lists from a snapshot, and
//! watches with selectors. A rule given to [`ScriptedServer::intercept`] answers in its place.

mod selector;
mod serve;
mod store;
mod stored;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::kinds::{BUILT_IN, Kind};
use crate::objects::kubeconfig;
use crate::server::{Listener, Request};
use crate::wait::wait_until;
use store::{Change, Store};
use stored::Stored;

/// An answer in place of the proper one.
#[derive(Clone)]
pub enum Reply {
    /// A Kubernetes `Status` with this code, reason and message.
    Failure(u16, &'static str, &'static str),
    /// This code, with `Retry-After` in seconds.
    RetryAfter(u16, u32),
    /// 200 with these bytes. For a watch, the stream then ends.
    Body(Arc<[u8]>),
    /// 200 with these bytes, and then the connection breaks.
    CutAfter(&'static str),
    /// 200 with these bytes, and then silence.
    HangAfter(&'static str),
    /// Silence.
    Hang,
}

impl Reply {
    pub fn body(text: impl ToString) -> Self {
        Self::Body(text.to_string().into_bytes().into())
    }
}

/// A Kubernetes `Status` for a failure.
pub fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": message,
    })
}

impl Request {
    fn is_for(&self, kind: &str) -> bool {
        self.path.rsplit('/').next() == Some(Kind::named(kind).plural)
    }

    pub fn watches(&self, kind: &str) -> bool {
        self.is_for(kind) && matches!(self.param("watch"), "true" | "1")
    }

    /// Asks for the first page of a list.
    pub fn lists(&self, kind: &str) -> bool {
        let is_other = self.watches(kind) || self.continues(kind) || self.asks_version(kind);
        self.is_for(kind) && !is_other
    }

    /// Asks for one object only, to learn the server's resourceVersion.
    pub fn asks_version(&self, kind: &str) -> bool {
        self.is_for(kind) && self.param("limit") == "1"
    }

    /// Asks for a later page of a list.
    pub fn continues(&self, kind: &str) -> bool {
        self.is_for(kind) && !self.param("continue").is_empty()
    }
}

/// A list's resourceVersion and objects.
type Snapshot = (u64, Arc<[Arc<Stored>]>);

type Rule = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

#[derive(Default)]
struct State {
    store: Store,
    kinds: Vec<Kind>,
    rules: Vec<Rule>,
    requests: Vec<Request>,
    /// Lists that have more pages, by the number in their continue token.
    snapshots: HashMap<usize, Snapshot>,
    page_size: Option<usize>,
    /// Counts the calls of `end_watches`. An open watch ends when it changes.
    generation: u64,
    /// The kind of each open watch of this generation.
    open: Vec<Kind>,
    /// Requests wait while this is set.
    paused: bool,
    /// Watches send nothing while this is set.
    lagging: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// All that a server held at one moment.
pub struct Backup(Store);

pub struct ScriptedServer {
    listener: Listener,
    shared: Arc<Shared>,
}

impl ScriptedServer {
    /// Serves the built-in kinds, and holds `objects`.
    pub fn start(objects: impl IntoIterator<Item = Value>) -> Self {
        let shared = Arc::new(Shared::default());
        let serving = shared.clone();
        let listener =
            Listener::http(move |request, connection| serving.serve(&request, connection));
        let server = Self { listener, shared };
        server.change(|state| {
            state.kinds = BUILT_IN.to_vec();
            // To a client, resourceVersion 0 means any version, so the store must start above it.
            state.store.compact();
        });
        server.apply_all(objects);
        server
    }

    pub fn addr(&self) -> SocketAddr {
        self.listener.addr()
    }

    pub fn kubeconfig(&self) -> Value {
        kubeconfig(json!({"server": self.listener.url()}), json!({}))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.shared.lock());
        self.shared.changed.notify_all();
        result
    }

    /// Creates or replaces an object, and gives its UID.
    pub fn apply(&self, object: Value) -> Value {
        self.change(|state| state.store.put(object))
    }

    /// Applies all of `objects` before any watch hears of the first.
    pub fn apply_all(&self, objects: impl IntoIterator<Item = Value>) {
        self.change(|state| {
            for object in objects {
                state.store.put(object);
            }
        });
    }

    pub fn delete(&self, kind: &str, key: &str) {
        self.change(|state| state.store.delete(Kind::named(kind), key));
    }

    /// Sends bytes as they are to each watch of `kind`. A line needs its newline.
    pub fn inject(&self, kind: &str, bytes: impl AsRef<[u8]>) {
        self.change(|state| {
            state
                .store
                .record(Kind::named(kind), Change::Raw(bytes.as_ref().into()))
        });
    }

    /// Sends a bookmark to each watch of `kind`.
    pub fn bookmark(&self, kind: &str) {
        self.change(|state| {
            let kind = Kind::named(kind);
            let line = format!(
                r#"{{"type":"BOOKMARK","object":{{"kind":"{}","apiVersion":"{}","metadata":{{"resourceVersion":"{}"}}}}}}"#,
                kind.kind, kind.api_version, state.store.version + 1,
            );
            state.store.record(kind, Change::Raw((line + "\n").into_bytes().into()));
        });
    }

    /// Starts to serve a custom kind.
    pub fn install(&self, kind: Kind) {
        self.change(|state| state.kinds.push(kind));
    }

    /// Makes pages shorter than the client asks for, as a server may.
    pub fn set_page_size(&self, items: usize) {
        self.change(|state| state.page_size = Some(items));
    }

    /// Ends each open watch. The client may resume where it was.
    pub fn end_watches(&self) {
        self.change(|state| {
            state.generation += 1;
            state.open.clear();
        });
    }

    /// Makes `changes` while no client can see them, and forgets the history. Only a new list
    /// shows what happened.
    pub fn outage<T>(&self, changes: impl FnOnce() -> T) -> T {
        self.change(|state| state.paused = true);
        self.end_watches();
        let result = changes();
        self.change(|state| {
            state.store.compact();
            state.paused = false;
        });
        result
    }

    /// While it is set, watches fall behind, new ones too, as when a server's watch cache lags. Lists
    /// stay true.
    pub fn set_lagging(&self, lagging: bool) {
        self.change(|state| state.lagging = lagging);
    }

    pub fn back_up(&self) -> Backup {
        Backup(self.shared.lock().store.clone())
    }

    /// Goes back in time, resourceVersions included. It ends each watch, and refuses no request.
    pub fn restore(&self, backup: Backup) {
        self.outage(|| self.change(|state| state.store = backup.0));
    }

    /// Asks `rule` about each request from now on. The oldest rule that has a reply wins.
    pub fn intercept(&self, rule: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.change(|state| state.rules.push(Box::new(rule)));
    }

    /// Gives `reply` to the next request that is `wanted`.
    pub fn once(&self, wanted: impl Fn(&Request) -> bool + Send + 'static, reply: Reply) {
        let mut reply = Some(reply);
        self.intercept(move |request| if wanted(request) { reply.take() } else { None });
    }

    /// Gives `reply` to each request that is `wanted`, until [`Self::heal`].
    pub fn always(&self, wanted: impl Fn(&Request) -> bool + Send + 'static, reply: Reply) {
        self.intercept(move |request| wanted(request).then(|| reply.clone()));
    }

    /// Drops every rule.
    pub fn heal(&self) {
        self.change(|state| state.rules.clear());
    }

    /// The requests so far that are `wanted`, oldest first.
    pub fn requests(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.shared
            .lock()
            .requests
            .iter()
            .filter(|request| wanted(request))
            .cloned()
            .collect()
    }

    /// How many lists of `kind` have been started.
    pub fn lists(&self, kind: &str) -> usize {
        self.requests(|request| request.lists(kind)).len()
    }

    pub fn open_watches(&self, kind: &str) -> usize {
        self.shared
            .lock()
            .open
            .iter()
            .filter(|open| open.kind == kind)
            .count()
    }

    #[track_caller]
    pub fn wait_watched(&self, kind: &str) {
        wait_until(&format!("a watch of {kind}"), || {
            self.open_watches(kind) > 0
        });
    }
}

impl Drop for ScriptedServer {
    fn drop(&mut self) {
        if !self.shared.state.is_poisoned() {
            self.end_watches();
        }
    }
}
