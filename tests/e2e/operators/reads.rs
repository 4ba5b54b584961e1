//! Lookup watches, the options of a list, and keys that are woken by what they have read.

use informlet_tests::prelude::*;

use super::{Stage, actor, watch};
use crate::common::{FEED, feed, scripted};
use crate::site::assert_refused;

fn lookup(kind: &str) -> Value {
    watch(kind).with("lookup", true)
}

/// A reconciler of ConfigMaps, which are also all that it may write to.
fn reconciler(others: &[Value]) -> Value {
    let watches = [&[watch("ConfigMap")], others].concat();
    let config = json!({"watches": watches, "reconciles": true, "stateless": true, "batch": 10});
    let patch = json!([{"kind": "ConfigMap", "fields": ["data"]}]);
    actor(config, json!({"patch": patch, "secrets": "values"}))
}

/// A ConfigMap whose every event has the actor obey `order`.
fn carrying(name: &str, order: Value) -> Value {
    config_map(name, "").with("data.order", order.to_string())
}

/// What each event of this name has been answered.
fn results(host: &Host, name: &str) -> Value {
    let records = host.records("actor").into_iter();
    let of_name = records.filter(|record| record["name"] == name);
    of_name.map(|mut record| record["result"].take()).collect()
}

#[test]
fn a_key_is_woken_by_the_secret_that_it_has_read_also_while_that_was_absent_and_by_nothing_else() {
    let stage = Stage::new();
    let reading = |name: &str, secret: &str| {
        carrying(name, json!({"look": ["Secret", secret, "/data/value"]}))
    };
    stage.apply(secret("early", "0"));
    stage.apply(reading("a", "late"));
    stage.apply(reading("b", "early"));
    let host = stage.run_actor(&reconciler(&[lookup("Secret")]));
    let [zero, one, two] = ["0", "1", "2"].map(base64);
    host.wait_eq(|| results(&host, "a"), json!([null]));

    stage.apply(secret("late", "1"));
    host.wait_eq(|| results(&host, "a"), json!([null, one]));
    stage.edit(
        "Secret",
        "late",
        json!({"metadata": {"annotations": {"unseen": "x"}}}),
    );
    stage.apply(secret("unread", "1"));
    stage.apply(secret("early", "1"));
    host.wait_eq(|| results(&host, "b"), json!([zero, one]));
    stage.delete("Secret", "late");
    host.wait_eq(|| results(&host, "a"), json!([null, one, null]));

    // Its reads are now those of its last call.
    stage.apply(reading("a", "unread"));
    host.wait_eq(|| results(&host, "a"), json!([null, one, null, one]));
    stage.apply(secret("late", "2"));
    stage.apply(secret("early", "2"));
    host.wait_eq(|| results(&host, "b"), json!([zero, one, two]));
    host.stop();
    assert_eq!(results(&host, "a"), json!([null, one, null, one]));
    let kinds = summaries(&host.records("actor"), &["kind"]);
    assert!(kinds.iter().all(|kind| kind == "ConfigMap"), "{kinds:?}");
}

#[test]
fn a_list_is_narrowed_by_labels_owner_and_fields_and_wakes_its_key_when_its_answer_changes() {
    let stage = Stage::new();
    let lists = json!([
        {"listOwned": "Service"},
        {"list": ["Service", {"labelSelector": "tier in (web, api),!canary"}]},
        {"list": ["Service", {"fields": {"spec.ports.port": 81}}]},
    ]);
    let owner = stage.apply(carrying("owner", json!({"each": lists})));
    let services = lookup("Service").with("owner", "ConfigMap");
    let host = stage.run_actor(&reconciler(&[services, lookup("Secret")]));
    let last = || {
        results(&host, "owner")
            .as_array()
            .unwrap()
            .last()
            .cloned()
            .unwrap_or_default()
    };
    let web = stage.key("web");

    stage.apply(service("web").with("metadata.labels.tier", "web"));
    host.wait_eq(last, json!([[], [web], []]));
    // It is no controller, and the watch's fields leave references out, so only the list can wake the key.
    let uid = &owner["metadata"]["uid"];
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid});
    stage.edit(
        "Service",
        "web",
        json!({"metadata": {"ownerReferences": [reference]}}),
    );
    host.wait_eq(last, json!([[web], [web], []]));
    let canary = json!({"metadata": {"labels": {"canary": ""}}, "spec": {"ports": [{"port": 81}]}});
    stage.edit("Service", "web", canary);
    host.wait_eq(last, json!([[web], [], [web]]));

    for (options, path) in [
        (json!({"owner": uid}), "add metadata.ownerReferences to"),
        (json!({"fields": {"type": "Opaque"}}), "add type to"),
    ] {
        let refused = stage.tell(&host, json!({"list": ["Secret", options]}));
        assert_refused(&refused, "invalid", &[path]);
    }
}

#[test]
fn a_list_by_more_paths_than_get_an_index_is_still_answered_and_tracked() {
    let stage = Stage::new();
    let by_path =
        |number| json!({"list": ["Secret", {"fields": {format!("data.k{number}"): base64("x")}}]});
    let lists = Value::from_iter((0..40).map(by_path));
    stage.apply(carrying("a", json!({"each": lists})));
    let host = stage.run_actor(&reconciler(&[lookup("Secret")]));
    host.wait_record("actor", json!({"name": "a"}));
    stage.apply(secret("s", "").with("data.k39", base64("x")));
    host.wait_eq(
        || results(&host, "a")[1][39].clone(),
        json!([stage.key("s")]),
    );
}

#[test]
fn an_object_of_a_lookup_watch_can_be_patched_and_is_in_no_state() {
    let stage = Stage::new();
    stage.apply(service("only-read"));
    stage.apply(secret("delivered", ""));
    let config = json!({"watches": [lookup("Service"), watch("Secret")]});
    let patch = json!([{"kind": "Service", "fields": ["metadata.labels"]}]);
    let pipeline = actor(config, json!({"patch": patch, "secrets": "redacted"}));
    let pipeline = pipeline.with("state.dir", "state");
    let host = stage.run_actor(&pipeline);
    let label = json!({"patch": ["Service", "only-read", {"metadata": {"labels": {"a": "b"}}}]});
    assert_eq!(stage.tell(&host, label), "ok");
    assert_eq!(stage.at("Service", "only-read", "/metadata/labels/a"), "b");
    let explained = host.get(&format!("/explain?key={}", stage.key("only-read")));
    assert!(
        explained.body.contains(r#""state":"lookup""#),
        "{}",
        explained.body
    );
    host.stop();

    let saved = crate::state::stored::text_in_folder(&stage.home, "actor");
    assert!(
        saved.contains("delivered") && !saved.contains("services"),
        "{saved}"
    );
    stage.delete("Service", "only-read");
    stage.delete("Secret", "delivered");
    let host = stage.run_actor(&pipeline);
    host.wait_record("actor", json!({"type": "deleted"}));
    host.stop();
    let reports = summaries(&host.records("actor"), &["type", "name"]);
    assert_eq!(reports, ["deleted delivered"]);
}

#[test]
fn a_watch_that_becomes_a_lookup_gives_no_deletes_and_one_that_ceases_to_be_gives_a_first_list() {
    let (server, dir) = scripted([config_map("a", ""), service("web")]);
    let config =
        |lookup: bool| FEED.replace("}]", &format!("}}, {{kind: Service, lookup: {lookup}}}]"));
    let host = dir.start(&config(true));
    host.wait_eq(|| feed(&host), ["added a initial"]);
    dir.write("informlet.yaml", config(false));
    host.wait_eq(|| feed(&host), ["added a initial", "added web initial"]);
    dir.write("informlet.yaml", config(true));
    host.wait_until("the watch to be a lookup again", || {
        host.get("/explain?key=default/web").body.contains("lookup")
    });
    server.delete("Service", "default/web");
    host.wait_eq(|| host.pipeline("feed")["objects"].take(), json!(1));
    host.stop();
    assert_eq!(feed(&host).len(), 2);
}

#[test]
fn a_run_on_files_wakes_readers_too() {
    let dir = Workdir::new();
    dir.write("actor.wasm", plugins::fixture("actor"));
    let reader = carrying("a", json!({"look": ["Secret", "s", "/data/value"]}));
    let changes = [list([reader]), event("ADDED", secret("s", "1"))];
    dir.write("input.jsonl", json_lines(changes));
    let pipeline = reconciler(&[lookup("Secret")]);
    dir.write(
        "informlet.yaml",
        json!({"pipelines": {"actor": pipeline}}).to_string(),
    );
    let run = dir.run("run -c informlet.yaml --from input.jsonl").exits(0);
    let reports = summaries(&run.records(), &["cause", "result"]);
    assert_eq!(
        reports,
        [
            "initial null".to_owned(),
            format!("requeue {}", base64("1"))
        ]
    );
}

#[test]
fn a_read_in_a_namespace_that_a_lookup_watch_does_not_cover_is_an_error_and_not_an_absence() {
    let dir = Workdir::new();
    dir.write("actor.wasm", plugins::fixture("actor"));
    let readers = [
        carrying("a", json!({"look": ["Secret", "s", "/data/value"]})),
        carrying("b", json!({"listOwned": "Secret"})),
    ];
    dir.write(
        "input.jsonl",
        json_lines(readers.map(|it| {
            it.clone()
                .with("metadata.uid", it["metadata"]["name"].clone())
        })),
    );
    for (namespace, is_optional, errors) in [
        ("other", false, 2),
        ("other", true, 0),
        ("default", false, 0),
    ] {
        let secrets = lookup("Secret")
            .with("namespaces", json!([namespace]))
            .with("optional", is_optional)
            .with("fields", json!(["data", "metadata.ownerReferences"]));
        let pipelines = json!({"pipelines": {"actor": reconciler(&[secrets])}});
        dir.write("informlet.yaml", pipelines.to_string());
        let printed = dir
            .run("run -c informlet.yaml --from input.jsonl")
            .exits(0)
            .stdout;
        assert_eq!(
            printed.matches("does not cover the namespace").count(),
            errors,
            "{printed}"
        );
    }
}

#[test]
fn a_reconciler_is_refused_the_events_of_a_kind_that_it_has_not_named() {
    let dir = Workdir::new();
    dir.write("actor.wasm", plugins::fixture("actor"));
    let validate = |added: Value| {
        let pipeline = reconciler(&[]).with("watch", json!([added]));
        dir.write(
            "informlet.yaml",
            json!({"pipelines": {"actor": pipeline}}).to_string(),
        );
        dir.run("validate -c informlet.yaml")
    };
    validate(watch("Pod"))
        .exits(2)
        .complains(&["would take each Pod for one", "`lookup: true`"]);
    validate(lookup("Pod")).exits(0);
}

#[test]
fn a_lookup_watch_that_could_not_work_is_refused_with_the_reason() {
    let dir = Workdir::new();
    dir.write("actor.wasm", plugins::fixture("actor"));
    let with = |watches: Value| {
        actor(
            json!({"watches": watches}),
            json!({"patch": [{"kind": "Pod", "fields": ["status"]}]}),
        )
    };
    let owned = watch("Pod").with("owner", "Service");
    let held = json!([{"kind": "Pod", "finalizer": "a.b/c"}]);
    for (pipeline, reason) in [
        (
            with(json!([lookup("Pod").with("finalizer", "a.b/c")])),
            "would never come off a Pod",
        ),
        (
            with(json!([lookup("Pod")])).with("watch", held),
            "would never come off a Pod",
        ),
        (
            with(json!([watch("Pod")])).with("watch", json!([lookup("Pod")])),
            "needs the events of its watch of Pod",
        ),
        (
            with(json!([lookup("Service"), owned])),
            "which is a lookup watch",
        ),
        (
            with(json!([
                watch("Service"),
                owned.clone().with("lookup", true)
            ])),
            "only a plugin that `reconciles`",
        ),
    ] {
        dir.write(
            "informlet.yaml",
            json!({"pipelines": {"actor": pipeline}}).to_string(),
        );
        dir.run("validate -c informlet.yaml")
            .exits(2)
            .complains(&[reason]);
    }
    dir.write("informlet.yaml", FEED.replace("}]", ", lookup: true}]"));
    let valid = dir.run("validate -c informlet.yaml").exits(0);
    valid
        .prints(&["(lookup)"])
        .complains(&["has only lookup watches"]);
}
