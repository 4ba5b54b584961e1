//! An instance that cannot hold its objects is one failure of the pipeline, and no key's.

use informlet_tests::prelude::*;

use crate::common::*;

const OBJECTS: usize = 120;

fn dashboard(number: usize) -> Value {
    let data = json!({format!("{number}.json"): "x".repeat(200_000)});
    object("ConfigMap", &format!("dashboard-{number}")).with("data", data)
}

/// `template` holds its `objects`, and writes how many they are.
fn files(memory: &str) -> String {
    format!(
        "pipelines:
  files:
    plugin: template
    watch: [{{kind: ConfigMap}}]
    config: {{file: count, template: '{{{{ objects | length }}}}'}}
    allow: {{dir: ./out}}
    limits: {{memory: {memory}}}
"
    )
}

/// A host that has synced a few dashboards, and has then been given too many.
fn overfull() -> (ScriptedServer, Workdir, Host) {
    let (server, dir) = scripted((0..5).map(dashboard));
    let host = dir.start(&files("16Mi"));
    host.wait_ready();
    server.apply_all((5..OBJECTS).map(dashboard));
    wait_failing(&host, "files", "limit", &["16 MiB", "limits.memory"]);
    assert_eq!(dead_letters(&host, "files"), NONE);
    assert_eq!(host.logs("the instance is full").len(), 1);
    assert!(host.logs_with(&["attempt"]).len() < 3, "keys are blamed");
    (server, dir, host)
}

#[test]
fn it_is_named_once_and_ends_when_the_limit_is_raised() {
    let (_server, dir, host) = overfull();
    dir.write("informlet.yaml", files("128Mi"));
    host.wait_eq(|| dir.read("out/count").unwrap(), OBJECTS.to_string());
    host.wait_eq(|| failing(&host, "files"), NONE);
}

#[test]
fn it_ends_when_objects_go() {
    let (server, dir, host) = overfull();
    for number in 3..OBJECTS {
        server.delete("ConfigMap", &format!("default/dashboard-{number}"));
    }
    host.wait_eq(|| dir.read("out/count").unwrap(), "3");
    host.wait_eq(|| failing(&host, "files"), NONE);
}

#[test]
fn a_run_that_ends_fails_with_the_limit_and_publishes_nothing() {
    let (_server, dir) = scripted((0..OBJECTS).map(dashboard));
    dir.write("informlet.yaml", files("16Mi"));
    let run = dir.run("run -c informlet.yaml --once").exits(1);
    let run = run.complains(&["cannot hold all its objects", "limits.memory"]);
    assert!(!run.stderr.contains("dead letter"), "{run}");
    assert_eq!(dir.read("out/count"), None);
}

#[test]
fn a_template_that_outgrows_its_memory_is_reported() {
    let (server, dir) = scripted([dashboard(0)]);
    let host = dir.start(
        "pipelines:
  page:
    plugin: template
    watch: [{kind: ConfigMap}]
    config: {file: page, template: '{{ objects | tojson }}'}
    allow: {dir: ./out}
    limits: {memory: 16Mi}
",
    );
    host.wait_ready();
    server.apply_all((1..OBJECTS).map(dashboard));
    wait_failing(&host, "page", "limit", &["limits.memory"]);
    assert_eq!(dead_letters(&host, "page"), NONE);
}

#[test]
fn files_takes_more_content_than_it_has_memory_and_leaves_nothing_else_in_its_folder() {
    let content = |number: usize| number.to_string().repeat(100_000);
    let (server, dir) = scripted((0..OBJECTS).map(|number| {
        dashboard(number).with("data", json!({format!("{number}.json"): content(number)}))
    }));
    let keys = "plugin: files, allow: {dir: ./out}, limits: {memory: 16Mi}";
    let host = dir.start(&format!("pipelines: {{files: {{{keys}}}}}"));
    host.wait_ready();
    // The one further file is the list of those that it owns.
    assert_eq!(dir.list("out").len(), OBJECTS + 1);
    for number in 0..OBJECTS {
        assert!(
            dir.read(&format!("out/{number}.json")) == Some(content(number)),
            "{number}"
        );
    }

    // The file of a claimant that comes to be first is read from the cache.
    let rival = config_map("rival", "").with("data", json!({"7.json": "second"}));
    server.apply(rival);
    host.wait_log(&["both claim"]);
    server.delete("ConfigMap", "default/dashboard-7");
    host.wait_until("the rival's file", || {
        dir.read("out/7.json").as_deref() == Some("second")
    });
}
