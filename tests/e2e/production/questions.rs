//! `status`, `explain` and `redrive`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use super::tenancy::items;
use crate::common::*;

/// The value of every ConfigMap.
const CONTENT: &str = "private-content";

/// A host with an object in each state: `good`, `hidden` by a filter, `flaky` and `refused`.
pub struct Troubled {
    pub host: Host,
    pub server: ScriptedServer,
    pub dir: Workdir,
    /// What the webhook answers for `refused`.
    refusal: Arc<AtomicU16>,
    _webhook: Listener,
}

impl Troubled {
    pub fn start() -> Self {
        let refusal = Arc::new(AtomicU16::new(400));
        let answer = refusal.clone();
        let webhook = Listener::http(move |request, connection| {
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let status = match body["name"].as_str() {
                Some("refused") => answer.load(Ordering::SeqCst),
                Some("flaky") => 500,
                _ => 200,
            };
            connection.respond(status, &[], b"")
        });
        let names = ["good", "hidden", "flaky", "refused"];
        let (server, dir) = scripted(names.map(|name| config_map(name, CONTENT)));
        let host = dir.start(&format!(
            "{FEED}    config: {{webhook: hook}}
    filters: [{{plugin: filter, config: {{excludes: ['.metadata.name == \"hidden\"']}}}}]
    allow: {{http: {{hook: {{url: '{}'}}}}}}
    retries: 100
",
            webhook.url()
        ));
        host.wait_ready();
        host.wait_eq(|| dead_letters(&host, "feed"), ["default/refused"]);
        Self {
            host,
            server,
            dir,
            refusal,
            _webhook: webhook,
        }
    }

    /// Runs a command against the host. It may show no object's content.
    #[track_caller]
    fn ask(&self, command: &str) -> Finished {
        let finished = self
            .dir
            .run(&format!("{command} --addr {}", self.host.addr()));
        assert!(!finished.output().contains(CONTENT), "{finished}");
        finished
    }

    #[track_caller]
    fn explain(&self, name: &str) -> Value {
        let answer = self
            .ask(&format!("explain default/{name} -o json"))
            .exits(0);
        answer.records()[0][0].take()
    }
}

/// Whether a row of a table starts with these cells.
fn has_row(table: &str, cells: &str) -> bool {
    let mut rows = table.lines().map(str::split_whitespace);
    rows.any(|row| Vec::from_iter(row).join(" ").starts_with(cells))
}

#[test]
fn status_shows_pipelines_watches_and_dead_letters() {
    let troubled = Troubled::start();
    let table = troubled.ask("status").exits(0).stdout;
    for row in [
        "PIPELINE PLUGIN STATE OBJECTS QUEUED RETRYING DEAD TRAPS",
        "feed changes running 3 0 1 1 0",
        "ConfigMap * - watching 4 1",
        "feed ConfigMap default/refused 1",
    ] {
        assert!(has_row(&table, row), "no row {row:?} in\n{table}");
    }
    let status = &troubled.ask("status -o json").exits(0).records()[0];
    assert_eq!(status["ready"], true);
    let letters = items(&status["pipelines"][0]["deadLetters"]);
    assert_eq!(summaries(letters, &["key"]), ["default/refused"]);

    let args = format!("status --watch -o json --addr {}", troubled.host.addr());
    let watcher = troubled.dir.informlet(&args).spawn();
    let objects =
        || watcher.all_records().pop().unwrap_or_default()["watches"][0]["objects"].clone();
    watcher.wait_eq(objects, 4);
    troubled.server.delete("ConfigMap", "default/good");
    watcher.wait_eq(objects, 3);
}

#[test]
fn explain_says_what_became_of_an_object() {
    let troubled = Troubled::start();
    for (name, words) in [
        ("good", ["delivered", "s ago"]),
        ("hidden", ["filtered", "filter 1 (filter)"]),
        ("flaky", ["retrying", "500"]),
        ("refused", ["dead", "400"]),
        ("unknown", ["absent", "not in the cache"]),
    ] {
        let answer = troubled.explain(name);
        assert_eq!(answer["state"], words[0], "{answer}");
        assert!(
            mentions(&answer["detail"].to_string(), &words[1..]),
            "{answer}"
        );
    }
    let table = troubled.ask("explain default/hidden --pipeline feed");
    assert!(has_row(&table.stdout, "feed ConfigMap filtered"), "{table}");
    troubled
        .ask("explain default/good --pipeline other")
        .exits(1)
        .complains(&["no such pipeline"]);
}

#[test]
fn explain_says_that_a_debounced_change_is_queued() {
    let (server, dir) = scripted([]);
    let host = dir.start(&format!("{FEED}    debounce: 1h\n"));
    host.wait_ready();
    server.apply(config_map("web", ""));
    let state = || host.get("/explain?key=default/web").json()[0]["state"].take();
    host.wait_eq(state, "queued");
    assert_eq!(host.pipeline("feed")["queued"], 1);
}

#[test]
fn redrive_delivers_a_dead_letter_but_not_for_a_browser() {
    let troubled = Troubled::start();
    let host = &troubled.host;
    troubled.refusal.store(200, Ordering::SeqCst);

    assert_eq!(host.get("/redrive").status, 405);
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent();
    let request = agent.post(format!("http://{}/redrive", host.addr()));
    let answer = request.header("Origin", "http://localhost").send_empty();
    assert!(
        matches!(answer, Err(ureq::Error::StatusCode(403))),
        "{answer:?}"
    );
    assert_eq!(troubled.explain("refused")["state"], "dead");

    troubled.ask("redrive").exits(0).prints(&["requeued: 1"]);
    host.wait_eq(|| troubled.explain("refused")["state"].take(), "delivered");
    assert_eq!(dead_letters(host, "feed"), NONE);
    troubled.ask("redrive").exits(0).prints(&["requeued: 0"]);
}

#[test]
fn asking_something_that_is_no_host_is_a_clear_error() {
    let other = Listener::http(|_, connection| connection.respond(200, &[], b"hello"));
    let mute = Listener::start(drop);
    let ask = |addr: SocketAddr| {
        Workdir::new()
            .run(&format!("status --addr {addr}"))
            .exits(1)
    };
    ask(other.addr()).complains(&["not informlet's"]);
    ask(mute.addr()).complains(&[&mute.addr().to_string(), "--listen"]);
}
