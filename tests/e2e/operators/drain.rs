//! The operator of `examples/plugins/drain`, run by someone who has only its `.wasm`.

use std::thread;

use informlet_tests::kinds::Kind;
use informlet_tests::prelude::*;

use super::{Stage, budget, pasted};
use crate::production::tenancy::{items, text};

const TAINT: &str = "example.com/drain";

/// Nodes are in no namespace, so the names of a stage's own start with its namespace.
pub fn add_node(stage: &Stage, name: &str) -> String {
    let name = format!("{}-{name}", stage.namespace);
    let taints = json!([{"key": "example.com/gpu", "effect": "NoSchedule"}]);
    stage
        .cluster
        .apply(&object("Node", &name).with("spec.taints", taints));
    name
}

/// A NodeDrain that only the hosts of the stage with this namespace watch.
pub fn drain_of(node: &str, namespace: &str) -> Value {
    let drain = object("NodeDrain", node).with("spec.reason", "upgrade");
    drain.with("metadata.labels.stage", namespace)
}

/// Runs the pipeline that `plugin inspect` prints, for the stage's own NodeDrains.
fn run(stage: &Stage) -> Host {
    pasted::install(stage, "rust", "drain");
    let pipeline = pasted::inspect(stage, "drain", "--pipeline");
    let watch =
        json!([{"kind": "NodeDrain", "labelSelector": format!("stage={}", stage.namespace)}]);
    stage.run(&format!("{pipeline}    watch: {watch}\n"))
}

fn at(stage: &Stage, kind: &str, name: &str, pointer: &str) -> Value {
    let object = stage.cluster.get(kind, name).unwrap_or_default();
    object.pointer(pointer).cloned().unwrap_or_default()
}

fn taints_of(node: &Value) -> Vec<String> {
    let taints = items(&node["spec"]["taints"]).iter();
    taints.map(|it| text(&it["key"]).to_owned()).collect()
}

#[test]
fn a_host_that_starts_on_other_node_drains_gives_no_drained_node_back() {
    let [first, second] = [Stage::new(), Stage::new()];
    let drain = |stage: &Stage| {
        let (node, host) = (add_node(stage, "a"), run(stage));
        stage.cluster.apply(&drain_of(&node, &stage.namespace));
        let is_drained = || at(stage, "NodeDrain", &node, "/status/conditions/0/status");
        host.wait_eq(is_drained, "True");
        host.stop();
        ["Node", "NodeDrain"].map(|kind| stage.cluster.get(kind, &node).unwrap())
    };
    let drained = drain(&first);
    assert_eq!(drained[0]["spec"]["unschedulable"], true);

    drain(&second);
    let node = text(&drained[0]["metadata"]["name"]);
    let now = ["Node", "NodeDrain"].map(|kind| first.cluster.get(kind, node).unwrap());
    assert_eq!(now, drained);
}

#[test]
fn a_node_is_drained_as_its_budget_allows_and_is_given_back() {
    let stage = Stage::new();
    let node = add_node(&stage, "a");
    // With no kubelet, only a Pod that needs no time to stop ever goes.
    let pod_on = |node: &str, name: &str| {
        pod(name, name, "10.0.0.1", true)
            .with("spec.nodeName", node)
            .with("spec.terminationGracePeriodSeconds", 0)
    };
    let mut daemons = stage.local(deployment("logs")).with("kind", "DaemonSet");
    daemons["spec"].as_object_mut().unwrap().remove("replicas");
    let uid = stage.install(&daemons.to_string())[0]["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": uid, "controller": true});
    let mirror = json!({"kubernetes.io/config.mirror": "1"});
    stage.apply(pod_on(&node, "logs").with("metadata.ownerReferences", json!([owner])));
    stage.apply(pod_on(&node, "static").with("metadata.annotations", mirror));
    stage.apply(pod_on(&node, "db"));
    stage.apply(pod_on(&node, "web"));
    stage.apply(budget("db"));
    let before = at(&stage, "Node", &node, "/spec");

    let host = run(&stage);
    stage.cluster.apply(&drain_of(&node, &stage.namespace));
    let status = |pointer: &str| at(&stage, "NodeDrain", &node, &format!("/status/{pointer}"));
    host.wait_eq(|| status("pods"), json!([stage.key("db")]));
    assert_eq!(status("conditions/0/reason"), "Refused");
    assert!(text(&status("conditions/0/message")).contains("disruption budget"));
    let drained = stage.cluster.get("Node", &node).unwrap();
    assert_eq!(drained["spec"]["unschedulable"], true);
    assert_eq!(taints_of(&drained).last().unwrap(), TAINT);

    // A second Pod elsewhere has the budget's controller allow one disruption.
    stage.apply(pod_on("elsewhere", "db").with("metadata.name", "db-2"));
    host.wait_eq(|| status("conditions/0/status"), "True");
    let pods = stage.get("Pod", "").unwrap();
    let names = items(&pods["items"])
        .iter()
        .map(|it| text(&it["metadata"]["name"]));
    assert_eq!(Vec::from_iter(names), ["db-2", "logs", "static"]);
    let table = stage.kubectl(&format!("get nodedrain {node}"), "").exits(0);
    table.prints(&["DRAINED", "upgrade", "True"]);

    stage.cluster.delete("NodeDrain", &node);
    host.wait_eq(|| stage.cluster.get("NodeDrain", &node), None);
    assert_eq!(at(&stage, "Node", &node, "/spec"), before);

    // What someone else has cordoned stays cordoned.
    stage.kubectl(&format!("cordon {node}"), "").exits(0);
    stage.cluster.apply(&drain_of(&node, &stage.namespace));
    host.wait_eq(|| status("conditions/0/status"), "True");
    stage.cluster.delete("NodeDrain", &node);
    host.wait_eq(|| stage.cluster.get("NodeDrain", &node), None);
    assert_eq!(
        at(&stage, "Node", &node, "/spec"),
        before.with("unschedulable", true)
    );
}

/// Adds taints to `node`, one request each, until the plugin's own taint has come or gone. It gives up
/// after some, so that the plugin gets its turn. Each is added to `added`.
fn race(cluster: &Cluster, node: &str, until_tainted: bool, added: &mut Vec<String>) {
    let path = Kind::named("Node").path(node);
    let is_over = |node: &Value| taints_of(node).contains(&TAINT.to_owned()) == until_tainted;
    for _ in 0..4 {
        let key = format!("example.com/other-{}", added.len());
        let taint = json!({"key": key, "effect": "NoSchedule"});
        let patch = json!([{"op": "add", "path": "/spec/taints/-", "value": taint}]).to_string();
        let answer = cluster
            .client()
            .send("PATCH", &path, "application/json-patch+json", &patch);
        added.push(key);
        if is_over(&answer.unwrap().json()) {
            return;
        }
    }
    wait_until("the plugin's write", || {
        is_over(&cluster.get("Node", node).unwrap())
    });
}

#[test]
fn beside_another_writer_of_taints_none_is_lost_in_200_races() {
    // Each node has one race as it is drained, and one as it is given back.
    const NODES: usize = 100;
    let stage = Stage::new();
    let _host = run(&stage);
    let nodes = Vec::from_iter((0..NODES).map(|number| add_node(&stage, &number.to_string())));
    let (cluster, namespace) = (&*stage.cluster, &*stage.namespace);
    let race_twice = |node: &String| {
        let mut expected = taints_of(&cluster.get("Node", node).unwrap());
        cluster.apply(&drain_of(node, namespace));
        race(cluster, node, true, &mut expected);
        cluster.delete("NodeDrain", node);
        race(cluster, node, false, &mut expected);
        wait_until("the NodeDrain to go", || {
            cluster.get("NodeDrain", node).is_none()
        });
        assert_eq!(taints_of(&cluster.get("Node", node).unwrap()), expected);
        cluster.delete("Node", node);
    };
    thread::scope(|scope| {
        for share in nodes.chunks(NODES / 4) {
            scope.spawn(|| share.iter().for_each(race_twice));
        }
    });

    // With no race lost, a node takes four writes: the taint and the cordon, and the end of each.
    let writes = stage.writes();
    let sent = writes
        .iter()
        .filter(|it| it.starts_with("patch nodes "))
        .count();
    println!(
        "the server refused {} patches",
        sent.saturating_sub(4 * NODES)
    );
    assert!(sent > 4 * NODES, "the writers never met");
}

#[test]
fn objects_that_a_cluster_has_already_drained_pass_the_shaken_histories() {
    let dir = Workdir::new();
    dir.write("drain.wasm", plugins::example("drain"));
    let drained = json!({
        "type": "Drained", "status": "True", "reason": "Evictions", "message": "Pods left: 0",
        "observedGeneration": 1, "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    let drain = drain_of("a", "any")
        .with("metadata.generation", 1)
        .with("status", json!({"pods": [], "conditions": [drained]}));
    let node = object("Node", "a").with("spec", json!({}));
    let pod = pod("web", "web", "10.0.0.1", true).with("spec.nodeName", "a");
    dir.write("sample.json", json_lines([node, pod, drain]));
    dir.run("plugin test drain.wasm --from sample.json --histories 30")
        .exits(0)
        .prints(&["30 shaken histories"]);
}
