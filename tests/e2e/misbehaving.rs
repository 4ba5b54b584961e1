//! A plugin that misbehaves harms only its own key.

use std::net::TcpListener;
use std::os::unix::fs::symlink;

use informlet_tests::prelude::*;

use crate::common::*;
use crate::probe::*;

const MIB: u64 = 1 << 20;

/// Has the probe obey `order`, which must end as a dead letter with `words` in the log. All else
/// must go on, in bounded memory.
#[track_caller]
fn contained(order: &str, timeout: &str, words: &[&str]) -> Probed {
    let probed = Probed::start(&format!(
        "retries: 1, limits: {{timeout: {timeout}}}, allow: {{dir: ./out}}"
    ));
    let before = probed.host.process().peak_memory();
    probed.order("bad", order);
    barrier(&probed.server, &probed.host, "meanwhile");
    probed.wait_dead(&["default/bad"]);
    probed.host.wait_log(words);
    probed.ask("");
    barrier(&probed.server, &probed.host, "afterwards");

    let growth = probed.host.process().peak_memory() - before;
    assert!(growth < 256 * MIB, "memory grew by {} MiB", growth / MIB);
    assert_eq!(probed.host.pipeline("feed")["traps"], 0);
    assert!(probed.host.pipeline("probe")["traps"].as_u64() >= Some(2));
    assert!(
        probed
            .host
            .all_records()
            .iter()
            .all(|record| record["filler"].is_null())
    );
    assert!(
        probed
            .dir
            .list("out")
            .iter()
            .all(|name| name.starts_with(".informlet"))
    );
    probed
}

#[test]
fn a_panic_on_one_object_is_logged_in_the_plugins_own_words() {
    contained("panic", "5s", &["probe was told to panic by default/bad"]);
}

#[test]
fn an_endless_loop_meets_the_deadline() {
    contained("spin", "500ms", &["plugin trapped", "500ms"]);
}

#[test]
fn a_sleep_in_wasi_meets_the_deadline() {
    contained("sleep 3600000", "500ms", &["plugin trapped", "500ms"]);
}

#[test]
fn a_memory_hog_meets_the_memory_limit() {
    contained("hog", "1m", &["plugin trapped", "memory", "128 MiB"]);
}

#[test]
fn the_wrong_number_of_outcomes_is_a_trap() {
    contained("miscount", "5s", &["plugin trapped", "outcome"]);
}

#[test]
fn a_flood_of_records_meets_the_limit_on_effects() {
    contained("flood-records", "1m", &["refused with limit", "128 MiB"]);
}

#[test]
fn a_flood_of_file_content_meets_the_limit_on_effects() {
    contained("flood-bytes", "1m", &["refused with limit", "128 MiB"]);
}

#[test]
fn a_flood_of_empty_files_is_capped() {
    contained("flood-files", "1m", &["refused with limit", "files"]);
}

#[test]
fn a_flood_of_metric_series_is_capped() {
    contained("flood-series", "1m", &["refused with limit", "series"]);
}

#[test]
fn a_flood_of_handles_is_capped() {
    contained("flood-handles", "1m", &["plugin trapped", "handles"]);
}

#[test]
fn a_flood_of_log_lines_is_dropped() {
    let probed = Probed::start("limits: {timeout: 1m}");
    probed.ask("flood-logs");
    probed.ask("flood-stdout");
    barrier(&probed.server, &probed.host, "end");
    probed.host.stop();
    let lines = probed.host.logs_with(&["probe floods"]).len();
    assert!((1..10_000).contains(&lines), "{lines} lines");
}

#[test]
fn a_panic_in_init_stops_a_start_and_not_a_running_host() {
    let (server, dir) = with_fixtures([]);
    let broken = beside_feed("config: {panicInInit: true}");
    dir.write("informlet.yaml", &broken);
    dir.run("run -c informlet.yaml")
        .exits(2)
        .complains(&["probe was told to panic in init"]);

    let host = dir.start(FEED);
    host.wait_ready();
    dir.write("informlet.yaml", &broken);
    host.wait_log(&["probe was told to panic in init"]);
    barrier(&server, &host, "end");
}

#[test]
fn a_path_that_leaves_the_granted_folder_is_refused() {
    let probed = Probed::start("allow: {dir: ./out}");
    let dir = &probed.dir;
    dir.write("private/file", "mine");
    std::fs::create_dir_all(dir.path("out")).unwrap();
    symlink("../private", dir.path("out/relative")).unwrap();
    symlink(dir.path("private"), dir.path("out/absolute")).unwrap();

    let outside = dir.path("private/file").display().to_string();
    let sibling = dir.path("out-too/file").display().to_string();
    for path in [
        "../private/file",
        "a/../../private/file",
        &outside,
        &sibling,
        "relative/file",
        "absolute/new/file",
    ] {
        for verb in ["write", "remove"] {
            let result = probed.ask(&format!("{verb} {path}"));
            assert!(
                verb == "remove" || result["code"].is_string(),
                "{verb} {path}: {result}"
            );
        }
    }
    // A link in the file's own place may be replaced, but not written through.
    symlink("../private/file", dir.path("out/link")).unwrap();
    probed.ask("write link");
    assert_eq!(dir.read("private/file").unwrap(), "mine");
    assert_eq!(dir.list("private"), ["file"]);

    assert_eq!(
        probed.ask(&format!("write {}", dir.path("out/inside").display())),
        "ok"
    );
    assert_eq!(dir.read("out/inside").unwrap(), "from probe");
    barrier(&probed.server, &probed.host, "end");
}

#[test]
fn a_pipeline_cannot_touch_what_it_does_not_own() {
    let (server, dir) = with_fixtures([node("a", "10.0.0.1")]);
    dir.write("out/notes", "mine");
    let host = dir.start(&format!(
        "{DNS}  probe: {{plugin: ./probe.wasm, allow: {{dir: ./out}}}}\n"
    ));
    host.wait_ready();
    let probed = Probed { host, server, dir };
    let owned = probed.dir.read("out/.informlet-owned.dns");
    for order in [
        "write hosts",
        "write ./hosts",
        "remove hosts",
        "remove notes",
        "write .informlet-owned.dns",
        "write .informlet-owned.probe",
        "remove .informlet-owned.dns",
    ] {
        assert!(
            probed.ask(order)["code"].is_string(),
            "{order} was accepted"
        );
    }
    assert_eq!(hosts(&probed.dir), ["10.0.0.1 a"]);
    assert_eq!(probed.dir.read("out/notes").unwrap(), "mine");
    assert_eq!(probed.dir.read("out/.informlet-owned.dns"), owned);
}

#[test]
fn an_effect_with_no_grant_is_denied_with_the_line_to_add() {
    let probed = Probed::start("");
    let apply = format!("apply {}", config_map("made", ""));
    for (order, grant) in [
        ("write file", "dir"),
        ("publish", "xds"),
        ("send chat", "http"),
        (&apply, "apply"),
    ] {
        let result = probed.ask(order);
        assert_eq!(result["code"], "denied", "{order}");
        assert!(
            mentions(&result["message"].to_string(), &["allow:", grant]),
            "{result}"
        );
    }
    assert!(
        probed
            .server
            .requests(|request| request.method != "GET")
            .is_empty()
    );
}

#[test]
fn a_plugin_cannot_reach_secrets_without_the_grant() {
    let (server, dir) = with_fixtures([secret("password", "hunter2")]);
    for watch in [
        "{kind: Secret}",
        "{kind: secrets, apiVersion: v1, name: ConfigMap}",
    ] {
        dir.write(
            "informlet.yaml",
            beside_feed(&format!("config: {{answer: {{watches: [{watch}]}}}}")),
        );
        dir.run("run -c informlet.yaml --once")
            .exits(2)
            .complains(&["allow:", "secrets:"]);
    }
    // Nor by putting a path where a namespace belongs.
    let watch = "{kind: ConfigMap, namespaces: ['default/secrets?x=']}";
    dir.write(
        "informlet.yaml",
        beside_feed(&format!("config: {{answer: {{watches: [{watch}]}}}}")),
    );
    dir.run("run -c informlet.yaml --once")
        .exits(2)
        .complains(&["namespace"]);
    assert_eq!(server.lists("Secret"), 0);

    // Nor through the cache that a neighbour fills.
    let trusted =
        "  trusted: {plugin: changes, watch: [{kind: Secret}], allow: {secrets: values}}\n";
    let host = dir.start(&(beside_feed("") + trusted));
    host.wait_ready();
    assert!(Probed { host, server, dir }.ask("get Secret")["code"].is_string());
}

#[test]
fn a_plugin_cannot_forge_a_record_or_a_log_line() {
    let probed = Probed::start("");
    for record in [
        r#"{"pipeline":"feed"}"#,
        r#"{"pipe\u006cine":"feed"}"#,
        "{}\n{}",
        "[1]",
        "{",
    ] {
        assert_eq!(
            probed.ask(&format!("emit {record}"))["code"],
            "invalid",
            "{record}"
        );
    }
    assert_eq!(probed.ask("emit {\n\"spread\":\r\ntrue}"), "ok");
    probed.host.wait_record("probe", json!({"spread": true}));
    probed.host.stop();

    probed.order("log", "log one\nERROR forged \u{1b}[2J");
    let run = probed
        .dir
        .run("run probe.wasm --once")
        .exits(0)
        .complains(&["forged"]);
    assert!(
        !run.stderr.contains("\nERROR forged") && !run.stderr.contains('\u{1b}'),
        "{run}"
    );
}

#[test]
fn wasi_gives_clocks_and_random_and_no_files_sockets_or_environment() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let probed = Probed::start("allow: {dir: ./out}");
    let survey = probed.ask(&format!("survey {}", listener.local_addr().unwrap().port()));
    assert_eq!(
        survey,
        json!({"variables": 0, "folders": 0, "clockRuns": true, "randomVaries": true})
    );
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "the plugin opened a connection");

    probed.ask("print hello from stdout");
    assert_eq!(
        probed.host.wait_log(&["hello from stdout"])["pipeline"],
        "probe"
    );
    probed.host.stop();
}
