//! A webhook that is down is its grant's fault, and no key's.

use std::collections::BTreeSet;
use std::time::Duration;

use informlet_tests::catalog::{Answer, Post};
use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use crate::common::*;
use crate::posting::*;

/// A host whose catalog has `objects`.
fn synced(
    objects: impl IntoIterator<Item = Value>,
    keys: &str,
) -> (ScriptedServer, Workdir, Catalog, Host) {
    let ((server, dir), catalog) = (scripted(objects), Catalog::start());
    let host = dir.start(&(posting_to(&catalog) + keys));
    wait_idle(&host);
    catalog.take_posts();
    (server, dir, catalog, host)
}

#[test]
fn deletes_wait_out_an_outage_with_few_requests_and_no_attempt_spent() {
    for (status, deletes) in [(503, 1_500), (404, 20), (403, 20), (408, 20)] {
        deletes_wait_out(status, deletes);
    }
}

fn deletes_wait_out(status: u16, deletes: usize) {
    let (server, _dir, catalog, host) = synced(numbered("a", deletes), "    retries: 3\n");
    catalog.set_status(status);
    for number in 0..deletes {
        server.delete("ConfigMap", &format!("default/a-{number}"));
    }
    wait_failing(&host, "feed", "grant", &["http.hook", &status.to_string()]);
    catalog.take_posts();
    host.wait_until("some probes", || catalog.posts().len() >= 3);
    let probes = catalog.take_posts();
    let keys = BTreeSet::from_iter(probes.iter().map(|post| &post.id));
    assert_eq!(keys.len(), probes.len(), "the probes take turns");
    assert!(probes.len() < 20, "{}", probes.len());

    catalog.set_status(200);
    wait_idle(&host);
    assert_eq!(catalog.accepted().len(), deletes);
    assert!(catalog.objects().is_empty());
    assert_eq!(host.logs("dead letter"), NONE);
    assert_eq!(failing(&host, "feed"), NONE);
}

#[test]
fn delivery_every_loses_no_state_to_an_outage_that_outlasts_the_retries() {
    for objects in [1, 10] {
        let (server, _dir, catalog, host) = synced([], "    retries: 2\n");
        catalog.set_status(503);
        for value in 0..100 {
            let name = format!("a-{}", value % objects);
            server.apply(config_map(&name, &value.to_string()));
        }
        host.wait_until("many tries", || catalog.posts().len() >= 4);
        server.apply(config_map("a-0", "last"));
        host.wait_until("every state to wait", || {
            host.pipeline("feed")["queued"] == 101 - objects
        });
        catalog.set_status(200);
        wait_idle(&host);
        assert_eq!(catalog.accepted().len(), 101);
        assert_eq!(metric(&host, "feed", "skipped_changes_total"), 0.0);
    }
}

#[test]
fn past_the_backlog_the_queue_stays_bounded_and_what_is_skipped_is_counted() {
    let (server, _dir, catalog, host) = synced(numbered("a", 20), "    backlog: 50\n");
    catalog.set_status(503);
    for number in 0..20 {
        server.delete("ConfigMap", &format!("default/a-{number}"));
    }
    wait_failing(&host, "feed", "grant", &["503"]);
    for (number, brief) in numbered("brief", 2_000).enumerate() {
        server.apply(brief);
        server.delete("ConfigMap", &format!("default/brief-{number}"));
    }
    server.apply(config_map("end", "1"));
    host.wait_eq(|| host.status()["watches"][0]["objects"].take(), 1);
    host.wait_until("the churn to be let go of", || {
        let status = host.pipeline("feed");
        let count = |key: &str| status[key].as_u64().unwrap();
        count("skipped") > 3_800 && count("queued") + count("retrying") <= 150
    });
    host.wait_log(&["warn", "backlog is full"]);

    catalog.set_status(200);
    wait_idle(&host);
    assert_eq!(Vec::from_iter(catalog.objects().into_keys()), ["end"]);
}

#[test]
fn of_objects_that_come_and_go_in_an_outage_only_those_past_the_backlog_are_skipped() {
    let (server, _dir, catalog, host) = synced([], "    backlog: 50\n");
    catalog.set_status(503);
    let come_and_go = |prefix: &str, count: usize| {
        for (number, brief) in numbered(prefix, count).enumerate() {
            server.apply(brief);
            server.delete("ConfigMap", &format!("default/{prefix}-{number}"));
        }
    };
    come_and_go("within", 25);
    server.apply(config_map("end", "1"));
    host.wait_eq(|| host.pipeline("feed")["retrying"].take(), 26);
    assert_eq!(host.pipeline("feed")["skipped"], 0);
    come_and_go("past", 3);
    server.apply(config_map("last", "1"));
    host.wait_eq(|| host.status()["watches"][0]["objects"].take(), 2);
    host.wait_log(&["warn", "backlog is full"]);

    catalog.set_status(200);
    wait_idle(&host);
    let is_within = |post: &Post| post.record["name"].to_string().contains("within");
    assert_eq!(catalog.accepted().into_iter().filter(is_within).count(), 50);
    assert_eq!(
        Vec::from_iter(catalog.objects().into_keys()),
        ["end", "last"]
    );
}

#[test]
fn a_token_that_has_expired_is_tried_again_when_its_file_is_renewed() {
    let ((server, dir), catalog) = (scripted([]), Catalog::start());
    catalog.set_rule(|request, _| match request.header("authorization") {
        "new" => Answer::Accept,
        _ => Answer::Refuse(401),
    });
    dir.write("token", "old");
    let with_token = "', headers: {Authorization: {fromFile: ./token}}}";
    let host = dir.start(&posting_to(&catalog).replace("'}", with_token));
    host.wait_ready();
    for value in 0..100 {
        server.apply(config_map(&format!("a-{}", value % 20), &value.to_string()));
    }
    wait_failing(&host, "feed", "grant", &["401"]);
    host.wait_eq(|| host.pipeline("feed")["retrying"].take(), 20);
    assert_eq!(catalog.take_posts().len(), 5, "more could lock the account");

    dir.write("token", "new");
    host.wait_eq(|| catalog.accepted().len(), 100);
    assert_eq!(host.logs("dead letter"), NONE);
}

#[test]
fn a_token_that_expires_right_after_an_outage_makes_no_dead_letter() {
    let (server, _dir, catalog, host) = synced([], "");
    catalog.set_status(503);
    server.apply_all(numbered("a", 5));
    wait_failing(&host, "feed", "grant", &["503"]);
    let mut is_first = true;
    catalog.set_rule(move |_, _| match std::mem::take(&mut is_first) {
        true => Answer::Accept,
        false => Answer::Refuse(401),
    });
    wait_failing(&host, "feed", "grant", &["401"]);
    host.wait_eq(|| host.pipeline("feed")["retrying"].take(), 4);
    assert_eq!(host.logs("dead letter"), NONE);
}

#[test]
fn an_event_that_a_404_made_a_dead_letter_is_still_sent_after_its_object_has_gone() {
    let (server, _dir, catalog, host) = synced([], "    retries: 1\n");
    catalog.set_status(404);
    server.apply(config_map("brief", "1"));
    host.wait_eq(|| dead_letters(&host, "feed").len(), 1);
    server.delete("ConfigMap", "default/brief");
    host.wait_eq(|| host.pipeline("feed")["queued"].take(), 1);

    catalog.set_status(200);
    server.apply(config_map("other", "1"));
    host.wait_eq(|| catalog.accepted().len(), 3);
    let records = Vec::from_iter(catalog.accepted().into_iter().map(|post| post.record));
    assert_eq!(
        summaries(&records, &["type", "name"]),
        ["added other", "added brief", "deleted brief"]
    );
}

#[test]
fn a_delete_that_is_out_of_tries_is_kept_when_its_name_is_used_again() {
    let (server, dir, catalog, host) = synced([config_map("a", "old")], "    retries: 0\n");
    catalog.set_rule(|_, record| match record["type"] == "deleted" {
        true => Answer::Refuse(500),
        false => Answer::Accept,
    });
    server.delete("ConfigMap", "default/a");
    host.wait_eq(|| dead_letters(&host, "feed").len(), 1);
    server.apply(config_map("a", "new"));
    server.apply(config_map("other", "1"));
    host.wait_until("the delete to fail while others work", || {
        !host.logs("a dead letter failed again").is_empty() && catalog.accepted().len() == 1
    });

    catalog.set_status(200);
    dir.run(&format!("redrive --addr {}", host.addr())).exits(0);
    host.wait_eq(|| catalog.accepted().len(), 3);
    let records = Vec::from_iter(catalog.accepted().into_iter().map(|post| post.record));
    assert_eq!(
        summaries(&records[1..], &["type", "name"]),
        ["deleted a", "added a"]
    );
}

#[test]
fn a_delete_that_is_rejected_gives_way_when_its_name_is_used_again() {
    let (server, _dir, catalog, host) = synced([config_map("a", "old")], "");
    catalog.set_rule(|_, record| match record["type"] == "deleted" {
        true => Answer::Refuse(400),
        false => Answer::Accept,
    });
    server.delete("ConfigMap", "default/a");
    host.wait_eq(|| dead_letters(&host, "feed").len(), 1);
    server.apply(config_map("a", "new"));
    host.wait_eq(|| catalog.objects()["a"].value.clone(), "new");
    wait_idle(&host);
    assert_eq!(metric(&host, "feed", "skipped_changes_total"), 1.0);
}

#[test]
fn writes_wait_as_long_as_the_servers_retry_after_asks() {
    let namespaces = (0..20).map(|number| object("Namespace", &format!("team-{number}")));
    let (server, dir) = scripted(namespaces.chain([config_map("source", "1")]));
    let is_write = |request: &Request| request.method != "GET";
    server.always(is_write, Reply::RetryAfter(429, 2));
    let host = dir.start(
        "pipelines:
  copies:
    plugin: replicate
    config: {kind: ConfigMap, source: default/source}
    allow: {apply: [{kind: ConfigMap, namespaces: ['*']}]}
    concurrency: 1
",
    );
    host.wait_until("a second write", || server.requests(is_write).len() > 1);
    let writes = server.requests(is_write);
    assert!(writes[1].at - writes[0].at >= Duration::from_secs(2));
    wait_failing(&host, "copies", "grant", &["apply", "429"]);
}

#[test]
fn a_few_keys_that_always_fail_are_no_outage() {
    let (server, _dir, catalog, host) = synced([], "    retries: 2\n");
    catalog.set_rule(
        |_, record| match record["name"].to_string().contains("bad") {
            true => Answer::Refuse(500),
            false => Answer::Accept,
        },
    );
    server.apply_all(numbered("bad", 3));
    host.wait_eq(|| dead_letters(&host, "feed").len(), 3);
    assert_eq!(host.logs_with(&["paused"]), NONE);

    // These look like one, until a healthy key gets through.
    server.apply_all(numbered("also-bad", 4));
    host.wait_log(&["paused"]);
    barrier(&server, &host, "good");
    host.wait_eq(|| dead_letters(&host, "feed").len(), 7);
    assert_eq!(failing(&host, "feed"), NONE);
}

#[test]
fn a_live_change_goes_before_the_first_list() {
    let ((server, dir), catalog) = (scripted(numbered("a", 2_000)), Catalog::start());
    let host = dir.start(&posting_to(&catalog));
    host.wait_until("the first request", || !catalog.posts().is_empty());
    server.apply(config_map("live", "1"));
    host.wait_eq(|| catalog.objects().len(), 2_001);
    assert_ne!(catalog.posts().pop().unwrap().record["name"], "live");
}
