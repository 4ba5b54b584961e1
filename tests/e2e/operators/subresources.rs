//! Each subresource works under the roles that `rbac` prints, and each way out of its grant is refused.

use informlet_tests::prelude::*;

use super::fields::with_a_stale_view_of;
use super::{Stage, actor, watch};
use crate::common::NONE;
use crate::site::assert_refused;

/// Any valid request would do. No one has its key.
const SIGNING_REQUEST: &str = include_str!("request.pem");

/// The actor needs some grant of `patch`.
fn granted(watches: Value, subresources: Value) -> Value {
    let patch = json!([{"kind": "ConfigMap", "fields": ["data.unused"]}]);
    let allow = json!({"patch": patch, "subresources": subresources});
    actor(json!({"watches": watches}), allow)
}

fn workloads() -> Value {
    let names = json!([
        {"kind": "Pod", "names": ["eviction", "resize"]},
        {"kind": "Deployment", "names": ["scale"]},
    ]);
    granted(json!([watch("Pod"), watch("Deployment")]), names)
}

fn small_pod(name: &str) -> Value {
    pod(name, name, "10.0.0.1", true).with("spec.containers.0.resources.requests.cpu", "100m")
}

fn evict(name: &str) -> Value {
    json!({"subresource": ["Pod", name, "eviction", {}]})
}

fn scale(name: &str) -> Value {
    json!({"subresource": ["Deployment", name, "scale", {"replicas": 1}]})
}

fn resize(name: &str) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "200m"}}});
    json!({"subresource": ["Pod", name, "resize", {"containers": [container]}]})
}

#[test]
fn a_workload_is_scaled_resized_and_evicted_once() {
    let stage = Stage::new();
    stage.apply(deployment("web"));
    stage.apply(small_pod("resized"));
    stage.apply(small_pod("evicted").with("spec.nodeName", "none"));
    let host = stage.run_actor(&workloads());
    for order in [scale("web"), resize("resized"), evict("evicted")] {
        let twice = json!({"each": [order, order]});
        assert_eq!(stage.tell(&host, twice), json!(["ok", "ok"]));
    }
    assert_eq!(stage.at("Deployment", "web", "/spec/replicas"), 1);
    let cpu = "/spec/containers/0/resources/requests/cpu";
    assert_eq!(stage.at("Pod", "resized", cpu), "200m");
    assert!(
        stage
            .at("Pod", "evicted", "/metadata/deletionTimestamp")
            .is_string()
    );
    let writes = [
        "update deployments/scale web",
        "patch pods/resize resized",
        "create pods/eviction evicted",
    ];
    assert_eq!(stage.writes(), writes);
}

#[test]
fn a_budget_that_refuses_evictions_holds_up_no_other() {
    let stage = Stage::new();
    // No controller has looked at it, so the server answers 429 with `Retry-After`.
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget"},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "held"}}},
    });
    stage.install(&budget.to_string());
    stage.apply(small_pod("held"));
    stage.apply(small_pod("free"));
    let host = stage.run_actor(&workloads());
    let results = stage.tell(&host, json!({"each": [evict("held"), evict("free")]}));
    assert_refused(&results[0], "unavailable", &["disruption budget"]);
    assert_eq!(results[1], "ok");
    let left = ["held", "free"].map(|name| stage.get("Pod", name).is_some());
    assert_eq!(left, [true, false]);
}

#[test]
fn a_request_for_a_certificate_is_approved_for_the_signer_that_its_watch_names() {
    let stage = Stage::new();
    let name = &stage.namespace;
    let signer = format!("example.com/{name}");
    let kind = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest"});
    let spec = json!({"request": base64(SIGNING_REQUEST), "signerName": signer, "usages": ["client auth"]});
    let request = kind
        .clone()
        .with("metadata.name", &**name)
        .with("spec", spec);
    stage.install(&request.to_string());
    let watches = json!([kind.clone().with("namespaces", json!([]))]);
    let pipeline = granted(
        watches,
        json!([kind.clone().with("names", json!(["approval"]))]),
    );

    let config = json!({"pipelines": {"actor": pipeline}});
    stage.dir.write("any.json", config.to_string());
    let printed = stage.dir.run("rbac -c any.json").exits(0);
    assert!(!printed.stdout.contains("signers"), "{printed}");
    printed.complains(&["spec.signerName=SIGNER", "verbs: [approve]"]);

    let narrowed = json!([kind
        .clone()
        .with("fieldSelector", format!("spec.signerName={signer}"))]);
    let host = stage.run_actor(&pipeline.with("watch", narrowed));
    let decide = |decision: &str| {
        let body = json!({"type": decision, "reason": "Known", "message": "it is ours"});
        let order = json!([kind["kind"], format!("/{name}"), "approval", body]);
        stage.tell(&host, json!({"subresource": order}))
    };
    assert_eq!([decide("Approved"), decide("Approved")], ["ok"; 2]);
    assert_eq!(stage.writes().len(), 1);
    assert_refused(&decide("Denied"), "rejected", &["mutually exclusive"]);
    let get = format!("get csr {name} -o jsonpath={{.status.conditions[*].type}}");
    assert_eq!(stage.kubectl(&get, "").exits(0).stdout, "Approved");
}

#[test]
fn each_way_out_of_the_grant_is_refused_and_not_sent() {
    let stage = Stage::new();
    let elsewhere = format!("{}-other", stage.namespace);
    let foreign = format!("{elsewhere}/a");
    stage.cluster.apply(&object("Namespace", &elsewhere));
    stage
        .cluster
        .apply(&small_pod("a").with("metadata.namespace", &*elsewhere));
    stage.apply(small_pod("a"));
    stage.apply(small_pod("hidden"));
    stage.apply(deployment("web"));
    let pods = watch("Pod").with("namespaces", json!([".", elsewhere]));
    let watches = json!([pods.with("selector", "app=a"), watch("Deployment")]);
    let grant = json!([{"kind": "Pod", "namespaces": ["."], "names": ["eviction"]}]);
    let host = stage.run_actor(&granted(watches, grant));
    let on_pod = |name: &str, body: Value| json!({"subresource": ["Pod", "a", name, body]});
    let resizing = |container: Value| on_pod("resize", json!({"containers": [container]}));
    let directive = json!({"name": "main", "resources": {"limits": {"$patch": "delete"}}});
    for (order, code, words) in [
        (resize("a"), "denied", "names: [resize]"),
        (scale("web"), "denied", "kind: Deployment"),
        (evict(&foreign), "denied", &*elsewhere),
        (evict("hidden"), "gone", "view"),
        (evict("a/../hidden"), "gone", "view"),
        (on_pod("exec", json!({})), "invalid", "exec"),
        (on_pod("eviction/../status", json!({})), "invalid", "status"),
        (on_pod("scale", json!({"replicas": 1})), "invalid", "has no"),
        (
            on_pod("eviction", json!({"metadata": {"name": "hidden"}})),
            "invalid",
            "metadata",
        ),
        (
            on_pod("eviction", json!({"gracePeriodSeconds": -1})),
            "invalid",
            "whole number",
        ),
        (
            resizing(json!({"name": "main", "image": "x"})),
            "invalid",
            "image",
        ),
        (resizing(directive), "invalid", "quantities"),
    ] {
        assert_refused(&stage.tell(&host, order), code, &[words]);
    }
    assert_eq!(stage.writes(), NONE);

    for (entry, words) in [
        (json!({"kind": "Pod", "names": ["exec"]}), "exec"),
        (json!({"kind": "Pod", "names": []}), "`names` is empty"),
        (json!({"kind": "Node", "names": ["eviction"]}), "has no"),
    ] {
        let config = json!({"pipelines": {"actor": granted(json!([]), json!([entry]))}});
        stage.dir.write("wrong.json", config.to_string());
        let run = stage.dir.run("validate -c wrong.json");
        assert!(run.complains(&[words]).stdout.is_empty());
    }
}

#[test]
fn a_subresource_of_another_object_of_the_same_name_is_left_alone() {
    let stage = Stage::new();
    let objects = [small_pod("a"), deployment("web")];
    for object in &objects {
        stage.apply(object.clone());
    }
    let orders = vec![scale("web"), resize("a"), evict("a")];
    let mut new_pod = None;
    let results = with_a_stale_view_of(&stage, workloads(), orders, || {
        stage.delete("Pod", "a");
        stage.delete("Deployment", "web");
        [new_pod, _] = objects.map(|object| Some(stage.apply(object)));
    });
    for result in &results[..2] {
        assert_refused(result, "gone", &["deleted or replaced"]);
    }
    assert_eq!(results[2], "ok");
    assert_eq!(
        stage.get("Pod", "a").unwrap()["spec"],
        new_pod.unwrap()["spec"]
    );
    assert_eq!(stage.at("Deployment", "web", "/spec/replicas"), 0);
}
