//! `plugin test`: saved output, shaken histories and the fake clock.

use informlet_tests::prelude::*;

/// Some of each kind that a bundled plugin watches, and then some changes.
fn history() -> String {
    let namespace = |name: &str| object("Namespace", name).with("metadata.labels.copy", "yes");
    let map = |name: &str, value: &str| {
        object("ConfigMap", name)
            .with(&format!("data.{name}"), value)
            .with("metadata.labels.sync", "yes")
    };
    json_lines([
        node("a", "10.0.0.1"),
        node("b", "10.0.0.2"),
        pod("web-1", "web", "10.1.0.1", true),
        pod("web-2", "web", "10.1.0.2", true),
        slice("web-1", "web", &["10.1.0.1"]),
        slice("web-2", "web", &["10.1.0.2"]),
        map("source", "1"),
        map("other", "1"),
        namespace("shop"),
        namespace("bank"),
        event("MODIFIED", node("a", "10.0.0.3")),
        event("DELETED", node("b", "10.0.0.2")),
        event("MODIFIED", pod("web-1", "web", "10.1.0.1", false)),
        event("DELETED", slice("web-1", "web", &["10.1.0.1"])),
        event("MODIFIED", map("source", "2")),
        event("DELETED", map("other", "1")),
        event("DELETED", namespace("bank")),
    ])
}

fn with_history() -> Workdir {
    let dir = Workdir::new();
    dir.write("history.json", history());
    dir
}

#[test]
fn output_is_compared_with_what_update_saved() {
    let dir = with_history();
    let args = "plugin test hosts --from history.json --histories 5";
    dir.run(args).prints(&["history.expected", "--update"]);
    dir.run(&format!("{args} --update")).exits(0);
    assert!(dir.read("history.expected").unwrap().contains("10.0.0.3"));
    dir.run(args).exits(0);

    dir.write("history.json", history().replace("10.0.0.3", "10.0.0.4"));
    let failed = dir.run(args).exits(1);
    assert!(
        mentions(&failed.output(), &["-10.0.0.3", "+10.0.0.4"]),
        "{failed}"
    );
    assert_eq!(dir.list("."), ["history.expected", "history.json", "home"]);
}

#[test]
fn no_bundled_plugin_fails_the_shaking() {
    let template = "template='{% for node in objects %}{{ node.status }}{% endfor %}'";
    let plugins: [(&str, &[&str]); 6] = [
        ("hosts", &[]),
        ("endpoints", &["targets=[web]", "file=targets.json"]),
        ("pods", &["targets=[web.default]", "file=targets.json"]),
        ("files", &["labelSelector=sync"]),
        ("template --kind Node", &["file=nodes", template]),
        (
            "replicate",
            &[
                "kind=ConfigMap",
                "source=default/source",
                "namespaceSelector=copy",
            ],
        ),
    ];
    for (plugin, settings) in plugins {
        let dir = with_history();
        let command = dir.informlet(&format!(
            "plugin test {plugin} --from history.json --update --histories 30"
        ));
        let run = command
            .args(settings.iter().flat_map(|setting| ["--set", setting]))
            .finish()
            .exits(0);
        assert!(!mentions(&run.output(), &["nothing to compare"]), "{run}");
    }
}

#[test]
fn a_plugin_that_leaves_nothing_to_compare_is_said_to() {
    let run = with_history()
        .run("plugin test changes --kind Node --from history.json --update")
        .exits(0);
    assert!(mentions(&run.output(), &["nothing to compare"]), "{run}");
}

#[test]
fn a_plugin_that_fails_only_on_a_delete_is_caught() {
    let dir = Workdir::new();
    dir.write("one.json", config_map("a", "").to_string());
    dir.informlet("plugin test changes --from one.json --set webhook=hook --set")
        .args([r#"body=if .type == "deleted" then error else . end"#])
        .finish()
        .exits(1)
        .prints(&["fails for good"]);
}
