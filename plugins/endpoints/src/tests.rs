use informlet_sdk::testing::Harness;

use super::object::SERVICE_LABEL;
use super::*;

fn start(config: Value) -> Harness<Endpoints> {
    let mut host = Harness::builder()
        .config(config)
        .allow(Grant::Dir)
        .allow(Grant::Xds)
        .start()
        .unwrap();
    host.take_records();
    host.take_logs();
    host
}

fn slice(name: &str, ips: &[&str]) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": { "namespace": "default", "name": name, "labels": { SERVICE_LABEL: name.split('-').next() } },
        "ports": [{ "name": "http", "port": 80 }, { "name": "grpc", "port": 90 }],
        "endpoints": ips.iter().map(|ip| json!({ "addresses": [ip] })).collect::<Vec<_>>(),
    })
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn ops(host: &mut Harness<Endpoints>) -> Vec<String> {
    let line = |record: &Value| {
        let words = ["target", "op", "address"]
            .iter()
            .filter_map(|key| record[key].as_str());
        words.collect::<Vec<_>>().join(" ")
    };
    host.take_records().iter().map(line).collect()
}

#[test]
fn the_set_is_the_union_of_the_slices_and_adds_come_before_deletes() {
    let mut host = start(json!({ "targets": ["web"] }));
    host.put_all([
        service("web", &["http"]),
        slice("web-a", &["10.0.0.2", "10.0.0.1"]),
        slice("web-b", &["10.0.0.2"]),
        slice("db-a", &["10.0.0.7"]),
    ]);
    assert_eq!(
        ops(&mut host),
        ["web add 10.0.0.1:80", "web add 10.0.0.2:80"]
    );
    host.put(slice("web-a", &["fd00::3"]));
    assert_eq!(
        ops(&mut host),
        ["web add [fd00::3]:80", "web delete 10.0.0.1:80"]
    );
    host.delete("EndpointSlice", "default/web-b");
    host.delete("EndpointSlice", "default/web-a");
    assert_eq!(
        ops(&mut host),
        ["web delete 10.0.0.2:80", "web delete [fd00::3]:80"]
    );
    assert_eq!(host.address_set("web"), Some(vec![]));
}

#[test]
fn an_address_that_moves_between_slices_in_one_batch_is_no_change() {
    let mut host = start(json!({ "targets": ["web:http"], "file": "sd.json" }));
    host.put(slice("web-a", &["10.0.0.1"]));
    host.take_records();
    let writes = host.file_writes();
    host.put_all([slice("web-a", &[]), slice("web-b", &["10.0.0.1"])]);
    assert!(ops(&mut host).is_empty());
    assert_eq!(host.file_writes(), writes);
}

#[test]
fn a_new_instance_resets_each_target_even_an_empty_one() {
    let mut host = start(json!({ "targets": ["web:grpc", "db"] }));
    host.put(slice("web-a", &["10.0.0.1"]));
    host.take_records();
    host.restart();
    assert_eq!(
        ops(&mut host),
        ["db reset", "web:grpc reset", "web:grpc add 10.0.0.1:90"]
    );
}

#[test]
fn only_the_first_address_of_an_endpoint_that_is_not_unready_counts() {
    let mut host = start(json!({ "targets": ["web:8443"] }));
    host.put(service("web", &["http", "grpc"]));
    let endpoints = json!([
        { "addresses": ["10.0.0.1", "10.0.0.9"], "conditions": { "ready": true } },
        { "addresses": ["10.0.0.2"], "conditions": { "ready": false } },
        { "addresses": ["10.0.0.3"], "conditions": { "ready": null } },
        { "addresses": [] },
        { "addresses": ["no address"] },
    ]);
    host.put(with(slice("web-a", &[]), "endpoints", endpoints));
    assert_eq!(
        host.address_set("web:8443").unwrap(),
        ["10.0.0.1:8443", "10.0.0.3:8443"]
    );
}

#[test]
fn odd_slices_add_nothing_and_fail_nothing() {
    let mut host = start(json!({ "targets": ["web:http", "*"] }));
    for (key, value) in [
        ("ports", json!(null)),
        (
            "ports",
            json!([{ "name": "http" }, { "port": 70000 }, { "port": 0 }]),
        ),
        ("addressType", json!("FQDN")),
    ] {
        host.put(with(slice("web-a", &["10.0.0.1"]), key, value));
    }
    assert!(ops(&mut host).is_empty());
    host.put(with(slice("web-a", &[]), "endpoints", json!(null)));
    assert_eq!(host.address_set("web.default:http"), Some(vec![]));
    assert_eq!(host.failures(), []);
}

#[test]
fn a_slice_without_the_named_port_is_warned_of_once() {
    let mut host = start(json!({ "targets": ["web:admin"] }));
    host.put_all([slice("web-a", &["10.0.0.1"]), slice("web-b", &["10.0.0.2"])]);
    assert!(ops(&mut host).is_empty());
    let logs = host.take_logs();
    assert_eq!(logs.len(), 1);
    assert!(logs[0].message.contains("no port named admin"));
}

#[test]
fn every_spelling_names_the_same_service_and_no_two_sets_claim_one_name() {
    let spellings = [
        "kubernetes:///web.default:grpc",
        "kubernetes://default/web:grpc",
        "kubernetes://web.default.svc.corp.example:grpc",
        "kubernetes://web.default:grpc/",
        "kubernetes://web:grpc",
        "web.default.:grpc",
        "web.default.svc.cluster.local.:grpc",
        "web.default.svc.cluster.local:grpc",
        "web.default.svc.corp.example:grpc",
        "web.default.svc:grpc",
        "web.default:grpc",
        "web:grpc",
    ];
    let mut host = start(json!({ "targets": spellings }));
    host.put(slice("web-a", &["10.0.0.1"]));
    assert_eq!(
        ops(&mut host),
        spellings.map(|target| format!("{target} add 10.0.0.1:90"))
    );
    assert_eq!(host.watches(), ["EndpointSlice/default"]);
    for name in &spellings[5..] {
        assert_eq!(host.address_set(name).unwrap(), ["10.0.0.1:90"]);
    }
}

#[test]
fn a_wildcard_follows_services_as_they_come_and_go() {
    let mut host = start(json!({ "targets": ["*.default", "web:http"], "file": "sd.json" }));
    host.put(slice("web-a", &["10.0.0.1"]));
    assert_eq!(
        host.address_set("web.default.svc.cluster.local:grpc")
            .unwrap(),
        ["10.0.0.1:90"]
    );
    assert_eq!(
        host.address_set("web.default:http").unwrap(),
        ["10.0.0.1:80"]
    );
    assert_eq!(
        ops(&mut host)[..2],
        ["web.default:grpc reset", "web.default:grpc add 10.0.0.1:90"]
    );

    host.delete("EndpointSlice", "default/web-a");
    assert_eq!(ops(&mut host)[0], "web.default:grpc delete 10.0.0.1:90");
    assert_eq!(host.address_set("web.default:grpc"), None);
    assert_eq!(host.address_set("web.default:http"), Some(vec![]));
    let file: Value = serde_json::from_str(&host.file("sd.json").unwrap()).unwrap();
    assert_eq!(
        file,
        json!([{ "targets": [], "labels": { "target": "web:http", "namespace": "default" } }])
    );
}

#[test]
fn a_wildcard_with_no_services_still_writes_its_file() {
    assert_eq!(
        start(json!({ "targets": ["*"], "file": "sd.json" }))
            .file("sd.json")
            .unwrap(),
        "[]\n"
    );
}

#[test]
fn the_endpoints_api_gives_the_ready_addresses_of_each_subset() {
    let mut host = start(json!({ "targets": ["web.shop:grpc"], "api": "Endpoints" }));
    host.put(json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": { "namespace": "shop", "name": "web" },
        "subsets": [
            { "addresses": [{ "ip": "10.0.0.1" }], "notReadyAddresses": [{ "ip": "10.0.0.2" }], "ports": [{ "name": "grpc", "port": 90 }] },
            { "addresses": [{ "ip": "10.0.0.3" }], "ports": [{ "name": "grpc", "port": 91 }] },
        ],
    }));
    assert_eq!(
        host.address_set("web.shop:grpc").unwrap(),
        ["10.0.0.1:90", "10.0.0.3:91"]
    );
}

#[test]
fn it_needs_no_grant_unless_it_has_a_file() {
    let start = |config| Harness::<Endpoints>::builder().config(config).start();
    assert_eq!(
        ops(&mut start(json!({ "targets": ["web"] })).unwrap()),
        ["web reset"]
    );
    assert_eq!(
        start(json!({ "targets": ["web"], "file": "f" }))
            .err()
            .unwrap()
            .code(),
        Some("denied")
    );
}

#[test]
fn a_malformed_target_is_refused_by_name() {
    for target in [
        "",
        "web:",
        "web:0",
        "web:99999",
        "a.b.c",
        "Web",
        "a,b",
        "dns:///web",
        "kubernetes://a/web.b",
    ] {
        let started = Harness::<Endpoints>::builder()
            .config(json!({ "targets": [target] }))
            .start();
        let error = started.err().unwrap().to_string();
        assert!(
            error.starts_with(&format!("the target {target:?}: ")),
            "{error}"
        );
    }
}

#[test]
fn a_wildcard_with_a_number_takes_only_the_services_that_have_it() {
    let mut host = start(json!({ "targets": ["*.default:90"] }));
    let other = with(
        slice("db-a", &["10.0.0.2"]),
        "ports",
        json!([{ "port": 5432 }]),
    );
    host.put_all([slice("web-a", &["10.0.0.1"]), other]);
    assert_eq!(
        ops(&mut host),
        ["web.default:90 reset", "web.default:90 add 10.0.0.1:90"]
    );
}

fn service(name: &str, ports: &[&str]) -> Value {
    let ports = Vec::from_iter(ports.iter().map(|name| json!({ "name": name, "port": 1 })));
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "namespace": "default", "name": name },
        "spec": { "ports": ports, "selector": { "app": name } },
    })
}

fn warnings(host: &mut Harness<Endpoints>) -> Vec<String> {
    host.take_logs()
        .into_iter()
        .map(|log| log.message)
        .collect()
}

#[test]
fn the_first_port_is_the_services_whichever_comes_first_and_outlasts_it() {
    let mut host = start(json!({ "targets": ["web"] }));
    host.put_all([
        slice("web-a", &["10.0.0.1"]),
        service("web", &["grpc", "http"]),
    ]);
    assert_eq!(ops(&mut host), ["web add 10.0.0.1:90"]);
    host.put(service("web", &["http", "grpc"]));
    assert_eq!(
        ops(&mut host),
        ["web add 10.0.0.1:80", "web delete 10.0.0.1:90"]
    );
    host.put(service("web", &["grpc", "http"]));
    host.take_records();
    host.delete("Service", "default/web");
    host.put(slice("web-a", &["10.0.0.1", "10.0.0.2"]));
    assert_eq!(ops(&mut host), ["web add 10.0.0.2:90"]);
    assert!(warnings(&mut host).is_empty());
}

#[test]
fn a_slice_that_moves_to_another_service_is_not_read_again_for_the_first() {
    let mut host = start(json!({ "targets": ["web", "db:http"] }));
    let moved = with(
        slice("db-a", &["10.0.0.1"]),
        "metadata",
        json!({ "namespace": "default", "name": "web-a", "labels": { SERVICE_LABEL: "db" } }),
    );
    host.put(slice("web-a", &["10.0.0.1"]));
    host.put(moved);
    host.put(service("web", &["grpc"]));
    assert_eq!(host.address_set("web"), Some(vec![]));
    assert_eq!(host.address_set("db:http").unwrap(), ["10.0.0.1:80"]);
}

#[test]
fn an_unlisted_number_and_an_absent_service_are_each_warned_of_once() {
    let mut host = start(json!({ "targets": ["web", "web:8443", "web:90", "wbe:80"] }));
    host.put(service("web", &["http", "grpc"]));
    host.put(slice("web-a", &["10.0.0.1"]));
    host.put(slice("web-b", &["10.0.0.2"]));
    let [unlisted] = &warnings(&mut host)[..] else {
        panic!("not one warning");
    };
    assert!(
        unlisted.contains("does not list the port 8443"),
        "{unlisted}"
    );
    host.restart();
    assert!(warnings(&mut host)[0].contains("for the Service default/wbe"));
}

#[test]
fn renaming_the_first_port_changes_no_address_whichever_object_shows_it_first() {
    let slice_with = |ports: Value| with(slice("web-a", &["10.0.0.1"]), "ports", ports);
    let renamed = [
        service("web", &["http", "metrics"]),
        slice_with(json!([{ "name": "http", "port": 80 }])),
    ];
    for order in [[0, 1], [1, 0]] {
        let mut host = start(json!({ "targets": ["web"] }));
        host.put_all([service("web", &[""]), slice_with(json!([{ "port": 80 }]))]);
        assert_eq!(ops(&mut host), ["web add 10.0.0.1:80"]);
        for index in order {
            host.put(renamed[index].clone());
        }
        assert!(ops(&mut host).is_empty() && warnings(&mut host).is_empty());
    }
}

#[test]
fn a_slice_that_is_kept_by_hand_must_name_the_port_as_its_service_does() {
    let mut host = start(json!({ "targets": ["web"] }));
    let without_selector = with(
        service("web", &[]),
        "spec",
        json!({ "ports": [{ "name": "a", "port": 1 }] }),
    );
    let slice = with(
        slice("web-a", &["10.0.0.1"]),
        "ports",
        json!([{ "name": "b", "port": 80 }]),
    );
    host.put_all([without_selector, slice]);
    assert!(ops(&mut host).is_empty());
    assert!(warnings(&mut host)[0].contains("no port named a"));
}

#[test]
fn a_target_whose_port_is_unknown_fails_and_is_in_no_output_until_its_service_comes() {
    let mut host = start(json!({ "targets": ["web", "web:grpc"], "file": "sd.json" }));
    host.put(slice("web-a", &["10.0.0.1"]));
    assert_eq!(ops(&mut host), ["web:grpc add 10.0.0.1:90"]);
    assert_eq!(host.failures().len(), 1);
    host.restart();
    assert_eq!(
        ops(&mut host),
        ["web:grpc reset", "web:grpc add 10.0.0.1:90"]
    );
    assert_eq!(host.address_set("web"), None);
    assert!(!host.file("sd.json").unwrap().contains(r#""web""#));

    host.put(service("web", &["http", "grpc"]));
    assert_eq!(ops(&mut host), ["web reset", "web add 10.0.0.1:80"]);
    assert_eq!(host.failures(), []);
}
