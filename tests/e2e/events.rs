//! Which events a pipeline gets, and with what cause.

use informlet_tests::prelude::*;

use crate::common::*;

#[test]
fn an_object_deleted_during_an_outage_is_deleted_by_the_relist_with_its_last_state() {
    let (server, dir) = scripted([config_map("gone", "1"), config_map("kept", "1")]);
    let host = dir.start(FEED);
    host.wait_synced("feed");
    server.apply(config_map("gone", "last"));
    host.wait_record("feed", json!({"type": "updated"}));

    server.outage(|| server.delete("ConfigMap", "default/gone"));
    let deleted = host.wait_record("feed", json!({"type": "deleted"}));
    assert_eq!(deleted["object"]["data"]["value"], "last");
    barrier(&server, &host, "end");
    assert_eq!(
        feed(&host)[2..],
        ["updated gone live", "deleted gone relist", "added end live"]
    );
}

#[test]
fn a_relist_that_is_cut_off_deletes_nothing_until_one_is_whole() {
    let (server, dir) = scripted(["a", "b", "c", "d"].map(|name| config_map(name, "")));
    server.set_page_size(1);
    let host = dir.start(FEED);
    host.wait_synced("feed");

    server.always(
        |request| request.continues("ConfigMap"),
        Reply::CutAfter(r#"{"kind":"ConfigMapList","items":["#),
    );
    server.outage(|| server.delete("ConfigMap", "default/d"));
    host.wait_until("two broken pages", || {
        server
            .requests(|request| request.continues("ConfigMap"))
            .len()
            >= 5
    });
    // The broken lists saw `a`; the whole one will not.
    server.outage(|| server.delete("ConfigMap", "default/a"));
    assert_eq!(feed(&host)[4..], NONE);

    server.heal();
    host.wait_record("feed", json!({"type": "deleted", "name": "a"}));
    barrier(&server, &host, "end");
    let mut later = feed(&host).split_off(4);
    later.sort();
    assert_eq!(
        later,
        ["added end live", "deleted a relist", "deleted d relist"]
    );
}

#[test]
fn an_add_that_is_still_queued_when_the_relist_lacks_it_leaves_no_ghost() {
    let (server, dir) = scripted([]);
    let host = dir.start(&format!("{DNS}    debounce: 1h\n"));
    host.wait_synced("dns");
    server.apply(node("ghost", "10.0.0.1"));
    host.wait_eq(|| host.pipeline("dns")["queued"].take(), 1);
    server.outage(|| {
        server.delete("Node", "ghost");
        server.apply(node("real", "10.0.0.2"));
    });
    // The new watch shows that the relist is over, and stopping ends the debounce.
    server.wait_watched("Node");
    assert_eq!(hosts(&dir), NONE);
    host.stop();
    assert_eq!(hosts(&dir), ["10.0.0.2 real"]);
}

#[test]
fn a_recreated_object_is_deleted_and_then_added_live_or_not() {
    for delivery in ["every", "latest"] {
        let (server, dir) = scripted([]);
        let mut old = server.apply(config_map("a", "same"));
        let host = dir.start(&format!("{FEED}    delivery: {delivery}\n"));
        host.wait_record("feed", json!({"uid": old}));

        let recreate = || {
            server.delete("ConfigMap", "default/a");
            server.apply(config_map("a", "same"))
        };
        let mut expected = vec![json!({"type": "added", "uid": old})];
        for live in [true, false] {
            let new = if live {
                recreate()
            } else {
                server.outage(recreate)
            };
            host.wait_record("feed", json!({"uid": new}));
            expected.extend([
                json!({"type": "deleted", "uid": old}),
                json!({"type": "added", "uid": new}),
            ]);
            old = new;
        }
        assert_eq!(
            summaries(&host.records("feed"), &["type", "uid"]),
            summaries(&expected, &["type", "uid"])
        );
    }
}

#[test]
fn a_label_edit_takes_an_object_out_of_a_selector_and_back() {
    let tier = |tier: &str| config_map("a", "").with("metadata.labels.tier", tier);
    let (server, dir) = scripted([tier("web")]);
    let host = dir.start(&FEED.replace("ConfigMap", "ConfigMap, labelSelector: tier=web"));
    host.wait_synced("feed");
    server.apply_all([tier("db"), tier("web")]);
    host.wait_eq(
        || feed(&host),
        ["added a initial", "deleted a live", "added a live"],
    );
}

#[test]
fn a_filter_sees_its_own_fields_and_a_change_in_them_is_no_update() {
    let tier = |tier: &str| config_map("a", "").with("metadata.labels.tier", tier);
    let (server, dir) = scripted([tier("web")]);
    let filter =
        r#"    filters: [{plugin: filter, config: {excludes: ['.metadata.labels.tier == "db"']}}]"#;
    let host = dir.start(&(FEED.replace("ConfigMap", "ConfigMap, fields: [data]") + filter));
    host.wait_synced("feed");
    server.apply_all([tier("cache"), tier("db"), tier("web")]);
    host.wait_eq(
        || feed(&host),
        ["added a initial", "deleted a filter", "added a filter"],
    );
    assert!(
        host.records("feed")
            .iter()
            .all(|record| record["object"]["metadata"]["labels"].is_null())
    );
}

#[test]
fn a_plugin_that_wants_only_deletes_gets_them() {
    let (server, dir) = scripted([config_map("a", "1")]);
    let host = dir.start(&format!("{FEED}    config: {{types: [deleted]}}\n"));
    host.wait_synced("feed");
    server.apply_all([config_map("a", "2"), config_map("b", "1")]);
    server.delete("ConfigMap", "default/a");
    server.delete("ConfigMap", "default/b");
    host.wait_eq(|| feed(&host), ["deleted a live", "deleted b live"]);
}

#[test]
fn output_is_rewritten_empty_if_everything_went_while_the_host_was_down() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    let host = dir.start(DNS);
    host.wait_eq(|| hosts(&dir), ["10.0.0.1 a"]);
    host.kill();
    server.delete("Node", "a");
    dir.start(DNS).wait_eq(|| hosts(&dir), NONE);
}

#[test]
fn an_update_has_both_states_and_only_the_fields_asked_for() {
    let (server, dir) = scripted([config_map("a", "1").with("data.other", "x")]);
    let labels =
        "  labels:\n    plugin: changes\n    watch: [{kind: cm, fields: [metadata.labels]}]\n";
    let host = dir.start(&(FEED.replace("ConfigMap", "ConfigMap, fields: [data.value]") + labels));
    host.wait_ready();
    let labelled = |value| config_map("a", value).with("metadata.labels.tier", "web");
    server.apply_all([config_map("a", "1"), labelled("1"), labelled("2")]);

    let update = host.wait_record("feed", json!({"type": "updated"}));
    assert_eq!(update["old"]["data"], json!({"value": "1"}));
    assert_eq!(update["object"]["data"], json!({"value": "2"}));
    assert_eq!(update["object"]["metadata"]["labels"], Value::Null);
    assert_eq!(update["changed"], json!(["data.value"]));
    let update = host.wait_record("labels", json!({"type": "updated"}));
    assert_eq!(update["object"]["data"], Value::Null);
    assert_eq!(
        (server.lists("ConfigMap"), server.open_watches("ConfigMap")),
        (1, 1)
    );
}

#[test]
fn a_key_that_never_rests_is_still_delivered_under_debounce() {
    let (server, dir) = scripted([config_map("busy", "0")]);
    let host = dir.start(&format!(
        "{FEED}    delivery: latest\n    debounce: 500ms\n"
    ));
    host.wait_synced("feed");
    let mut changes = 0;
    host.wait_until("three windows", || {
        changes += 1;
        server.apply(config_map("busy", &changes.to_string()));
        host.records("feed").len() > 3
    });
    assert!(
        host.records("feed").len() < changes / 2,
        "{changes} changes were not merged"
    );
}

#[test]
fn resync_redelivers_everything_without_listing() {
    let (server, dir) = scripted([config_map("a", ""), config_map("b", "")]);
    let host = dir.start(&format!("{FEED}    resync: 1s\n"));
    for name in ["a", "b"] {
        let record = host.wait_record(
            "feed",
            json!({"type": "updated", "name": name, "cause": "resync"}),
        );
        assert_eq!(record["old"], record["object"]);
    }
    assert_eq!(server.lists("ConfigMap"), 1);
}

#[test]
fn delivery_every_gives_each_state_and_each_short_lived_object() {
    let (server, dir) = scripted([]);
    let host = dir.start(FEED);
    host.wait_synced("feed");
    let states = Vec::from_iter((0..500).map(|state| state.to_string()));
    server.apply_all(states.iter().map(|state| config_map("a", state)));
    server.delete("ConfigMap", "default/a");
    host.wait_record("feed", json!({"type": "deleted"}));
    let data = Vec::from_iter(
        host.records("feed")
            .iter()
            .map(|record| record["object"]["data"].clone()),
    );
    assert_eq!(summaries(&data[..data.len() - 1], &["value"]), states);
}
