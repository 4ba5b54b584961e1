//! A real etcd that is restored from a backup, so that resourceVersions go back.

use informlet_tests::cluster::ADMIN;
use informlet_tests::prelude::*;

use crate::common::*;
use crate::posting::numbered;

/// More than the API server writes by itself when it starts.
const LOST_WRITES: usize = 100;

fn version(cluster: &Cluster) -> u64 {
    let list = cluster.get("Node", "").unwrap();
    let version = list["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

#[test]
fn a_host_follows_a_restored_cluster_whether_or_not_that_has_passed_its_version_again() {
    let mut cluster = Cluster::start();
    cluster.apply_all([node("changed", "10.0.0.1"), node("missing", "10.0.0.2")]);
    let link = Proxy::to(cluster.addr());
    let [early_dir, late_dir] = [cluster.addr(), link.addr()]
        .map(|addr| Workdir::connected(cluster.kubeconfig_for(addr, ADMIN)));
    let [early, late] = [&early_dir, &late_dir].map(|dir| dir.start(DNS));
    cluster.back_up();

    cluster.apply_all(numbered("lost", LOST_WRITES));
    cluster.delete("Node", "missing");
    cluster.apply_all([node("changed", "10.0.0.3"), node("ghost", "10.0.0.4")]);
    for (host, dir) in [(&early, &early_dir), (&late, &late_dir)] {
        host.wait_eq(|| hosts(dir), ["10.0.0.3 changed", "10.0.0.4 ghost"]);
    }
    let reached = version(&cluster);
    link.refuse();
    cluster.restore();

    // The server takes a watch from the future, and says nothing of it.
    assert!(version(&cluster) < reached);
    let path = format!("/api/v1/nodes?watch=true&resourceVersion={reached}&timeoutSeconds=1");
    let answer = cluster.client().get(&path).unwrap();
    assert_eq!((answer.status, answer.body.as_str()), (200, ""));

    let mut expected = vec!["10.0.0.1 changed", "10.0.0.2 missing"];
    early.wait_eq(|| hosts(&early_dir), expected.clone());
    early.wait_log(&["gone back", "nodes"]);

    // No watch from the late host's version brings this Node.
    cluster.apply(&node("new", "10.0.0.5"));
    expected.push("10.0.0.5 new");
    cluster.apply_all(numbered("later", LOST_WRITES + 10));
    assert!(version(&cluster) > reached);
    link.restore();
    for (host, dir) in [(&early, &early_dir), (&late, &late_dir)] {
        host.wait_eq(|| hosts(dir), expected.clone());
    }
    late.wait_log(&["has not brought what a list shows", "nodes"]);
}
