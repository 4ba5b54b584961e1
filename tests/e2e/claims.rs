//! The files and xDS names that pipelines hold, when one of them goes or its disk hangs.

use std::fs;

use informlet_tests::prelude::*;

use crate::common::*;
use crate::probe::with_fixtures;

const XDS: &str = "xds: {listen: '127.0.0.1:0'}\n";

/// A pipeline of the fixture `probe`, which takes its orders from the namespace of its name.
fn probe(name: &str, allow: &str) -> String {
    format!(
        "  {name}: {{plugin: ./probe.wasm, watch: [{{kind: ConfigMap, namespaces: [{name}]}}], \
         limits: {{timeout: 10m}}, debounce: 200ms, allow: {{{allow}}}}}\n"
    )
}

#[track_caller]
fn ask(server: &ScriptedServer, host: &Host, pipeline: &str, order: &str) -> Value {
    let name = format!("{pipeline}/ask-{}", fastrand::u32(..));
    let uid = server.apply(config_map(&name, order));
    host.wait_record(pipeline, json!({"uid": uid}))["result"].take()
}

/// Changes the entry of `old` to `after` in the middle of a call that goes on to claim a file and an
/// xDS name. The pipeline `new` must then get both.
fn assert_holds_nothing(after: &str, log_message: &str) {
    let (server, dir) = with_fixtures([]);
    let grants = "dir: out, xds: true";
    let config = |old: &str| format!("{XDS}pipelines:\n{old}{}", probe("new", grants));
    let host = dir.start(&config(&probe(
        "old",
        &format!("{grants}, secrets: redacted"),
    )));
    host.wait_ready();

    let orders = [
        "log call begins",
        "sleep 3000",
        "write file",
        "publish",
        "log call ends",
    ];
    let numbered = orders.iter().enumerate();
    server.apply_all(numbered.map(|(index, order)| config_map(&format!("old/{index}"), order)));
    host.wait_log(&["call begins"]);
    dir.write("informlet.yaml", config(after));
    host.wait_log(&[log_message]);
    host.wait_log(&["call ends"]);

    assert_eq!(ask(&server, &host, "new", "write file"), "ok");
    assert_eq!(ask(&server, &host, "new", "publish"), "ok");
}

#[test]
fn a_pipeline_that_is_removed_during_a_call_holds_nothing() {
    assert_holds_nothing("", "pipeline removed");
}

#[test]
fn a_pipeline_that_is_stopped_during_a_call_holds_nothing() {
    assert_holds_nothing("  old: {plugin: ./missing.wasm}\n", "withdrawn");
}

#[test]
fn a_pipeline_that_is_stopped_and_keeps_those_grants_claims_nothing_more() {
    let refused = "  old: {plugin: ./missing.wasm, allow: {dir: out, xds: true}}\n";
    assert_holds_nothing(refused, "withdrawn");
}

#[test]
fn a_pipeline_that_loses_its_folder_frees_its_files() {
    let (server, dir) = with_fixtures([]);
    let config = |allow| {
        format!(
            "pipelines:\n{}{}",
            probe("old", allow),
            probe("new", "dir: out")
        )
    };
    let host = dir.start(&config("dir: out"));
    assert_eq!(ask(&server, &host, "old", "write file"), "ok");
    assert_eq!(ask(&server, &host, "new", "write file")["code"], "conflict");
    dir.write("informlet.yaml", config(""));
    host.wait_log(&["withdrawn"]);
    assert_eq!(ask(&server, &host, "new", "write file"), "ok");
}

#[test]
fn a_folder_that_hangs_holds_up_only_its_own_pipeline() {
    let (server, dir) = scripted([]);
    let host = dir.start(DNS);
    host.wait_ready();

    // A named pipe with no writer hangs whoever opens it, as a lost mount does.
    fs::create_dir(dir.path("hung")).unwrap();
    let list = "hung/.informlet-owned.stuck";
    dir.program("mkfifo").args([list]).finish().exits(0);
    let more =
        "  stuck: {plugin: hosts, allow: {dir: hung}}\n  late: {plugin: hosts, allow: {dir: late}}";
    dir.write("informlet.yaml", format!("{DNS}{more}"));

    host.wait_synced("late");
    host.wait_log(&["warn", "stuck", "does not answer"]);
    server.apply(node("a", "10.0.0.1"));
    host.wait_eq(|| hosts(&dir), ["10.0.0.1 a"]);
    assert_eq!(host.get("/healthz").status, 200);
    host.stop();
}
