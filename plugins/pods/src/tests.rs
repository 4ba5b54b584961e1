use informlet_sdk::testing::Harness;

use super::*;

fn try_start(config: Value) -> Result<Harness<Pods>> {
    Harness::builder().config(config).allow(Grant::Xds).start()
}

fn start(config: Value) -> Harness<Pods> {
    let mut host = try_start(config).unwrap();
    host.take_records();
    host
}

fn pod(name: &str, ip: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "namespace": "default", "name": name, "labels": { "app": name.split('-').next(), "tier": "front" } },
        "spec": { "containers": [{ "name": "log" }, { "ports": [{ "name": "grpc", "containerPort": 90 }] }] },
        "status": {
            "phase": "Running",
            "podIP": ip,
            "podIPs": [{ "ip": ip }],
            "conditions": [{ "type": "PodScheduled", "status": "True" }, { "type": "Ready", "status": "True" }],
        },
    })
}

fn record(target: &str, addresses: &[&str]) -> Value {
    json!({ "target": target, "addresses": addresses })
}

#[test]
fn each_set_is_emitted_at_sync_and_then_only_when_it_changes() {
    let mut host = try_start(json!({ "targets": ["web.default", "db.default:5432"] })).unwrap();
    assert_eq!(
        host.take_records(),
        [record("db.default:5432", &[]), record("web.default", &[])]
    );
    host.put_all([pod("web-b", "10.0.0.2"), pod("web-a", "10.0.0.1")]);
    assert_eq!(
        host.take_records(),
        [record("web.default", &["10.0.0.1:8080", "10.0.0.2:8080"])]
    );
    host.resync();
    host.put(pod("web-c", "10.0.0.1"));
    host.delete("Pod", "default/web-a");
    assert!(host.take_records().is_empty());
    host.delete("Pod", "default/web-b");
    host.delete("Pod", "default/web-c");
    assert_eq!(
        host.take_records(),
        [
            record("web.default", &["10.0.0.1:8080"]),
            record("web.default", &[])
        ]
    );
}

#[test]
fn ready_leaves_out_unready_and_terminating_pods_and_running_does_not() {
    let mut pods = [1, 2, 3, 4, 5].map(|n| pod(&format!("web-{n}"), &format!("10.0.0.{n}")));
    pods[1]["status"]["conditions"][1]["status"] = json!("False");
    pods[2]["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    pods[3]["status"]["phase"] = json!("Succeeded");
    pods[4]["status"] = json!({ "phase": "Running" });
    for (require, expected) in [
        ("ready", &["10.0.0.1:80"][..]),
        ("running", &["10.0.0.1:80", "10.0.0.2:80", "10.0.0.3:80"]),
    ] {
        let mut host = start(json!({ "targets": ["web:80"], "require": require }));
        host.put_all(pods.clone());
        assert_eq!(host.take_records(), [record("web:80", expected)]);
        assert_eq!(host.failures(), []);
    }
}

#[test]
fn a_relabelled_pod_moves_between_sets() {
    let mut host = start(json!({ "targets": ["web:80", "db:80"] }));
    let mut moved = pod("web-a", "10.0.0.1");
    host.put(moved.clone());
    host.take_records();
    moved["metadata"]["labels"]["app"] = json!("db");
    host.put(moved);
    assert_eq!(
        host.take_records(),
        [record("db:80", &["10.0.0.1:80"]), record("web:80", &[])]
    );
}

#[test]
fn targets_share_watches_and_a_pod_in_two_leaves_one_at_a_time() {
    let front =
        |name, port: Value| json!({ "name": name, "labelSelector": "tier=front", "port": port });
    let mut host = start(
        json!({ "targets": ["web", "db", "web.shop", front("rpc", json!("grpc")), front("http", json!(80))] }),
    );
    assert_eq!(
        host.watches(),
        ["Pod/default", "Pod/default/tier=front", "Pod/shop"]
    );
    let mut pod = pod("web-a", "10.0.0.1");
    host.put(pod.clone());
    assert_eq!(host.address_set("rpc").unwrap(), ["10.0.0.1:90"]);
    pod["metadata"]["labels"]["tier"] = json!("back");
    host.put(pod);
    assert_eq!(host.address_set("http"), Some(vec![]));
    assert_eq!(host.address_set("web").unwrap(), ["10.0.0.1:8080"]);
}

#[test]
fn a_dual_stack_pod_is_served_under_both_spellings() {
    let mut host = start(json!({ "targets": ["web.default:grpc"] }));
    let mut pod = pod("web-a", "10.0.0.1");
    pod["status"]["podIPs"] = json!([{ "ip": "10.0.0.1" }, { "ip": "fd00::1" }]);
    host.put(pod);
    for name in ["web.default:grpc", "web.default.svc.cluster.local:grpc"] {
        assert_eq!(
            host.address_set(name).unwrap(),
            ["10.0.0.1:90", "[fd00::1]:90"]
        );
    }
}

#[test]
fn a_name_goes_to_the_target_that_is_called_so() {
    let other = json!({ "name": "web.default:8080", "labelSelector": "tier=none" });
    let mut host = start(json!({ "targets": ["web.default", other] }));
    host.put(pod("web-a", "10.0.0.1"));
    assert_eq!(host.address_set("web.default:8080"), Some(vec![]));
    assert_eq!(
        host.address_set("web.default.svc.cluster.local").unwrap(),
        ["10.0.0.1:8080"]
    );
}

#[test]
fn a_pod_without_the_named_port_adds_nothing_with_one_warning() {
    let mut host = start(json!({ "targets": ["web:admin"] }));
    host.put_all([pod("web-a", "10.0.0.1"), pod("web-b", "10.0.0.2")]);
    assert!(host.take_records().is_empty());
    assert_eq!(host.take_logs().len(), 1);
}

#[test]
fn a_new_instance_emits_each_set_once() {
    let mut host = start(json!({ "targets": ["web:80"] }));
    host.put_all([pod("web-a", "10.0.0.1"), pod("web-b", "10.0.0.2")]);
    let before = host.take_records();
    host.restart();
    assert_eq!(host.take_records(), before);
}

#[test]
fn bad_targets_are_refused_by_name() {
    let named = |selector| json!({ "name": "x", "labelSelector": selector });
    for (targets, expected) in [
        (json!(["a,b.default"]), "app.namespace[:port]"),
        (json!(["web.Shop"]), "cannot name a namespace"),
        (json!(["web:0"]), "from 1 to 65535"),
        (
            json!([named("a"), named("b")]),
            "another target has that name",
        ),
        (json!([{ "name": "x", "selector": "a" }]), "labelSelector"),
    ] {
        let error = try_start(json!({ "targets": targets }))
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
}
