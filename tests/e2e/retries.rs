//! Failed events: retries, dead letters, timers, traps and the backlog.

use std::sync::{Mutex, mpsc};

use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use crate::common::*;
use crate::probe::*;

const STATE_FILE: &str = "allow: {dir: ./out}, config: {file: state}";

#[test]
fn a_key_that_always_fails_becomes_a_dead_letter_until_it_changes() {
    let probed = Probed::start("retries: 3");
    probed.order("bad", "fail 99");
    probed.wait_dead(&["default/bad"]);
    probed.ask("");
    let letter = &probed.host.pipeline("probe")["deadLetters"][0];
    assert!(
        mentions(&letter["error"].to_string(), &["probe fails on purpose"]),
        "{letter}"
    );
    assert_eq!(letter["attempts"], 4);
    probed
        .host
        .wait_log(&["dead letter", "default/bad", "probe fails on purpose"]);
    assert_eq!(
        probed.events("bad"),
        NONE,
        "a failed event's records are dropped"
    );

    probed.order("bad", "mended");
    probed.wait_dead(&[]);
    probed
        .host
        .wait_eq(|| probed.events("bad"), ["added mended live"]);
}

#[test]
fn a_rejected_event_is_a_dead_letter_at_once_and_still_gets_its_delete() {
    let probed = Probed::start("");
    probed.order("bad", "reject");
    probed.wait_dead(&["default/bad"]);
    assert_eq!(
        probed.host.pipeline("probe")["deadLetters"][0]["attempts"],
        1
    );
    probed.host.wait_log(&["dead letter", "default/bad"]);
    assert_eq!(logs_of(&probed.host, "probe", "retrying"), [] as [Value; 0]);
    probed.delete("bad");
    probed
        .host
        .wait_eq(|| probed.events("bad"), ["deleted reject live"]);
    probed.wait_dead(&[]);
}

#[test]
fn once_tries_three_times_and_exits_1_if_that_is_not_enough() {
    let (server, dir) = with_fixtures([config_map("a", "fail 2")]);
    let run = || dir.run("run probe.wasm --once");
    assert_eq!(
        summaries(&run().exits(0).records(), &["key", "attempt"]),
        ["default/a 3"]
    );
    server.apply(config_map("b", "fail 3"));
    assert_eq!(
        summaries(
            &run().exits(1).complains(&["default/b"]).records(),
            &["key"]
        ),
        ["default/a"]
    );
}

#[test]
fn a_file_is_not_pruned_while_its_key_is_still_being_retried() {
    let (server, dir) = with_fixtures([config_map("kept", ""), config_map("stale", "")]);
    let args = "run probe.wasm --dir out --set filePerObject=true";
    dir.run(&format!("{args} --once")).exits(0);
    server.delete("ConfigMap", "default/stale");
    server.apply(config_map("kept", "fail-until default/release"));
    let host = dir.informlet(args).start();
    host.wait_synced("probe");
    host.wait_until("a few tries", || host.logs("retrying").len() > 3);
    assert!(dir.read("out/kept").is_some());
    server.apply(config_map("release", ""));
    host.wait_eq(
        || dir.list("out"),
        [".informlet-owned.probe", "kept", "release"],
    );
}

#[test]
fn a_requeued_key_comes_back_as_an_update() {
    let probed = Probed::start("");
    probed.order("a", "requeue");
    probed.host.wait_eq(
        || probed.events("a"),
        ["added requeue live", "updated requeue requeue"],
    );
}

#[test]
fn after_a_trap_the_guilty_key_is_found_and_the_state_is_replayed_in_silence() {
    let probed = Probed::start(&format!("retries: 1, {STATE_FILE}"));
    probed.order("a", "1");
    probed
        .host
        .wait_record("probe", json!({"key": "default/a"}));
    probed.server.apply_all([
        config_map("b", "2"),
        config_map("c", "panic"),
        config_map("d", "3"),
    ]);
    probed.wait_dead(&["default/c"]);
    probed.order("e", "4");
    let state = || probed.dir.read("out/state").unwrap();
    probed.host.wait_eq(
        state,
        "default/a 1\ndefault/b 2\ndefault/d 3\ndefault/e 4\n",
    );
    probed.host.stop();
    let mut keys = summaries(&probed.host.records("probe"), &["key"]);
    keys.sort();
    assert_eq!(keys, ["default/a", "default/b", "default/d", "default/e"]);
}

#[test]
fn a_key_that_traps_only_in_replay_does_not_stop_the_pipeline() {
    let probed = Probed::start(&format!("retries: 1, {STATE_FILE}"));
    probed.order("a", "panic-in-replay");
    probed
        .host
        .wait_record("probe", json!({"key": "default/a"}));
    probed.order("b", "panic");
    probed.host.wait_log(&["probe cannot replay default/a"]);
    probed.delete("b");
    probed.delete("a");
    probed.order("c", "1");
    probed
        .host
        .wait_eq(|| probed.dir.read("out/state").unwrap(), "default/c 1\n");
    probed
        .host
        .wait_record("probe", json!({"key": "default/a", "type": "deleted"}));
}

#[test]
fn a_filter_that_fails_or_panics_leaves_its_previous_verdict() {
    let verdict =
        |name: &str, verdict: &str| config_map(name, "").with("metadata.labels.verdict", verdict);
    let (server, dir) = with_fixtures([verdict("in", "keep"), verdict("out", "drop")]);
    let config = FEED.replace("ConfigMap", "ConfigMap, fields: [data]");
    let host = dir.start(&format!(
        "{config}    retries: 1\n    filters: [{{plugin: ./picky.wasm}}]\n"
    ));
    host.wait_synced("feed");
    server.apply_all([verdict("in", "panic"), verdict("out", "error")]);
    host.wait_eq(|| dead_letters(&host, "feed").len(), 2);
    host.wait_log(&["picky choked on default/in"]);
    host.wait_log(&["picky cannot decide"]);
    barrier(&server, &host, "end");
    server.delete("ConfigMap", "default/in");
    host.wait_eq(
        || feed(&host),
        ["added in initial", "added end live", "deleted in live"],
    );
}

/// Makes 100 changes to one object while its first event is stuck, and gives the values delivered.
fn values_after_falling_behind(probed: &Probed) -> Vec<String> {
    probed.order("a", "fail-until default/release");
    probed.host.wait_log(&["retrying", "default/a"]);
    probed
        .server
        .apply_all((1..=100).map(|state| config_map("a", &state.to_string())));
    probed.order("release", "");
    probed
        .host
        .wait_record("probe", json!({"key": "default/a", "value": "100"}));
    probed.events("a")
}

#[test]
fn delivery_every_keeps_each_state_behind_a_failing_one() {
    let events = values_after_falling_behind(&Probed::start("delivery: every"));
    assert_eq!(events[0], "added fail-until default/release live");
    assert_eq!(
        events[1..],
        Vec::from_iter((1..=100).map(|state| format!("updated {state} live")))
    );
}

#[test]
fn past_its_backlog_delivery_every_falls_back_to_latest_and_warns() {
    let probed = Probed::start("delivery: every, backlog: 10");
    let events = values_after_falling_behind(&probed);
    assert!(events.len() < 100, "{events:?}");
    probed.host.wait_log(&["warn", "probe", "backlog"]);
}

#[test]
fn delivery_latest_skips_what_a_busy_pipeline_missed() {
    // The probe is busy for as long as the test withholds the answer to its request.
    let (arrived, arrivals) = mpsc::channel();
    let (answer, answers) = mpsc::channel();
    let answers = Mutex::new(answers);
    let hook = Listener::http(move |_, connection| {
        let _ = arrived.send(());
        let _ = answers.lock().unwrap().recv();
        connection.respond(200, &[], b"")
    });
    let probed = Probed::start(&format!(
        "allow: {{http: {{hook: {{url: '{}'}}}}}}",
        hook.url()
    ));
    probed.order("busy", "send hook");
    probed
        .host
        .wait_until("the request", || arrivals.try_recv().is_ok());

    probed.order("brief", "");
    probed.delete("brief");
    probed
        .server
        .apply_all((1..=20).map(|state| config_map("a", &state.to_string())));
    // The first barrier may reach `feed` together with those changes, and before they reach the
    // probe. The second is sent later, so the watch that both share has handed them all on.
    barrier(&probed.server, &probed.host, "first");
    barrier(&probed.server, &probed.host, "second");
    answer.send(()).unwrap();

    probed.host.wait_record("probe", json!({"value": "20"}));
    assert_eq!(probed.events("a"), ["added 20 live"]);
    assert_eq!(probed.events("brief"), NONE);
}

#[test]
fn a_rejected_key_is_tried_again_when_the_plugin_enqueues_it() {
    let probed = Probed::start("");
    probed.order("joined", "reject-until default/missing");
    probed.wait_dead(&["default/joined"]);
    probed.order("missing", "enqueue default/joined");
    probed
        .host
        .wait_record("probe", json!({"key": "default/joined"}));
    probed.wait_dead(&[]);
}

#[test]
fn a_key_that_enqueues_itself_is_slowed_with_one_warning() {
    let probed = Probed::start("");
    probed.order("a", "enqueue default/a");
    probed.host.wait_log(&["warn", "in a loop", "default/a"]);
    probed.ask("");
    assert!(probed.events("a").len() < 110);
    let slowed = probed.host.pipeline("probe")["slowedKeys"][0].take();
    assert_eq!([&slowed["key"], &slowed["reason"]], ["default/a", "loop"]);
    assert_eq!(probed.host.logs_with(&["in a loop"]).len(), 1);
}

#[test]
fn a_healthy_edit_does_not_wait_for_every_object_that_traps() {
    let probed = Probed::start("");
    let traps = (0..100).map(|number| config_map(&format!("bad-{number}"), "panic"));
    probed.server.apply_all(traps.chain([config_map("a", "1")]));
    probed.host.wait_record("probe", json!({"value": "1"}));
    assert_eq!(dead_letters(&probed.host, "probe"), NONE);

    probed.host.wait_until("each to have trapped", || {
        probed.host.pipeline("probe")["retrying"] == 100
    });
    probed.ask("");
    assert_eq!(dead_letters(&probed.host, "probe"), NONE);
}

#[test]
fn a_first_list_is_published_before_its_objects_that_trap_are_tried_again() {
    let order = |number: usize| if number % 50 == 7 { "panic" } else { "1" };
    let objects = (0..300).map(|number| config_map(&format!("a-{number}"), order(number)));
    let (_server, dir) = with_fixtures(objects);
    let host = dir.start(&beside_feed("config: {file: all}, allow: {dir: ./out}"));
    host.wait_ready();
    assert_eq!(dir.read("out/all").unwrap().lines().count(), 294);

    let log = host.logs_with(&["probe"]);
    let before_sync = log.iter().take_while(|line| line["message"] != "synced");
    let attempts = before_sync.filter(|line| line["attempt"].is_number());
    assert_eq!(Vec::from_iter(attempts.map(|it| &it["attempt"])), [1; 6]);
}
