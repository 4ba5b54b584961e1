//! What a Pipeline cannot write, whatever grants it gives itself.

use super::*;

const APPLY: &str = "get create patch delete";

fn in_namespace(object: Value, namespace: &str) -> Value {
    object.with("metadata.namespace", namespace)
}

fn reference(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
        "blockOwnerDeletion": true,
    }])
}

#[test]
fn another_namespace_and_the_hosts_leases_and_states_cannot_be_written() {
    let stage = Stage::new();
    let (team, other, own) = (stage.team(), stage.team(), &stage.install.namespace);
    team.allow(APPLY, "configmaps secrets leases.coordination.k8s.io");
    let everywhere = |kind| json!({"kind": kind, "namespaces": ["*"], "adopt": true});
    let kinds = ["ConfigMap", "Secret", "Lease"].map(everywhere);
    team.apply("actor", stage.actor(json!([]), json!({"apply": kinds})));
    team.wait_ready("actor");

    let planted = in_namespace(config_map("planted", "1"), &other.namespace);
    let answer = stage.obey(&team, json!({"apply": planted}));
    let missing = rule("configmaps", "get, create, patch, delete", &other.namespace);
    assert_refused(&answer, &missing);
    assert_eq!(other.get("ConfigMap", "planted"), None);
    for kind in ["Lease", "Secret"] {
        let names = || {
            let list = stage.install.cluster.get(kind, &format!("{own}/")).unwrap();
            let items = list["items"].as_array().unwrap().iter();
            Vec::from_iter(items.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()))
        };
        let name = wait_for("one of the host's", || names().pop());
        let theirs = in_namespace(object(kind, &name), own);
        for verb in ["apply", "delete"] {
            let answer = stage.obey(&team, json!({verb: theirs}));
            assert_refused(&answer, &format!("to a Role in the namespace {own},"));
        }
    }

    team.allow_in(&other.namespace, APPLY, "configmaps");
    assert_eq!(stage.obey(&team, json!({"apply": planted})), "ok");
    assert!(other.get("ConfigMap", "planted").is_some());
}

#[test]
fn what_may_only_be_read_gets_no_finalizer_and_no_event_until_the_rules_are_added() {
    let stage = Stage::new();
    let team = stage.team();
    team.allow("list watch", "services");
    team.create(service("web"));
    let held = watch("Service").with("finalizer", "example.com/held");
    let allow = json!({"finalize": [{"kind": "Service"}], "events": true});
    team.apply("actor", stage.actor(json!([held]), allow));
    let finalizers = || team.get("Service", "web").unwrap()["metadata"]["finalizers"].take();
    wait_told(
        &team,
        "actor",
        &rule("services", "get, patch", &team.namespace),
    );
    assert_eq!(finalizers(), Value::Null);
    team.allow("get patch", "services");
    stage.host.wait_eq(finalizers, json!(["example.com/held"]));

    let event = json!({"event": ["Service", "web", "Noticed", "a note"]});
    let has_event = || {
        team.get("Event", "")
            .unwrap()
            .to_string()
            .contains("Noticed")
    };
    stage.obey(&team, event.clone());
    wait_told(
        &team,
        "actor",
        "resources: [events], verbs: [create, patch]",
    );
    assert!(
        !has_event(),
        "the host may record Events, and the tenant may not"
    );
    team.allow("create patch", "events.events.k8s.io");
    stage.obey(&team, event);
    assert!(has_event());
}

/// The server has no admission plugin for owner references, so RBAC alone would allow each of these.
#[test]
fn an_owner_reference_neither_deletes_what_may_only_be_patched_nor_holds_up_what_may_only_be_read()
{
    let stage = Stage::new();
    let team = stage.team();
    team.allow("list watch patch", "services");
    team.allow(APPLY, "configmaps");
    team.create(service("web"));
    let namespace = stage
        .install
        .cluster
        .get("Namespace", &stage.install.namespace);
    let owners = reference(&namespace.unwrap());
    let patch = json!([{"kind": "Service", "fields": ["metadata.ownerReferences"]}]);
    let allow = json!({"patch": patch, "apply": [{"kind": "ConfigMap"}]});
    let services = watch("Service").with("fields", json!(["metadata.ownerReferences"]));
    team.apply("actor", stage.actor(json!([services]), allow));
    team.wait_ready("actor");
    let owner_of =
        |kind, name| team.get(kind, name).unwrap()["metadata"]["ownerReferences"][0].clone();

    let adopt = json!({"patch": ["Service", "web", {"metadata": {"ownerReferences": owners}}]});
    let missing = rule("services", "delete", &team.namespace);
    assert_refused(&stage.obey(&team, adopt.clone()), &missing);
    assert_eq!(owner_of("Service", "web"), Value::Null);
    team.allow("delete", "services");
    wait_until("the patch", || stage.obey(&team, adopt.clone()) == "ok");
    let child = config_map("child", "1").with("metadata.ownerReferences", owners.clone());
    assert_eq!(stage.obey(&team, json!({"apply": child})), "ok");
    for owner in [owner_of("Service", "web"), owner_of("ConfigMap", "child")] {
        assert_eq!(owner["uid"], owners[0]["uid"]);
        assert_eq!(owner["blockOwnerDeletion"], Value::Null);
    }

    team.allow_in("*", "update", "namespaces/finalizers");
    wait_until("the child to block its owner", || {
        assert_eq!(stage.obey(&team, json!({"apply": child})), "ok");
        owner_of("ConfigMap", "child")["blockOwnerDeletion"] == true
    });
}
