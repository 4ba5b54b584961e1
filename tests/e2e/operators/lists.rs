//! A patch undoes no one else's change: not to a list, and not to a field that they manage.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use informlet_tests::prelude::*;

use super::fields::{at, with_a_stale_view_of};
use super::{Stage, actor, foo_grant, watch};
use crate::site::assert_refused;

const TOLERATIONS: &str = "spec.template.spec.tolerations";
const POINTER: &str = "/spec/template/spec/tolerations";

fn tolerations(keys: &[&str]) -> Value {
    let toleration = |key| json!({"key": key, "operator": "Exists"});
    keys.iter().map(toleration).collect()
}

fn tolerating(keys: &[&str]) -> Value {
    at(TOLERATIONS, tolerations(keys))
}

fn on_deployments(watch: Value, fields: &[&str]) -> Value {
    let allow = json!({"patch": [{"kind": "Deployment", "fields": fields}]});
    actor(json!({"watches": [watch]}), allow)
}

#[test]
fn a_list_is_written_past_other_changes_and_never_over_a_newer_one() {
    let stage = Stage::new();
    let removal = at(TOLERATIONS, Value::Null).with("spec.minReadySeconds", 1);
    let cases = [
        ("patch", tolerating(&["ours"])),
        ("forceFields", tolerating(&["ours"])),
        ("patch", removal),
    ];
    let mut orders = Vec::new();
    for (index, (verb, patch)) in cases.iter().enumerate() {
        for name in [format!("relabelled-{index}"), format!("changed-{index}")] {
            stage.apply(deployment(&name));
            orders.push(json!({*verb: ["Deployment", name, patch]}));
        }
    }
    let pipeline = on_deployments(watch("Deployment"), &["spec"]);
    let results = with_a_stale_view_of(&stage, pipeline, orders, || {
        for index in 0..cases.len() {
            let label = at("metadata.labels.a", "b");
            stage.edit("Deployment", &format!("relabelled-{index}"), label);
            let theirs = tolerating(&["theirs"]);
            stage.edit("Deployment", &format!("changed-{index}"), theirs);
        }
    });
    for (index, results) in results.chunks(2).enumerate() {
        assert_eq!(results[0], "ok");
        assert_refused(&results[1], "unavailable", &[TOLERATIONS, "changed"]);
        let left = stage.at("Deployment", &format!("changed-{index}"), POINTER);
        assert_eq!(left, tolerations(&["theirs"]));
    }
}

#[test]
fn a_list_is_written_while_others_keep_changing_the_rest_of_its_object() {
    let stage = Stage::new();
    stage.apply(foo("a", 1));
    let allow = json!({"patch": [foo_grant().with("fields", json!(["status"]))]});
    let host = stage.run_actor(&actor(json!({"watches": [watch("Foo")]}), allow));
    let (is_done, cluster, key) = (AtomicBool::new(false), &stage.cluster, stage.key("a"));
    let list = |round: usize| json!([{"text": format!("<{round}> & é"), "share": 0.5}]);
    let results = thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let rounds = (0..3_000).take_while(|_| !is_done.load(Ordering::Relaxed));
                for _ in rounds {
                    let note = at("metadata.annotations.a", fastrand::u64(..).to_string());
                    cluster.patch("Foo", &key, &note);
                }
            });
        }
        let results = Vec::from_iter((0..8).map(|round| {
            let patch = at("status.list", list(round));
            stage.tell(&host, json!({"patch": ["Foo", "a", patch]}))
        }));
        is_done.store(true, Ordering::Relaxed);
        results
    });
    assert_eq!(results, ["ok"; 8]);
    assert_eq!(stage.at("Foo", "a", "/status/list"), list(7));
}

#[test]
fn an_event_that_shows_an_old_list_writes_nothing_and_gives_way_to_the_newest_state() {
    let stage = Stage::new();
    let allow = json!({"patch": [foo_grant().with("fields", json!(["status"]))]});
    let config = json!({"watches": [watch("Foo")], "every": true, "reconciles": true});
    let pipeline = actor(config, allow);
    let patch = json!({"must": {"patch": ["Foo", "plain", at("status.list", json!(["ours"]))]}});
    // A read of the newer state does not show that the patch was made from it.
    let mut after_read = json!({"each": [{"look": ["Foo", "read", "/status"]}, patch]});
    after_read["each"][1]["must"]["patch"][1] = "read".into();
    let orders = [("plain", patch), ("read", after_read)];
    let holds_up = json!({"must": {"patch": ["Foo", "gate", {"status": {"passed": true}}]}});
    let host = stage.run_actor(&pipeline);
    for (name, order) in &orders {
        let order = json!({"each": [holds_up, order]}).to_string();
        stage.apply(foo(name, 1).with("spec.order", order));
        let theirs = at("status.list", json!(["theirs"]));
        stage.edit("Foo", &format!("{name}/status"), theirs);
        stage.edit("Foo", name, at("spec.order", Value::Null));
    }
    let last_order = || stage.tell(&host, json!({"look": ["Foo", "read", "/spec"]}));
    host.wait_eq(last_order, json!({"image": "app:1", "replicas": 1}));
    stage.apply(foo("gate", 1));
    for (name, _) in orders {
        let first = host.wait_record("actor", json!({"name": name, "type": "added"}));
        assert_eq!(first.get("result"), None);
        assert_eq!(stage.at("Foo", name, "/status/list"), json!(["theirs"]));
    }
}

#[test]
fn conditions_from_an_old_event_may_be_set_anew_and_undo_no_others() {
    let stage = Stage::new();
    let allow = json!({"patch": [foo_grant().with("fields", json!(["status"]))]});
    let config = json!({"watches": [watch("Foo")], "every": true, "reconciles": true});
    let host = stage.run_actor(&actor(config, allow));
    let status = |conditions: &[(&str, &str)]| {
        let condition = |(name, reason): &(&str, &str)| json!({"type": name, "reason": reason});
        at(
            "status.conditions",
            Value::from_iter(conditions.iter().map(condition)),
        )
    };
    let read = [("Ours", "1"), ("Theirs", "1")];
    let cases = [
        ("dropped", status(&[("Ours", "2")]), false),
        ("anew", status(&[("Ours", "2"), ("Theirs", "1")]), true),
    ];
    let holds_up = json!({"must": {"patch": ["Foo", "gate", {"status": {"passed": true}}]}});
    for (name, patch, _) in &cases {
        let look = json!({"look": ["Foo", name, "/status"]});
        let order = json!({"each": [holds_up, look, {"must": {"patch": ["Foo", name, patch]}}]});
        stage.apply(foo(name, 1).with("spec.order", order.to_string()));
        stage.edit("Foo", &format!("{name}/status"), status(&read));
        stage.edit("Foo", name, at("spec.order", Value::Null));
    }
    let last_order = || stage.tell(&host, json!({"look": ["Foo", "anew", "/spec/order"]}));
    let last_status = || stage.tell(&host, json!({"look": ["Foo", "anew", "/status"]}));
    host.wait_eq(last_status, status(&read)["status"].take());
    host.wait_eq(last_order, Value::Null);
    stage.apply(foo("gate", 1));
    for (name, patch, is_written) in cases {
        host.wait_record("actor", json!({"name": name, "type": "added"}));
        let left = if is_written { patch } else { status(&read) };
        assert_eq!(stage.at("Foo", name, "/status"), left["status"], "{name}");
    }
}

#[test]
fn a_null_outside_the_granted_status_is_denied_only_if_it_would_remove_something() {
    let stage = Stage::new();
    stage.apply(foo("a", 1).with("status.theirs", 1));
    let allow = json!({"patch": [foo_grant().with("fields", json!(["status.phase"]))]});
    let host = stage.run_actor(&actor(json!({"watches": [watch("Foo")]}), allow));
    let set = |status| stage.tell(&host, json!({"patch": ["Foo", "a", at("status", status)]}));
    assert_eq!(
        set(json!({"phase": "Up", "unset": null, "deep": {"unset": null}})),
        "ok"
    );
    assert_eq!(set(json!({"unset": null})), "ok");
    assert_refused(&set(json!({"theirs": null})), "denied", &["status.theirs"]);
    assert_eq!(
        stage.at("Foo", "a", "/status"),
        json!({"phase": "Up", "theirs": 1})
    );
}

#[test]
fn a_list_that_the_plugin_is_not_shown_whole_is_replaced_only_if_it_is_its_own() {
    let stage = Stage::new();
    let blind = watch("Deployment").with("withoutSpec", true);
    let in_part = blind
        .clone()
        .with("fields", json!([format!("{TOLERATIONS}.key")]));
    stage.apply(deployment("theirs").with(TOLERATIONS, tolerations(&["theirs"])));
    stage.apply(deployment("ours"));
    for watch in [blind, in_part] {
        let host = stage.run_actor(&on_deployments(watch, &[TOLERATIONS]));
        let set = |name: &str, key| {
            let order = json!({"patch": ["Deployment", name, tolerating(&[key])]});
            stage.tell(&host, order)
        };
        assert_refused(&set("theirs", "a"), "conflict", &["tests", "`fields`"]);
        assert_eq!([set("ours", "a"), set("ours", "b")], ["ok"; 2]);
        host.stop();
    }
    let left = ["theirs", "ours"].map(|name| stage.at("Deployment", name, POINTER));
    assert_eq!(left, [tolerations(&["theirs"]), tolerations(&["b"])]);
}

#[test]
fn an_apply_takes_a_field_from_its_own_pipeline_and_from_others_only_by_force() {
    let stage = Stage::new();
    stage.apply(deployment("web").with("spec.minReadySeconds", 1));
    let host = stage.run_actor(&on_deployments(watch("Deployment"), &["spec"]));
    let order = |verb: &str, patch| stage.tell(&host, json!({verb: ["Deployment", "web", patch]}));
    let (theirs, ours) = ("spec.minReadySeconds", "spec.revisionHistoryLimit");
    assert_eq!(order("patch", at(ours, 2)), "ok");
    let refused = order("applyFields", at(theirs, 3).with(ours, 3));
    assert_refused(&refused, "conflict", &[theirs, "tests", "force"]);
    assert_eq!(order("applyFields", at(ours, 4)), "ok");
    let left = || {
        ["/spec/minReadySeconds", "/spec/revisionHistoryLimit"]
            .map(|it| stage.at("Deployment", "web", it))
    };
    assert_eq!(left(), [1, 4]);
    assert_eq!(order("forceFields", at(theirs, 5).with(ours, 5)), "ok");
    assert_eq!(left(), [5, 5]);
}

#[test]
fn a_replaced_status_loses_what_it_leaves_out_as_far_as_the_grant_reaches() {
    let stage = Stage::new();
    let status =
        json!({"ours": {"a": 1, "b": [1]}, "shared": {"ours": 1, "theirs": 1}, "theirs": 1});
    stage.apply(foo("a", 1).with("status", status));
    let fields = json!(["status.ours", "status.shared.ours"]);
    let allow = json!({"patch": [foo_grant().with("fields", fields)]});
    let host = stage.run_actor(&actor(json!({"watches": [watch("Foo")]}), allow));
    let replace = |status| stage.tell(&host, json!({"replaceStatus": ["Foo", "a", status]}));
    assert_refused(&replace(json!({"theirs": 2})), "denied", &["status.theirs"]);
    for _ in 0..2 {
        assert_eq!(replace(json!({"ours": {"a": 2}})), "ok");
    }
    let left = json!({"ours": {"a": 2}, "shared": {"theirs": 1}, "theirs": 1});
    assert_eq!(stage.at("Foo", "a", "/status"), left);
    assert_eq!(stage.writes(), ["patch foos/status a"]);
}

#[test]
fn a_condition_is_set_and_comes_to_rest_where_conditions_have_no_observed_generation() {
    let stage = Stage::new();
    let watch = watch("Deployment").with("generation", true);
    let host = stage.run_actor(&on_deployments(watch, &["status"]));
    stage.apply(deployment("web").with("metadata.labels.condition", "Ours"));
    let types = || {
        let conditions = stage.at("Deployment", "web", "/status/conditions");
        let conditions = conditions.as_array().into_iter().flatten();
        let mut types = Vec::from_iter(conditions.map(|it| it["type"].to_string()));
        types.sort();
        types.join(" ").replace('"', "")
    };
    host.wait_eq(types, "Available Ours Progressing");
    let after_an_event = |number: u32| {
        let order = at("spec.minReadySeconds", number);
        stage.edit("Deployment", "web", order);
        let pointer = "/status/observedGeneration";
        let seen = || stage.tell(&host, json!({"look": ["Deployment", "web", pointer]}));
        host.wait_eq(seen, number + 1);
        stage.writes().len()
    };
    assert_eq!(after_an_event(1), after_an_event(2));
}
