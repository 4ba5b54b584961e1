//! What a Pipeline may say, and `informlet manifests`.

mod definition;
mod keys;
mod manifests;
mod namespaces;
mod registries;
mod secrets;
mod urls;

use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;
use informlet_tests::server::{Listener, Request};
use informlet_tests::tenants::{Install, Team};

use crate::registries::Registry;

/// Room for a table of cases, each with a Pipeline of its own.
const MANY: &str = "limits: {pipelines: 100}";
/// The start of a spec that prints each change to a ConfigMap.
const CHANGES: &str = "plugin: changes, watch: [{kind: ConfigMap}]";

/// Each case has the keys of a spec, and the words in which the host must refuse it. Gives all that it said.
#[track_caller]
fn assert_each_refused(team: &Team, cases: &[(String, Vec<&str>)]) -> String {
    for (index, (keys, _)) in cases.iter().enumerate() {
        team.apply(&format!("case-{index}"), format!("{{{keys}}}"));
    }
    let mut said = String::new();
    for (index, (_, words)) in cases.iter().enumerate() {
        said += &team
            .wait_not_ready(&format!("case-{index}"), words)
            .to_string();
    }
    said
}

/// Pushes a plugin, and gives `NAME@DIGEST`.
#[track_caller]
fn push(dir: &Workdir, plugin: Vec<u8>, reference: &str) -> String {
    dir.write("pushed.wasm", plugin);
    let pushed = dir.run(&format!("plugin push pushed.wasm {reference}"));
    pushed.exits(0).stdout.trim().to_owned()
}

/// A plugin of `tests/plugins` in a registry.
struct Published {
    /// As a Pipeline names it.
    plugin: String,
    /// The line of the host's file that opens the registry to tenants.
    registries: String,
    _registry: Registry,
}

impl Published {
    fn fixture(name: &str) -> Self {
        let registry = Registry::open();
        let reference = registry.name(&format!("{name}:1"));
        push(&Workdir::new(), plugins::fixture(name), &reference);
        Self {
            plugin: format!("'oci://{reference}'"),
            registries: format!(
                "registries: [{{prefix: '{}', tenants: true}}]",
                registry.addr
            ),
            _registry: registry,
        }
    }
}

/// A web server that keeps each request. It redirects a path that ends in `/moved` to `/elsewhere`, and
/// refuses one that ends in `/echo` with all that it was sent.
struct Receiver {
    listener: Listener,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    fn start() -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let kept = requests.clone();
        let listener = Listener::http(move |request, connection| {
            kept.lock().unwrap().push(request.clone());
            match request.path.rsplit('/').next() {
                Some("moved") => connection.respond(307, &[("Location", "/elsewhere")], b""),
                Some("echo") => {
                    let Request { path, headers, .. } = &request;
                    let body = String::from_utf8_lossy(&request.body);
                    let echo = format!("refused: {path} {} {body}", headers["authorization"]);
                    connection.respond(500, &[], echo.as_bytes())
                }
                _ => connection.respond(200, &[], b""),
            }
        });
        Self { listener, requests }
    }

    fn url(&self) -> String {
        self.listener.url()
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    fn paths(&self) -> Vec<String> {
        self.requests().into_iter().map(|it| it.path).collect()
    }
}
