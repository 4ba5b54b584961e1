use informlet_sdk::testing::{Builder, Harness};

use super::*;

type Host = Harness<Generate>;

fn app(key: &str, spec: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    json!({ "apiVersion": "example.com/v1", "kind": "App", "metadata": { "namespace": namespace, "name": name }, "spec": spec })
}

/// An entry for a ConfigMap whose one value is the source's name.
fn entry(metadata: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "for": "${.metadata.name}" } })
}

fn with(mut map: Value, key: &str, value: impl Into<Value>) -> Value {
    map[key] = value.into();
    map
}

fn builder(config: Value) -> Builder<Generate> {
    let builder = Harness::builder().config(config).allow(Grant::Apply);
    builder.watch("example.com/v1", "App")
}

fn start(entries: &[Value], objects: impl IntoIterator<Item = Value>) -> Host {
    let builder = builder(json!({ "objects": entries }));
    builder.objects(objects).start().unwrap()
}

/// The name of the source that the ConfigMap was made for.
fn made_for<'a>(host: &'a Host, key: &str) -> Option<&'a str> {
    host.object("ConfigMap", key)?["data"]["for"].as_str()
}

fn set_spec(host: &mut Host, key: &str, spec: Value) {
    host.patch("App", key, json!({ "spec": spec }));
}

#[track_caller]
fn assert_fails(host: &Host, key: &str, words: &str) {
    let failures = host.failures();
    assert!(
        matches!(&failures[..], [it] if it.key == key && it.error.contains(words)),
        "{failures:?}"
    );
}

/// A child as an earlier host has left it.
fn left_behind(kind: &str, name: &str, source: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": kind, "metadata": {
        "namespace": "a", "name": name, "resourceVersion": "1",
        "labels": { "informlet.dev/pipeline": "test" }, "annotations": { child::SOURCE: source },
    }})
}

#[test]
fn each_child_is_written_once_and_repaired() {
    let entries = [entry(json!({ "name": "${.metadata.name}" }))];
    let mut host = start(&entries, [app("a/x", json!({})), app("b/y", json!({}))]);
    host.resync();
    host.replace();
    assert_eq!(host.cluster_writes(), 2);

    host.patch("ConfigMap", "a/x", json!({ "data": { "for": "edited" } }));
    host.delete("ConfigMap", "b/y");
    assert_eq!(
        ["a/x", "b/y"].map(|it| made_for(&host, it)),
        [Some("x"), Some("y")]
    );
    assert_eq!(host.cluster_writes(), 4);
}

#[test]
fn what_is_no_longer_made_is_removed() {
    let entries = [
        with(
            entry(json!({ "name": "optional" })),
            "$if",
            ".spec.optional",
        ),
        with(
            entry(json!({ "name": "${$item}", "namespace": "b" })),
            "$each",
            ".spec.names[]",
        ),
    ];
    let spec = json!({ "optional": true, "names": ["one", "two", "two"] });
    let mut host = start(&entries, [app("a/x", spec)]);
    let exist = |host: &Host| {
        ["a/optional", "b/one", "b/two", "b/three"].map(|it| made_for(host, it).is_some())
    };
    assert_eq!(exist(&host), [true, true, true, false]);
    set_spec(
        &mut host,
        "a/x",
        json!({ "optional": false, "names": ["two", "three"] }),
    );
    assert_eq!(exist(&host), [false, false, true, true]);
    host.delete("App", "a/x");
    assert_eq!(exist(&host), [false; 4]);
    assert_eq!(host.failures(), []);
}

#[test]
fn what_stopped_being_made_during_downtime_is_removed() {
    let host = builder(json!({ "objects": [entry(json!({ "name": "kept" }))] }))
        .allow_apply("v1", "Service")
        .objects([
            app("a/x", json!({})),
            left_behind("ConfigMap", "kept", "App/a/x"),
            left_behind("ConfigMap", "renamed", "App/a/x"),
            left_behind("ConfigMap", "lost", "App/a/gone"),
            left_behind("ConfigMap", "of-another-kind", "Namespace/a"),
            left_behind("Service", "kept", "App/a/x"),
        ])
        .start()
        .unwrap();
    let exist = ["a/kept", "a/renamed", "a/lost"].map(|it| host.object("ConfigMap", it).is_some());
    assert_eq!(exist, [true, false, false]);
    assert!(host.object("ConfigMap", "a/of-another-kind").is_some());
    assert_eq!(host.object("Service", "a/kept"), None);
}

#[test]
fn a_child_has_its_source_as_its_owner_only_where_kubernetes_honours_that() {
    let entries = [
        entry(json!({ "name": "near" })),
        entry(json!({ "name": "far", "namespace": "b" })),
    ];
    let host = start(&entries, [app("a/x", json!({}))]);
    let owner = |key| {
        host.object("ConfigMap", key).unwrap()["metadata"]["ownerReferences"][0]["name"].as_str()
    };
    assert_eq!(["a/near", "b/far"].map(owner), [Some("x"), None]);
}

#[test]
fn a_source_whose_expression_fails_keeps_its_children_and_gets_the_others() {
    let entries = [
        entry(json!({ "name": "n-${.spec.size + 1}" })),
        entry(json!({ "name": "${.spec.other}" })),
    ];
    let mut host = start(&entries, [app("a/x", json!({ "size": 1, "other": "old" }))]);
    set_spec(&mut host, "a/x", json!({ "size": "big", "other": "new" }));
    assert_fails(&host, "a/x", "objects[0].metadata.name");
    assert_eq!(
        ["a/n-2", "a/old", "a/new"].map(|it| made_for(&host, it)),
        [Some("x"); 3]
    );
    set_spec(&mut host, "a/x", json!({ "size": 2 }));
    let exist = ["a/n-2", "a/old", "a/n-3"].map(|it| made_for(&host, it).is_some());
    assert_eq!(exist, [false, false, true]);
}

#[test]
fn someone_elses_object_is_left_alone_until_it_goes() {
    let theirs = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": "a", "name": "taken" }, "data": { "for": "them" } });
    let entries = [
        entry(json!({ "name": "taken" })),
        entry(json!({ "name": "free" })),
    ];
    let mut host = start(&entries, [theirs, app("a/x", json!({}))]);
    assert_fails(&host, "a/x", "ConfigMap a/taken");
    assert_eq!(
        ["a/taken", "a/free"].map(|it| made_for(&host, it)),
        [Some("them"), Some("x")]
    );
    host.delete("ConfigMap", "a/taken");
    host.advance(Duration::from_secs(60));
    assert_eq!(made_for(&host, "a/taken"), Some("x"));
    assert_eq!(host.failures(), []);
}

#[test]
fn of_two_sources_that_make_one_object_the_first_keeps_it() {
    let entries = [entry(json!({ "name": "shared", "namespace": "c" }))];
    let mut host = start(&entries, [app("b/first", json!({}))]);
    host.put(app("a/second", json!({})));
    host.replace();
    assert_fails(
        &host,
        "a/second",
        "ConfigMap c/shared is already made for App b/first",
    );
    assert_eq!(
        (made_for(&host, "c/shared"), host.cluster_writes()),
        (Some("first"), 1)
    );
    host.delete("App", "b/first");
    assert_eq!(made_for(&host, "c/shared"), Some("second"));
    assert_eq!(host.failures(), []);
}

#[test]
fn of_two_entries_that_make_one_object_the_first_keeps_it() {
    let first = entry(json!({ "name": "one" }));
    let second = with(first.clone(), "data", json!({ "for": "other" }));
    let host = start(&[first, second], [app("a/x", json!({}))]);
    assert_fails(
        &host,
        "a/x",
        "`objects[1]` gives ConfigMap a/one, which `objects[0]`",
    );
    assert_eq!(
        (made_for(&host, "a/one"), host.cluster_writes()),
        (Some("x"), 1)
    );
}

#[test]
fn a_sources_text_cannot_choose_a_namespace_through_a_name() {
    let entries = [entry(json!({ "name": "${.spec.name}" }))];
    for name in [
        json!("b/x"),
        json!({ "namespace": "b" }),
        json!(""),
        json!(null),
    ] {
        let host = start(&entries, [app("a/x", json!({ "name": name }))]);
        assert_fails(&host, "a/x", "`objects[0].metadata.name`");
        assert_eq!(host.cluster_writes(), 0);
    }
}

#[test]
fn marks_that_are_copied_from_a_source_do_not_count() {
    let metadata = json!({ "name": "x", "namespace": "b", "labels": "${.spec.marks}", "annotations": "${.spec.marks}" });
    let marks = json!({ child::SOURCE: "App/a/other", "informlet.dev/owned": "true", "informlet.dev/pipeline": "other" });
    let mut host = start(&[entry(metadata)], [app("a/x", json!({ "marks": marks }))]);
    assert_eq!(
        (made_for(&host, "b/x"), host.cluster_writes()),
        (Some("x"), 1)
    );
    host.delete("App", "a/x");
    assert_eq!(made_for(&host, "b/x"), None);
}

#[test]
fn an_edited_mark_is_repaired_and_deletes_nothing() {
    let entries = [entry(
        json!({ "name": "${.metadata.name}", "namespace": "b" }),
    )];
    let mut host = start(&entries, [app("a/x", json!({})), app("a/a", json!({}))]);
    let metadata = |host: &Host| host.object("ConfigMap", "b/x").unwrap()["metadata"].clone();
    let before = metadata(&host);
    for mark in [json!("App/a/gone"), json!("App/a/a"), json!(null)] {
        host.patch(
            "ConfigMap",
            "b/x",
            json!({ "metadata": { "annotations": { child::SOURCE: mark } } }),
        );
        let after = metadata(&host);
        assert_eq!(
            (&after["uid"], &after["annotations"]),
            (&before["uid"], &before["annotations"])
        );
    }
}

#[test]
fn a_terminating_source_is_left_alone_and_keeps_what_it_has_orphaned() {
    let entries = [
        entry(json!({ "name": "orphan" })),
        entry(json!({ "name": "collected" })),
    ];
    let mut host = start(&entries, [app("a/x", json!({}))]);
    host.patch(
        "App",
        "a/x",
        json!({ "metadata": { "finalizers": ["orphan"] } }),
    );
    host.delete("App", "a/x");
    host.delete("ConfigMap", "a/collected");
    host.patch(
        "ConfigMap",
        "a/orphan",
        json!({ "metadata": { "ownerReferences": null } }),
    );
    host.patch("App", "a/x", json!({ "metadata": { "finalizers": null } }));
    assert_eq!(host.object("App", "a/x"), None);
    assert_eq!(
        ["a/orphan", "a/collected"].map(|it| made_for(&host, it)),
        [Some("x"), None]
    );
    assert_eq!((host.failures(), host.cluster_writes()), (vec![], 2));
}

#[test]
fn a_child_of_the_watched_kind_is_no_source_and_no_source_is_its_own_child() {
    let source = |name: &str, copy: &str| json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": "a", "name": name }, "data": { "copy": copy } });
    let host = Harness::<Generate>::builder()
        .config(json!({ "objects": [entry(json!({ "name": "${.metadata.name + (.data.copy // \"-more\")}" }))] }))
        .allow(Grant::Adopt)
        .watch("v1", "ConfigMap")
        .objects([source("x", "-copy"), source("y", "")])
        .start()
        .unwrap();
    assert_eq!(
        (made_for(&host, "a/x-copy"), host.cluster_writes()),
        (Some("x"), 1)
    );
    assert_fails(&host, "a/y", "names the watched object itself");
}

#[test]
fn the_status_follows_the_children_and_loses_what_is_no_longer_given() {
    let status =
        json!({ "seen": r#"${get("ConfigMap"; .metadata.namespace; "x").data.seen}"#, "fixed": 1 });
    let config = json!({ "objects": [entry(json!({ "name": "x" }))], "status": status });
    let builder = builder(config).allow_patch("App", ["status"]);
    let mut host = builder.objects([app("a/x", json!({}))]).start().unwrap();
    for (seen, status) in [
        (json!("yes"), json!({ "fixed": 1, "seen": "yes" })),
        (json!(null), json!({ "fixed": 1 })),
    ] {
        host.patch("ConfigMap", "a/x", json!({ "data": { "seen": seen } }));
        assert_eq!(host.object("App", "a/x").unwrap()["status"], status);
    }
}

#[test]
fn a_child_that_depends_on_the_clock_follows_it() {
    let until = "now < (\"2026-01-01T01:00:00Z\" | timestamp)";
    let entries = [with(entry(json!({ "name": "x" })), "$if", until)];
    let mut host = start(&entries, [app("a/x", json!({}))]);
    assert_eq!(made_for(&host, "a/x"), Some("x"));
    host.advance(Duration::from_secs(3630));
    assert_eq!(made_for(&host, "a/x"), None);
}

#[test]
fn a_child_follows_the_clock_while_another_is_refused() {
    let until = "now < (\"2026-01-01T01:00:00Z\" | timestamp)";
    let twice = entry(json!({ "name": "twice" }));
    let entries = [
        with(entry(json!({ "name": "x" })), "$if", until),
        with(twice.clone(), "data", json!({})),
        twice,
    ];
    let mut host = start(&entries, [app("a/x", json!({}))]);
    assert_eq!(made_for(&host, "a/x"), Some("x"));
    host.advance(Duration::from_secs(3700));
    assert_eq!(made_for(&host, "a/x"), None);
}

#[test]
fn a_lookup_that_a_watch_cannot_answer_is_not_answered_from_the_children_alone() {
    let shared = r#"lookup("ConfigMap"; {fields: {(.spec.path): "yes"}}) | length > 0"#;
    let config = json!({ "objects": [with(entry(json!({ "name": "x" })), "$if", shared)] });
    let host = builder(config)
        .watch_fields("v1", "ConfigMap", ["data.a"])
        .objects([app("a/x", json!({ "path": "data.b" }))])
        .start()
        .unwrap();
    assert_fails(&host, "a/x", "data.b");
}

#[test]
fn an_entry_that_leaves_its_kind_or_its_place_to_the_source_is_refused() {
    let good = entry(json!({ "name": "x" }));
    for (key, value) in [
        ("kind", json!("${.spec.kind}")),
        ("apiVersion", json!(null)),
        ("metadata", json!("${.spec.metadata}")),
        ("metadata", json!({ "generateName": "x-" })),
        ("metadata", json!({ "name": "x", "$if": ".spec" })),
    ] {
        let config = json!({ "objects": [good, with(good.clone(), key, value)] });
        let error = builder(config).start().err().unwrap().to_string();
        assert!(error.starts_with(&format!("`objects[1].{key}`")), "{error}");
    }
}
