//! Telling a consumer that its files have changed.

use std::fs;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;

use super::endpoint::Endpoint;
use super::files::{FILES, dashboard};
use crate::common::*;
use crate::site::{Site, all_output, example};

fn reloading(consumer: &Endpoint) -> String {
    format!("{FILES}    reload: {{url: '{}/reload'}}\n", consumer.url())
}

#[test]
fn two_hundred_files_in_one_sync_cause_one_reload_and_an_idle_restart_none() {
    let site = Site::new();
    let numbered = |index| site.local(dashboard(&format!("d{index}"), &format!("{index}.json")));
    site.cluster.apply_all((0..200).map(numbered));
    // How many dashboards the consumer finds at each reload.
    let found = Arc::new(Mutex::new(Vec::new()));
    let (counts, out) = (found.clone(), site.dir.path("out"));
    let consumer = Endpoint::with_status(move |_, _| {
        let names = fs::read_dir(&out)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let dashboards = names.filter(|name| name.extension().is_some_and(|end| end == "json"));
        counts.lock().unwrap().push(dashboards.count());
        200
    });

    let host = site.start(&reloading(&consumer));
    host.wait_eq(|| host.logs("reloaded").len(), 1);
    site.apply(numbered(200));
    host.wait_eq(|| host.logs("reloaded").len(), 2);
    host.stop();

    let host = site.start(&reloading(&consumer));
    // An event that changes no file.
    site.apply(dashboard("z-loser", "0.json"));
    host.wait_log(&["both claim"]);
    site.delete("ConfigMap", "d200");
    host.wait_log(&["reloaded"]);
    host.stop();
    assert_eq!(*found.lock().unwrap(), [200, 201, 200]);
    assert_eq!(host.logs("wrote file"), NONE);
}

#[test]
fn a_failed_reload_is_retried_even_by_the_next_host_and_does_not_gate_readiness() {
    let site = Site::new();
    let status = Arc::new(AtomicU16::new(500));
    let answer = status.clone();
    let consumer = Endpoint::with_status(move |_, _| answer.load(Ordering::SeqCst));
    site.apply(dashboard("a", "a.json"));
    let host = site.start(&reloading(&consumer));
    consumer.wait_requests(&host, 2);
    host.wait_log(&["reload failed", "500"]);
    wait_failing(&host, "files", "reload", &["500"]);
    assert_eq!(host.get("/readyz").status, 200);
    assert_eq!(host.logs("reloaded"), NONE);
    host.kill();

    let host = site.start(&reloading(&consumer));
    host.wait_log(&["reload failed", "500"]);
    status.store(200, Ordering::SeqCst);
    host.wait_log(&["reloaded"]);
    host.wait_eq(|| failing(&host, "files"), NONE);
    assert_eq!(host.logs("wrote file"), NONE);
}

#[test]
fn a_consumer_that_hangs_holds_up_neither_files_nor_the_exit() {
    let site = Site::new();
    let consumer = Endpoint::start(|_, _, connection| connection.hang());
    site.apply(dashboard("a", "a.json"));
    let host = site.start(&reloading(&consumer));
    consumer.wait_requests(&host, 1);
    site.apply(dashboard("b", "b.json"));
    host.wait_until("the next file", || site.dir.read("out/b.json").is_some());
    host.stop();
    assert_eq!(
        host.logs("reload failed"),
        NONE,
        "it waited for the time-out"
    );
}

#[test]
fn a_change_during_a_reload_gets_a_reload_of_its_own() {
    let site = Site::new();
    let second = site.dir.path("out/b.json");
    let consumer = Endpoint::with_status(move |_, _| {
        wait_until("the second file", || second.exists());
        200
    });
    site.apply(dashboard("a", "a.json"));
    let host = site.start(&reloading(&consumer));
    consumer.wait_requests(&host, 1);
    site.apply(dashboard("b", "b.json"));
    consumer.wait_requests(&host, 2);
}

#[test]
fn a_reload_that_is_redirected_has_failed() {
    let site = Site::new();
    let other = Endpoint::healthy();
    let consumer = Endpoint::redirecting(307, &other);
    site.apply(dashboard("a", "a.json"));
    let host = site.start(&reloading(&consumer));
    host.wait_log(&["reload failed", "307"]);
    assert_eq!(other.count(), 0);
}

#[test]
fn a_run_from_files_and_a_dry_run_send_no_reload_unless_told_to() {
    let site = Site::new();
    let consumer = Endpoint::healthy();
    site.apply(dashboard("a", "a.json"));
    site.dir.write("informlet.yaml", reloading(&consumer));
    site.dir
        .write("b.json", dashboard("b", "b.json").to_string());

    let host = site
        .dir
        .informlet("run -c informlet.yaml --dry-run")
        .spawn();
    host.wait_record("files", json!({"effect": "reload"}));
    host.kill();
    site.dir.run("run -c informlet.yaml --from b.json").exits(0);
    assert!(site.dir.read("out/b.json").is_some());
    assert_eq!(consumer.count(), 0);

    site.dir
        .write("c.json", dashboard("c", "c.json").to_string());
    site.dir
        .run("run -c informlet.yaml --from c.json --live-effects")
        .exits(0);
    assert_eq!(consumer.count(), 1);
}

#[test]
fn a_pid_file_that_holds_no_pid_is_a_failed_reload_that_names_it() {
    let site = Site::new();
    site.dir.write("consumer.pid", "soon\n");
    site.apply(dashboard("a", "a.json"));
    let reload = "    reload: {pidFile: ./consumer.pid, signal: HUP}\n";
    let host = site.start(&format!("{FILES}{reload}"));
    host.wait_log(&["reload failed", "consumer.pid"]);
}

#[test]
fn both_grafana_examples_reload_with_basic_auth_that_is_read_afresh_and_never_shown() {
    for in_chart in [false, true] {
        let site = Site::new();
        let expected = format!("Basic {}", base64("admin:second-password"));
        let credentials = expected.clone();
        let grafana = Endpoint::with_status(move |request, _| {
            match request.header("authorization") == credentials {
                true => 200,
                false => 401,
            }
        });
        let addr = ("127.0.0.1:3000", &*grafana.addr());
        let config = if in_chart {
            let edits = [
                addr,
                ("/tmp/dashboards", "./out"),
                ("/etc/grafana-admin", "./admin"),
            ];
            let values = example("grafana/values.yaml", &edits);
            values
                .split_once("informlet.yaml: |\n")
                .unwrap()
                .1
                .to_owned()
        } else {
            example("grafana/informlet.yaml", &[addr])
        };
        site.dir.write("admin/admin-user", "admin");
        site.dir.write("admin/admin-password", "first-password");
        site.apply(dashboard("a", "a.json"));
        let host = site.start(&config);
        host.wait_log(&["reload failed", "401"]);
        site.dir.write("admin/admin-password", "second-password\n");
        host.wait_log(&["reloaded"]);

        let request = grafana.requests().pop().unwrap();
        assert_eq!(
            (&*request.method, &*request.path),
            ("POST", "/api/admin/provisioning/dashboards/reload")
        );
        assert_eq!(site.dir.read("out/a.json").unwrap(), "a");
        let shown = all_output(&host);
        for secret in ["first-password", "second-password", &expected] {
            assert!(!shown.contains(secret), "{shown}");
        }
    }
}

#[test]
fn a_reload_that_gets_401_waits_until_its_credential_changes() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    let consumer = Endpoint::start(|request, _, connection| match request.header("x-key") {
        "renewed" => connection.respond(200, &[], b""),
        key => connection.respond(401, &[], format!("the key {key} has expired").as_bytes()),
    });
    dir.write("key", "stale-key");
    let reload = format!(
        "    reload: {{url: '{}', headers: {{X-Key: {{fromFile: key}}}}}}",
        consumer.url()
    );
    let host = dir.start(&format!("{DNS}{reload}"));
    let failure = host.wait_log(&["reload failed", "401", "(hidden) has expired"]);
    assert_eq!(failure["delay_ms"], 120_000);
    server.apply(node("b", "10.0.0.2"));
    host.wait_eq(|| hosts(&dir).len(), 2);
    dir.write("key", "renewed");
    host.wait_log(&["reloaded"]);
    assert_eq!(consumer.count(), 2);
    assert!(!all_output(&host).contains("stale"));
}
