//! `changes` with `at`: each time is reported once, whatever happens to the hosts, and not if its cause has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;

use super::Stage;
use crate::outputs::endpoint::{Endpoint, body};
use crate::site::{Site, example};

pub const CERTIFICATES: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: certificates.cert-manager.io }
spec:
  group: cert-manager.io
  scope: Namespaced
  names: { kind: Certificate, plural: certificates }
  versions:
    - name: v1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
";

const STUCK: &str = r#"
pipelines:
  stuck:
    plugin: changes
    watch: [{ kind: Pod }, { kind: Namespace, lookup: true }]
    config:
      at: 'select(.status.phase == "Pending") | .metadata.creationTimestamp | timestamp + 600'
      webhook: '${get("Namespace"; .namespace).metadata.labels.team // "platform"}'
      method: PUT
      path: "stuck/${.namespace}/${.name}"
    allow:
      http:
        platform: { url: "http://127.0.0.1:9/platform" }
        shop: { url: "http://127.0.0.1:9/shop" }
"#;

pub fn pending(key: &str) -> Value {
    let containers = json!([{"name": "main", "image": "app:1"}]);
    object("Pod", key).with("spec.containers", containers)
}

fn set_running(site: &Site, name: &str) {
    let status = json!({"status": {"phase": "Running"}});
    site.cluster
        .patch("Pod", &format!("{}/status", site.key(name)), &status);
}

/// For each message, the `Idempotency-Key` of each of its requests.
fn messages(chat: &Endpoint) -> BTreeMap<String, Vec<String>> {
    let mut messages = BTreeMap::<_, Vec<_>>::new();
    for request in chat.requests() {
        let text = body(&request)["text"].as_str().unwrap().to_owned();
        let (_, about) = text.split_once('/').unwrap();
        let id = request.header("idempotency-key").to_owned();
        messages.entry(about.to_owned()).or_default().push(id);
    }
    messages
}

#[test]
fn both_alerts_come_once_across_a_restart_a_kill_and_a_move() {
    let (stage, chat) = (Stage::new(), Endpoint::healthy());
    stage.define(CERTIFICATES);
    let edits = [
        ("+ 600", "+ 2"),
        ("{ fromFile: ./url }, perSecond: 1", &*chat.url()),
        ("      - kind:", "      - namespaces: ['.']\n        kind:"),
    ];
    stage.permit(&example("alerts/informlet.yaml", &edits));
    let start = || {
        let run = stage
            .home
            .informlet("run -c informlet.yaml --lease-seconds 3");
        run.env("INFORMLET_RELEASE", "alerts").start()
    };
    let certify = |name: &str, year: u32| {
        let status = json!({"notAfter": format!("{year}-01-01T00:00:00Z")});
        let certificate =
            json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "status": status});
        stage.install(&certificate.with("metadata.name", name).to_string());
    };
    let stuck = |name: &str| format!("{name} has been Pending for 10 minutes");
    let expires = |name: &str, year: u32| format!("{name} expires at {year}-01-01T00:00:00Z");
    let wait = |host: &Host, message: String| {
        host.wait_until(&message, || messages(&chat).contains_key(&message));
    };

    let host = start();
    certify("lasting", 2099);
    certify("web", 2021);
    stage.apply(pending("first"));
    wait(&host, expires("web", 2021));
    wait(&host, stuck("first"));
    stage.apply(pending("stopped"));
    host.stop();

    let host = start();
    wait(&host, stuck("stopped"));
    stage.apply(pending("killed"));
    host.kill();

    let first = start();
    wait(&first, stuck("killed"));
    stage.apply(pending("joined"));
    let second = start();
    second.wait_until("a pipeline to move", || {
        second.logs("resuming from the saved state").len() == 1
    });
    certify("web", 2022);
    wait(&second, stuck("joined"));
    wait(&second, expires("web", 2022));
    stage.apply(pending("left"));
    first.stop();

    wait(&second, stuck("left"));
    certify("last", 2023);
    stage.apply(pending("last"));
    wait(&second, expires("last", 2023));
    wait(&second, stuck("last"));
    second.stop();

    // The kill may have come between a request and the save that records it.
    let mut messages = messages(&chat);
    for name in ["stopped", "killed"] {
        messages.get_mut(&stuck(name)).unwrap().dedup();
    }
    let ids = Vec::from_iter(messages.values().flatten());
    assert_eq!(ids.len(), 9, "{messages:?}");
    assert_eq!(BTreeSet::from_iter(ids).len(), 9, "{messages:?}");
}

/// A pipeline that reports the site's Pods when they have been Pending for as many seconds as `delay` gives.
fn pending_pods(delay: &str, more: Value) -> Value {
    let at = format!(
        r#"select(.status.phase == "Pending") | (.metadata.creationTimestamp | timestamp) + {delay}"#
    );
    let watches = json!([{"kind": "Pod", "namespaces": ["."]}, {"kind": "ConfigMap", "namespaces": ["."], "lookup": true}]);
    let pipeline =
        json!({"plugin": "changes", "watch": watches, "config": more, "state": {"dir": "state"}});
    json!({"pipelines": {"alerts": pipeline.with("config.at", at)}})
}

/// `TYPE NAME` of each record.
fn reported(records: Vec<Value>) -> Vec<String> {
    let line = |it: Value| format!("{} {}", it["type"], it["name"]).replace('"', "");
    records.into_iter().map(line).collect()
}

#[test]
fn an_edit_of_at_or_of_what_it_reads_counts_for_the_objects_that_exist_and_repeats_nothing() {
    let site = Site::new();
    let config = |delay: &str| pending_pods(delay, json!({"types": ["updated"]})).to_string();
    let by_name = |name: &str| format!(r#"(if .metadata.name <= "{name}" then 0 else 3600 end)"#);
    let expect = |host: &Host, records: &[&str]| {
        host.wait_eq(|| reported(host.records("alerts")), records.to_vec());
    };
    for name in ["a", "b", "c", "d", "e", "f", "g"] {
        site.apply(pending(name));
    }

    let host = site.start(&config(&by_name("a")));
    expect(&host, &["due a"]);
    site.dir.write("informlet.yaml", config(&by_name("b")));
    expect(&host, &["due a", "due b"]);
    host.stop();

    set_running(&site, "c");
    let host = site.start(&config(&by_name("d")));
    expect(&host, &["updated c", "due d"]);
    host.stop();

    let of_lookup = r#"(if .metadata.name <= get("ConfigMap"; .metadata.namespace; "last").data.value then 0 else 3600 end)"#;
    let host = site.start(&config(of_lookup));
    site.apply(config_map("last", "e"));
    expect(&host, &["due e"]);
    host.stop();

    site.apply(config_map("last", "f"));
    let once = || {
        reported(
            site.dir
                .run("run -c informlet.yaml --once")
                .exits(0)
                .records(),
        )
    };
    assert_eq!(once(), ["due f"]);
    assert_eq!(once(), [""; 0]);
}

#[test]
fn what_has_stopped_being_due_during_an_outage_is_not_sent_after_it() {
    let site = Site::new();
    // `None` while the chat is down.
    let received = Arc::new(Mutex::new(None::<Vec<Value>>));
    let inbox = received.clone();
    let chat = Endpoint::with_status(move |request, _| match &mut *inbox.lock().unwrap() {
        Some(names) => {
            names.push(body(request)["name"].take());
            200
        }
        None => 503,
    });
    let config = pending_pods("0", json!({"webhook": "chat"}));
    let config = config.with("pipelines.alerts.allow.http.chat.url", chat.url());
    let host = site.start(&config.to_string());
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    for name in names.into_iter().chain(["stays"]) {
        site.apply(pending(name));
    }
    host.wait_log(&["paused until it answers"]);
    site.delete("Pod", names[0]);
    for name in &names[1..] {
        set_running(&site, name);
    }
    // The host has seen those changes once it has seen a later one.
    site.apply(pending("witness"));
    let explain = format!("/explain?kind=Pod&key={}", site.key("witness"));
    host.wait_until("the last Pod", || host.get(&explain).body.contains("chat"));

    *received.lock().unwrap() = Some(Vec::new());
    host.wait_until("both alerts", || host.records("alerts").len() >= 2);
    host.stop();
    let mut received = received.lock().unwrap().take().unwrap();
    received.sort_by_key(Value::to_string);
    assert_eq!(received, ["stays", "witness"]);
}

#[test]
fn a_due_goes_to_the_webhook_and_the_path_that_its_record_gives() {
    let dir = Workdir::new();
    let old = |key: &str| {
        pending(key)
            .with("metadata.creationTimestamp", "2021-01-01T00:00:00Z")
            .with("status.phase", "Pending")
    };
    let shop = object("Namespace", "shop").with("metadata.labels.team", "shop");
    dir.write(
        "objects.jsonl",
        json_lines([shop, old("lab/a"), old("shop/b")]),
    );
    dir.write("informlet.yaml", STUCK);
    let run = dir.run("run -c informlet.yaml --from objects.jsonl");
    let requests = run.exits(0).records().into_iter();
    let requests = requests.filter(|it| it["effect"] == "http");
    let sent =
        requests.map(|it| json!([it["grant"], it["method"], it["path"], it["body"]["type"]]));
    let expected = [
        json!(["platform", "PUT", "stuck/lab/a", "due"]),
        json!(["shop", "PUT", "stuck/shop/b", "due"]),
    ];
    assert_eq!(Vec::from_iter(sent), expected);
}

#[test]
fn plugin_test_shows_a_due_when_its_clock_gets_there() {
    let dir = Workdir::new();
    dir.write("objects.jsonl", json_lines([pending("a")]));
    let test = "plugin test changes --kind Pod --set at=now+600 --from objects.jsonl --histories 0";
    let dues = |advance: &str| {
        let run = dir.run(&format!("{test} --advance {advance}")).exits(0);
        run.stdout.matches(r#""type":"due""#).count()
    };
    assert_eq!([dues("9m"), dues("1h")], [0, 1]);
}

#[test]
fn ten_thousand_objects_are_each_reported_once_with_no_raised_limit() {
    const COUNT: usize = 10_000;
    let dir = Workdir::new();
    let pods = (0..COUNT).map(|number| pending(&format!("shop/web-{number}")));
    dir.write("objects.jsonl", json_lines(pods));
    let run = || {
        let run = "run changes --kind Pod --set at=now --state saved --from objects.jsonl";
        reported(dir.run(run).exits(0).records())
    };
    let first = run();
    assert_eq!(first.len(), COUNT);
    assert_eq!(BTreeSet::from_iter(first).len(), COUNT);
    assert_eq!(run(), [""; 0]);
}

#[test]
fn a_timer_that_outlasts_at_is_no_update() {
    let site = Site::new();
    let config = |settings: Value| {
        let config = pending_pods("0", json!({}));
        config.with("pipelines.alerts.config", settings).to_string()
    };
    site.apply(pending("a"));
    let host = site.start(&config(json!({"at": "now + 2", "types": ["added"]})));
    host.wait_until("the Pod", || !host.records("alerts").is_empty());
    host.stop();

    // A second pipeline's timer tells when the first one's has fired.
    let config: Value = config(json!({})).parse().unwrap();
    let mut witness = config["pipelines"]["alerts"].clone();
    witness["config"] = json!({"at": "now + 3"});
    let host = site.start(&config.with("pipelines.witness", witness).to_string());
    host.wait_eq(|| reported(host.records("witness")), vec!["due a"]);
    site.apply(pending("b"));
    host.wait_eq(|| reported(host.records("alerts")), vec!["added b"]);
}
