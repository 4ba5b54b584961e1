//! The objects that a pipeline makes: made once, by one owner, and kept as they were applied.

use std::sync::Arc;
use std::thread;

use informlet_tests::prelude::*;

use super::fields::at;
use super::policy::refuse_creating;
use super::{Stage, actor, foo_grant, order, watch};
use crate::production::tenancy::Tenancy;
use crate::site::{Site, all_output, assert_refused};

/// A reconciler of Foos that may apply these kinds. It watches those that are `owned`.
fn operator(applied: Value, owned: &[&str]) -> Value {
    let mut watches = vec![watch("Foo")];
    watches.extend(owned.iter().map(|kind| watch(kind).with("owner", "Foo")));
    let patch = json!([foo_grant().with("fields", json!(["status"]))]);
    let config = json!({"watches": watches, "reconciles": true, "stateless": true});
    actor(config, json!({"apply": applied, "patch": patch}))
}

/// A Foo that carries an order.
fn ordering(name: &str, order: Value) -> Value {
    foo(name, 1).with("spec.order", order.to_string())
}

/// `object`, for its owner's namespace.
fn child(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("namespace");
    object
}

fn owning(name: &str, object: Value) -> Value {
    ordering(name, json!({"applyOwned": child(object)}))
}

fn result_of(host: &Host, name: &str) -> Value {
    host.wait_record("actor", json!({"kind": "Foo", "name": name}))["result"].take()
}

#[test]
fn of_two_hosts_that_create_an_object_one_does_and_it_is_then_the_pipelines_own() {
    const OBJECTS: usize = 20;
    let stage = Stage::new();
    let pipeline = operator(json!([{"kind": "Service"}]), &[]);
    let config = json!({"pipelines": {"actor": pipeline}}).to_string();
    let creates = (0..OBJECTS).map(|index| json!({"create": service(&format!("s{index}"))}));
    stage.apply(order(9, &json!({"each": Vec::from_iter(creates)})));
    stage.permit(&config);
    let dirs = [0, 1].map(|_| stage.dir_of("informlet"));
    let run = |dir: &Workdir, flags: &str| {
        dir.write("actor.wasm", plugins::fixture("actor"));
        dir.write("informlet.yaml", &config);
        let run = dir.run(&format!("run -c informlet.yaml --once{flags}"));
        run.exits(0).records()
    };
    let count = |records: &[Value], word: &str| json!(records).to_string().matches(word).count();

    let rehearsed = run(&dirs[0], " --dry-run");
    assert_eq!(count(&rehearsed, r#""effect":"create""#), OBJECTS);
    let raced = thread::scope(|scope| {
        let runs = dirs.each_ref().map(|dir| scope.spawn(|| run(dir, "")));
        runs.map(|run| run.join().unwrap()).concat()
    });
    let answers = [r#""ok""#, r#""exists""#].map(|word| count(&raced, word));
    assert_eq!(answers, [OBJECTS; 2]);
    let rehearsed = run(&stage.dir, " --dry-run");
    assert_eq!(count(&rehearsed, r#""exists""#), OBJECTS);

    let theirs = stage.apply(service("theirs"));
    let host = stage.run(&config);
    let other = |name| service(name).with("spec.ports.0.port", 81);
    let refused = stage.tell(&host, json!({"create": other("theirs")}));
    assert_refused(&refused, "exists", &["theirs"]);
    assert_eq!(stage.get("Service", "theirs"), Some(theirs));
    assert_eq!(stage.tell(&host, json!({"apply": other("s0")})), "ok");
    assert_eq!(stage.tell(&host, json!({"delete": other("s1")})), "ok");
}

#[test]
fn of_two_owners_that_name_one_child_the_second_gets_a_conflict() {
    for owned in [&["Service"][..], &[]] {
        let stage = Stage::new();
        let pairs = Vec::from_iter((0..4).map(|index| format!("s{index}")));
        for pair in &pairs {
            for name in ["a", "b"] {
                stage.apply(owning(&format!("{pair}-{name}"), service(pair)));
            }
        }
        let pipeline = operator(json!([{"kind": "Service"}]), owned);
        let host = stage.run_actor(&pipeline.with("concurrency", 8));
        for pair in &pairs {
            let mut owners = ["a", "b"].map(|name| format!("{pair}-{name}"));
            owners.sort_by_key(|name| result_of(&host, name) != "ok");
            let [first, second] = owners;
            assert_refused(
                &result_of(&host, &second),
                "conflict",
                &["controller", &first],
            );
            let references = stage.at("Service", pair, "/metadata/ownerReferences");
            assert_eq!(references[0]["name"], first);
            assert_eq!(references[0]["blockOwnerDeletion"], true);
        }
    }
}

#[test]
fn a_foreground_delete_waits_for_a_child_and_neither_it_nor_an_orphaning_is_undone() {
    let stage = Stage::new();
    let host = stage.run_actor(&operator(json!([{"kind": "Service"}]), &["Service"]));
    for name in ["held", "orphan"] {
        stage.apply(owning(name, service(name)));
        assert_eq!(result_of(&host, name), "ok");
    }
    let hold = |names| stage.edit("Service", "held", at("metadata.finalizers", names));
    hold(json!(["example.com/hold"]));
    for args in ["held --cascade=foreground", "orphan --cascade=orphan"] {
        let delete = format!("delete --wait=false foo {args}");
        stage.kubectl(&delete, "").exits(0);
    }
    host.wait_eq(|| stage.get("Foo", "orphan"), None);
    let deleted_at = || stage.at("Service", "held", "/metadata/deletionTimestamp");
    host.wait_until("the child to be deleted", || deleted_at().is_string());
    assert!(stage.get("Foo", "held").is_some());
    hold(Value::Null);
    host.wait_record(
        "actor",
        json!({"kind": "Foo", "name": "held", "type": "deleted"}),
    );
    let orphan = stage.get("Service", "orphan").unwrap();
    assert_eq!(orphan["metadata"].get("ownerReferences"), None);
    assert_eq!(
        stage.writes(),
        ["patch services held", "patch services orphan"]
    );
}

#[test]
fn an_owner_that_kubernetes_would_not_honour_is_refused() {
    let stage = Stage::new();
    let applied = json!([{"kind": "Namespace"}, {"kind": "Service", "namespaces": ["*"]}]);
    let host = stage.run_actor(&operator(applied, &[]));
    let uid = stage.apply(foo("a", 1))["metadata"]["uid"].take();
    result_of(&host, "a");
    let owners = json!([{"apiVersion": "example.com/v1", "kind": "Foo", "name": "a", "uid": uid}]);
    let in_none = object("Namespace", "never").with("metadata.namespace", Value::Null);
    for (object, words) in [(in_none, "outlive"), (service("kube-public/a"), "deleted")] {
        for verb in ["apply", "create"] {
            let object = object
                .clone()
                .with("metadata.ownerReferences", owners.clone());
            assert_refused(
                &stage.tell(&host, json!({verb: object})),
                "invalid",
                &[words],
            );
        }
    }
}

#[test]
fn where_blocking_an_owner_needs_a_right_rbac_prints_it_and_the_host_can_do_without() {
    let flag = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement";
    let cluster = Cluster::start_with(vec![flag.to_owned()]);
    let tenancy = Tenancy(Site::on(Arc::new(cluster), json!({})));
    let home = tenancy.dir_of("informlet");
    for dir in [&home, &tenancy.dir] {
        dir.write("actor.wasm", plugins::fixture("actor"));
    }
    let allow = json!({"apply": [{"kind": "Service"}], "patch": [{"kind": "ConfigMap", "fields": ["data"]}]});
    let (owners, children) = (
        watch("ConfigMap"),
        watch("Service").with("owner", "ConfigMap"),
    );
    // Only a watch with an `owner` tells `rbac` which kind owns.
    for (watches, prefix, blocks, warnings) in [
        (json!([owners]), "a", Value::Null, 1),
        (json!([owners, children]), "b", json!(true), 0),
    ] {
        let pipeline = actor(json!({"watches": watches}), allow.clone());
        let config = json!({"pipelines": {"actor": pipeline}}).to_string();
        tenancy.grant("informlet", &config);
        let host = home.start(&config);
        for name in [1, 2].map(|number| format!("{prefix}{number}")) {
            let order = json!({"must": {"applyOwned": child(service(&name))}});
            tenancy.apply(config_map(&name, "").with("data.order", order.to_string()));
            let made = host.wait_for("the child", || tenancy.get("Service", &name));
            let reference = &made["metadata"]["ownerReferences"][0];
            assert_eq!(reference["blockOwnerDeletion"], blocks);
        }
        host.stop();
        assert_eq!(host.logs_with(&["blockOwnerDeletion"]).len(), warnings);
    }
}

#[test]
fn an_edit_inside_a_free_form_map_of_a_child_is_repaired() {
    let stage = Stage::new();
    stage.cluster.apply(&widget_crd());
    let widgets = watch("Widget").with("resource", "widgets");
    let host = stage.run_actor(&operator(
        json!([widgets.with("namespaced", true)]),
        &["Widget"],
    ));
    stage.apply(owning(
        "a",
        widget("a", 1).with("spec.settings.mode", "ours"),
    ));
    let mode = || stage.at("Widget", "a", "/spec/settings/mode");
    for edit in [json!("theirs"), Value::Null] {
        host.wait_eq(mode, "ours");
        stage.edit("Widget", "a", at("spec.settings.mode", edit));
    }
    host.wait_eq(mode, "ours");
    let order = stage.at("Foo", "a", "/spec/order");
    stage.edit(
        "Foo",
        "a",
        at(
            "spec.order",
            format!(r#"{{"each":[{}]}}"#, order.as_str().unwrap()),
        ),
    );
    host.wait_record("actor", json!({"result": ["ok"]}));
    assert_eq!(stage.writes(), ["patch widgets a"; 3]);
}

#[test]
fn a_plugin_that_sees_secret_values_skips_unchanged_applies_and_is_told_why_one_fails() {
    const VALUE: &str = "hunter2 \"q\"\nsecond-line";
    let stage = Stage::new();
    let pipeline = operator(json!([{"kind": "Service"}]), &["Service"]);
    let host = stage.run_actor(&pipeline.with("allow.secrets", "values"));
    let holding = |path, value: &str| json!({"applyOwned": child(service("a").with(path, value))});
    let fits = holding("metadata.annotations.note", VALUE);
    stage.apply(ordering("a", json!({"each": [fits, fits]})));
    assert_eq!(result_of(&host, "a"), json!(["ok", "ok"]));
    assert_eq!(stage.writes(), ["patch services a"]);
    assert_eq!(
        stage.at("Service", "a", "/metadata/annotations"),
        json!({"note": VALUE})
    );

    for value in [VALUE, &base64(VALUE), "pw!"] {
        let object = service("b").with("spec.sessionAffinity", value);
        let result = stage.tell(&host, json!({"apply": object}));
        let words = ["spec.sessionAffinity", "Unsupported value"];
        assert_refused(&result, "rejected", &words);
    }
    let output = all_output(&host);
    for piece in ["hunter", "second-", &base64(VALUE)[..8], "pw!"] {
        assert!(!output.contains(piece), "{piece} in {output}");
    }
}

#[test]
fn a_refusal_quotes_no_value_of_an_earlier_write_no_key_and_no_policy() {
    let stage = Stage::new();
    let name = &stage.namespace;
    let objects = "resources: [configmaps, secrets], resourceNames: [told]";
    refuse_creating(
        &stage,
        objects,
        "reason: Forbidden, message: it holds hunter",
    );
    let allow = json!({
        "apply": [{"kind": "ConfigMap"}, {"kind": "Secret"}],
        "patch": [{"kind": "Job", "fields": ["spec"]}, {"kind": "Deployment", "fields": ["status"]}],
        "secrets": "values",
    });
    let container = json!({"name": "a", "image": "a", "args": ["hunter"]});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    stage.apply(object("Job", "a").with("spec.template.spec", pod));
    stage.apply(deployment("a"));
    let host = stage.run_actor(&actor(
        json!({"watches": [watch("Job"), watch("Deployment")]}),
        allow,
    ));
    wait_until("the policy to hold", || {
        let args = format!("create configmap told -n {name} --dry-run=server");
        stage.kubectl(&args, "").stderr.contains("hunter")
    });

    let refused =
        |order, code, words: &[&str]| assert_refused(&stage.tell(&host, order), code, words);
    let change = at("spec.template.spec.hostname", "b");
    refused(
        json!({"patch": ["Job", "a", change]}),
        "rejected",
        &["spec.template: Invalid value", "field is immutable"],
    );
    for kind in ["ConfigMap", "Secret"] {
        let keyed = object(kind, "a").with("data", json!({"hunter!": ""}));
        refused(
            json!({"apply": keyed}),
            "rejected",
            &["data[]: Invalid value"],
        );
        refused(
            json!({"apply": object(kind, "told")}),
            "unavailable",
            &["403", &format!("Policy {name} denied")],
        );
    }
    assert!(!all_output(&host).contains("hunter"));

    // The host itself still learns that this kind's conditions have no such field.
    let condition = json!([{"type": "Ours", "status": "True", "observedGeneration": 1}]);
    let order = json!({"patch": ["Deployment", "a", at("status.conditions", condition)]});
    host.wait_eq(|| stage.tell(&host, order.clone()), "ok");
}

#[test]
fn an_apply_whose_digest_is_in_memory_puts_back_what_another_host_has_applied() {
    let stage = Stage::new();
    let pipeline = operator(json!([{"kind": "Service"}]), &["Service"]);
    let pipeline = pipeline.with("allow.secrets", "values");
    let host = stage.run_actor(&pipeline);
    let ours = service("a")
        .with("metadata.annotations.note", "ours")
        .with("spec.selector.app", "ours");
    let apply = || assert_eq!(stage.tell(&host, json!({"apply": ours})), "ok");
    apply();
    for path in [
        "metadata.annotations.note",
        "spec.selector.app",
        "metadata.annotations.more",
    ] {
        let pointer = format!("/{}", path.replace('.', "/"));
        let mut theirs = ours
            .clone()
            .with(path, "theirs")
            .with("metadata.namespace", &*stage.namespace);
        theirs["metadata"]["labels"]["informlet.dev/pipeline"] = "actor".into();
        let args = "apply --server-side --field-manager informlet-actor -f -";
        stage.kubectl(args, &theirs.to_string()).exits(0);
        let after_an_apply = || {
            apply();
            stage.at("Service", "a", &pointer)
        };
        host.wait_eq(after_an_apply, json!(ours.pointer(&pointer)));
    }
    assert_eq!(stage.writes(), ["patch services a"; 4]);
}

#[test]
fn a_binding_may_hand_out_the_roles_that_its_grant_names_and_no_others() {
    let stage = Stage::new();
    let unnamed = json!({"pipelines": {"actor": operator(json!([{"kind": "RoleBinding"}]), &[])}});
    stage.home.write("unnamed.yaml", unnamed.to_string());
    let printed = stage.home.run("rbac -c unnamed.yaml").exits(0);
    assert!(!printed.stdout.contains("- bind"), "{printed}");
    printed.complains(&["roles: [ClusterRole/view]"]);

    // The host has none of the rights of either role, and the second does not exist yet.
    let roles = ["ClusterRole/system:node", "Role/reader"];
    let grant = json!([{"kind": "RoleBinding", "roles": roles}]);
    let host = stage.run_actor(&operator(grant, &[]));
    let binding = |name: &str, role: &str| {
        let (kind, role) = role.split_once('/').unwrap();
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role});
        let binding = object("RoleBinding", name).with("roleRef", role);
        binding.with("subjects", json!([{"kind": "Group", "name": "team"}]))
    };
    for (name, role) in ["a", "b"].into_iter().zip(roles) {
        assert_eq!(
            stage.tell(&host, json!({"apply": binding(name, role)})),
            "ok"
        );
    }
    for verb in ["apply", "create"] {
        let result = stage.tell(&host, json!({verb: binding("c", "ClusterRole/reader")}));
        assert_refused(&result, "denied", &["roles: [ClusterRole/reader]"]);
    }

    // Nor does the server let the account bind another, or one of these elsewhere.
    let account = format!("system:serviceaccount:{}:informlet", stage.namespace);
    let may_bind = |role: &str, namespace: &str| {
        let ask = [
            "auth", "can-i", "bind", role, "--as", &account, "-n", namespace,
        ];
        stage.dir.program("kubectl").args(ask).finish().stdout
    };
    assert_eq!(
        may_bind("clusterroles/system:node", &stage.namespace),
        "yes\n"
    );
    assert_eq!(
        may_bind("clusterroles/cluster-admin", &stage.namespace),
        "no\n"
    );
    assert_eq!(may_bind("clusterroles/system:node", "default"), "no\n");
}
