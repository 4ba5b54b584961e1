//! The `xds` effect, as an ADS subscriber sees it. Nothing dials these addresses.

use informlet_tests::prelude::*;

use super::grpc_peers::Peer;
use crate::site::{Site, assert_refused, loopback_pod};

const LISTEN: &str = "xds: {listen: '127.0.0.1:0'}\n";

fn publish(name: &str, address: &str) -> Value {
    json!({"publish": [name, [address], []]})
}

#[test]
fn a_set_is_served_under_its_name_and_aliases_until_it_is_withdrawn() {
    let site = Site::new();
    let host = site.start(&(site.effector("allow: {xds: true}") + LISTEN));
    let order = json!({"publish": ["web", ["127.0.0.1:1", "[::1]:2"], ["www"]]});
    assert_eq!(site.ask(&host, order), "ok");
    let subscribers = ["web", "www"].map(|name| Peer::subscriber(&site.dir, &host, name));
    for subscriber in &subscribers {
        subscriber.wait_set(|set| set == ["127.0.0.1:1", "::1:2"]);
    }
    assert_eq!(site.ask(&host, json!({"withdraw": "web"})), "ok");
    for subscriber in &subscribers {
        host.wait_until("the set to go", || {
            subscriber.values("addresses").pop().unwrap()[0].is_null()
        });
    }
}

#[test]
fn a_set_from_a_call_that_traps_is_never_served() {
    let site = Site::new();
    let host = site.start(&(site.effector("allow: {xds: true}") + LISTEN));
    site.ask(&host, publish("web", "127.0.0.1:1"));
    let subscriber = Peer::subscriber(&site.dir, &host, "web");
    subscriber.wait_set(|set| set == ["127.0.0.1:1"]);
    site.trap_after(&host, publish("web", "127.0.0.1:2"));
    site.ask(&host, publish("web", "127.0.0.1:3"));
    subscriber.wait_set(|set| set == ["127.0.0.1:3"]);
    let mut seen = subscriber.values("addresses");
    seen.dedup();
    assert_eq!(seen, [json!(["127.0.0.1:1"]), json!(["127.0.0.1:3"])]);
}

#[test]
fn a_name_belongs_to_one_pipeline_and_an_address_must_be_one() {
    let site = Site::new();
    site.apply(loopback_pod("a", "grpc", 1, true));
    let name = format!("web.{}:grpc", site.namespace);
    let pods = format!(
        "  web: {{plugin: pods, config: {{targets: ['{name}']}}, allow: {{xds: true}}}}\n{LISTEN}"
    );
    let host = site.start(&(site.effector("allow: {xds: true}") + &pods));
    for order in [
        publish(&name, "127.0.0.1:2"),
        json!({"publish": ["mine", ["127.0.0.1:2"], [name]]}),
    ] {
        assert_refused(&site.ask(&host, order), "conflict", &[&name]);
    }
    site.ask(&host, json!({"withdraw": name}));
    for address in ["127.0.0.1", "localhost:1", "::1:1", ""] {
        let result = site.ask(&host, publish("mine", address));
        assert_refused(&result, "invalid", &[address]);
    }
    Peer::subscriber(&site.dir, &host, &name).wait_set(|set| set == ["127.0.0.1:1"]);
}

#[test]
fn without_the_grant_nothing_is_published() {
    let site = Site::new();
    site.apply(loopback_pod("a", "grpc", 1, true));
    let name = format!("web.{}:grpc", site.namespace);
    let pods = format!("  web: {{plugin: pods, config: {{targets: ['{name}']}}}}\n{LISTEN}");
    let host = site.start(&(site.effector("") + &pods));
    host.wait_record("web", json!({"addresses": ["127.0.0.1:1"]}));
    for order in [publish(&name, "127.0.0.1:2"), json!({"withdraw": name})] {
        assert_refused(&site.ask(&host, order), "denied", &["allow:", "xds"]);
    }
    let subscriber = Peer::subscriber(&site.dir, &host, &name);
    let answer = host.wait_for("an answer", || subscriber.values("addresses").pop());
    assert!(answer[0].is_null(), "{answer}");
}

#[test]
fn a_replaced_pipeline_keeps_serving_its_sets_and_loses_those_it_no_longer_publishes() {
    let site = Site::new();
    site.apply(loopback_pod("a", "grpc", 1, true));
    let [kept, dropped] = ["grpc", "2"].map(|port| format!("web.{}:{port}", site.namespace));
    let config = |targets: Value| {
        format!(
            "pipelines:\n  web: {{plugin: pods, config: {{targets: {targets}}}, allow: {{xds: true}}}}\n{LISTEN}"
        )
    };
    let host = site.start(&config(json!([kept, dropped])));
    let subscribers = [&kept, &dropped].map(|name| Peer::subscriber(&site.dir, &host, name));
    subscribers
        .iter()
        .for_each(|subscriber| subscriber.wait_set(|set| set.len() == 1));

    site.dir.write("informlet.yaml", config(json!([kept])));
    host.wait_until("the set to go", || {
        subscribers[1].values("addresses").pop().unwrap()[0].is_null()
    });
    site.apply(loopback_pod("b", "grpc", 3, true));
    subscribers[0].wait_set(|set| set.len() == 2);
    let mut seen = subscribers[0].values("addresses");
    seen.dedup();
    assert_eq!(
        seen,
        [
            json!(["127.0.0.1:1"]),
            json!(["127.0.0.1:1", "127.0.0.1:3"])
        ]
    );
}

#[test]
fn an_alias_that_is_staged_and_never_committed_is_free_for_another_pipeline() {
    let site = Site::new();
    site.apply(loopback_pod("a", "grpc", 1, true));
    let names = ["grpc", "2"].map(|port| format!("web.{}:{port}", site.namespace));
    let effector = site.effector("allow: {xds: true}");
    let host = site.start(&format!("{effector}{LISTEN}"));
    let orders = json!([
        {"publish": ["replaced", [], [names[0]]]},
        {"publish": ["replaced", [], []]},
        {"publish": ["withdrawn", [], [names[1]]]},
        {"withdraw": "withdrawn"},
    ]);
    assert_eq!(site.ask(&host, json!({"each": orders})), "ok");

    let targets = json!(names);
    let pods =
        format!("  web: {{plugin: pods, config: {{targets: {targets}}}, allow: {{xds: true}}}}\n");
    site.dir
        .write("informlet.yaml", format!("{effector}{pods}{LISTEN}"));
    for name in &names {
        Peer::subscriber(&site.dir, &host, name).wait_set(|set| set.len() == 1);
    }
}
