//! What a running host tells: its routes, the fields of their JSON and of `state show`, and the metrics.

use informlet_tests::client::Client;
use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use super::{Names, assert_none_lost, lost};
use crate::common::*;

/// A host in which each optional field and each metric has a value.
struct Eventful {
    host: Host,
    dir: Workdir,
    _server: ScriptedServer,
    _webhook: Listener,
}

impl Eventful {
    /// `feed` has had each type of event, and has a state and a dead letter. `denied` waits for a
    /// watch that fails. `proxy` fails its check. `nowhere` has a warning. The newest configuration is refused.
    fn start() -> Self {
        let webhook = Listener::http(|request, connection| {
            let record: Value = serde_json::from_slice(&request.body).unwrap();
            let status = if record["name"] == "dead" { 400 } else { 200 };
            connection.respond(status, &[], b"")
        });
        let (server, dir) = scripted([config_map("a", "1"), config_map("dead", "1")]);
        server.always(
            |request| request.lists("Pod"),
            Reply::Failure(403, "Forbidden", "no"),
        );
        let host = dir.start(&format!(
            "{FEED}    config: {{webhook: hook}}
    allow: {{http: {{hook: {{url: '{}'}}}}}}
    state: {{dir: ./state}}
  proxy: {{plugin: hosts, allow: {{dir: ./out}}, check: {{command: ['false', '{{file}}']}}}}
  nowhere: {{plugin: changes, watch: [{{kind: Service, labelSelector: a=b}}]}}
  denied: {{plugin: changes, watch: [{{kind: Pod, namespaces: [shop], labelSelector: a=b}}]}}
",
            webhook.url()
        ));
        host.wait_synced("feed");
        server.apply(config_map("a", "2"));
        host.wait_record("feed", json!({"type": "updated"}));
        server.outage(|| server.delete("ConfigMap", "default/a"));
        host.wait_record("feed", json!({"type": "deleted"}));
        host.wait_eq(|| dead_letters(&host, "feed"), ["default/dead"]);
        host.wait_log(&["watch failed", "403"]);
        wait_failing(&host, "proxy", "check", &[]);
        host.wait_until("a warning", || has_warning(&host, "nowhere", &[]));
        dir.write("informlet.yaml", "pipelins: {}");
        host.wait_until("the refusal", || host.status()["configError"].is_string());
        Self {
            host,
            dir,
            _server: server,
            _webhook: webhook,
        }
    }
}

fn client(host: &Host) -> Client {
    Client::new(&format!("http://{}", host.addr()))
}

#[test]
fn every_route_of_the_release_still_answers_in_the_same_way() {
    let (_server, dir) = scripted([]);
    let host = dir.start(FEED);
    host.wait_ready();
    let client = client(&host);
    let mut names = Names::new();
    for path in [
        "/healthz",
        "/readyz",
        "/metrics",
        "/status",
        "/explain?key=default/a",
        "/explain?key=default/a&pipeline=feed",
        "/explain?key=default/a&pipeline=unknown",
    ] {
        for method in ["GET", "HEAD"] {
            names.insert(answer(&client, method, path));
        }
    }
    for path in [
        "/redrive",
        "/redrive?pipeline=feed",
        "/redrive?pipeline=unknown",
    ] {
        names.insert(answer(&client, "POST", path));
    }
    assert_none_lost("routes.txt", &names);
}

/// Like `GET /status: 200 application/json`.
fn answer(client: &Client, method: &str, path: &str) -> String {
    let answer = client.send(method, path, "text/plain", "").unwrap();
    format!("{method} {path}: {} {}", answer.status, answer.content_type)
}

#[test]
fn every_json_field_of_the_release_is_still_there_with_its_type() {
    let Eventful { host, dir, .. } = &Eventful::start();
    let mut names = Names::new();
    add_fields(&host.status(), "/status ", &mut names);
    let explained = host.get("/explain?key=default/dead").json();
    add_fields(&explained, "/explain ", &mut names);
    let redriven = client(host).send("POST", "/redrive", "text/plain", "");
    add_fields(&redriven.unwrap().json(), "/redrive ", &mut names);
    dir.write("saved.yaml", format!("{FEED}    state: {{dir: ./state}}\n"));
    let shown = dir.run("state show feed -c saved.yaml -o json").exits(0);
    add_fields(&shown.stdout.parse().unwrap(), "state show ", &mut names);
    assert_none_lost("fields.txt", &names);
}

/// Adds a line like `/status .pipelines[].name: string` for each value inside `value`.
fn add_fields(value: &Value, path: &str, names: &mut Names) {
    let json_type = match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                add_fields(field, &format!("{path}.{key}"), names);
            }
            return;
        }
        Value::Array(items) => {
            for item in items {
                add_fields(item, &format!("{path}[]"), names);
            }
            return;
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
    };
    names.insert(format!("{path}: {json_type}"));
}

#[test]
fn every_metric_of_the_release_is_still_there_with_its_type_and_labels() {
    let Eventful { host, .. } = &Eventful::start();
    host.wait_eq(|| lost("metrics.txt", &metric_names(host)), NONE);
}

/// Each metric's type, each sample's name, and each label of a sample with each of its values.
/// Values are taken as text, since a query for `le="1"` does not find `le="1.0"`.
pub fn metric_names(host: &Host) -> Names {
    let text = host.get("/metrics").body;
    let mut names = Names::new();
    for declaration in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        names.insert(declaration.replace(' ', ": "));
    }
    for sample in samples(&text) {
        for (label, value) in &sample.labels {
            names.insert(format!("{} {label}=\"{value}\"", sample.name));
        }
        if sample.labels.is_empty() {
            names.insert(sample.name);
        }
    }
    names
}
