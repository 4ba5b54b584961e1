//! A plugin whose grants depend on its settings, and that is shown what it has applied.

use informlet_tests::prelude::*;

use super::{Stage, actor, foo_grant, watch};
use crate::site::assert_refused;

/// The actor always needs some `patch`.
fn pipeline(config: Value, allow: Value) -> Value {
    let patch = json!([{"kind": "ConfigMap", "fields": ["data"]}]);
    actor(config, allow.with("patch", patch))
}

fn validate(pipeline: &Value) -> Finished {
    let dir = Workdir::new();
    dir.write("actor.wasm", plugins::fixture("actor"));
    let config = json!({"pipelines": {"actor": pipeline}});
    dir.write("informlet.yaml", config.to_string());
    dir.run("validate -c informlet.yaml")
}

#[test]
fn validate_prints_the_line_for_each_grant_that_the_settings_or_the_watches_call_for() {
    let asked = json!({"apply": [
        {"kind": "ResourceQuota", "namespaces": ["*"]},
        {"kind": "RoleBinding", "roles": ["ClusterRole/edit"]},
    ]});
    let config = json!({"allow": asked, "applied": true, "deletes_added": true});
    let with =
        |allow: Value| pipeline(config.clone(), allow).with("watch", json!([{"kind": "jobs"}]));
    validate(&with(json!({}))).exits(2).complains(&[
        r#"apply: [{ kind: ResourceQuota, namespaces: ["*"] }]"#,
        r#"apply: [{ kind: RoleBinding, namespaces: ["*"], roles: [ClusterRole/edit] }]"#,
        r#"delete: [{ kind: Job, namespaces: ["*"] }]"#,
    ]);

    let granting = |roles: Value| {
        with(json!({
            "apply": [
                {"kind": "quota", "namespaces": ["shop"]},
                {"kind": "RoleBinding", "namespaces": ["*"], "roles": roles},
            ],
            "delete": [{"kind": "Job", "namespaces": ["*"]}],
        }))
    };
    let enough = granting(json!(["ClusterRole/edit"]));
    validate(&enough).exits(0);
    for (roles, complaint) in [
        (Value::Null, "needs to bind ClusterRole/edit"),
        (json!(["Role/edit"]), "needs to bind ClusterRole/edit"),
        (json!(["edit"]), "write ClusterRole/NAME or Role/NAME"),
        (json!(["ClusterRole/*"]), "name each one"),
    ] {
        validate(&granting(roles)).exits(2).complains(&[complaint]);
    }

    // A role that only an object can tell may not be just any.
    let computed = json!([{"kind": "RoleBinding", "roles": []}]);
    let unnamed = granting(Value::Null).with("config.allow.apply", computed.clone());
    validate(&unnamed)
        .exits(2)
        .complains(&["roles: [ClusterRole/NAME]"]);
    validate(&enough.clone().with("config.allow.apply", computed)).exits(0);

    let readable = json!([
        {"kind": "ConfigMap"}, {"kind": "Job"}, {"kind": "ResourceQuota"},
        {"kind": "RoleBinding", "namespaces": ["shop"]},
    ]);
    let half_blind = validate(&enough.with("allow.watch", readable));
    half_blind
        .exits(2)
        .complains(&["needs to watch RoleBinding"]);
}

#[test]
fn what_is_applied_is_watched_under_a_role_whatever_narrows_the_other_watches_of_its_kind() {
    let stage = Stage::new();
    let config = json!({"applied": true, "reconciles": true, "stateless": true});
    let pipeline = pipeline(config, json!({"apply": [{"kind": "cm"}]}))
        .with("watch", json!([{"kind": "ConfigMap", "labelSelector": "!informlet.dev/pipeline"}]))
        .with("filters", json!([{"plugin": "filter", "kinds": ["ConfigMap"], "config": {"includes": [".metadata.name == \"order\""]}}]));
    stage.apply(config_map("theirs", "1"));
    let host = stage.run_actor(&pipeline);
    let roles = stage.home.run("rbac -c informlet.yaml").exits(0);
    assert!(!roles.stdout.contains("ClusterRole"), "{roles}");

    assert_eq!(
        stage.tell(&host, json!({"apply": config_map("ours", "1")})),
        "ok"
    );
    let seen = json!({"kind": "ConfigMap-applied", "name": "ours", "type": "added"});
    host.wait_record("actor", seen);
    let listed = stage.tell(&host, json!({"list": ["ConfigMap-applied", {}]}));
    assert_eq!(listed, json!([stage.key("ours")]));
    let look = json!({"look": ["ConfigMap-applied", "ours", "/metadata/managedFields/0/manager"]});
    assert_eq!(stage.tell(&host, look), "informlet-actor");
}

#[test]
fn a_reconciler_does_not_take_an_object_for_absent_while_a_filter_fails_on_it() {
    let stage = Stage::new();
    let config = json!({"watches": [watch("Foo")], "reconciles": true, "stateless": true});
    let filter = json!({"plugin": "filter", "kinds": ["Foo"], "config": {"includes": [".spec.order | tonumber > 1"]}});
    let pipeline = pipeline(config, json!({}))
        .with("watch", json!([foo_grant()]))
        .with("filters", json!([filter]));
    stage.apply(foo("a", 1).with("spec.order", "no number"));
    stage.permit(&json!({"pipelines": {"actor": pipeline}}).to_string());
    let host = stage.home.informlet("run -c informlet.yaml").start();
    let look = || stage.tell(&host, json!({"look": ["Foo", "a", "/metadata/name"]}));
    assert_refused(&look(), "unavailable", &["a filter has failed"]);
    stage.edit("Foo", "a", json!({"spec": {"order": "0"}}));
    host.wait_eq(look, Value::Null);
}

/// The server gives each of these back otherwise than it was written.
fn objects_that_the_server_rewrites() -> Vec<Value> {
    let container = json!({
        "name": "a", "image": "a", "args": [], "env": [], "securityContext": {},
        "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5}, "requests": {}},
    });
    let pod = json!({"containers": [container], "volumes": [{"name": "a", "emptyDir": {}}], "nodeSelector": {}});
    let role = json!({"kind": "Role", "name": "a"});
    let policy = json!({"podSelector": {}, "ingress": [], "egress": [{}]});
    vec![
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"cpu": "0.5", "memory": "1024Mi", "pods": 5}, "scopes": []}}),
        json!({"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": [{"type": "Container", "max": {"cpu": 1}}]}}),
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "spec": policy}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "secrets": [], "metadata": {"finalizers": []}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {}, "binaryData": null}),
        object("RoleBinding", "a")
            .with("roleRef", role)
            .with("subjects", json!([{"kind": "Group", "name": "a"}])),
        service("a")
            .with("spec.type", "")
            .with("spec.selector", json!({})),
        deployment("a")
            .with("spec.replicas", 0)
            .with("spec.paused", false)
            .with("spec.strategy", json!({}))
            .with("spec.template.spec", pod)
            .with("status", json!({})),
    ]
}

#[test]
fn an_object_that_the_server_rewrites_is_applied_once_also_across_a_restart() {
    let stage = Stage::new();
    let objects = objects_that_the_server_rewrites();
    let entry = |object: &Value| match object["kind"].as_str() {
        Some("RoleBinding") => json!({"kind": "RoleBinding", "roles": ["Role/a"]}),
        kind => json!({ "kind": kind }),
    };
    let allow = json!({"apply": Vec::from_iter(objects.iter().map(entry))});
    let config = json!({"applied": true, "reconciles": true, "stateless": true});
    let pipeline = pipeline(config, allow);
    let apply = |object: &Value| json!({"apply": object.clone().with("metadata.name", "a")});
    let order = json!({"each": Vec::from_iter(objects.iter().map(apply))});
    for _ in 0..2 {
        let host = stage.run_actor(&pipeline);
        for _ in 0..2 {
            assert_eq!(
                stage.tell(&host, order.clone()),
                json!(vec!["ok"; objects.len()])
            );
        }
        host.stop();
    }
    let writes = stage.writes();
    assert_eq!(writes.len(), objects.len(), "{writes:#?}");

    // An empty list that someone fills is emptied again.
    let host = stage.run_actor(&pipeline);
    let open = r#"{"spec":{"ingress":[{}]}}"#;
    let in_place = format!("networkpolicy a -n {}", stage.namespace);
    let patch = format!("patch {in_place} --type merge -p {open}");
    stage.kubectl(&patch, "").exits(0);
    let ingress_after_an_apply = || {
        stage.tell(&host, order.clone());
        let get = format!("get {in_place} -o jsonpath={{.spec.ingress}}");
        stage.kubectl(&get, "").exits(0).stdout
    };
    host.wait_eq(ingress_after_an_apply, "");
}
