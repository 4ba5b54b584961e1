//! What `validate` and `plugin test` make of it, with no cluster.

use informlet_tests::prelude::*;

use crate::site::example;

#[test]
fn validate_names_the_setting_or_the_grant_that_is_wrong() {
    let dir = Workdir::new();
    let patch = "      patch: [{ kind: WebApp,";
    for (job, from, to, words) in [
        (
            "webapp",
            "- { kind: Ingress,",
            "# ",
            &["apply an Ingress"][..],
        ),
        (
            "webapp",
            patch,
            "#",
            &["patch", "kind: WebApp", "status.url"],
        ),
        (
            "webapp",
            r#"get("Ingress""#,
            r#"get("Route""#,
            &["status.url", "Route"],
        ),
        (
            "webapp",
            ".spec.host}",
            "hostname}",
            &["objects[2].spec.rules[0].host", "hostname"],
        ),
        (
            "webapp",
            "kind: Service\n",
            "kind: ${.spec.kind}\n",
            &["objects[1].kind", "written out"],
        ),
        (
            "webapp",
            r#""${.spec.image}""#,
            "${.spec.image}",
            &["not valid YAML", "in quotes"],
        ),
        (
            "namespace-defaults",
            "name: edit",
            "name: admin",
            &["ClusterRole/admin"],
        ),
        (
            "namespace-defaults",
            "kind: Namespace",
            "kind: Node",
            &["objects[0].metadata", "`namespace`"],
        ),
    ] {
        let config = example(&format!("{job}/informlet.yaml"), &[(from, to)]);
        dir.write("informlet.yaml", config);
        dir.run("validate -c informlet.yaml")
            .exits(2)
            .complains(words);
    }
}

#[test]
fn an_error_in_an_expression_points_at_the_line_of_its_setting() {
    let dir = Workdir::new();
    let config = example(
        "webapp/informlet.yaml",
        &[("${.spec.image}", "${.spec.image | lenght}")],
    );
    let line = config.lines().position(|it| it.contains("lenght")).unwrap() + 1;
    dir.write("informlet.yaml", config);
    dir.run("validate -c informlet.yaml").exits(2).complains(&[
        "`objects[0].spec.template.spec.containers[0].image`",
        "lenght",
        &format!("informlet.yaml:{line}:"),
    ]);
}

#[test]
fn plugin_test_shakes_both_examples() {
    for (job, watch, made) in [
        ("namespace-defaults", "Namespace -l team", "ResourceQuota"),
        ("webapp", "WebApp", "http://shop.example.com"),
    ] {
        let dir = Workdir::new();
        dir.copy(&repository("examples").join(job), ".");
        // With no definition of a kind, its objects tell whether it has namespaces.
        let sample = dir.read("sample.yaml").unwrap();
        dir.write(
            "sample.yaml",
            sample.replace("{ name: shop }", "{ name: shop, namespace: a }"),
        );
        let file = dir.read("informlet.yaml").unwrap();
        let config = &file[file.find("objects:").unwrap()..file.find("    allow:").unwrap()];
        let settings = config.split("\n      status:").zip(["", "status="]);
        let settings =
            settings.map(|(text, key)| key.to_owned() + &text.replace("objects:", "objects="));
        let args = format!(
            "plugin test generate --kind {watch} --from sample.yaml --update --histories 20"
        );
        dir.informlet(&args)
            .args(settings.map(|it| format!("--set={it}")))
            .finish()
            .exits(0)
            .prints(&["shaken histories"]);
        assert!(dir.read("sample.expected").unwrap().contains(made));
    }
}

/// The objects that a dry run of `pipeline` over `objects` would delete, and its log.
fn deletes(pipeline: &Value, objects: Vec<Value>) -> (Vec<String>, String) {
    let dir = Workdir::new();
    dir.write(
        "informlet.yaml",
        json!({"pipelines": {"gen": pipeline}}).to_string(),
    );
    dir.write("objects.json", json_lines(objects));
    let run = dir.run("run -c informlet.yaml --from objects.json --dry-run");
    let deletes = run
        .records()
        .into_iter()
        .filter(|it| it["effect"] == "delete");
    let targets = deletes.map(|it| it["target"].as_str().unwrap().to_owned());
    (targets.collect(), run.stderr)
}

fn child(name: &str, source: &str) -> Value {
    let metadata = json!({
        "name": name,
        "namespace": "default",
        "labels": {"informlet.dev/pipeline": "gen"},
        "annotations": {"informlet.dev/source": format!("Widget/default/{source}")},
    });
    object("ConfigMap", name).with("metadata", metadata)
}

fn of_widgets(entry: Value) -> Value {
    let entry = entry.with("apiVersion", "v1").with("kind", "ConfigMap");
    json!({
        "plugin": "generate",
        "watch": [{"kind": "Widget", "apiVersion": "example.com/v1"}, {"kind": "Service", "lookup": true}],
        "config": {"objects": [entry]},
        "allow": {"apply": [{"kind": "ConfigMap", "namespaces": ["*"]}]},
    })
}

#[test]
fn a_source_that_cannot_be_read_keeps_its_children() {
    let pipeline = of_widgets(json!({"metadata": {"name": "${.metadata.name}"}}));
    let deep = (0..300).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    let source = widget("deep", 1).with("spec.free", deep);
    let objects = vec![source, child("deep", "deep"), child("lost", "lost")];
    let (deleted, log) = deletes(&pipeline, objects);
    assert_eq!(deleted, ["ConfigMap default/lost"], "{log}");
}

#[test]
fn an_object_that_a_filter_fails_on_is_not_missing_from_a_lookup() {
    let each = r#"lookup("Service"; {labels: {for: .metadata.name}})"#;
    let entry = json!({"$each": each, "metadata": {"name": "${$item.metadata.name}"}});
    let config = json!({"includes": [".metadata.labels.size | tonumber > 0"]});
    let filter = json!({"plugin": "filter", "kinds": ["Service"], "config": config});
    let pipeline = of_widgets(entry).with("filters", json!([filter]));
    let objects = [("a", "garbled"), ("b", "0")].map(|(name, size)| {
        let labels = json!({"for": name, "size": size});
        [
            widget(name, 1),
            service(name).with("metadata.labels", labels),
            child(name, name),
        ]
    });
    let (deleted, log) = deletes(&pipeline, objects.concat());
    assert_eq!(deleted, ["ConfigMap default/b"], "{log}");
}
