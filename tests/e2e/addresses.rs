//! The address sets of `endpoints`, `pods` and `hosts`, on awkward objects.

use informlet_tests::prelude::*;

use crate::common::*;

const ENDPOINTS: &str = "run endpoints --set targets=[web] --set file=targets.json --dir out";

/// The set that `endpoints` gives for the service `web` with these slices.
#[track_caller]
fn addresses(slices: impl IntoIterator<Item = Value>) -> Vec<String> {
    let dir = Workdir::new();
    dir.write("input.json", json_lines(slices));
    sum_of_diffs(
        &dir.run(&format!("{ENDPOINTS} --from input.json"))
            .exits(0)
            .records(),
        "web",
    )
}

#[test]
fn a_service_is_the_union_of_its_slices_down_to_the_empty_set() {
    let (server, dir) = scripted([
        slice("web-1", "web", &["10.0.0.1", "10.0.0.2"]),
        slice("web-2", "web", &["10.0.0.2", "10.0.0.3"]),
        slice("db-1", "db", &["10.0.0.9"]),
    ]);
    let host = dir.informlet(ENDPOINTS).start();
    let set = || sum_of_diffs(&host.records("endpoints"), "web");
    host.wait_eq(set, ["10.0.0.1:8080", "10.0.0.2:8080", "10.0.0.3:8080"]);

    server.apply(slice("web-1", "web", &["10.0.0.4"]));
    host.wait_eq(set, ["10.0.0.2:8080", "10.0.0.3:8080", "10.0.0.4:8080"]);
    server.delete("EndpointSlice", "default/web-2");
    host.wait_eq(set, ["10.0.0.4:8080"]);
    assert!(
        dir.read("out/targets.json")
            .unwrap()
            .contains("10.0.0.4:8080")
    );
    server.apply(slice("web-1", "web", &[]));
    host.wait_eq(set, NONE);
    let published: Value = serde_json::from_str(&dir.read("out/targets.json").unwrap()).unwrap();
    assert!(
        published
            .as_array()
            .unwrap()
            .iter()
            .all(|group| group["targets"] == json!([])),
        "{published}"
    );
}

#[test]
fn a_reader_that_sums_the_diffs_stays_right_across_a_restart() {
    let (server, dir) = scripted([slice("web-1", "web", &["10.0.0.1"])]);
    let mut records = dir.run(&format!("{ENDPOINTS} --once")).exits(0).records();
    server.apply(slice("web-1", "web", &["10.0.0.2"]));
    records.extend(dir.run(&format!("{ENDPOINTS} --once")).exits(0).records());
    assert_eq!(sum_of_diffs(&records, "web"), ["10.0.0.2:8080"]);
}

#[test]
fn an_endpoint_with_no_ready_condition_is_ready() {
    let endpoints = json!([
        {"addresses": ["10.0.0.1"]},
        {"addresses": ["10.0.0.2"], "conditions": {}},
        {"addresses": ["10.0.0.3"], "conditions": {"ready": false}},
    ]);
    assert_eq!(
        addresses([slice("s", "web", &[]).with("endpoints", endpoints)]),
        ["10.0.0.1:8080", "10.0.0.2:8080"]
    );
}

#[test]
fn a_slice_with_parts_missing_gives_no_bad_address() {
    let odd = |name: &str| slice(name, "web", &["10.0.0.9"]);
    let slices = [
        slice("good", "web", &["10.0.0.1"]),
        odd("null-ports").with("ports", Value::Null),
        odd("no-ports").with("ports", json!([])),
        odd("no-number").with("ports", json!([{"name": "http"}])),
        odd("null-endpoints").with("endpoints", Value::Null),
        odd("no-address").with("endpoints", json!([{"addresses": []}])),
        slice("names", "web", &["web.example.com"]).with("addressType", "FQDN"),
    ];
    assert_eq!(addresses(slices), ["10.0.0.1:8080"]);
}

#[test]
fn only_the_first_address_of_an_endpoint_counts() {
    let several = slice("s", "web", &["10.0.0.2"])
        .with("endpoints.0.addresses", json!(["10.0.0.2", "10.0.0.1"]));
    assert_eq!(addresses([several]), ["10.0.0.2:8080"]);
}

#[test]
fn dual_stack_gives_both_families() {
    let six = slice("six", "web", &["fd00::1"]).with("addressType", "IPv6");
    assert_eq!(
        addresses([slice("four", "web", &["10.0.0.1"]), six]),
        ["10.0.0.1:8080", "[fd00::1]:8080"]
    );

    let internal = |address| json!({"type": "InternalIP", "address": address});
    let both = node("a", "").with(
        "status.addresses",
        json!([internal("fd00::1"), internal("10.0.0.1")]),
    );
    let (_server, dir) = scripted([both, object("Node", "addressless")]);
    dir.run("run hosts --dir out --once").exits(0);
    assert_eq!(hosts(&dir), ["10.0.0.1 a", "fd00::1 a"]);
}

#[test]
fn pods_publishes_the_empty_set_and_never_lists_again() {
    let (server, dir) = scripted([pod("a", "web", "10.0.0.1", true)]);
    let host = dir
        .informlet("run pods --set targets=[web.default:http]")
        .start();
    host.wait_synced("pods");
    server.delete("Pod", "default/a");
    host.wait_eq(
        || summaries(&host.records("pods"), &["addresses"]),
        [r#"["10.0.0.1:8080"]"#, "[]"],
    );
    assert_eq!(server.lists("Pod"), 1);
}

#[test]
fn an_xds_name_of_another_pipeline_holds_up_no_other_set_and_is_taken_once_free() {
    let (server, dir) = scripted([]);
    let host = dir.start(
        "pipelines:
  named: {plugin: endpoints, config: {targets: ['web.default:http']}, allow: {xds: true}}
  every: {plugin: endpoints, config: {targets: ['*.default']}, allow: {xds: true}}
xds: {listen: '127.0.0.1:0'}",
    );
    host.wait_ready();
    server.apply_all([
        slice("web-1", "web", &["10.0.0.1"]),
        slice("db-1", "db", &["10.0.0.2"]),
    ]);
    host.wait_record("every", json!({"address": "10.0.0.2:8080"}));
    host.wait_log(&["web.default:http", "not served", "named"]);
    let config = dir.read("informlet.yaml").unwrap();
    dir.write(
        "informlet.yaml",
        config.replace("'web.default", "'other.default"),
    );
    host.wait_log(&["web.default:http is served"]);
}
