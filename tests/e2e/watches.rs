//! An API server that fails, in each of the ways that real ones do.

use std::time::Duration;

use informlet_tests::kinds::{Kind, WIDGET};
use informlet_tests::prelude::*;
use informlet_tests::scripted::failure;
use informlet_tests::server::Request;

use crate::common::*;

fn watch(request: &Request) -> bool {
    request.watches("ConfigMap")
}

fn first_page(request: &Request) -> bool {
    request.lists("ConfigMap")
}

/// Waits for `count` requests that are `wanted`, and gives the times between them.
fn gaps(
    server: &ScriptedServer,
    host: &Host,
    wanted: fn(&Request) -> bool,
    count: usize,
) -> Vec<Duration> {
    host.wait_until("more requests", || server.requests(wanted).len() >= count);
    Vec::from_iter(
        server.requests(wanted)[..count]
            .windows(2)
            .map(|pair| pair[1].at - pair[0].at),
    )
}

fn start_impatient(dir: &Workdir) -> Host {
    dir.write("informlet.yaml", FEED);
    dir.informlet("run -c informlet.yaml --request-timeout 1s")
        .start()
}

#[test]
fn each_way_of_refusing_a_resource_version_leads_to_a_relist() {
    let too_large = "Timeout: Too large resource version: 9, current: 3";
    let in_stream = |status| Reply::body(json_lines([event("ERROR", status)]));
    let refusals = [
        in_stream(failure(410, "Expired", "too old resource version")),
        Reply::Failure(410, "Gone", "too old resource version"),
        in_stream(failure(504, "Timeout", too_large)),
        Reply::Failure(504, "Timeout", too_large),
    ];
    for refusal in refusals {
        let (server, dir) = scripted([config_map("a", "")]);
        let host = dir.start(FEED);
        host.wait_synced("feed");
        server.wait_watched("ConfigMap");
        server.always(watch, refusal);
        server.end_watches();
        server.delete("ConfigMap", "default/a");
        host.wait_eq(|| feed(&host), ["added a initial", "deleted a relist"]);
    }
}

#[test]
fn an_expired_continue_token_starts_the_list_over() {
    let (server, dir) = scripted(["a", "b"].map(|name| config_map(name, "")));
    server.set_page_size(1);
    server.once(
        |request| request.continues("ConfigMap"),
        Reply::Failure(410, "Expired", "the token is too old"),
    );
    let host = dir.start(FEED);
    host.wait_eq(|| feed(&host), ["added a initial", "added b initial"]);
    assert_eq!(server.lists("ConfigMap"), 2);
}

#[test]
fn a_watch_that_ends_resumes_from_its_last_bookmark_without_a_list() {
    let (server, dir) = scripted([]);
    let host = dir.start(FEED);
    host.wait_synced("feed");
    let bookmark = object("ConfigMap", "").with("metadata", json!({"resourceVersion": "900"}));
    server.wait_watched("ConfigMap");
    server.once(
        watch,
        Reply::body(json_lines([event("BOOKMARK", bookmark)])),
    );
    server.end_watches();
    host.wait_until("a watch from the bookmark", || {
        server
            .requests(watch)
            .iter()
            .any(|request| request.param("resourceVersion") == "900")
    });
    assert_eq!(server.lists("ConfigMap"), 1);
}

#[test]
fn a_server_that_has_gone_back_in_time_with_no_absence_is_noticed_by_its_silence() {
    let (server, dir) = scripted([config_map("missing", "")]);
    let host = start_impatient(&dir);
    host.wait_synced("feed");
    let backup = server.back_up();
    server.delete("ConfigMap", "default/missing");
    for value in 1..=5 {
        server.apply(config_map("ghost", &value.to_string()));
    }
    barrier(&server, &host, "last");
    let before = feed(&host).len();
    server.restore(backup);
    host.wait_eq(
        || feed(&host).split_off(before),
        [
            "added missing relist",
            "deleted ghost relist",
            "deleted last relist",
        ],
    );
    host.wait_log(&["gone back", "configmaps"]);
}

#[test]
fn a_watch_that_was_quiet_or_cut_costs_no_list() {
    let (server, dir) = scripted([config_map("a", "")]);
    server.once(watch, Reply::CutAfter(""));
    let host = start_impatient(&dir);
    gaps(&server, &host, watch, 3);
    assert_eq!(server.lists("ConfigMap"), 1);
    assert!(
        !server
            .requests(|it| it.asks_version("ConfigMap"))
            .is_empty()
    );
}

#[test]
fn after_an_absence_of_the_server_one_list_checks_the_cache_and_no_state_is_skipped() {
    let (server, dir) = scripted([config_map("a", "0")]);
    let host = dir.start(&format!("{FEED}    delivery: every\n"));
    host.wait_synced("feed");
    server.wait_watched("ConfigMap");
    server.always(watch, Reply::Failure(502, "BadGateway", "no server"));
    server.end_watches();
    host.wait_log(&["cannot watch", "502"]);
    for value in ["1", "2", "3"] {
        server.apply(config_map("a", value));
    }
    server.heal();
    host.wait_eq(|| host.status()["watches"][0]["lists"].take(), 2);
    barrier(&server, &host, "end");
    assert_eq!(feed(&host)[1..4], ["updated a live"; 3]);
    assert_eq!(server.lists("ConfigMap"), 2);
}

#[test]
fn a_watch_that_closes_at_once_is_not_reopened_in_a_tight_loop() {
    let (server, dir) = scripted([]);
    server.always(watch, Reply::body(""));
    let host = dir.start(FEED);
    let gaps = gaps(&server, &host, watch, 5);
    assert!(gaps[3] > Duration::from_millis(200), "{gaps:?}");
    server.heal();
    barrier(&server, &host, "end");
}

#[test]
fn a_list_that_keeps_failing_is_tried_with_a_growing_delay() {
    let (server, dir) = scripted([config_map("a", "")]);
    server.always(
        first_page,
        Reply::Failure(500, "InternalError", "etcd is down"),
    );
    let host = dir.start(FEED);
    let gaps = gaps(&server, &host, first_page, 5);
    host.wait_until("four reports", || host.logs("watch failed").len() >= 4);
    let delays = Vec::from_iter(
        host.logs("watch failed")
            .iter()
            .map(|line| line["delay_ms"].as_u64().unwrap()),
    );
    assert!(delays[3] > 2 * delays[0], "{delays:?}");
    assert!(
        gaps[3] >= Duration::from_millis(delays[3]),
        "{gaps:?} {delays:?}"
    );
    assert_eq!(host.status()["ready"], false);
    server.heal();
    host.wait_eq(|| feed(&host), ["added a initial"]);
}

#[test]
fn a_list_that_hangs_is_ended_by_a_deadline() {
    let (server, dir) = scripted([config_map("a", "")]);
    server.once(first_page, Reply::Hang);
    server.once(
        first_page,
        Reply::HangAfter(r#"{"kind":"ConfigMapList","items":[{"metadata":"#),
    );
    let host = start_impatient(&dir);
    host.wait_eq(|| feed(&host), ["added a initial"]);
}

#[test]
fn a_watch_that_hangs_is_ended_by_a_deadline() {
    let (server, dir) = scripted([]);
    server.once(watch, Reply::Hang);
    server.once(watch, Reply::HangAfter(""));
    let host = start_impatient(&dir);
    host.wait_synced("feed");
    barrier(&server, &host, "end");
}

#[test]
fn bookmarks_count_as_contact() {
    let (server, dir) = scripted([]);
    let host = dir.start(FEED);
    let silence = || host.status()["watches"][0]["lastContactSeconds"].as_f64();
    server.wait_watched("ConfigMap");
    host.wait_until("two seconds of silence", || {
        silence().is_some_and(|seconds| seconds >= 2.0)
    });
    // One bookmark would show for only two seconds, which a slow test could miss.
    host.wait_until("contact", || {
        server.bookmark("ConfigMap");
        silence().is_some_and(|seconds| seconds < 2.0)
    });
    assert_eq!(server.requests(watch).len(), 1);
    assert_eq!(
        server.requests(watch)[0].param("allowWatchBookmarks"),
        "true"
    );
}

#[test]
fn a_403_is_named_and_retried_while_other_pipelines_run() {
    let (server, dir) = scripted([config_map("shop/a", ""), node("n", "10.0.0.1")]);
    server.always(first_page, Reply::Failure(403, "Forbidden", "no"));
    let denied = "  feed: {plugin: changes, watch: [{kind: ConfigMap, namespaces: [shop]}]}\n";
    let host = dir.start(&format!("{DNS}{denied}"));
    host.wait_log(&["cannot list", "configmaps", "shop", "403"]);
    host.wait_eq(|| hosts(&dir), ["10.0.0.1 n"]);
    dir.run("run changes --kind cm -n shop --once")
        .exits(1)
        .complains(&["cannot list", "configmaps", "shop", "403"]);
    server.heal();
    host.wait_eq(|| feed(&host), ["added a initial"]);
}

#[test]
fn retry_after_is_waited_out_and_the_cache_is_kept() {
    for code in [429, 503] {
        let (server, dir) = scripted([config_map("a", "")]);
        let host = dir.start(FEED);
        server.wait_watched("ConfigMap");
        server.once(watch, Reply::RetryAfter(code, 3));
        server.end_watches();
        assert!(gaps(&server, &host, watch, 3)[1] >= Duration::from_secs(3));
        barrier(&server, &host, "end");
        assert_eq!(feed(&host), ["added a initial", "added end live"]);
        assert_eq!(server.lists("ConfigMap"), 1);
    }
}

/// Takes ten seconds: as with the kubelet, the old token works until the client next reads the file.
#[cfg(feature = "full")]
#[test]
fn a_rotated_token_file_is_read_again() {
    let (server, dir) = scripted([]);
    dir.write("token", "first");
    let kubeconfig = server
        .kubeconfig()
        .with("users.0.user.tokenFile", dir.path("token").to_str());
    dir.write("home/.kube/config", kubeconfig.to_string());
    let host = start_impatient(&dir);
    server.wait_watched("ConfigMap");
    assert_eq!(
        server.requests(watch)[0].header("authorization"),
        "Bearer first"
    );

    dir.write("token", "second");
    let stale = |request: &Request| request.header("authorization") != "Bearer second";
    host.wait_until("the new token", || {
        !server.requests(|request| !stale(request)).is_empty()
    });
    server.always(stale, Reply::Failure(401, "Unauthorized", "Unauthorized"));
    server.end_watches();
    barrier(&server, &host, "end");
}

#[test]
fn a_broken_api_group_holds_up_no_other() {
    let (server, dir) = scripted([widget("w", 1)]);
    server.install(Kind {
        api_version: "broken.example.com/v1",
        kind: "Gadget",
        plural: "gadgets",
        namespaced: true,
    });
    server.install(WIDGET);
    server.always(
        |request| request.path.contains("broken"),
        Reply::Failure(503, "ServiceUnavailable", "down"),
    );
    let records = dir
        .run("run changes --kind widgets --once")
        .exits(0)
        .records();
    assert_eq!(summaries(&records, &["kind", "name"]), ["Widget w"]);
}

#[test]
fn an_odd_object_fails_alone() {
    let odd = pod("odd", "web", "10.0.0.3", true).with("status.phase", json!(["private-text"]));
    let novel = pod("novel", "web", "10.0.0.4", true).with("status.phase", "Hibernating");
    let (server, dir) = scripted([pod("a", "web", "10.0.0.1", true), odd, novel]);
    let host = dir
        .informlet("run pods --set targets=[web.default] --log-level debug")
        .start();
    host.wait_record("pods", json!({"addresses": ["10.0.0.1:8080"]}));
    server.inject(
        "Pod",
        json_lines([event("ADDED", json!({"metadata": "private-text"}))]),
    );
    server.apply(pod("b", "web", "10.0.0.2", true));
    host.wait_record(
        "pods",
        json!({"addresses": ["10.0.0.1:8080", "10.0.0.2:8080"]}),
    );
    host.wait_log(&["default/odd", "status.phase"]);
    host.stop();
    assert_eq!(host.logs_with(&["private-text"]), [] as [Value; 0]);
}

#[test]
fn a_body_that_cannot_be_parsed_is_never_logged() {
    let (server, dir) = scripted([]);
    server.once(
        first_page,
        Reply::body(r#"{"items":[{"data":{"k":"private-text"},]}"#),
    );
    server.once(
        watch,
        Reply::body("{\"type\":\"ADDED\",\"object\":{\"data\":\"private-text\"\n"),
    );
    dir.write("informlet.yaml", FEED);
    let host = dir
        .informlet("run -c informlet.yaml --log-level debug")
        .start();
    server.wait_watched("ConfigMap");
    barrier(&server, &host, "end");
    host.stop();
    assert!(!host.logs("watch failed").is_empty());
    assert_eq!(host.logs_with(&["private-text"]), [] as [Value; 0]);
}

#[test]
fn a_listed_object_equals_the_same_one_watched() {
    let (server, dir) = scripted([config_map("a", "1")]);
    let host = dir.start(FEED);
    let listed = host.wait_record("feed", json!({"name": "a"}));
    assert_eq!(
        summaries(&[listed["object"].clone()], &["apiVersion", "kind"]),
        ["v1 ConfigMap"]
    );
    server.apply(config_map("a", "1"));
    barrier(&server, &host, "end");
    assert_eq!(feed(&host), ["added a initial", "added end live"]);
}

#[test]
fn a_watch_event_may_have_its_object_first_and_come_in_pieces() {
    let (server, dir) = scripted([]);
    let host = dir.start(FEED);
    host.wait_synced("feed");
    let object = config_map("a", "é")
        .with("metadata.uid", "u")
        .with("metadata.resourceVersion", "2");
    for byte in format!("{{\"object\": {object}, \"type\": \"ADDED\"}}\n").bytes() {
        server.inject("ConfigMap", [byte]);
    }
    assert_eq!(
        host.wait_record("feed", json!({"type": "added"}))["object"],
        object
    );
}

#[test]
fn a_large_relist_is_paged_and_what_is_unchanged_reaches_no_plugin() {
    let (server, dir) = scripted((0..3000).map(|index| config_map(&format!("c{index}"), "1")));
    let host = dir.start(FEED);
    host.wait_ready();
    let before = host.status();
    server.outage(|| server.apply(config_map("c7", "2")));
    host.wait_record(
        "feed",
        json!({"type": "updated", "name": "c7", "cause": "relist"}),
    );
    barrier(&server, &host, "end");

    assert_eq!(host.records("feed").len(), 3002);
    let bytes = |status: &Value| status["watches"][0]["bytes"].as_f64().unwrap();
    assert!(bytes(&host.status()) < 1.01 * bytes(&before));
    assert!(
        server
            .requests(|request| request.continues("ConfigMap"))
            .len()
            >= 2
    );
    assert!(
        server
            .requests(|request| request.query.contains_key("sendInitialEvents"))
            .is_empty()
    );
}

#[test]
fn a_list_whose_continue_token_always_expires_is_taken_in_one_piece() {
    let (server, dir) = scripted(["a", "b"].map(|name| config_map(name, "")));
    server.set_page_size(1);
    let expired = Reply::Failure(410, "Expired", "the token is too old");
    server.always(|request| request.continues("ConfigMap"), expired);
    let host = dir.start(FEED);
    host.wait_eq(|| feed(&host), ["added a initial", "added b initial"]);
}

#[test]
fn watches_that_begin_together_end_apart_and_many_of_them_last_longer() {
    for (feeds, expected) in [(20, 90..=120), (120, 180..=240)] {
        let (server, dir) = scripted([]);
        let namespaces = json!(Vec::from_iter((0..feeds).map(|index| format!("n{index}"))));
        let host =
            dir.start(&FEED.replace("ConfigMap", &format!("ConfigMap, namespaces: {namespaces}")));
        host.wait_eq(|| server.open_watches("ConfigMap"), feeds);
        let seconds = |request: &Request| request.param("timeoutSeconds").parse::<u32>().unwrap();
        let lifetimes =
            std::collections::BTreeSet::from_iter(server.requests(watch).iter().map(seconds));
        assert!(lifetimes.len() > 3, "{lifetimes:?}");
        assert!(
            lifetimes.iter().all(|it| expected.contains(it)),
            "{lifetimes:?}"
        );
    }
}
