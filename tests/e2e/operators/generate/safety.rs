//! Children that are elsewhere, hold data or cannot be changed, and sources that collide or go.

use informlet_tests::prelude::*;

use super::{Stage, wait_for_report, writes_of_a_run};

/// A pipeline that makes `objects` for the stage's Foos. Both lists are in YAML's flow style.
fn config(stage: &Stage, objects: &str, allow: &str) -> String {
    format!(
        "
pipelines:
  {}:
    plugin: generate
    watch: [{{kind: Foo, apiVersion: example.com/v1, resource: foos, namespaced: true, namespaces: [.]}}]
    config: {{objects: [{objects}]}}
    allow: {{{allow}}}
",
        stage.namespace
    )
}

fn add_namespace(stage: &Stage) -> String {
    let name = format!("{}-other", stage.namespace);
    stage.cluster.apply(&object("Namespace", &name));
    name
}

#[test]
fn children_that_can_have_no_owner_are_not_fought_over_and_go_with_their_source() {
    let stage = Stage::new();
    let other = add_namespace(&stage);
    let objects = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: one, namespace: {other}}}, data: {{for: '${{.metadata.name}}'}}}},
      {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: '${{.metadata.namespace}}-${{.metadata.name}}'}}}}"
    );
    let allow =
        format!("apply: [{{kind: ConfigMap, namespaces: [{other}]}}, {{kind: ClusterRole}}]");
    let config = config(&stage, &objects, &allow);
    let shared = || stage.cluster.get("ConfigMap", &format!("{other}/one"));
    let made_for = || shared().unwrap_or_default()["data"]["for"].take();
    let role = |name| {
        stage
            .cluster
            .get("ClusterRole", &format!("{}-{name}", stage.namespace))
    };

    let host = stage.run(&config);
    stage.apply(foo("first", 0));
    host.wait_eq(made_for, "first");
    stage.apply(foo("second", 0));
    wait_for_report(
        &stage,
        &host,
        &["second", "is already made for Foo", "first"],
    );
    assert_eq!((made_for(), stage.writes().len()), (json!("first"), 3));
    stage.delete("Foo", "first");
    host.wait_eq(|| (made_for(), role("first")), (json!("second"), None));
    host.stop();

    // A host that does not watch the source's namespace cannot tell that it is gone.
    stage.delete("Foo", "second");
    stage.permit(&config.replace("namespaces: [.]", &format!("namespaces: [{other}]")));
    writes_of_a_run(&stage);
    assert_eq!(made_for(), "second");
    stage.permit(&config);
    writes_of_a_run(&stage);
    assert_eq!((shared(), role("second")), (None, None));
}

#[test]
fn an_immutable_field_is_changed_by_replacing_only_what_holds_no_data() {
    let stage = Stage::new();
    let objects = "
      {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
        spec: {accessModes: [ReadWriteOnce], storageClassName: 'class-${.spec.replicas}', resources: {requests: {storage: 1Gi}}}},
      {apiVersion: v1, kind: Secret, metadata: {name: shared}, stringData: {ours: x}, type: 'example.com/${.spec.replicas}'},
      {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {value: 'v${.spec.replicas}'}}";
    let allow = "secrets: redacted, secretAnnotations: [informlet.dev/source],
      apply: [{kind: PersistentVolumeClaim}, {kind: Secret}, {kind: ConfigMap}]";
    let host = stage.run(&config(&stage, objects, allow));
    let value = || stage.at("ConfigMap", "frozen", "/data/value");
    let holders = [("PersistentVolumeClaim", "data"), ("Secret", "shared")];
    let uids = || holders.map(|(kind, name)| stage.at(kind, name, "/metadata/uid"));
    stage.apply(foo("web", 1));
    host.wait_eq(value, "v1");
    stage.edit(
        "Secret",
        "shared",
        json!({"stringData": {"theirs": "a key"}}),
    );
    let before = uids();

    stage.apply(foo("web", 2));
    host.wait_eq(value, "v2");
    wait_for_report(&stage, &host, &["objects[0]", "PersistentVolumeClaim"]);
    assert_eq!(uids(), before);
    assert!(
        stage
            .at(
                "PersistentVolumeClaim",
                "data",
                "/metadata/deletionTimestamp"
            )
            .is_null()
    );

    stage.edit("Secret", "shared", json!({"data": {"theirs": null}}));
    host.wait_eq(|| stage.at("Secret", "shared", "/type"), "example.com/2");
}

#[test]
fn a_terminating_namespace_causes_no_error_and_orphans_and_copies_stay() {
    let stage = Stage::new();
    let other = add_namespace(&stage);
    let objects = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '${{.metadata.name}}', namespace: {other}}}}},
      {{apiVersion: v1, kind: ConfigMap, metadata: {{name: '${{.metadata.name}}'}}}}"
    );
    stage.permit(&config(
        &stage,
        &objects,
        "apply: [{kind: ConfigMap, namespaces: ['*']}]",
    ));
    // No controller empties it, so it stays terminating.
    stage.cluster.delete("Namespace", &other);
    stage.apply(foo("orphaning", 0));
    stage.apply(foo("copied", 0));
    writes_of_a_run(&stage);

    let labels = stage.at("ConfigMap", "copied", "/metadata/labels");
    let copy = config_map("copy", "").with("metadata.labels", labels);
    stage.apply(copy.with(
        "metadata.annotations",
        json!({"informlet.dev/source": format!("Foo/{}", stage.key("gone"))}),
    ));
    stage
        .kubectl("delete foo orphaning --cascade=orphan", "")
        .exits(0);
    let writes = writes_of_a_run(&stage);
    assert!(
        !writes.iter().any(|it| it.starts_with("delete")),
        "{writes:?}"
    );
    assert!(
        ["orphaning", "copy"]
            .iter()
            .all(|name| stage.get("ConfigMap", name).is_some())
    );
}

#[test]
fn a_dry_run_shows_what_would_be_made_and_removed() {
    let stage = Stage::new();
    let named = |name: &str| {
        let objects = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
        config(&stage, &objects, "apply: [{kind: ConfigMap}]")
    };
    stage.apply(foo("web", 0));
    stage.permit(&named("old"));
    writes_of_a_run(&stage);

    stage.permit(&named("new"));
    let run = stage
        .home
        .run("run -c informlet.yaml --once --dry-run")
        .exits(0);
    let line = |effect: &str, name: &str| format!("{effect} ConfigMap {}", stage.key(name));
    assert_eq!(
        summaries(&run.records(), &["effect", "target"]),
        [line("apply", "new"), line("delete", "old")]
    );
    assert_eq!(
        ["old", "new"].map(|it| stage.get("ConfigMap", it).is_some()),
        [true, false]
    );
}

#[test]
fn a_key_that_leaves_string_data_leaves_the_secret_and_a_removed_child_is_logged() {
    let stage = Stage::new();
    let objects = "{$if: .spec.replicas > 0, apiVersion: v1, kind: Secret, metadata: {name: login},
      stringData: {user: a, extra: '${select(.spec.replicas == 2) | \"b\"}'}}";
    let allow =
        "secrets: redacted, secretAnnotations: [informlet.dev/source], apply: [{kind: Secret}]";
    let host = stage.run(&config(&stage, objects, allow));
    let data = || stage.at("Secret", "login", "/data");
    stage.apply(foo("web", 2));
    host.wait_eq(data, json!({"user": base64("a"), "extra": base64("b")}));
    stage.apply(foo("web", 1));
    host.wait_eq(data, json!({"user": base64("a")}));
    stage.apply(foo("web", 0));
    host.wait_log(&["deleted an object", &stage.key("login")]);
}
