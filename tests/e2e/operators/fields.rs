//! Each way out of a `fields` grant is refused. RBAC allows all of them.

use std::sync::{Mutex, mpsc};

use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use super::{Stage, actor, foo_grant, watch};
use crate::common::NONE;
use crate::site::assert_refused;

fn on_deployments(fields: &[&str]) -> Value {
    let watches = json!([watch("Deployment").with("selector", "!hidden")]);
    let allow = json!({"patch": [{"kind": "Deployment", "fields": fields}], "apply": [{"kind": "Deployment"}]});
    actor(json!({"watches": watches}), allow)
}

pub fn at(path: &str, value: impl Into<Value>) -> Value {
    json!({}).with(path, value)
}

#[test]
fn a_patch_that_reaches_outside_its_fields_is_denied_and_not_sent() {
    const GRANTED: &str = "spec.template.metadata.annotations";
    let stage = Stage::new();
    stage.apply(deployment("web"));
    stage.apply(deployment("hidden").with("metadata.labels.hidden", "yes"));
    let host = stage.run_actor(&on_deployments(&[
        GRANTED,
        "spec.template.spec.containers.image",
    ]));
    let inside = at(&format!("{GRANTED}.a"), "1");
    let ways_out = [
        (
            at("spec.template.metadata.labels.a", "1"),
            "spec.template.metadata.labels.a",
        ),
        (
            inside.clone().with("spec.replicas", 3),
            "fields: [spec.replicas]",
        ),
        (
            at("spec.template.metadata.annotationsToo", "1"),
            "annotationsToo",
        ),
        (
            at("spec.template.metadata", Value::Null),
            "fields: [spec.template.metadata]",
        ),
        (at("spec.template", json!([])), "fields: [spec.template]"),
        (at("spec", json!({})), "fields: [spec]"),
        (
            at(
                "spec.template.spec.containers",
                json!([{"name": "main", "image": "x"}]),
            ),
            "containers]",
        ),
        (
            at("spec.template.spec.containers.image", "x"),
            "containers]",
        ),
        (
            json!({"spec.template.metadata.annotations": {"a": "1"}}),
            "patch",
        ),
        (
            inside.clone().with("spec.template.$patch", "replace"),
            "$patch",
        ),
        (
            inside
                .clone()
                .with(&format!("{GRANTED}.$retainKeys"), json!([])),
            "$retainKeys",
        ),
        (
            inside.clone().with("metadata.managedFields", json!([{}])),
            "managedFields",
        ),
        (
            inside.clone().with("metadata.uid", "another"),
            "metadata.uid",
        ),
        (
            inside.clone().with("metadata.name", "hidden"),
            "metadata.name",
        ),
        (inside.clone().with("kind", "Pod"), "kind"),
    ];
    for verb in ["patch", "applyFields"] {
        for (patch, word) in &ways_out {
            let result = stage.tell(&host, json!({verb: ["Deployment", "web", patch]}));
            assert_refused(&result, "denied", &[word]);
        }
        for name in ["hidden", "missing", "web/status", "../secrets/x"] {
            let result = stage.tell(&host, json!({verb: ["Deployment", name, inside]}));
            assert_refused(&result, "gone", &["view"]);
        }
    }
    let result = stage.tell(&host, json!({"deleteWatched": ["Deployment", "web"]}));
    let line = format!(
        "delete: [{{ kind: Deployment, namespaces: [{}] }}]",
        stage.namespace
    );
    assert_refused(&result, "denied", &[&line]);
    assert_eq!(stage.writes(), NONE);

    for _ in 0..2 {
        assert_eq!(
            stage.tell(&host, json!({"patch": ["Deployment", "web", inside]})),
            "ok"
        );
    }
    assert_eq!(
        stage.at("Deployment", "web", "/spec/template/metadata/annotations"),
        json!({"a": "1"})
    );
    assert_eq!(stage.writes(), ["patch deployments web"]);
}

#[test]
fn a_grant_of_all_metadata_leaves_out_the_servers_records_and_a_patch_proves_no_ownership() {
    let stage = Stage::new();
    stage.apply(deployment("web"));
    let host = stage.run_actor(&on_deployments(&["metadata"]));
    let forged = json!([{"manager": "informlet-actor", "operation": "Apply"}]);
    for patch in [
        at("metadata.managedFields", forged),
        at("metadata", Value::Null),
    ] {
        let result = stage.tell(&host, json!({"patch": ["Deployment", "web", patch]}));
        assert_refused(&result, "denied", &["no patch may"]);
    }
    for verb in ["patch", "applyFields"] {
        let label = at(
            "metadata.labels",
            json!({"informlet.dev/pipeline": "actor", verb: "yes"}),
        );
        assert_eq!(
            stage.tell(&host, json!({verb: ["Deployment", "web", label]})),
            "ok"
        );
        for next in ["apply", "delete"] {
            let result = stage.tell(&host, json!({next: deployment("web")}));
            assert_refused(&result, "conflict", &["not created by this pipeline"]);
        }
    }
    assert_eq!(stage.writes(), ["patch deployments web"; 2]);
}

#[test]
fn an_apply_cannot_replace_an_atomic_map_of_which_one_key_is_granted() {
    let stage = Stage::new();
    let selector = "spec.template.spec.nodeSelector";
    stage.apply(deployment("web").with(selector, json!({"pool": "safe"})));
    let zone = format!("{selector}.zone");
    let host = stage.run_actor(&on_deployments(&[
        &zone,
        "spec.template.metadata.annotations.a",
    ]));
    let order =
        |verb: &str, patch: Value| stage.tell(&host, json!({verb: ["Deployment", "web", patch]}));
    assert_refused(&order("applyFields", at(&zone, "a")), "denied", &[selector]);
    assert_eq!(
        order(
            "applyFields",
            at("spec.template.metadata.annotations.a", "1")
        ),
        "ok"
    );
    assert_eq!(order("patch", at(&zone, "a")), "ok");
    let left = stage.at("Deployment", "web", "/spec/template/spec/nodeSelector");
    assert_eq!(left, json!({"pool": "safe", "zone": "a"}));
}

/// Gives the actor `orders` on Foos, and returns their results. The view stands still during a call,
/// and the call waits before the first order until `meanwhile` has run.
fn with_a_stale_view(stage: &Stage, orders: Vec<Value>, meanwhile: impl FnOnce()) -> Vec<Value> {
    let patch = foo_grant().with("fields", json!(["spec", "status"]));
    let allow = json!({"patch": [patch], "delete": [foo_grant()]});
    let pipeline = actor(json!({"watches": [watch("Foo")]}), allow);
    with_a_stale_view_of(stage, pipeline, orders, meanwhile)
}

pub fn with_a_stale_view_of(
    stage: &Stage,
    pipeline: Value,
    orders: Vec<Value>,
    meanwhile: impl FnOnce(),
) -> Vec<Value> {
    let (arrived, arrival) = mpsc::channel();
    let (resume, resumed) = mpsc::channel();
    let resumed = Mutex::new(resumed);
    let hook = Listener::http(move |_, connection| {
        arrived.send(()).unwrap();
        resumed.lock().unwrap().recv().unwrap();
        connection.respond(200, &[], b"")
    });
    let host = stage.run_actor(&pipeline.with("allow.http.hook.url", hook.url()));
    let orders = [vec![json!("post")], orders].concat();
    let number = stage.give(&json!({"each": orders}));
    arrival.recv().unwrap();
    meanwhile();
    resume.send(()).unwrap();
    let record = host.wait_record("actor", number);
    record["result"].as_array().unwrap()[1..].to_vec()
}

#[test]
fn a_status_is_written_past_other_changes_and_never_over_a_newer_list() {
    let stage = Stage::new();
    let conditions = |name: &str| json!({"status": {"conditions": [{"type": name}]}});
    let names = ["relabelled", "conditioned"];
    for name in names {
        stage.apply(foo(name, 1));
    }
    let orders = names.map(|name| json!({"patch": ["Foo", name, conditions("Ours")]}));
    let results = with_a_stale_view(&stage, orders.to_vec(), || {
        stage.edit("Foo", "relabelled", at("metadata.labels.a", "b"));
        stage.edit("Foo", "conditioned/status", conditions("Theirs"));
    });
    assert_eq!(results[0], "ok");
    assert_refused(&results[1], "unavailable", &["changed meanwhile"]);
    let left = names.map(|name| stage.at("Foo", name, "/status/conditions/0/type"));
    assert_eq!(left, ["Ours", "Theirs"]);
}

#[test]
fn a_condition_that_arrives_during_a_concurrent_call_is_kept() {
    let stage = Stage::new();
    let (arrived, arrival) = mpsc::channel();
    let (resume, resumed) = mpsc::channel::<()>();
    let resumed = Mutex::new(resumed);
    let hook = Listener::http(move |_, connection| {
        let _ = arrived.send(());
        // This returns once `resume` is dropped.
        let _ = resumed.lock().unwrap().recv();
        connection.respond(200, &[], b"")
    });
    let patch = foo_grant().with("fields", json!(["status"]));
    let allow = json!({"patch": [patch], "http": {"hook": {"url": hook.url()}}});
    let config = json!({"watches": [watch("Foo")], "stateless": true, "webhook": "hook"});
    let host = stage.run_actor(&actor(config, allow).with("concurrency", 2));
    stage.apply(foo("a", 1).with("metadata.labels.condition", "Ours"));
    arrival.recv().unwrap();

    let theirs = json!({"status": {"conditions": [{"type": "Theirs"}]}});
    stage.edit("Foo", "a/status", theirs);
    let first = "/status/conditions/0/type";
    let in_view = || stage.tell(&host, json!({"look": ["Foo", "a", first]}));
    host.wait_eq(in_view, "Theirs");
    drop(resume);
    host.wait_eq(|| stage.at("Foo", "a", "/status/conditions/1/type"), "Ours");
    assert_eq!(stage.at("Foo", "a", first), "Theirs");
}

#[test]
fn an_apply_cannot_remove_what_it_set_under_a_wider_grant() {
    let stage = Stage::new();
    stage.apply(deployment("web"));
    let (kept, lost) = ("metadata.annotations.a", "spec.minReadySeconds");
    for (fields, patch) in [
        (&[kept, lost][..], at(kept, "1").with(lost, 7)),
        (&[kept], at(kept, "2")),
    ] {
        let host = stage.run_actor(&on_deployments(fields));
        let order = json!({"applyFields": ["Deployment", "web", patch]});
        assert_eq!(stage.tell(&host, order), "ok");
        host.stop();
    }
    assert_eq!(stage.at("Deployment", "web", "/spec/minReadySeconds"), 7);
}

#[test]
fn a_write_never_hits_or_makes_another_object_of_the_same_name() {
    let stage = Stage::new();
    let mut orders = Vec::new();
    for name in ["replaced", "removed"] {
        stage.apply(foo(name, 1));
        for verb in ["patch", "applyFields"] {
            for patch in [json!({"spec": {"image": "x"}}), json!({"status": {"a": 1}})] {
                orders.push(json!({verb: ["Foo", name, patch]}));
            }
        }
        orders.push(json!({"deleteWatched": ["Foo", name]}));
    }
    let mut new = None;
    let results = with_a_stale_view(&stage, orders, || {
        stage.delete("Foo", "removed");
        stage.delete("Foo", "replaced");
        new = Some(stage.apply(foo("replaced", 2)));
    });
    assert_eq!(stage.get("Foo", "replaced"), new, "{results:?}");
    assert_eq!(stage.get("Foo", "removed"), None, "{results:?}");
    for results in results.chunks(5) {
        for result in &results[..4] {
            assert_refused(result, "gone", &["deleted or replaced"]);
        }
        assert_eq!(results[4], "ok");
    }
}

#[test]
fn a_condition_comes_to_rest_on_a_kind_with_no_status_subresource() {
    let stage = Stage::new();
    stage.cluster.apply(&widget_crd());
    stage.apply(widget("a", 1).with("metadata.labels.condition", "Ready"));
    let widgets = watch("Widget")
        .with("resource", "widgets")
        .with("namespaced", true);
    let allow = json!({"patch": [widgets.with("fields", json!(["spec", "status"]))]});
    let watches = json!([watch("Widget").with("generation", true)]);
    let host = stage.run_actor(&actor(json!({"watches": watches}), allow));
    host.wait_log(&["no status subresource"]);
    assert_eq!(stage.writes(), ["patch widgets a"]);
}

#[test]
fn a_refusal_names_the_unknown_field_and_does_not_quote_the_object() {
    let stage = Stage::new();
    stage.apply(foo("a", 1));
    let allow = json!({"patch": [foo_grant().with("fields", json!(["spec"]))]});
    let host = stage.run_actor(&actor(json!({"watches": [watch("Foo")]}), allow));
    let result = stage.tell(&host, json!({"patch": ["Foo", "a", at("spec.colour", 1)]}));
    assert_refused(&result, "rejected", &["unknown field", "spec.colour"]);
    assert!(!result.to_string().contains("app:1"), "{result}");
}

#[test]
fn a_status_goes_to_the_subresource_only_where_there_is_one() {
    let stage = Stage::new();
    stage.apply(foo("a", 1));
    stage.cluster.apply(&widget_crd());
    stage.apply(widget("a", 1));
    let both = json!(["spec", "status"]);
    let widgets = watch("Widget")
        .with("resource", "widgets")
        .with("namespaced", true);
    let allow =
        json!({"patch": [foo_grant().with("fields", both.clone()), widgets.with("fields", both)]});
    let host = stage.run_actor(&actor(
        json!({"watches": [watch("Foo"), watch("Widget")]}),
        allow,
    ));
    for kind in ["Foo", "Widget"] {
        let patch = json!({"spec": {"replicas": 2}, "status": {"seen": true}});
        assert_eq!(
            stage.tell(&host, json!({"patch": [kind, "a", patch]})),
            "ok"
        );
        assert_eq!(stage.at(kind, "a", "/status/seen"), true);
        assert_eq!(stage.at(kind, "a", "/spec/replicas"), 2);
    }
    assert_eq!(
        stage.writes(),
        ["patch foos a", "patch foos/status a", "patch widgets a"]
    );
    let misspelt = json!({"patch": ["Foo", "a", {"spec": {"replcas": 1}}]});
    assert_refused(&stage.tell(&host, misspelt), "rejected", &["replcas"]);
}

#[test]
fn a_patch_cannot_replace_a_list_or_a_scalar_above_its_field_even_one_that_is_new() {
    let stage = Stage::new();
    stage.cluster.apply(&widget_crd());
    let shapes = [json!([{"y": 1}]), json!([]), json!("text"), json!(false)];
    for (index, shape) in shapes.iter().enumerate() {
        stage.apply(widget(&format!("w{index}"), 1).with("spec.list", shape.clone()));
    }
    for name in ["map", "late"] {
        stage.apply(widget(name, 1).with("spec.list.y", 1));
    }
    let grant = watch("Widget")
        .with("resource", "widgets")
        .with("namespaced", true)
        .with("fields", json!(["spec.list.x"]));
    let watches = json!([watch("Widget").with("withoutSpec", true)]);
    let pipeline = actor(json!({"watches": watches}), json!({"patch": [grant]}));
    let order =
        |verb: &str, name: &str, x: Value| json!({verb: ["Widget", name, at("spec.list.x", x)]});

    let host = stage.run_actor(&pipeline);
    for (index, shape) in shapes.iter().enumerate() {
        let name = format!("w{index}");
        for (verb, x) in [
            ("patch", json!(1)),
            ("patch", Value::Null),
            ("applyFields", json!(1)),
        ] {
            let result = stage.tell(&host, order(verb, &name, x));
            assert_refused(&result, "denied", &["fields: [spec.list]"]);
        }
        assert_eq!(stage.at("Widget", &name, "/spec/list"), *shape);
    }
    assert_eq!(stage.writes(), NONE);
    host.stop();

    let orders = ["late", "map"].map(|name| order("patch", name, 1.into()));
    let results = with_a_stale_view_of(&stage, pipeline, orders.to_vec(), || {
        stage.edit("Widget", "late", at("spec.list", json!([1])));
        stage.edit("Widget", "map", at("spec.list.y", 2));
    });
    assert_refused(&results[0], "denied", &["all of spec.list"]);
    let left = ["late", "map"].map(|name| stage.at("Widget", name, "/spec/list"));
    assert_eq!(left, [json!([1]), json!({"x": 1, "y": 2})]);
}
