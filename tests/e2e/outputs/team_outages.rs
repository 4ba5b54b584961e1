//! One pipeline posts to the webhook that each object's namespace names. That of `shop` is in trouble, and `mail`
//! must not notice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use informlet_tests::catalog::Answer;
use informlet_tests::prelude::*;
use informlet_tests::process::SIGTERM;
use informlet_tests::server::Request;

use super::endpoint::{Endpoint, body};
use crate::common::*;
use crate::posting::wait_idle;

const DEDUPE: &str = "dedupe: {key: .object.data.value, for: 1h}";

/// The pipeline `feed`. No request to `shop` times out while a test runs. More keys may be appended.
fn config(shop: &str, shops_keys: &str, mail: &Endpoint, settings: &str) -> String {
    format!(
        "pipelines:
  feed:
    plugin: changes
    watch: [{{kind: ConfigMap, fields: [data]}}]
    config: {{webhook: '${{.namespace}}', {settings}}}
    allow:
      http:
        mail: {{url: '{}'}}
        shop: {{url: '{shop}', timeout: 1h, {shops_keys}}}
",
        mail.url()
    )
}

/// Each record of the requests, like `added NAME VALUE`.
fn changes(requests: &[Request]) -> Vec<String> {
    let records = requests.iter().flat_map(|request| match body(request) {
        Value::Array(batch) => batch,
        record => vec![record],
    });
    let with_value = |record: Value| {
        let value = record["object"]["data"]["value"].clone();
        record.with("value", value)
    };
    summaries(
        &Vec::from_iter(records.map(with_value)),
        &["type", "name", "value"],
    )
}

/// A webhook that leaves each request open until the flag is set.
fn silent() -> (Endpoint, Arc<AtomicBool>) {
    let is_back = Arc::new(AtomicBool::new(false));
    let answers = is_back.clone();
    let endpoint = Endpoint::start(move |_, _, connection| {
        wait_for("the test to go on", || {
            (answers.load(Relaxed) || connection.is_closed()).then_some(())
        });
        connection.respond(200, &[], b"")
    });
    (endpoint, is_back)
}

/// An object of `mail` is created and changed twice, and each change must arrive.
#[track_caller]
fn assert_mail_is_served(server: &ScriptedServer, host: &Host, mail: &Endpoint, name: &str) {
    let before = mail.count();
    let values = [1, 2, 3].map(|number| format!("{name}{number}"));
    server.apply_all(
        values
            .iter()
            .map(|it| config_map(&format!("mail/{name}"), it)),
    );
    let types = ["added", "updated", "updated"].into_iter().zip(values);
    let expected = Vec::from_iter(types.map(|(kind, value)| format!("{kind} {name} {value}")));
    host.wait_eq(|| changes(&mail.requests()[before..]), expected);
}

#[test]
fn the_host_is_ready_and_serves_the_others_while_a_request_stays_open_from_the_start() {
    for settings in ["", "batch: 10", DEDUPE, &format!("batch: 10, {DEDUPE}")] {
        let (server, dir) = scripted([config_map("shop/a", "1"), config_map("mail/first", "0")]);
        let ((shop, is_back), mail) = (silent(), Endpoint::healthy());
        let host = dir.start(&config(&shop.url(), "", &mail, settings));
        shop.wait_requests(&host, 1);
        mail.wait_requests(&host, 1);
        host.wait_ready();
        server.apply_all([config_map("shop/a", "2"), config_map("shop/a", "3")]);
        assert_mail_is_served(&server, &host, &mail, "m");
        assert_eq!(shop.count(), 1, "one request at a time, with {settings}");

        is_back.store(true, Relaxed);
        wait_idle(&host);
        assert_eq!(
            changes(&shop.requests()),
            ["added a 1", "updated a 2", "updated a 3"]
        );
        assert_eq!(host.records("feed").len(), 7);
        assert_eq!(host.logs("retrying"), NONE);
    }
}

#[test]
fn the_others_are_served_while_the_probe_of_an_outage_stays_open() {
    let ((server, dir), mail) = (scripted([]), Endpoint::healthy());
    let shop = Catalog::start();
    shop.set_status(503);
    let host = dir.start(&config(&shop.url(), "", &mail, ""));
    host.wait_ready();
    server.apply_all((0..10).map(|number| config_map(&format!("shop/a-{number}"), "1")));
    wait_failing(&host, "feed", "grant", &["http.shop", "503"]);
    shop.set_answer(Answer::AcceptInSilence);
    host.wait_eq(|| shop.accepted().len(), 1);
    assert_mail_is_served(&server, &host, &mail, "m");
    assert_eq!(shop.accepted().len(), 1);
}

#[test]
fn the_others_lose_nothing_to_a_storm_that_is_held_back_and_overflows_the_backlog() {
    let busy = Endpoint::start(|_, _, it| it.respond(429, &[("Retry-After", "3600")], b""));
    let (paced, (hanging, _)) = (Endpoint::healthy(), silent());
    for (shop, keys) in [(busy, ""), (paced, "perSecond: 0.01"), (hanging, "")] {
        let ((server, dir), mail) = (scripted([]), Endpoint::healthy());
        let host = dir.start(&(config(&shop.url(), keys, &mail, "") + "    backlog: 20\n"));
        host.wait_ready();
        for round in 0..10 {
            let storm = (0..5 * round + 5).map(|it| format!("shop/a-{it}"));
            server.apply_all(storm.map(|key| config_map(&key, &round.to_string())));
            assert_mail_is_served(&server, &host, &mail, &format!("m{round}-"));
        }
        host.wait_log(&["warn", "backlog is full"]);
        assert_eq!(shop.count(), 1);
    }
}

#[test]
fn each_team_keeps_its_own_repeats_out_while_another_hangs() {
    let ((server, dir), mail) = (scripted([]), Endpoint::healthy());
    let (shop, is_back) = silent();
    let host = dir.start(&config(&shop.url(), "", &mail, DEDUPE));
    host.wait_ready();
    for (name, value) in [("a", "same"), ("b", "same"), ("c", "same"), ("d", "other")] {
        server.apply_all(["shop", "mail"].map(|it| config_map(&format!("{it}/{name}"), value)));
    }
    let expected = ["added a same", "added d other"];
    host.wait_eq(|| changes(&mail.requests()), expected);
    is_back.store(true, Relaxed);
    host.wait_eq(|| host.records("feed").len(), 8);
    assert_eq!(changes(&shop.requests()), expected);
}

#[test]
fn a_stop_delivers_to_the_others_and_saves_what_the_hanging_team_is_owed() {
    let (server, dir) = scripted([]);
    let ((shop, is_back), (mail, mail_answers)) = (silent(), silent());
    let config = config(&shop.url(), "", &mail, "") + "    state: {dir: ./state}\n";
    let host = dir.start(&config);
    host.wait_ready();
    for value in ["1", "2", "3"] {
        server.apply_all(["shop/a", "mail/m"].map(|key| config_map(key, value)));
    }
    host.wait_eq(|| host.pipeline("feed")["queued"].take(), 6);
    let open = shop.wait_requests(&host, 1).remove(0);
    host.process().signal(SIGTERM);
    host.wait_log(&["stopping"]);
    mail_answers.store(true, Relaxed);
    assert_eq!(host.wait_exit(), Some(0));
    let of_mail = ["added m 1", "updated m 2", "updated m 3"];
    assert_eq!(changes(&mail.requests()), of_mail);

    is_back.store(true, Relaxed);
    let host = dir.start(&config);
    let again = &shop.wait_requests(&host, 4)[1..];
    wait_idle(&host);
    assert_eq!(changes(again), ["added a 1", "updated a 2", "updated a 3"]);
    assert_eq!(
        again[0].header("idempotency-key"),
        open.header("idempotency-key")
    );
    assert_eq!(changes(&mail.requests()), of_mail);
}

#[test]
fn a_run_with_once_serves_the_others_first_and_ends_when_the_last_team_answers() {
    let keys = ["shop/a", "shop/b", "x/a", "x/b", "x/c"];
    let (_server, dir) = scripted(keys.map(|key| config_map(key, "1")));
    let ((shop, is_back), other) = (silent(), Endpoint::healthy());
    // A list comes in the order of its keys, so this team is behind `shop`.
    let config = config(&shop.url(), "", &other, "").replace("mail:", "x:");
    dir.write("informlet.yaml", config);
    let host = dir.informlet("run -c informlet.yaml --once").spawn();
    host.wait_eq(|| (shop.count(), host.records("feed").len()), (1, 3));
    is_back.store(true, Relaxed);
    assert_eq!(host.wait_exit(), Some(0));
    assert_eq!((shop.count(), other.count()), (2, 3));
}
