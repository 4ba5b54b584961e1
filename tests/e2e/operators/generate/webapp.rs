//! The job "An operator with no code".

use informlet_tests::prelude::*;

use super::{Stage, writes_of_a_run};
use crate::common::NONE;
use crate::site::example;

#[test]
fn a_webapp_becomes_its_objects_and_its_status_follows_them() {
    let stage = Stage::new();
    stage.define(&example("webapp/crd.yaml", &[]));
    let edits = [
        ("webapp:\n", &*format!("{}:\n", stage.namespace)),
        ("namespaced: true", "namespaced: true, namespaces: [.]"),
    ];
    let config = example("webapp/informlet.yaml", &edits);
    let host = stage.run(&config);
    let status = || stage.at("WebApp", "shop", "/status");
    let children =
        || ["Deployment", "Service", "Ingress"].map(|kind| stage.get(kind, "shop").is_some());

    stage.apply(object("WebApp", "shop").with("spec.image", "shop:1"));
    host.wait_eq(status, json!({"readyReplicas": 0}));
    assert_eq!(children(), [true, true, false]);
    let pod = host.wait_for("the Deployment's Pod", || {
        stage.get("Pod", "")?["items"].get(0).cloned()
    });
    let is_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let pod = pod["metadata"]["name"].as_str().unwrap();
    stage.edit("Pod", &format!("{pod}/status"), is_ready);
    host.wait_eq(status, json!({"readyReplicas": 1}));

    stage.edit("WebApp", "shop", json!({"spec": {"host": "shop.test"}}));
    host.wait_eq(
        status,
        json!({"readyReplicas": 1, "url": "http://shop.test"}),
    );
    host.stop();
    assert_eq!(writes_of_a_run(&stage), NONE);
    let mut writes = stage.writes();
    writes.retain(|it| !it.contains("status"));
    assert_eq!(
        writes,
        [
            "patch deployments shop",
            "patch services shop",
            "patch ingresses shop"
        ]
    );

    let host = stage.run(&config);
    stage.edit("WebApp", "shop", json!({"spec": {"host": null}}));
    host.wait_eq(status, json!({"readyReplicas": 1}));
    assert_eq!(children(), [true, true, false]);
    stage
        .kubectl("set image deploy/shop web=other:1", "")
        .exits(0);
    let image = "/spec/template/spec/containers/0/image";
    host.wait_eq(|| stage.at("Deployment", "shop", image), "shop:1");

    let ports = |port: u16| json!({"spec": {"ports": [{"port": port}]}});
    stage.edit("Service", "shop", ports(99));
    let port = || stage.at("Service", "shop", "/spec/ports/0/port");
    host.wait_eq(port, 80);
    host.wait_until("the repair to leave no manager", || {
        let managers = stage.at("Service", "shop", "/metadata/managedFields");
        !managers.to_string().contains("/lists")
    });

    stage
        .kubectl("delete webapp shop --cascade=background", "")
        .exits(0);
    host.wait_eq(children, [false; 3]);
    assert_eq!(host.logs("retrying"), Vec::<Value>::new());
}
